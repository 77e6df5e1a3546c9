package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// NeverEvictable says why a pod's PodDisruptionBudget would refuse its eviction
// however long the drain waited, or returns "". newNode says whether a new node
// takes the old one's place.
func (p *Planner) NeverEvictable(podPlan PodPlan, newNode bool, consent Consent) string {
	why, mayPass := p.budgetObstacle(podPlan, newNode)
	switch {
	case why == "" || !mayPass:
		return why
	case p.TriesEviction(podPlan.Pod, consent):
		return ""
	case podPlan.Action == Wait:
		return why + "; to start all the same and let the pod finish, set waitForBudgets (--wait-for-budgets)"
	}
	return why + "; if an operator will change that once the node is cordoned, set waitForBudgets (--wait-for-budgets)"
}

// AwaitedBudget names a PodDisruptionBudget that allows no eviction of the pod
// now, but that the drain will wait for rather than treat as a blocker. It
// returns "" if there is none.
func (p *Planner) AwaitedBudget(podPlan PodPlan, newNode bool, consent Consent) string {
	if why, mayPass := p.budgetObstacle(podPlan, newNode); why != "" && mayPass && p.TriesEviction(podPlan.Pod, consent) {
		return p.Budgets(podPlan.Pod)[0].Name
	}
	return ""
}

// TriesEviction reports whether a pod's eviction is attempted although it is expected to be refused,
// because an operator may take the attempt as its signal to get the pod ready to go.
func (p *Planner) TriesEviction(pod *corev1.Pod, consent Consent) bool {
	return consent.WaitForBudgets || ownedByCustomResource(pod) ||
		slices.ContainsFunc(p.Budgets(pod), func(budget *policyv1.PodDisruptionBudget) bool { return ownedByCustomResource(budget) })
}

func ownedByCustomResource(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), pods.IsCustom)
}

