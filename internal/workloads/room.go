package workloads

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/fit"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// obstacle is why a pod cannot go on a node, as status.skippedNodes gives it. The zero value means that it can.
type obstacle struct{ reason, message string }

func (o obstacle) none() bool { return o.reason == "" }

func (o obstacle) lackOfRoom() bool {
	return o.reason == v1alpha1.SkippedInsufficientResources || o.reason == v1alpha1.SkippedHostPort
}

// room says whether a template's pod fits a node.
type room struct {
	// obstacle keeps the pod off the node even once the Workload's own pods have left it.
	obstacle obstacle
	// besideOld says that the pod fits while the Workload's old pod is still there.
	besideOld bool
}

// roomCache spares a Workload from judging every node again in every pass.
type roomCache struct {
	// pod is the template as admission leaves it, cut down by [forModel]. admittedAt is when that was found out.
	pod        *corev1.Pod
	admittedAt time.Time
	// sample is the last real pod of the template that was seen. It stands in when admission refuses a dry run.
	sample  *corev1.Pod
	answers map[string]roomAnswer
}

// roomAnswer holds for as long as neither the Node nor the usage of its pods changes.
type roomAnswer struct {
	room         room
	nodeVersion  string
	usageVersion uint64
}

// judgeRoom fills in the room of the observation's revisions.
func (c *Controller) judgeRoom(ctx context.Context, o *observation, m *memory) error {
	toJudge, names := map[*revision][]*corev1.Node{}, sets.New[string]()
	for _, r := range []*revision{o.wanted, o.applied} {
		if r == nil {
			continue
		}
		toJudge[r] = nodesWithout(r, o)
		for _, node := range toJudge[r] {
			names.Insert(node.Name)
		}
	}
	usageVersions, err := c.usage.follow(ctx, keyOf(o.workload), names)
	if err != nil {
		return err
	}
	own := sets.New[types.UID]()
	for _, set := range o.sets {
		own.Insert(set.UID)
	}

	caches := map[string]*roomCache{}
	for r, nodes := range toJudge {
		cached := cmp.Or(m.rooms[hashOf(r.template)], &roomCache{})
		caches[hashOf(r.template)] = cached
		cached.sample = cmp.Or(find(o.pods, r.owns), cached.sample)
		if len(nodes) > 0 && time.Since(cached.admittedAt) > admissionTTL {
			pod, err := c.admit(ctx, o.workload, r, cached.sample)
			if err != nil {
				return err
			}
			if pod = forModel(pod); !equality.Semantic.DeepEqual(pod, cached.pod) {
				cached.answers = nil
			}
			cached.pod, cached.admittedAt = pod, time.Now()
		}
		answers := make(map[string]roomAnswer, len(nodes))
		r.room = make(map[string]room, len(nodes))
		for _, node := range nodes {
			answer, known := cached.answers[node.Name]
			if !known || answer.nodeVersion != node.ResourceVersion || answer.usageVersion != usageVersions[node.Name] {
				answer = roomAnswer{roomOn(node, cached.pod, c.usage.podsOn(node.Name), own), node.ResourceVersion, usageVersions[node.Name]}
			}
			answers[node.Name], r.room[node.Name] = answer, answer.room
		}
		cached.answers = answers
		m.unschedulable.addTo(r.room)
	}
	m.rooms = caches
	return nil
}

// nodesWithout returns the nodes that should have the revision's pod, and do not.
func nodesWithout(r *revision, o *observation) []*corev1.Node {
	served := sets.New[string]()
	for _, pod := range o.pods {
		if r.owns(pod) {
			served.Insert(pod.Spec.NodeName)
		}
	}
	selector := labels.SelectorFromValidatedSet(r.selector)
	return slices.DeleteFunc(slices.Clone(o.nodes), func(node *corev1.Node) bool {
		return served.Has(node.Name) || !selector.Matches(labels.Set(node.Labels))
	})
}

// forModel keeps of a pod what can be judged from one node and the pods on it. Rules about volumes and other pods' labels
// are left to the scheduler; see [unschedulableNodes]. The rules below are judged even for a pod of another scheduler.
func forModel(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{Spec: placementOf(&pod.Spec)}
}

// noObjects serves the model's look-ups of volumes and namespaces, of which a pod from [forModel] causes none.
var noObjects = state.Of()

// roomOn judges one node. own holds the UIDs of the Workload's ReplicaSets.
func roomOn(node *corev1.Node, pod *corev1.Pod, onNode []*podUsage, own sets.Set[types.UID]) room {
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	switch taint := fit.UntoleratedTaint(pod, node); {
	case !fit.NodeMatches(pod, node):
		return room{obstacle: obstacle{v1alpha1.SkippedNodeAffinity, "the template's node selector or affinity rules it out"}}
	case node.Spec.Unschedulable && !fit.Tolerates(pod, cordon):
		return room{obstacle: obstacle{v1alpha1.SkippedCordoned, "it is cordoned"}}
	case taint != nil:
		return room{obstacle: obstacle{v1alpha1.SkippedTaint, "the pod does not tolerate " + taint.ToString()}}
	}

	model := fit.Empty(noObjects)
	model.SetNode(node, "")
	// What the model cannot judge counts as fitting, so that the scheduler gets to decide.
	fits := func(pod *corev1.Pod) bool { return model.Check(pod, node.Name).Answer != fit.Refused }
	preempts := ptr.Deref(pod.Spec.PreemptionPolicy, corev1.PreemptLowerPriority) == corev1.PreemptLowerPriority
	var old []*podUsage
	for _, other := range onNode {
		switch {
		case own.Has(other.controller):
			old = append(old, other)
		case !preempts || other.priority >= scheduling.PodPriority(pod):
			model.Bind(other.asPod(), node.Name)
		}
	}
	if !fits(pod) {
		// The messages leave out how much is free, which would change the Workload's status with every pod on the node.
		if fits(withoutPorts(pod)) {
			return room{obstacle: obstacle{v1alpha1.SkippedHostPort, "another pod has one of its host ports"}}
		}
		return room{obstacle: obstacle{v1alpha1.SkippedInsufficientResources, "it has too little free for the pod's requests: " + describeRequests(pod)}}
	}
	for _, other := range old {
		// A terminating pod is about to free its room. Counting it could have the serving pod stopped for no reason.
		if other.DeletionTimestamp == nil {
			model.Bind(other.asPod(), node.Name)
		}
	}
	return room{besideOld: fits(pod)}
}

func withoutPorts(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Ports = nil
		}
	}
	return pod
}

func describeRequests(pod *corev1.Pod) string {
	var parts []string
	for name, quantity := range pods.Requests(pod) {
		parts = append(parts, fmt.Sprintf("%s %s", name, &quantity))
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}
