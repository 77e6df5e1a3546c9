package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/podnetwork/webhook"
)

// probe is the test of one pod webhook.
type probe struct {
	check, path string
	// consequence says what goes wrong if the webhook is not called.
	consequence string
	// reply is the API server's answer to the dry run of a pod that the webhook
	// always refuses.
	reply error
	// targets are the Services or URLs registered for the path, or nil if the
	// webhook configurations cannot be read.
	targets []string
}

const reachWebhooks = "check that Berth's pods are ready, and that security groups and NetworkPolicies let the API server reach their port named webhook, which is 61782 on the host's network and otherwise 9443"

func (c Cluster) checkWebhooks(ctx context.Context, in installation) []result {
	return append(c.checkPodWebhooks(ctx, in), c.checkEvictionWebhook(ctx, in)...)
}

// checkPodWebhooks tests pod network's two webhooks by creating a pod as a dry
// run. Each refuses that pod with a known message, which proves that the API
// server reaches it.
func (c Cluster) checkPodWebhooks(ctx context.Context, in installation) []result {
	if !in.runs(podNetwork) {
		return nil
	}
	mutating, validating := c.webhookClients(ctx)
	probes := []probe{
		{check: "mutating webhook", path: webhook.MutatePath, consequence: "new pods that a policy selects are refused, and Windows pods get no address", targets: targetsOf(mutating, webhook.MutatePath)},
		{check: "validating webhook", path: webhook.GuardPath, consequence: "it does not guard pods' annotations", targets: targetsOf(validating, webhook.GuardPath)},
	}
	results := make([]result, len(probes))
	var running sync.WaitGroup
	for i, p := range probes {
		running.Go(func() {
			p.reply = c.Client.Create(ctx, probePod(in.ProbeNamespace, p.path), client.DryRunAll)
			results[i] = p.judge()
		})
	}
	running.Wait()
	return results
}

// webhookClients returns the client configuration of every webhook in the
// cluster, or nil if that cannot be read. It only adds detail to a probe's
// result.
func (c Cluster) webhookClients(ctx context.Context) (mutating, validating []admissionv1.WebhookClientConfig) {
	var (
		mutators   admissionv1.MutatingWebhookConfigurationList
		validators admissionv1.ValidatingWebhookConfigurationList
	)
	if errors.Join(c.Client.List(ctx, &mutators), c.Client.List(ctx, &validators)) != nil {
		return nil, nil
	}
	mutating, validating = []admissionv1.WebhookClientConfig{}, []admissionv1.WebhookClientConfig{}
	for _, configuration := range mutators.Items {
		for _, hook := range configuration.Webhooks {
			mutating = append(mutating, hook.ClientConfig)
		}
	}
	for _, configuration := range validators.Items {
		for _, hook := range configuration.Webhooks {
			validating = append(validating, hook.ClientConfig)
		}
	}
	return mutating, validating
}

// targetsOf describes the Services and URLs that are registered for a webhook
// path. It returns nil only if clients is nil.
func targetsOf(clients []admissionv1.WebhookClientConfig, path string) []string {
	if clients == nil {
		return nil
	}
	targets := []string{}
	for _, config := range clients {
		target, found := strings.CutSuffix(ptr.Deref(config.URL, ""), path)
		if service := config.Service; service != nil {
			target, found = "Service "+service.Namespace+"/"+service.Name, ptr.Deref(service.Path, "") == path
		}
		if len(config.CABundle) == 0 {
			target += ", which has no CA bundle yet"
		}
		if found && !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	return targets
}

// probePod returns a pod that asks the webhook at path to refuse it. Two other
// checks run before validating webhooks, and the pod must pass both. So it
// meets the restricted Pod Security Standard, and it selects Windows nodes,
// which exempts it from the admission policy on security groups.
func probePod(namespace, path string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "berth-doctor-", Annotations: map[string]string{webhook.ProbeAnnotation: path}},
		Spec: corev1.PodSpec{NodeSelector: map[string]string{corev1.LabelOSStable: string(corev1.Windows)}, Containers: []corev1.Container{{
			Name: "probe", Image: "probe",
			SecurityContext: &corev1.SecurityContext{
				RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
				Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			},
		}}},
	}
}

func (p probe) judge() result {
	_, refused := errors.AsType[*apierrors.StatusError](p.reply)
	switch {
	case refused && strings.Contains(p.reply.Error(), webhook.ProbeReply):
		return result{passed, p.check, "the API server reaches it", ""}
	case p.targets != nil && len(p.targets) == 0:
		return result{failed, p.check, fmt.Sprintf("no webhook configuration has the path %s, so %s", p.path, p.consequence), "install or upgrade the chart with pod network on"}
	case p.reply == nil && p.targets != nil:
		return result{failed, p.check, fmt.Sprintf("the API server gets no answer from Berth at %s, so %s", strings.Join(p.targets, " or "), p.consequence), reachWebhooks}
	case p.reply == nil:
		return result{failed, p.check, "the API server gets no answer from Berth, so " + p.consequence, reachWebhooks}
	// The API server has no status reason for a failed webhook call, so match the
	// text.
	case refused && strings.Contains(p.reply.Error(), "failed calling webhook"):
		return result{failed, p.check, "pods are refused: " + p.reply.Error(), reachWebhooks}
	case !refused, apierrors.IsTimeout(p.reply), apierrors.IsServerTimeout(p.reply):
		return result{failed, p.check, "the dry run of a pod got no answer: " + p.reply.Error(), reachWebhooks}
	}
	return result{skipped, p.check, "the dry run of a pod was refused for another reason: " + p.reply.Error(), "name a namespace where you may create pods with -n"}
}
