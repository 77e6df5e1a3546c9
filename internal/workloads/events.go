package workloads

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// event is something that happened to a Workload.
type event struct{ eventType, reason, message string }

func normal(reason, message string) event  { return event{corev1.EventTypeNormal, reason, message} }
func warning(reason, message string) event { return event{corev1.EventTypeWarning, reason, message} }

// startEvents gives the part a broadcaster of its own. By default all of an object's events share one rate
// limit, so a fleet that loses nodes all day would drown out a rollback. Here each reason has its own.
func (c *Controller) startEvents() (stop func()) {
	broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + "/" + e.Reason },
	}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: c.Kube.CoreV1().Events("")})
	c.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "berth"})
	return broadcaster.Shutdown
}

// report sends an event and logs it.
func (c *Controller) report(w *v1alpha1.Workload, e event) {
	c.Log.Info("A Workload has changed", "workload", keyOf(w), "reason", e.reason, "message", e.message)
	c.events.Event(&corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "Workload", Namespace: w.Namespace, Name: w.Name, UID: w.UID,
	}, e.eventType, e.reason, e.message)
}

// transitions returns an event for each way in which a managed Workload's status has changed.
func transitions(before, after *v1alpha1.WorkloadStatus) (events []event) {
	switch was, is := isRollingOut(before.Conditions), isRollingOut(after.Conditions); {
	case is && !was:
		events = append(events, normal("RolloutStarted", meta.FindStatusCondition(after.Conditions, v1alpha1.ConditionDeploymentProgressing).Message))
	case was && !is && after.UpdatedReplicas == after.Replicas && !meta.IsStatusConditionTrue(after.Conditions, v1alpha1.ConditionWorkloadDegraded):
		events = append(events, normal("RolloutFinished", fmt.Sprintf("%d of %d pods are updated", after.UpdatedReplicas, after.Replicas)))
	}
	switch was, is := degradedCondition(before), degradedCondition(after); {
	case is == nil && was != nil:
		events = append(events, normal("Recovered", "the Workload is no longer Degraded"))
	case is == nil || was != nil && was.Reason == is.Reason:
	case is.Reason == reasonRolledBack:
		events = append(events, warning(reasonRolledBack, is.Message))
	default:
		events = append(events, warning("Degraded", is.Message))
	}
	switch {
	case after.WithoutRoom > 0 && before.WithoutRoom == 0:
		events = append(events, warning(reasonNoRoom, describeLackOfRoom(after)))
	case after.WithoutRoom == 0 && before.WithoutRoom > 0:
		events = append(events, normal("RoomFound", "no node lacks room for the pod any more"))
	}
	return events
}

// degradedCondition returns the graver of the two Degraded conditions that is true, or nil.
func degradedCondition(status *v1alpha1.WorkloadStatus) *metav1.Condition {
	for _, conditionType := range []string{v1alpha1.ConditionWorkloadDegraded, v1alpha1.ConditionDeploymentDegraded} {
		if meta.IsStatusConditionTrue(status.Conditions, conditionType) {
			return meta.FindStatusCondition(status.Conditions, conditionType)
		}
	}
	return nil
}

// reportWrite sends the events for a write of the Deployment.
func (c *Controller) reportWrite(o *observation, p *plan, written *appsv1.Deployment) {
	w, before := o.workload, o.deployment
	c.Log.V(1).Info("Applied a Deployment", "workload", keyOf(w), "template", hashOf(&written.Spec.Template), "size", fmt.Sprintf("%+v", sizeOf(written)))
	if p.canaryPassed {
		c.report(w, normal("CanaryPassed", "the new pods stayed healthy, so the rollout goes on"))
	}
	if before == nil {
		return
	}
	if !metav1.IsControlledBy(before, w) {
		c.report(w, normal("Adopted", "adopted the Deployment and the pods that an earlier Workload of this name left"))
	}
	if !edited(before) {
		return
	}
	active := o.activeSets()
	restarted := len(active) > 0 && restartedAfter(&before.Spec.Template, &active[0].Spec.Template) && !restartedAfter(&before.Spec.Template, &written.Spec.Template)
	// A restart changes the hash, though not in a write that keeps the Deployment's own template.
	if restarted && (hashOf(&before.Spec.Template) != hashOf(&written.Spec.Template) || p.takesOver || p.survey.revision != o.wanted) {
		c.report(w, normal("Restarted", "the Deployment was restarted, so every pod is replaced"))
		// A restart is one write. If there was no other since Berth's, nothing has been undone.
		if writtenAt(before, before.Generation-1) {
			return
		}
	}
	if !equality.Semantic.DeepEqual(before.Spec, written.Spec) {
		c.report(w, warning("EditUndone", "undid an edit of the Deployment's spec; edit the Workload instead, or set its managementState to Unmanaged"))
	}
}

// reportLostNodes sends an event for each node that had the Workload's pod and no longer counts. It returns the nodes that have it now.
func (c *Controller) reportLostNodes(w *v1alpha1.Workload, s *survey, before sets.Set[string]) sets.Set[string] {
	if s == nil {
		return before
	}
	served, obstacles := sets.New[string](), map[string]obstacle{}
	for _, n := range s.nodes {
		switch {
		case n.state == nodeSkipped || n.state == nodeDown:
			obstacles[n.name] = n.obstacle
		// A node that is between two pods is not lost.
		case n.hasPod() || before.Has(n.name):
			served.Insert(n.name)
		}
	}
	for _, name := range sets.List(before.Difference(served)) {
		if why, skipped := obstacles[name]; skipped {
			c.report(w, warning("NodeLost", fmt.Sprintf("node %s is now skipped: %s", name, why.message)))
		} else {
			c.report(w, normal("NodeLeft", fmt.Sprintf("node %s was deleted or no longer matches", name)))
		}
	}
	return served
}
