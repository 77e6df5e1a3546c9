package plan

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/kube/fit"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/standin"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/replacement/marks"
)

// Action is what a drain does to a pod.
type Action string

// The actions.
const (
	// Surge starts a stand-in, which is an extra copy of the pod on another node,
	// and evicts the pod once the stand-in is Ready.
	Surge Action = "surge"
	// Evict evicts the pod with no stand-in, within its PodDisruptionBudget.
	Evict Action = "evict"
	// EvictLast evicts the pod after all the others, and only once. It tolerates
	// Berth's taint, so its successor may be scheduled to the same node.
	EvictLast Action = "evict last"
	// Wait lets a pod that runs to completion finish, and evicts it if that takes too long.
	Wait Action = "wait"
	// Follow evicts a Workload's pod once that Workload has a pod on the new
	// node.
	Follow Action = "follow"
	// Stay leaves the pod alone. It stops with the instance, or something else
	// removes it.
	Stay Action = "stay"
)

// PodPlan is what a drain will do to one pod, and why.
type PodPlan struct {
	Pod    *corev1.Pod
	Action Action
	// Why explains any action but Surge.
	Why string
	// Last means that the pod runs to completion and is pinned to this node, so
	// no other node could run it again.
	Last bool
}

// PodPlans decides what a drain does to each live pod in present. It ignores
// ResourceQuotas, since a running drain learns about those from admission.
// Forecast allows for them.
func (p *Planner) PodPlans(move Move, present []*corev1.Pod) []PodPlan {
	var (
		podPlans []PodPlan
		m        *model
	)
	// Most pods can be judged without a model of the scheduler, which is costly to build.
	modelled := func() *model {
		if m == nil {
			m = p.model(move)
		}
		return m
	}
	for _, pod := range present {
		if pods.Live(pod) {
			podPlans = append(podPlans, p.planPod(pod, modelled))
		}
	}
	if m != nil {
		m.undo()
	}
	return podPlans
}

// Forecast is PodPlans for a drain that has not begun. It plans an eviction
// instead of a surge where a ResourceQuota is too full for the stand-in.
func (p *Planner) Forecast(move Move, present []*corev1.Pod) []PodPlan {
	podPlans := p.PodPlans(move, present)
	for i, podPlan := range podPlans {
		// While other Surges run in the namespace, their stand-ins may be what
		// fills the quota, and those will go away.
		if podPlan.Action == Surge && !p.surging(podPlan.Pod.Namespace) {
			if why := standin.QuotaObstacle(p.state, podPlan.Pod); why != "" {
				podPlans[i] = WithoutSurge(podPlan.Pod, why)
			}
		}
	}
	return podPlans
}

func (p *Planner) surging(namespace string) bool {
	for _, surge := range p.state.Surges.In(namespace) {
		if !surge.Status.Phase.Finished() {
			return true
		}
	}
	return false
}

// planPod chooses the action for one live pod. It calls modelled only if it
// needs the model of the scheduler.
func (p *Planner) planPod(pod *corev1.Pod, modelled func() *model) PodPlan {
	if pods.BelongsToNode(pod) {
		return PodPlan{Pod: pod, Action: Stay, Why: "it is a DaemonSet's or a static pod"}
	}
	if surge := state.SurgeOfStandIn(pod); surge != nil {
		return PodPlan{Pod: pod, Action: Stay, Why: "it is a stand-in, which Surge " + surge.Name + " will hand over or replace"}
	}
	if workload := p.state.WorkloadOf(pod); workload != "" {
		return PodPlan{Pod: pod, Action: Follow, Why: "Workload " + workload + " has a pod on each node"}
	}
	// An operator may restart its pods itself, so that they only look as if they
	// ran to completion. If such a pod has a budget, go by the budget instead of
	// waiting.
	if pods.RunsToCompletion(pod) && (!ownedByCustomResource(pod) || len(p.Budgets(pod)) == 0) {
		return PodPlan{Pod: pod, Action: Wait, Why: "it runs to completion", Last: p.EndsWithNode(pod, pod.Spec.NodeName)}
	}
	why := standin.Obstacle(p.state, pod)
	// A pod that is down needs no stand-in, unless it has a budget, which may
	// refuse the eviction until another pod is Ready. No budget protects a
	// Pending pod.
	if why == "" && p.Down(pod) && (pod.Status.Phase == corev1.PodPending || len(p.Budgets(pod)) == 0) {
		why = "it is not Ready"
	}
	if why == "" && fit.HasPodRules(pod) {
		why = p.placementObstacle(modelled(), pod)
	}
	if why == "" {
		return PodPlan{Pod: pod, Action: Surge}
	}
	return WithoutSurge(pod, why)
}

