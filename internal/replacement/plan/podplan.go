package plan

import (
	"slices"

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
	// Surge starts a stand-in, and evicts the pod once that is Ready.
	Surge Action = "surge"
	// Evict evicts it, within its disruption budget.
	Evict Action = "evict"
	// EvictLast evicts it once, after all the others, since its successor may come straight back.
	EvictLast Action = "evict last"
	// Wait lets a pod that runs to completion finish, and evicts it if that takes too long.
	Wait Action = "wait"
	// Follow evicts a Workload's pod once the new node has its own.
	Follow Action = "follow"
	// Stay leaves it to stop with the instance, or to whoever is removing it.
	Stay Action = "stay"
)

// Fate is what will happen to one pod.
type PodPlan struct {
	Pod    *corev1.Pod
	Action Action
	// Why explains any action but Surge.
	Why string
	// Last means that the pod can have no successor on another node.
	Last bool
}

// Fates decides what happens to each of a node's live pods. It leaves quotas to admission: see Forecast.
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

// Forecast is Fates for a drain that has not begun. It expects a quota that is full now to refuse a stand-in.
func (p *Planner) Forecast(move Move, present []*corev1.Pod) []PodPlan {
	podPlans := p.PodPlans(move, present)
	for i, podPlan := range podPlans {
		// Stand-ins that fill a quota will leave it again.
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
	// Some operators restart their pods themselves. A budget on such a pod says better when it may go.
	if pods.RunsToCompletion(pod) && (!ownedByCustomResource(pod) || len(p.Budgets(pod)) == 0) {
		return PodPlan{Pod: pod, Action: Wait, Why: "it runs to completion", Last: p.EndsWithNode(pod, pod.Spec.NodeName)}
	}
	why := standin.Obstacle(p.state, pod)
	// A budget may refuse to let an unready pod go until another is Ready, though never a pending one.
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

// WithoutSurge returns the fate of a pod that can have no stand-in.
func WithoutSurge(pod *corev1.Pod, why string) PodPlan {
	if fit.Tolerates(pod, marks.Taint) {
		return PodPlan{Pod: pod, Action: EvictLast, Why: why + ", and it tolerates the taint " + marks.Taint.Key}
	}
	return PodPlan{Pod: pod, Action: Evict, Why: why}
}

// placementObstacle says how a pod stands in its own stand-in's way, or returns "".
// A want of room is no such obstacle, since the successor of an evicted pod would have none either.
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
	for _, name := range pods.Claims(pod) {
		if p.state.Claims.Get(pod.Namespace, name) == nil {
			return "ClaimNotFound", "its PersistentVolumeClaim " + name + " does not exist, so no successor could start"
		}
	}
	// A pod that finishes needs no other node.
	if why := p.whyPinned(node, pod); why != "" && !pods.RunsToCompletion(pod) {
		return "PinnedToNode", why
	}
	return "", ""
}

// pin says what ties a pod to its node, or returns "".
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
