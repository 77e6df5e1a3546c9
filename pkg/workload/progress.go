package workload

import (
	"math"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// Progress is what [Judge] needs to know of a Deployment. [ProgressOf] reads it from the Deployment's status.
// A caller that knows better, such as one that leaves dead nodes out of the count, can change the fields.
type Progress struct {
	Name string
	// Desired is how many pods there should be. Updated counts those of the latest template, and Available
	// those of any template that are available.
	Desired, Updated, Available int32
	// AllAvailable says that no pod is missing or unavailable, not even an extra one of a rollout.
	AllAvailable bool
	// Updating says that a rollout is under way. A pod that is lost or added after one does not count as that.
	Updating bool
	// PendingGeneration is the Deployment's generation if Kubernetes has not acted on it yet, and otherwise 0.
	PendingGeneration int64
	// ReplicaFailure is the Deployment's condition of that type while it is True, as when a quota refuses its pods.
	ReplicaFailure *appsv1.DeploymentCondition
}

// ProgressOf sums up a Deployment. It returns nil for a nil Deployment.
func ProgressOf(d *appsv1.Deployment) *Progress {
	if d == nil {
		return nil
	}
	p := &Progress{Name: d.Name, Desired: ptr.Deref(d.Spec.Replicas, 1), Updated: d.Status.UpdatedReplicas, Available: d.Status.AvailableReplicas}
	p.AllAvailable = p.Available >= max(p.Desired, d.Status.Replicas) && d.Status.UnavailableReplicas == 0
	if d.Generation != d.Status.ObservedGeneration {
		p.PendingGeneration = d.Generation
	}
	complete := false
	for _, c := range d.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == appsv1.DeploymentReplicaFailure:
			p.ReplicaFailure = &c
		case c.Type == appsv1.DeploymentProgressing:
			complete = c.Reason == "NewReplicaSetAvailable"
		}
	}
	// For a Deployment without a progress deadline, Kubernetes does not keep the Progressing condition.
	if ptr.Deref(d.Spec.ProgressDeadlineSeconds, 0) == math.MaxInt32 {
		complete = p.Updated >= p.Desired
	}
	p.Updating = !complete || d.Status.Replicas > p.Updated
	return p
}
