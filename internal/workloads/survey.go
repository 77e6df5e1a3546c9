package workloads

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// nodeState says where one node stands with respect to one template. "New" pods are that template's, and all others are "old".
type nodeState int

const (
	// nodeUpdated has only a new pod.
	nodeUpdated nodeState = iota
	// nodeSurging has a new pod beside an old one.
	nodeSurging
	// nodeVacant has no pod, and can take a new one.
	nodeVacant
	// nodeRoomy has an old pod, and can take a new one beside it.
	nodeRoomy
	// nodeTight has an old pod, and can take a new one only after that has stopped.
	nodeTight
	// nodeKeepsOld has an old pod and cannot get a new one for now. It keeps the old pod rather than have none.
	nodeKeepsOld
	// nodeLosesOld has an old pod, and the new template is not meant to run there. It loses the pod at the end of the rollout.
	nodeLosesOld
	// nodeSkipped has no pod, and cannot take one.
	nodeSkipped
	// nodeDown is not Ready, and its kubelet is not running a new pod. Nothing waits for it, though pods may be bound to it.
	nodeDown
	// nodeLeft has a pod that must be evicted, because the node has been deleted or no longer matches.
	nodeLeft
)

// surveyedNode is a node that should have the Workload's pod, or has one.
type surveyedNode struct {
	name string
	// object is nil if the Node has been deleted.
	object  *corev1.Node
	matches bool
	// new and old are sorted oldest first.
	new, old []*corev1.Pod
	state    nodeState
	// obstacle is why the node is in status.skippedNodes, if it is.
	obstacle obstacle
}

func (n *surveyedNode) hasPod() bool { return len(n.new)+len(n.old) > 0 }

// survey sorts a Workload's nodes and pods by what a rollout of one revision can do with them.
type survey struct {
	o        *observation
	revision *revision
	// nodes are in the observation's order, and the deleted ones come last.
	nodes   []*surveyedNode
	byState map[nodeState][]*surveyedNode
	// unbound holds the pods that have no node yet.
	unbound []*corev1.Pod
	// oldSets are the ReplicaSets of other templates that still should have pods.
	oldSets []*appsv1.ReplicaSet
}

// newSurvey treats the pods in gone as if they had been deleted.
func newSurvey(o *observation, r *revision, gone sets.Set[*corev1.Pod]) *survey {
	s := &survey{o: o, revision: r, byState: map[nodeState][]*surveyedNode{}}
	s.oldSets = slices.DeleteFunc(o.activeSets(), func(set *appsv1.ReplicaSet) bool { return set == r.set })
	withPods := map[string]*surveyedNode{}
	for _, pod := range o.pods {
		name := pod.Spec.NodeName
		if gone.Has(pod) {
			continue
		} else if name == "" {
			s.unbound = append(s.unbound, pod)
			continue
		}
		if withPods[name] == nil {
			withPods[name] = &surveyedNode{name: name}
		}
		if n := withPods[name]; r.owns(pod) {
			n.new = append(n.new, pod)
		} else {
			n.old = append(n.old, pod)
		}
	}

	selector := labels.SelectorFromValidatedSet(r.selector)
	for _, object := range o.nodes {
		n, matches := withPods[object.Name], selector.Matches(labels.Set(object.Labels))
		delete(withPods, object.Name)
		if n == nil && !matches {
			continue
		} else if n == nil {
			n = &surveyedNode{name: object.Name}
		}
		n.object, n.matches = object, matches
		s.nodes = append(s.nodes, n)
	}
	for _, name := range slices.Sorted(maps.Keys(withPods)) {
		s.nodes = append(s.nodes, withPods[name])
	}

	overlap := o.settings.maySurge() && !slices.ContainsFunc(s.oldSets, func(set *appsv1.ReplicaSet) bool { return !canShareNode(r.template, &set.Spec.Template) })
	for _, n := range s.nodes {
		slices.SortFunc(n.old, func(a, b *corev1.Pod) int { return oldestFirst(a, b) })
		n.state, n.obstacle = s.stateOf(n, overlap)
		s.byState[n.state] = append(s.byState[n.state], n)
	}
	return s
}

