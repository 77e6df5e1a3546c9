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

// probe is how one webhook fared.
type probe struct {
	check, path string
	// consequence is what goes wrong without it.
	consequence string
	// reply is the API server's to the dry run of a pod that the webhook would refuse.
	reply error
	// targets are where configurations send the path, or nil if they cannot be read.
	targets []string
}

const reachWebhooks = "check that Berth's pods are ready, and that security groups and NetworkPolicies let the API server reach their port named webhook, which is 61782 on the host's network and otherwise 9443"

func (c Cluster) checkWebhooks(ctx context.Context, in installation) []result {
	return append(c.checkPodWebhooks(ctx, in), c.checkEvictionWebhook(ctx, in)...)
}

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

// webhookClients returns nil for configurations that cannot be read. They only add to what a probe shows.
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

// probePod meets the restricted Pod Security Standard, which is enforced before validating webhooks are called.
// So is the admission policy that refuses a pod without its groups, and that leaves pods for Windows alone.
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
	// The API server gives this no reason of its own.
	case refused && strings.Contains(p.reply.Error(), "failed calling webhook"):
		return result{failed, p.check, "pods are refused: " + p.reply.Error(), reachWebhooks}
	case !refused, apierrors.IsTimeout(p.reply), apierrors.IsServerTimeout(p.reply):
		return result{failed, p.check, "the dry run of a pod got no answer: " + p.reply.Error(), reachWebhooks}
	}
	return result{skipped, p.check, "the dry run of a pod was refused for another reason: " + p.reply.Error(), "name a namespace where you may create pods with -n"}
}
