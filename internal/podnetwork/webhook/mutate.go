package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

func (w Webhooks) mutatePod(ctx context.Context, req admission.Request) admission.Response {
	if req.Operation != admissionv1.Create {
		return admission.Allowed("")
	}
	pod := &corev1.Pod{}
	if err := json.Unmarshal(req.Object.Raw, pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if pod.Namespace == "" {
		pod.Namespace = req.Namespace
	}
	edit, err := w.editFor(ctx, pod)
	if err != nil {
		return admission.Denied("cannot tell which network resources the pod needs: " + err.Error())
	}
	if edit == nil {
		return admission.Allowed("")
	}
	// Compute the patch between two encodings of the decoded pod. A patch against the raw request would remove any
	// field that is newer than Berth's Kubernetes types.
	before, err := json.Marshal(pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	edit(pod)
	after, err := json.Marshal(pod)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	response := admission.PatchResponseFromRaw(before, after)
	if lacksResources(req.Object.Raw) {
		response.Patches = slices.Insert(response.Patches, 0, jsonpatch.NewOperation("add", "/spec/containers/0/resources", struct{}{}))
	}
	return response
}

// lacksResources reports whether the first container leaves out a field that a decoded pod always has.
func lacksResources(raw []byte) bool {
	var pod struct {
		Spec struct {
			Containers []struct{ Resources *struct{} }
		}
	}
	return json.Unmarshal(raw, &pod) == nil && pod.Spec.Containers[0].Resources == nil
}

// editFor returns the change that a new pod needs, or nil.
func (w Webhooks) editFor(ctx context.Context, pod *corev1.Pod) (func(*corev1.Pod), error) {
	kind := vpc.KindOf(pod)
	// The kubelet runs a static pod from its own file, so an ENI given to the mirror would never be used.
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	if kind == vpc.HostNetworkPod || mirror || len(pod.Spec.Containers) == 0 {
		return nil, nil
	}
	if kind == vpc.WindowsPod {
		if on, err := w.WindowsIPAM(ctx); !on {
			return nil, err
		}
		return requestInFirst(vpc.IPv4Address, 1), nil
	}
	selection, err := w.Match(ctx, pod)
	_, unusable := errors.AsType[*sgpolicy.UnusableError](err)
	switch {
	case unusable && kind != vpc.FargatePod:
		// The request makes the pod wait until the policy has been put right.
		return markSelected, nil
	case err != nil:
		return nil, err
	case len(selection.Groups) == 0:
		return markUnselected(pod, selection.ByAccount), nil
	case kind == vpc.FargatePod:
		return func(pod *corev1.Pod) {
			delete(pod.Annotations, vpc.PolicyAnnotation)
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, vpc.FargateGroupsAnnotation, strings.Join(selection.Groups, ","))
		}, nil
	}
	return markSelected, nil
}

// markUnselected returns the change for a pod that no policy selects, which for most pods is nil. It removes
// annotations that wrongly say that one does. The pod may be a copy of another, or a later webhook may have changed its
// labels since this one was first called.
func markUnselected(pod *corev1.Pod, byAccount bool) func(*corev1.Pod) {
	_, marked := pod.Annotations[vpc.PolicyAnnotation]
	fargate, misplaced := vpc.KindOf(pod) == vpc.FargatePod, vpc.BranchMisplaced(pod)
	if !byAccount && !marked && !fargate && !misplaced {
		return nil
	}
	return func(pod *corev1.Pod) {
		if delete(pod.Annotations, vpc.PolicyAnnotation); byAccount {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, vpc.PolicyAnnotation, vpc.PolicyNotSelected)
		}
		if fargate {
			delete(pod.Annotations, vpc.FargateGroupsAnnotation)
		} else if misplaced {
			requestInFirst(vpc.PodENI, vpc.Requested(pod, vpc.PodENI))(pod)
		}
	}
}

func markSelected(pod *corev1.Pod) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, vpc.PolicyAnnotation, vpc.PolicySelected)
	requestInFirst(vpc.PodENI, 1)(pod)
}

// requestInFirst puts the request in the first container, which is the only one that the CNI reads, and removes it from
// the others. Another container has it if a later webhook has inserted its own container first, after which the API
// server calls this webhook again.
func requestInFirst(name corev1.ResourceName, count int) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		for _, other := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers[1:]) {
			delete(other.Resources.Requests, name)
			delete(other.Resources.Limits, name)
		}
		resources := &pod.Spec.Containers[0].Resources
		for _, list := range []*corev1.ResourceList{&resources.Requests, &resources.Limits} {
			if *list == nil {
				*list = corev1.ResourceList{}
			}
			(*list)[name] = *resource.NewQuantity(int64(count), resource.DecimalSI)
		}
	}
}
