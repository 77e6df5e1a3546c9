package webhook

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// berth doctor checks that the API server reaches the webhooks. One that fails open admits a pod whether or not it was
// reached, so only a refusal proves it. Each webhook for pods therefore refuses, with ProbeReply, the dry run of a pod
// whose ProbeAnnotation is that webhook's path.
const (
	ProbeAnnotation = "berth.dev/webhook-probe"
	ProbeReply      = "Berth has received the probe"
)

func answeringProbes(path string, handle admission.HandlerFunc) admission.HandlerFunc {
	return func(ctx context.Context, req admission.Request) admission.Response {
		var pod metav1.PartialObjectMetadata
		if ptr.Deref(req.DryRun, false) && json.Unmarshal(req.Object.Raw, &pod) == nil && pod.Annotations[ProbeAnnotation] == path {
			return admission.Denied(ProbeReply)
		}
		return handle(ctx, req)
	}
}
