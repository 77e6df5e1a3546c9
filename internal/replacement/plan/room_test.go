package plan_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/replacement/clustertest"
	"github.com/berth-k8s/berth/internal/replacement/marks"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

func movers(c *cluster, move plan.Move) []plan.PodPlan {
	return plan.Movers(planner(c).PodPlans(move, onOld(c)))
}

func TestMoversAreThePodsThatWillHaveASuccessor(t *testing.T) {
	c := clustertest.New()
	c.AddPod("db", "old", "StatefulSet")
	c.AddPod("daemon", "old", "DaemonSet")
	c.AddPod("bare", "old", "")
	c.AddPod("done", "old", "Job").Status.Phase = corev1.PodSucceeded
	c.AddWorkloadPod("agent", "old")
	var names []string
	for _, pod := range plan.Pods(movers(c, plan.Move{Node: c.Node})) {
		names = append(names, pod.Name)
	}
	equal(t, names, []string{"db", "web-0"})
}

func TestNewNodeNeedsRoomBesideThePodsThatWillFollow(t *testing.T) {
	const tooSmall, full = "the new node new cannot take the pods: pod shop/web-0 needs 1 of cpu", "pod shop/web-0: no other node has room"
	pod := func(name, node, kind string) func(*cluster) { return func(c *cluster) { c.AddPod(name, node, kind) } }
	agent := func(name, node string) func(*cluster) { return func(c *cluster) { c.AddWorkloadPod(name, node) } }
	spare := func(c *cluster) { c.AddNode("spare", "a") }
	daemon, stranger := pod("daemon", "old", "DaemonSet"), pod("stranger", "new", "Job")
	// The new node has two CPUs, and every pod asks for one.
	for name, tc := range map[string]struct {
		change func(*cluster)
		want   string
	}{
		"a DaemonSet's pod to come":     {daemon, ""},
		"one that has come":             {all(daemon, pod("landed", "new", "DaemonSet")), ""},
		"a Workload's pod to come too":  {all(daemon, agent("a", "old")), tooSmall},
		"though another node has room":  {all(daemon, agent("a", "old"), spare), tooSmall},
		"a Workload's pod that came":    {all(agent("a", "old"), agent("b", "new")), ""},
		"one that will not come":        {all(daemon, func(c *cluster) { c.AddWorkloadPod("a", "old").Spec.NodeSelector = map[string]string{"gpu": "yes"} }), ""},
		"filled by another pod":         {all(daemon, stranger), full},
		"the same, with room elsewhere": {all(daemon, stranger, spare), ""},
		"a finished pod takes no room":  {all(stranger, func(c *cluster) { c.AddPod("y", "new", "Job").Status.Phase = corev1.PodFailed }), ""},
		"a terminating pod still does":  {all(stranger, func(c *cluster) { clustertest.Terminate(c.AddPod("y", "new", "Job")) }), full},
		"a volume in its zone":          {func(c *cluster) { clustertest.ReachableFrom(withVolume(c), zone, "a") }, ""},
		"a volume in another zone":      {func(c *cluster) { clustertest.ReachableFrom(withVolume(c), zone, "b") }, "data-disk"},
		"what the model cannot judge":   {needsDevice, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New(tc.change)
			move := plan.Move{Node: c.Node, Target: c.AddNode("new", "a")}
			move.Target.Status.Allocatable = clustertest.Amounts("cpu=2", "pods=10")
			says(t, plan.Explain(planner(c).Room(move, movers(c, move))), tc.want)
		})
	}
}