// WithoutSurge returns the plan for a pod that cannot have a stand-in for the
// reason why.
func WithoutSurge(pod *corev1.Pod, why string) PodPlan {
	if fit.Tolerates(pod, marks.Taint) {
		return PodPlan{Pod: pod, Action: EvictLast, Why: why + ", and it tolerates the taint " + marks.Taint.Key}
	}
	return PodPlan{Pod: pod, Action: Evict, Why: why}
}

// placementObstacle says how a pod's own scheduling rules would keep its
// stand-in from running beside it, or returns "". A plain lack of room does not
// count, since the successor of an evicted pod would have no room either.
func (p *Planner) placementObstacle(m *model, pod *corev1.Pod) string {
	for _, rule := range pod.Spec.TopologySpreadConstraints {
		// Such a spread counts the old pod, and so may send the stand-in to a domain that ends up with too many.
		countsOld := ptr.Deref(rule.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyIgnore
		if set := p.state.ReplicaSetOf(pod); set != nil && ptr.Deref(set.Spec.Replicas, 1) > 1 &&
			rule.WhenUnsatisfiable == corev1.DoNotSchedule && countsOld && rule.TopologyKey != corev1.LabelHostname {
			return "a stand-in could break its topology spread over " + rule.TopologyKey + ", whose nodeAffinityPolicy is Ignore"
		}
	}
	defer m.cluster.Checkpoint()()
	_, beside := m.find(m.standInFor(pod))
	if beside.Answer != fit.Refused {
		return ""
	}
	m.cluster.Unbind(pod)
	if _, instead := m.find(successorOf(pod)); instead.Answer == fit.Refused {
		return ""
	}
	return "a stand-in has no place while the pod runs: it " + beside.Reason
}

// Impossible says why a pod could not run again anywhere else, or returns "" for both.
func (p *Planner) Impossible(node *corev1.Node, pod *corev1.Pod) (reason, message string) {
	if !p.Moves(pod) || pods.Controller(pod) == "" {
		return "", ""
	}
	var causes []string
	for _, name := range pods.Claims(pod) {
		if p.state.Claims.Get(pod.Namespace, name) == nil {
			reason, causes = "ClaimNotFound", append(causes, "its PersistentVolumeClaim "+name+" does not exist, so no successor could start")
		}
	}
	// A pod that runs to completion needs no other node.
	if why := p.whyPinned(node, pod); why != "" && !pods.RunsToCompletion(pod) {
		reason, causes = cmp.Or(reason, "PinnedToNode"), append(causes, why)
	}
	return reason, strings.Join(causes, "; ")
}

// whyPinned says what ties a pod to this one node, or returns "".
func (p *Planner) whyPinned(node *corev1.Node, pod *corev1.Pod) string {
	// A pod that tolerates the taint has agreed to stay to the end.
	if set := p.state.ReplicaSetOf(pod); set != nil && set.Spec.Template.Spec.NodeName == node.Name && !fit.Tolerates(pod, marks.Taint) {
		return p.ownerOf(pod) + " names this very node"
	}
	if (len(pod.Spec.NodeSelector) > 0 || pod.Spec.Affinity != nil) && fit.NodeMatches(pod, node) && !fit.NodeMatches(pod, twinOf(node)) {
		return "the pod's node selector or affinity names this very node"
	}
	if slices.ContainsFunc(pods.Claims(pod), func(name string) bool {
		volume := p.volumeOf(pod.Namespace, name)
		return volume != nil && fit.VolumeReaches(volume, node) && !fit.VolumeReaches(volume, twinOf(node))
	}) {
		return "the pod uses a persistent volume that only this node can reach"
	}
	return ""
}
