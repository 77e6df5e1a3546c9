package workloads

import (
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/kube/pods"
)

// evictionRetry is how often an eviction that a PodDisruptionBudget refused is tried again.
const evictionRetry = 5 * time.Second

// plan is what one pass changes, in the order of its fields, and what it found out for the status.
type plan struct {
	// marks holds the deletion costs to change, by which ReplicaSets choose the pods that stop.
	marks []mark
	// spec is what the Deployment should have, with record. If it is nil, the Deployment is left as it is.
	spec   *appsv1.DeploymentSpec
	record rolloutRecord
	// clearMinReady holds the old ReplicaSets whose minReadySeconds is to be 0. See [plan.prepareForNextTemplate].
	clearMinReady []*appsv1.ReplicaSet
	// shrink holds the ReplicaSets that are to have fewer pods.
	shrink []shrink
	// staleSet is a ReplicaSet whose annotation holds up the Deployment controller. See [staleSet].
	staleSet *appsv1.ReplicaSet
	// evict holds the pods whose nodes have left.
	evict []*corev1.Pod
	// recreate holds Pending pods that the scheduler has not looked at again, though a node has become free for them.
	recreate []*corev1.Pod

	// survey is nil if there is neither a Deployment nor a template to create one from.
	survey *survey
	// syncErr says why the Workload's template is not being applied.
	syncErr error
	// takesOver says that spec only halts a rollout that Kubernetes began alone. The Workload's template follows in a later pass.
	takesOver bool
	// canaryPassed says that the canary ended well in this pass.
	canaryPassed bool
	// recheck is how soon time alone could change the plan, or 0.
	recheck time.Duration
}

type shrink struct {
	set      *appsv1.ReplicaSet
	replicas int
}

// makePlan decides what to do about a Workload. It does no I/O and reads no clock.
func makePlan(o *observation) *plan {
	p := &plan{record: recordOf(o.deployment), syncErr: o.syncErr}
	if failed := p.record.RolledBack; failed != nil && failed.Spec != o.specID {
		p.record.RolledBack = nil
	}
	stopping := alreadyStopping(o)

	// While the Workload's template cannot be applied, the Deployment's own is kept in step
	// with the nodes. Otherwise a drain would leave a Pending pod for as long as that lasted.
	if o.wanted != nil && p.record.RolledBack == nil {
		p.survey = newSurvey(o, o.wanted, stopping)
		if o.wanted != o.applied && p.survey.rolling() && p.survey.targets() == 0 {
			p.survey, p.syncErr = nil, errNoNode(p.survey)
		}
	}
	if p.survey == nil && o.applied != nil {
		p.survey = newSurvey(o, o.applied, stopping)
	}
	s := p.survey
	if s == nil {
		return p
	}

	if p.planCanary(); p.spec != nil {
		return p
	}
	if s.rolling() {
		p.planRollout(stopping)
	} else {
		p.spec = restingSpec(o.workload.Name, s.revision.template, s.replicas(), o.settings)
	}
	for _, pod := range o.pods {
		// A pod of the template is marked only if a rollout away from it was called off.
		if s.revision.owns(pod) && isMarked(pod) && !stopping.Has(pod) {
			p.marks = append(p.marks, mark{pod, noMark})
		}
		if pods.Ready(pod) {
			p.recheck = sooner(p.recheck, readySince(pod).Add(o.settings.minReady).Sub(o.now), s.probationLeft(pod))
		}
	}
	p.staleSet = staleSet(o)
	if p.evict = s.strays(); len(p.evict) > 0 {
		p.recheck = sooner(p.recheck, evictionRetry)
	}
	return p
}

func readySince(pod *corev1.Pod) time.Time {
	return podCondition(pod, corev1.PodReady).LastTransitionTime.Time
}

func errNoNode(s *survey) error {
	message := "no node can take the new template, so the pods keep the old one"
	if n := find(s.nodes, func(n *surveyedNode) bool { return !n.obstacle.none() }); n != nil {
		message += " (node " + n.name + ": " + n.obstacle.message + ")"
	}
	return errors.New(message)
}
