package podnetwork

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/pkg/controllers"
)

// Slim returns what the pod store should keep of a pod, or nil for one that asks for nothing from Berth.
// The whole pod goes on the queue of CheckPods, so the caller must not change it.
func (nw *Network) Slim(pod *corev1.Pod) *corev1.Pod {
	nw.unchecked.put(pod)
	return slimPod(pod)
}

// oneBranch is the container list of a pod that requests one ENI. Nearly all slim pods share it, which saves a third of
// their memory.
var oneBranch = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{vpc.PodENI: resource.MustParse("1")}}}}

func slimPod(pod *corev1.Pod) *corev1.Pod {
	var (
		requests    corev1.ResourceList
		annotations map[string]string
	)
	for _, name := range []string{vpc.PodENI, vpc.IPv4Address} {
		count := vpc.Requested(pod, corev1.ResourceName(name))
		value, annotated := pod.Annotations[name]
		if count == 0 && !annotated {
			continue
		}
		if requests == nil {
			requests = corev1.ResourceList{}
			// A patch must know whether the pod has any annotations at all.
			if len(pod.Annotations) > 0 {
				annotations = map[string]string{}
			}
		}
		// An annotated pod uses the resource even if it has no request. Give it one, because PodChanged goes by
		// requests.
		requests[corev1.ResourceName(name)] = *resource.NewQuantity(int64(max(count, 1)), resource.DecimalSI)
		if annotated {
			annotations[name] = value
		}
	}
	if requests == nil {
		return nil
	}
	if mark, marked := pod.Annotations[vpc.PolicyAnnotation]; marked {
		annotations[vpc.PolicyAnnotation] = mark
	}
	containers := oneBranch
	if count := requests[vpc.PodENI]; len(requests) > 1 || count.Value() != 1 {
		containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: requests}}}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			DeletionTimestamp: pod.DeletionTimestamp, Labels: pod.Labels, Annotations: annotations,
		},
		Spec: corev1.PodSpec{
			NodeName: pod.Spec.NodeName, ServiceAccountName: pod.Spec.ServiceAccountName,
			Containers: containers,
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase},
	}
}

// podStore reads the slim pods.
type podStore struct{ store controllers.PodStore }

// live returns a pod, or nil if it is terminating or has ended.
func (s podStore) live(ref drift.Ref) *corev1.Pod {
	if pod := s.store.Pod(ref.Namespace, ref.Name); pod != nil && pod.UID == ref.UID && pods.Live(pod) {
		return pod
	}
	return nil
}

// unserved is like live, but also returns nil if the pod already has the annotation.
func (s podStore) unserved(ref drift.Ref, annotation string) *corev1.Pod {
	if pod := s.live(ref); pod != nil && !metav1.HasAnnotation(pod.ObjectMeta, annotation) {
		return pod
	}
	return nil
}

// onNode returns the pods under a node name that have not ended.
func (s podStore) onNode(name string) []*corev1.Pod {
	return slices.DeleteFunc(s.store.OnNode(name), pods.Finished)
}

// addNamed adds the ENI ids and the address that a pod's annotations name, unless it has ended.
func addNamed(named map[string]bool, pod *corev1.Pod) {
	if pods.Finished(pod) {
		return
	}
	branches, _ := vpc.ParseBranches(pod.Annotations[vpc.PodENI])
	for _, branch := range branches {
		named[branch.ID] = true
	}
	if addr, ok := vpc.ParseAddress(pod.Annotations[vpc.IPv4Address]); ok {
		named[addr.String()] = true
	}
}
