package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/surge/eviction"
)

// evictionWebhook is how the webhook on pods/eviction is registered.
type evictionWebhook struct {
	// targets are the Services or URLs that the API server calls. It is empty if
	// the webhook is not registered.
	targets []string
	// namespaces are those that it applies to, sorted.
	namespaces []string
	err        error
}

func (c Cluster) evictionWebhook(ctx context.Context) (w evictionWebhook) {
	var (
		configurations admissionv1.ValidatingWebhookConfigurationList
		selectors      []labels.Selector
	)
	w.err = c.Client.List(ctx, &configurations)
	for _, configuration := range configurations.Items {
		for _, hook := range configuration.Webhooks {
			if configuration.Name == eviction.Configuration && hook.Name == eviction.Name {
				// The API server has checked the selector, and has given a missing one the default of all namespaces.
				selector, err := metav1.LabelSelectorAsSelector(hook.NamespaceSelector)
				w.targets, selectors, w.err = append(w.targets, hostOf(hook.ClientConfig)), append(selectors, selector), errors.Join(w.err, err)
			}
		}
	}
	if w.err != nil || len(w.targets) == 0 {
		return w
	}
	w.err = eachPage(ctx, c.Client, func(page *corev1.NamespaceList) {
		for _, namespace := range page.Items {
			if slices.ContainsFunc(selectors, func(s labels.Selector) bool { return s.Matches(labels.Set(namespace.Labels)) }) {
				w.namespaces = append(w.namespaces, namespace.Name)
			}
		}
	})
	return w
}

// hostOf describes where the API server sends the eviction webhook's calls. It
// leaves out the path, which contains a secret.
func hostOf(config admissionv1.WebhookClientConfig) string {
	target, _, _ := strings.Cut(ptr.Deref(config.URL, ""), eviction.Path)
	if service := config.Service; service != nil {
		if target = "Service " + service.Namespace + "/" + service.Name; service.Path == nil {
			return target + ", for which Berth has written no path yet"
		}
	}
	if len(config.CABundle) == 0 {
		target += ", which has no CA bundle yet"
	}
	return target
}

// checkEvictionWebhook tests the webhook with a dry-run eviction. The webhook
// fails open, so nothing else would show that the API server cannot reach it.
func (c Cluster) checkEvictionWebhook(ctx context.Context, in installation) []result {
	const check, consequence = "eviction webhook", "pods are evicted with no stand-in"
	if !in.runs(surgeEvictions) {
		return nil
	}
	w, namespace := in.evictions(), in.ProbeNamespace
	switch {
	case w.err != nil:
	case len(w.targets) == 0:
		return []result{{failed, check, fmt.Sprintf("webhook configuration %s has no webhook %s, so %s", eviction.Configuration, eviction.Name, consequence), "install or upgrade the chart with surgeEvictions.enabled"}}
	case len(w.namespaces) == 0:
		return []result{{warned, check, "it selects no namespace, so " + consequence, "correct surgeEvictions.namespaces or surgeEvictions.namespaceSelector"}}
	case !slices.Contains(w.namespaces, namespace):
		namespace = w.namespaces[0]
	}
	named := metav1.ObjectMeta{Namespace: namespace, Name: eviction.ProbePod}
	reply := c.Client.SubResource("eviction").Create(ctx, &corev1.Pod{ObjectMeta: named}, &policyv1.Eviction{ObjectMeta: named}, client.DryRunAll)
	switch {
	case reply != nil && strings.Contains(reply.Error(), eviction.ProbeReply) && w.err == nil:
		return []result{{passed, check, "the API server reaches it; it applies to " + some(w.namespaces, 5), ""}}
	case reply != nil && strings.Contains(reply.Error(), eviction.ProbeReply):
		return []result{{passed, check, "the API server reaches it", ""}}
	case apierrors.IsForbidden(reply):
		return []result{{skipped, check, "the dry run of an eviction was refused: " + reply.Error(), "name a namespace where you may evict pods with -n"}}
	case reply != nil && !apierrors.IsNotFound(reply):
		return []result{{failed, check, "the dry run of an eviction got no answer: " + reply.Error(), reachWebhooks}}
	case w.err != nil:
		return []result{{failed, check, "Berth does not answer for namespace " + namespace + ", so there " + consequence, "name a namespace that it applies to with -n, or " + reachWebhooks}}
	}
	return []result{{failed, check, fmt.Sprintf("the API server gets no answer from Berth at %s, so %s", strings.Join(w.targets, " or "), consequence), reachWebhooks}}
}
