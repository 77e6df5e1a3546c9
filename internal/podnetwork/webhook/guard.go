package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

var upstreamUsers = []string{
	"eks:vpc-resource-controller",
	"system:serviceaccount:kube-system:vpc-resource-controller",
	"system:serviceaccount:kube-system:eks-vpc-resource-controller",
}

const cniUser = "system:serviceaccount:kube-system:aws-node"

// guardPod keeps users from writing the annotations that assign ENIs and addresses. It compares the old and new pod in
// the request, never a cached one, which could be behind.
func (w Webhooks) guardPod(ctx context.Context, req admission.Request) admission.Response {
	var before, after metav1.PartialObjectMetadata
	create := req.Operation == admissionv1.Create
	if !create && req.Operation != admissionv1.Update {
		return admission.Allowed("")
	}
	err := json.Unmarshal(req.Object.Raw, &after)
	if !create {
		err = errors.Join(err, json.Unmarshal(req.OldObject.Raw, &before))
	}
	if err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	changed := func(key string) bool {
		was, had := before.Annotations[key]
		is, has := after.Annotations[key]
		return had != has || was != is
	}

	if !create && changed(vpc.FargateGroupsAnnotation) {
		return admission.Denied(fmt.Sprintf("annotation %s is set when the pod is created, and cannot be changed", vpc.FargateGroupsAnnotation))
	}
	if user := req.UserInfo.Username; !create && (user == w.Self || slices.Contains(upstreamUsers, user)) {
		return admission.Allowed("")
	}
	if changed(vpc.PodENI) {
		return denyAnnotation(vpc.PodENI, create)
	}
	if changed(vpc.IPv4Address) {
		// With IPAM off, the annotation may be an older controller's.
		if on, err := w.WindowsIPAM(ctx); on || err != nil {
			return denyAnnotation(vpc.IPv4Address, create)
		}
	}
	if create {
		return guardRequest(req.Object.Raw)
	}
	return admission.Allowed("")
}

// guardRequest refuses a new pod whose request for an ENI is not in its first container. The mutating webhook cannot
// guarantee that: the API server calls it at most twice, and another webhook may add a container afterwards.
func guardRequest(raw []byte) admission.Response {
	pod := &corev1.Pod{}
	if err := json.Unmarshal(raw, pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror || vpc.KindOf(pod) != vpc.LinuxPod || !vpc.BranchMisplaced(pod) {
		return admission.Allowed("")
	}
	return admission.Denied(fmt.Sprintf("the pod would run without its security groups: the VPC CNI reads %s only from the first container, "+
		"and a webhook has put container %q first after Berth's last turn", vpc.PodENI, pod.Spec.Containers[0].Name))
}

func denyAnnotation(key string, create bool) admission.Response {
	if create {
		return admission.Denied(fmt.Sprintf("pod cannot be created with the %s annotation; remove it, and the controller will write its own", key))
	}
	return admission.Denied(fmt.Sprintf("annotation %s can be changed only by the VPC resource controller", key))
}

func guardNode(_ context.Context, req admission.Request) admission.Response {
	if req.Operation != admissionv1.Update || req.UserInfo.Username != cniUser {
		return admission.Allowed("")
	}
	// Untyped, so that fields of a newer Kubernetes are compared too.
	var before, after unstructured.Unstructured
	if err := errors.Join(json.Unmarshal(req.OldObject.Raw, &before.Object), json.Unmarshal(req.Object.Raw, &after.Object)); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	for _, node := range []*unstructured.Unstructured{&before, &after} {
		labels := node.GetLabels()
		delete(labels, vpc.TrunkLabel)
		delete(labels, vpc.ENIConfigLabel)
		if len(labels) == 0 {
			labels = nil
		}
		node.SetLabels(labels)
		node.SetManagedFields(nil)
	}
	if !reflect.DeepEqual(before.Object, after.Object) {
		return admission.Denied(fmt.Sprintf("aws-node may change only the labels %s and %s", vpc.TrunkLabel, vpc.ENIConfigLabel))
	}
	return admission.Allowed("")
}