// stateOf classifies a node. overlap says that the settings and the templates let a new pod run beside an old one.
func (s *survey) stateOf(n *surveyedNode, overlap bool) (nodeState, obstacle) {
	hasNew, hasOld := len(n.new) > 0, len(n.old) > 0
	room, mayStopFirst := s.revision.room[n.name], s.o.settings.mayStopFirst()
	switch {
	case n.object == nil || !n.matches && hasNew:
		return nodeLeft, obstacle{}
	case !n.matches:
		return nodeLosesOld, obstacle{}
	// A node that says it is not Ready may be waiting for this very pod, as for a network plugin. So it is offered one.
	case unreachable(n.object) || !nodes.Ready(n.object) && hasNew && !slices.ContainsFunc(n.new, hasStarted):
		return nodeDown, obstacle{v1alpha1.SkippedNotReady, "it is not Ready"}
	case hasNew && hasOld:
		return nodeSurging, obstacle{}
	case hasNew:
		return nodeUpdated, obstacle{}
	case !hasOld && room.obstacle.none():
		return nodeVacant, obstacle{}
	case !hasOld:
		return nodeSkipped, room.obstacle
	case room.obstacle.lackOfRoom() || room.obstacle.reason == v1alpha1.SkippedCordoned && !mayStopFirst:
		return nodeKeepsOld, obstacle{room.obstacle.reason, room.obstacle.message + "; it keeps its old pod"}
	case !room.obstacle.none():
		return nodeLosesOld, obstacle{}
	case overlap && room.besideOld:
		return nodeRoomy, obstacle{}
	case !mayStopFirst:
		return nodeKeepsOld, obstacle{v1alpha1.SkippedInsufficientResources, "the new pod cannot run beside the old one, and maxUnavailable is 0; it keeps its old pod"}
	}
	return nodeTight, obstacle{}
}

// unreachable reports whether the node's kubelet has stopped reporting.
func unreachable(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
}

// in returns the nodes that are in one of the states.
func (s *survey) in(states ...nodeState) (found []*surveyedNode) {
	for _, state := range states {
		found = append(found, s.byState[state]...)
	}
	return found
}

func (s *survey) count(states ...nodeState) (total int) {
	for _, state := range states {
		total += len(s.byState[state])
	}
	return total
}

func countNodes(nodes []*surveyedNode, matches func(*surveyedNode) bool) (total int) {
	for _, n := range nodes {
		if matches(n) {
			total++
		}
	}
	return total
}

func (s *survey) rolling() bool { return len(s.oldSets) > 0 }

// oldSize is the sum of the old ReplicaSets' replicas.
func (s *survey) oldSize() (total int) {
	for _, set := range s.oldSets {
		total += replicasOf(set)
	}
	return total
}

// replicas is how many pods the Deployment should have outside a rollout. A pod that is bound to a node counts even if the node
// is down or has left: a ReplicaSet that was scaled down would not choose that pod, and a healthy node would go without.
func (s *survey) replicas() int {
	return countNodes(s.nodes, func(n *surveyedNode) bool { return n.hasPod() || n.state == nodeVacant })
}

// targets is how many nodes have a new pod or can get one. Percentages are of this number.
func (s *survey) targets() int {
	return s.count(nodeUpdated, nodeSurging, nodeVacant, nodeRoomy, nodeTight)
}

func (s *survey) available(pod *corev1.Pod) bool {
	return pods.Available(pod, s.o.settings.minReady, s.o.now)
}

func (s *survey) newIsAvailable(n *surveyedNode) bool { return slices.ContainsFunc(n.new, s.available) }

// restartProbation is how long a new pod that has restarted must stay Ready before a rollout trusts it again.
// A pod that keeps crashing is Ready between its crashes, and would otherwise let the rollout take another node each time.
const restartProbation = time.Minute

// probationLeft returns how much longer a pod that has restarted counts as failing if it stays Ready, or 0.
func (s *survey) probationLeft(pod *corev1.Pod) time.Duration {
	if !slices.ContainsFunc(containerStatuses(pod), func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 }) {
		return 0
	}
	if !pods.Ready(pod) {
		return restartProbation
	}
	return max(readySince(pod).Add(restartProbation).Sub(s.o.now), 0)
}

// newIsCrashing reports whether a node's new pod has restarted, and has not stayed Ready for long since.
func (s *survey) newIsCrashing(n *surveyedNode) bool {
	return slices.ContainsFunc(n.new, func(pod *corev1.Pod) bool { return s.probationLeft(pod) > 0 })
}

// newIsHealthy reports whether a node's new pod is available, and is not between two crashes.
func (s *survey) newIsHealthy(n *surveyedNode) bool {
	return s.newIsAvailable(n) && !s.newIsCrashing(n)
}

// proven reports whether the new template has an available pod anywhere.
func (s *survey) proven() bool {
	return slices.ContainsFunc(s.in(nodeUpdated, nodeSurging), s.newIsAvailable)
}

// placedEverywhere reports whether every node that can get a new pod has an available one.
func (s *survey) placedEverywhere() bool {
	targets := s.targets()
	return targets > 0 && countNodes(s.in(nodeUpdated, nodeSurging), s.newIsAvailable) == targets
}

// strays returns the pods that must be evicted because their node has left.
func (s *survey) strays() (found []*corev1.Pod) {
	for _, n := range s.in(nodeLeft) {
		found = slices.Concat(found, n.new, n.old)
	}
	return found
}
