package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/fit"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/standin"
	"github.com/berth-k8s/berth/internal/replacement/marks"
)

// model is the cluster as the scheduler will see it during a move.
type model struct {
	cluster *fit.Cluster
	// undo puts the Planner's cluster back as it was.
	undo func()
	// target is the name of the new node, which may be a twin of the old one, or "".
	target  string
	barred  map[string]bool
	leaving []string
}

func (p *Planner) model(move Move) *model {
	if p.cluster == nil {
		p.cluster, p.leaving = fit.New(p.state), standin.Leaving(p.state.Nodes.All())
	}
	m := &model{cluster: p.cluster, undo: p.cluster.Checkpoint(), barred: move.Leaving, leaving: p.leaving}
	closed := move.Node.DeepCopy()
	marks.Closed.Apply(closed, "", false)
	m.cluster.SetNode(closed, "")
	if value := closed.Labels[v1alpha1.LeavingLabel]; !slices.Contains(m.leaving, value) {
		m.leaving = append(slices.Clip(m.leaving), value)
	}
	target, like := move.Target, ""
	if move.Launches {
		target, like = twinOf(move.Node), move.Node.Name
		target.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	}
	if target != nil {
		m.target = target.Name
		m.cluster.SetNode(target, like)
		for _, pod := range p.followers(move.Node, target, p.state.PodsOn(target.Name)) {
			m.cluster.Bind(successorOf(pod), target.Name)
		}
	}
	return m
}

// followers returns the old node's DaemonSet and Workload pods that the new one will have its own of, and has not yet.
func (p *Planner) followers(old, target *corev1.Node, there []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(p.NodePods(old.Name), func(pod *corev1.Pod) bool {
		if pods.Static(pod) || slices.ContainsFunc(there, func(other *corev1.Pod) bool { return p.SameDaemon(pod, other) }) {
			return true
		}
		// A DaemonSet pins each pod to its node by affinity, so only its selector can be tried on another.
		return !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(target.Labels)) || !pods.BelongsToNode(pod) && !fit.NodeMatches(pod, target)
	})
}

// NodePods returns the live pods that belong to a node, and so do not move.
func (p *Planner) NodePods(node string) []*corev1.Pod {
	return slices.DeleteFunc(p.state.PodsOn(node), func(pod *corev1.Pod) bool { return !pods.Live(pod) || p.Moves(pod) })
}

// SameDaemon reports whether the other pod does on its node what a DaemonSet's or Workload's pod does on its own.
func (p *Planner) SameDaemon(pod, other *corev1.Pod) bool {
	if pods.Finished(other) || other.Namespace != pod.Namespace {
		return false
	}
	workload := p.state.WorkloadOf(pod)
	return pods.Controller(other) == pods.Controller(pod) || workload != "" && p.state.WorkloadOf(other) == workload
}

func (m *model) find(pod *corev1.Pod) (string, fit.Verdict) {
	return m.cluster.Find(pod, m.target, func(node *corev1.Node) bool { return !m.barred[node.Name] && Unusable(node, nil) == "" })
}

// successorOf returns the pod that would take this one's place, as far as scheduling goes.
func successorOf(pod *corev1.Pod) *corev1.Pod {
	if pod.Spec.NodeName == "" {
		return pod
	}
	next := &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	next.UID, next.DeletionTimestamp, next.Spec.NodeName = pod.UID+"-next", nil, ""
	// It gets ephemeral volumes of its own, wherever it goes.
	next.Spec.Volumes = slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool { return v.Ephemeral != nil })
	// The pods that it must be near may be moving too, and it will follow them. The backstop catches one that cannot.
	if next.Spec.Affinity = pod.Spec.Affinity.DeepCopy(); next.Spec.Affinity != nil && next.Spec.Affinity.PodAffinity != nil {
		terms := &next.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = slices.DeleteFunc(*terms, func(term corev1.PodAffinityTerm) bool { return !selects(term.LabelSelector, pod) })
	}
	return next
}

func (m *model) standInFor(pod *corev1.Pod) *corev1.Pod {
	next := successorOf(pod)
	standin.Steer(&next.Spec, m.leaving)
	return next
}

// withoutPodRules returns a pod that asks nothing of other pods.
func withoutPodRules(pod *corev1.Pod) *corev1.Pod {
	bare := &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
	bare.Spec.TopologySpreadConstraints = nil
	bare.Spec.Affinity = &corev1.Affinity{NodeAffinity: cmp.Or(pod.Spec.Affinity, &corev1.Affinity{}).NodeAffinity}
	return bare
}

// MustBeNear reports whether a pod's required affinity may select another pod. It does not look at namespaces.
func MustBeNear(pod, other *corev1.Pod) bool {
	return slices.ContainsFunc(requiredAffinity(pod), func(term corev1.PodAffinityTerm) bool { return selects(term.LabelSelector, other) })
}

// SameNode reports whether the successors of two pods can only run on one node, so that neither starts until both have left.
func (p *Planner) SameNode(a, b *corev1.Pod) bool {
	if a.Namespace != b.Namespace {
		return false
	}
	for _, name := range pods.Claims(a) {
		if claim := p.state.Claims.Get(a.Namespace, name); claim != nil && slices.Contains(pods.Claims(b), name) &&
			slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOnce) {
			return true
		}
	}
	onHostOf := func(pod, other *corev1.Pod) bool {
		return slices.ContainsFunc(requiredAffinity(pod), func(term corev1.PodAffinityTerm) bool {
			return term.TopologyKey == corev1.LabelHostname && selects(term.LabelSelector, other)
		})
	}
	return onHostOf(a, b) || onHostOf(b, a)
}

func requiredAffinity(pod *corev1.Pod) []corev1.PodAffinityTerm {
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.PodAffinity != nil {
		return affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return nil
}

// selects takes a nil or malformed selector to match nothing.
func selects(selector *metav1.LabelSelector, pod *corev1.Pod) bool {
	compiled, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && compiled.Matches(labels.Set(pod.Labels))
}
