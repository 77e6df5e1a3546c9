package workloads

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// admissionTTL is how long the result of a dry run is used. Nothing watches the webhooks and classes that shape it.
const admissionTTL = 30 * time.Second

// admit returns the revision's pod as admission would leave it: with its priority, its default tolerations, a
// RuntimeClass's overhead, and whatever webhooks add. It finds that out by creating the pod as a dry run.
//
// A full quota refuses even a dry run, and a policy may refuse Berth what it allows a ReplicaSet. Then the answer is the
// sample, a real pod of the template, or the bare template if that is nil. A refusal of real pods shows in the conditions.
func (c *Controller) admit(ctx context.Context, w *v1alpha1.Workload, r *revision, sample *corev1.Pod) (*corev1.Pod, error) {
	pod := podFrom(w, r)
	admitted, err := c.Kube.CoreV1().Pods(w.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case err == nil:
		return admitted, nil
	case transient(err):
		return nil, fmt.Errorf("create a pod as a dry run: %w", err)
	}
	c.Log.V(1).Info("A dry run of a Workload's pod was refused", "workload", keyOf(w), "cause", err.Error())
	if sample != nil {
		return sample, nil
	}
	return withDefaultRequests(pod), nil
}

// podFrom returns the pod that the revision's ReplicaSet would create. It names a ReplicaSet as
// the controller even if there is none yet, because some webhooks act only on such pods.
func podFrom(w *v1alpha1.Workload, r *revision) *corev1.Pod {
	set := r.set
	if set == nil {
		set = &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: w.Name + "-" + hashOf(r.template), UID: uuid.NewUUID()}}
	}
	t := r.template.DeepCopy()
	owner := metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))
	// Blocking the owner's deletion would need the right to update ReplicaSets' finalizers.
	owner.BlockOwnerDeletion = nil
	pod := &corev1.Pod{Spec: t.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: w.Namespace, GenerateName: set.Name + "-", Labels: t.Labels, Annotations: t.Annotations, OwnerReferences: []metav1.OwnerReference{*owner},
	}}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, strings.TrimPrefix(set.Name, w.Name+"-"))
	return pod
}

// withDefaultRequests makes each limit the request where there is none, as the API server does. It changes the pod.
func withDefaultRequests(pod *corev1.Pod) *corev1.Pod {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			requests := corev1.ResourceList{}
			maps.Copy(requests, containers[i].Resources.Limits)
			maps.Copy(requests, containers[i].Resources.Requests)
			containers[i].Resources.Requests = requests
		}
	}
	return pod
}