// budgetObstacle says why the eviction API would keep refusing a pod unless
// something changes, or returns "". mayPass reports whether the drain could
// still finish, because an operator may act or the pod may end by itself.
func (p *Planner) budgetObstacle(podPlan PodPlan, newNode bool) (why string, mayPass bool) {
	pod := podPlan.Pod
	index := p.budgetsIn(pod.Namespace)
	covering := index.covering(pod)
	// The eviction API lets a pending pod go whatever its budget.
	if podPlan.Action == Stay || pod.Status.Phase == corev1.PodPending || len(covering) == 0 {
		return "", false
	}
	b := covering[0]
	if len(covering) > 2 {
		var names []string
		for _, other := range covering {
			names = append(names, other.object.Name)
		}
		return fmt.Sprintf("PodDisruptionBudgets %s all cover the pod, and the eviction API refuses such a pod", strings.Join(names, ", ")), false
	}
	if len(covering) > 1 {
		return fmt.Sprintf("PodDisruptionBudgets %s and %s both cover the pod, and the eviction API refuses such a pod", b.object.Name, covering[1].object.Name), false
	}
	if !pods.Ready(pod) && ptr.Deref(b.object.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow {
		return "", false
	}
	if !index.counted {
		index.count(p.state.Pods.In(pod.Namespace), p.failing)
	}
	// SyncFailed also appears briefly when a pod outlives its ReplicaSet. So it
	// counts only if some pod's controller may have no scale subresource.
	if sync := meta.FindStatusCondition(b.object.Status.Conditions, policyv1.DisruptionAllowedCondition); sync != nil && sync.Reason == policyv1.SyncFailedReason && b.unscalable != nil {
		return fmt.Sprintf("PodDisruptionBudget %s allows no eviction, since it has the condition %s: %s; over pods of a %s that has no scale, a budget needs a whole number as its minAvailable",
			b.object.Name, sync.Reason, sync.Message, metav1.GetControllerOfNoCopy(b.unscalable).Kind), podPlan.Action == Wait
	}
	expected, extra := b.expectedPods(pod), 0
	if podPlan.Action == Surge {
		extra = 1
	} else if podPlan.Action == Follow && newNode {
		expected++
	}
	stay := mustStay(b.object.Spec, expected)
	// A budget that expects no pods allows no eviction.
	if expected <= 0 || expected+extra <= stay {
		if why = fmt.Sprintf("PodDisruptionBudget %s would never let the pod go", b.object.Name); podPlan.Action != Surge {
			why += ", and it cannot surge: " + podPlan.Why
		}
		return why, true
	}
	return b.heldByFailingPods(pod, expected, extra, stay), true
}

// heldByFailingPods says how pods that will not be Ready keep a budget from letting a pod go, or returns "".
func (b *budget) heldByFailingPods(pod *corev1.Pod, expected, extra, stay int) string {
	healthy := expected - len(b.failing)
	if !slices.ContainsFunc(b.failing, func(other *corev1.Pod) bool { return other.UID == pod.UID }) {
		if len(b.failing) == 0 || healthy+extra > stay {
			return ""
		}
		return fmt.Sprintf("PodDisruptionBudget %s needs %d healthy pods besides this one, and pod %s keeps failing", b.object.Name, stay, b.failing[0].Name)
	}
	// The pod is itself failing. An unready pod may be evicted while the budget
	// is met. If no replica is healthy, assume that a stand-in would not be
	// healthy either.
	if healthy > 0 && healthy+extra >= stay {
		return ""
	}
	return fmt.Sprintf("the pod keeps failing, and PodDisruptionBudget %s holds it while too few of its pods are healthy; give the budget unhealthyPodEvictionPolicy: AlwaysAllow", b.object.Name)
}

// failing reports whether a pod is unlikely to become Ready by waiting: it
// keeps crashing, cannot pull its image, or has been unready for ten minutes. A
// pod on a NotReady node does not count, since it may run well on another.
func (p *Planner) failing(pod *corev1.Pod) bool {
	const longestStart = 10 * time.Minute
	if pods.Ready(pod) || pod.Spec.NodeName != "" && !nodes.Ready(p.state.Nodes.Get("", pod.Spec.NodeName)) {
		return false
	}
	return p.now.Sub(pods.UnreadySince(pod)) >= longestStart ||
		slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool {
			waiting := ptr.Deref(c.State.Waiting, corev1.ContainerStateWaiting{}).Reason
			// Between two back-offs a container that crashes is running or terminated.
			return waiting == "CrashLoopBackOff" || waiting == "ImagePullBackOff" || !c.Ready && c.RestartCount > 1 && p.Down(pod)
		})
}

// expectedPods returns the most pods that a budget can be expected to cover
// when the last of them on this pod's node is evicted.
func (b *budget) expectedPods(leaving *corev1.Pod) int {
	spec, reported := b.object.Spec, int(b.object.Status.ExpectedPods)
	// A plain minAvailable counts every pod that it selects. The other forms count their controllers' replicas.
	if spec.MaxUnavailable != nil || spec.MinAvailable != nil && spec.MinAvailable.Type != intstr.Int {
		return max(b.managed, reported)
	}
	live, lost := b.managed, b.unmanaged[leaving.Spec.NodeName]
	for _, count := range b.unmanaged {
		live += count
	}
	if pods.Controller(leaving) == "" {
		lost--
	}
	return max(live, reported-b.finished) - lost
}

// mustStay returns how many of the expected pods a budget requires to stay
// healthy. It rounds percentages up, as Kubernetes' disruption controller does.
func mustStay(spec policyv1.PodDisruptionBudgetSpec, expected int) int {
	if spec.MaxUnavailable != nil {
		mayGo, _ := intstr.GetScaledValueFromIntOrPercent(spec.MaxUnavailable, expected, true) // The API server has validated it.
		return expected - mayGo
	}
	stay, _ := intstr.GetScaledValueFromIntOrPercent(new(ptr.Deref(spec.MinAvailable, intstr.FromInt32(0))), expected, true)
	return stay
}
