package workloads

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// daemonSetPodAnnotation tells cluster-autoscaler that a pod comes and goes with its node. Without it,
// cluster-autoscaler removes a node only if the pod fits on another, and a Workload's never does.
const daemonSetPodAnnotation = "cluster-autoscaler.kubernetes.io/daemonset-pod"

const (
	// annotationsPerPass keeps a large Workload's pass short. Each patch brings on another pass.
	annotationsPerPass = 50
	// annotationRetry is the wait after a patch has failed.
	annotationRetry = 30 * time.Second
)

// annotateForAutoscaler puts the annotation on each pod that lacks it. Only templates that an earlier Berth applied make
// such pods, and adding it to those would restart them all. A failure does the Workload no harm, so it is only logged.
func (c *Controller) annotateForAutoscaler(ctx context.Context, o *observation, m *memory) {
	if o.now.Before(m.annotateAfter) {
		return
	}
	lacking := slices.DeleteFunc(slices.Clone(o.pods), func(pod *corev1.Pod) bool { return metav1.HasAnnotation(pod.ObjectMeta, daemonSetPodAnnotation) })
	for _, pod := range lacking[:min(len(lacking), annotationsPerPass)] {
		if err := c.annotate(ctx, pod, daemonSetPodAnnotation, `"true"`); err != nil {
			c.Log.Error(err, "Could not annotate a pod, so cluster-autoscaler will keep its node", "workload", keyOf(o.workload))
			m.annotateAfter = o.now.Add(annotationRetry)
			return
		}
	}
}