func needsDevice(c *cluster) { c.Pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu"}} }

func TestRetiringANodeNeedsAPlaceForEachPod(t *testing.T) {
	// The pods ask for one CPU and for four, and the other nodes have four and one.
	for name, tc := range map[string]struct {
		change  func(c *cluster, large *corev1.Node)
		leaving string
		want    string
	}{
		"they fit, largest first":     {change: func(*cluster, *corev1.Node) {}},
		"a node is in use":            {change: func(c *cluster, _ *corev1.Node) { c.AddPod("x", "large", "Job") }, want: "NoRoom whale"},
		"a node is leaving too":       {change: func(*cluster, *corev1.Node) {}, leaving: "small", want: "NoRoom web-0"},
		"a node is not Ready":         {change: func(_ *cluster, n *corev1.Node) { n.Status.Conditions = nil }, want: "NoRoom whale"},
		"a node is being drained":     {change: func(_ *cluster, n *corev1.Node) { marks.Closed.Apply(n, "other", false) }, want: "NoRoom whale"},
		"what the model cannot judge": {change: func(c *cluster, _ *corev1.Node) { needsDevice(c) }, want: "NoRoom web-0"},
		"its own node does not count": {change: func(c *cluster, _ *corev1.Node) { clustertest.TolerateAll(c.Pod); ownedBy("Job")(c) }, leaving: "small", want: "NoRoom web-0"},
	} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New()
			c.AddPod("whale", "old", "StatefulSet").Spec.Containers[0].Resources.Requests = clustertest.Amounts("cpu=4")
			c.Node.Status.Allocatable = clustertest.Amounts("cpu=9", "pods=10")
			c.AddNode("small", "a").Status.Allocatable = clustertest.Amounts("cpu=1", "pods=10")
			tc.change(c, c.AddNode("large", "a"))
			move, p := plan.Move{Node: c.Node, Leaving: map[string]bool{tc.leaving: true}}, planner(c)
			// Asking changes nothing, so the answer stays the same.
			for range 2 {
				equal(t, brief(p.Room(move, movers(c, move))), tc.want)
			}
		})
	}
}

func taint(key string) corev1.Taint {
	return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule}
}

func TestNodeIsUnusableWhileStartingAilingOrLeaving(t *testing.T) {
	for key, unusable := range map[string]bool{
		corev1.TaintNodeNotReady: true, corev1.TaintNodeDiskPressure: true, "node.cloudprovider.kubernetes.io/uninitialized": true,
		"readiness.k8s.io/network": true, "karpenter.sh/unregistered": true, "karpenter.sh/disrupted": true,
		"ToBeDeletedByClusterAutoscaler": true, "berth.dev/replacing": true, "example.com/declared": true,
		"dedicated": false, "karpenter.sh/controller": false, "node.kubernetes.io/lifecycle": false,
	} {
		node := clustertest.New().Node
		node.Spec.Taints = []corev1.Taint{taint(key)}
		if why := plan.Unusable(node, []corev1.Taint{taint("example.com/declared")}); (why != "") != unusable {
			t.Errorf("%s: the reason is %q, want unusable to be %t", key, why, unusable)
		}
	}
	for want, change := range map[string]func(*corev1.Node){
		"is not Ready":     func(n *corev1.Node) { n.Status.Conditions[0].Status = corev1.ConditionUnknown },
		"is cordoned":      func(n *corev1.Node) { n.Spec.Unschedulable = true },
		"is being deleted": func(n *corev1.Node) { clustertest.Terminate(n) },
		"":                 func(n *corev1.Node) { marks.Waiting.Apply(n, "other", false) },
	} {
		node := clustertest.New().Node
		change(node)
		says(t, plan.Unusable(node, nil), want)
	}
}

func TestUndeclaredStartUpTaintIsOneThatTheOldNodeLacks(t *testing.T) {
	c := clustertest.New()
	move, tolerant := plan.Move{Node: c.Node, Target: c.AddNode("new", "a")}, c.AddReplica("old")
	move.Target.Spec.Taints = []corev1.Taint{taint("agent")}
	clustertest.TolerateAll(tolerant)
	equal(t, plan.StartUpTaint(move, []*corev1.Pod{c.Pod, tolerant}), "agent:NoSchedule")
	equal(t, plan.StartUpTaint(move, nil), "agent:NoSchedule")
	equal(t, plan.StartUpTaint(move, []*corev1.Pod{tolerant}), "")
	move.Node.Spec.Taints = move.Target.Spec.Taints
	equal(t, plan.StartUpTaint(move, []*corev1.Pod{c.Pod}), "")
}
