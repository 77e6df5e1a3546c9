package workloads_test

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/kubelet"
	"github.com/berth-k8s/berth/test/internal/harness"
)

// addGroup adds an Auto Scaling group whose nodes, later ones too, are in the test's pool.
func addGroup(c *harness.Cluster, count int) []string {
	c.T.Helper()
	c.Must(c.AddGroup(sandbox.GroupSpec{Name: c.Namespace}))
	c.SetBoot(c.Namespace, sandbox.Boot{Labels: map[string]string{pool: c.Namespace}})
	return addNodesAs(c, sandbox.NodeSpec{Count: count, Group: c.Namespace})
}

func nodeReplacement(c *harness.Cluster) {
	nodes := addGroup(c, 2)
	w := start(c, nodes)
	kept := settled(c, w, nodes...)[nodes[1]]
	always(c, "two nodes are served", served(2))
	cure := c.Kubelets.Afflict(kubelet.NeverReady, func(p *corev1.Pod) bool {
		return p.Namespace == c.Namespace && !slices.Contains(nodes, p.Spec.NodeName)
	})
	defer cure()

	replacement := &v1alpha1.NodeReplacement{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}, Spec: v1alpha1.NodeReplacementSpec{NodeNames: nodes[:1]}}
	c.Create(replacement)
	in := func(phase v1alpha1.ReplacementPhase) func() error {
		return func() error {
			return errors.Join(c.Get(replacement), harness.That(replacement.Status.Phase == phase, "it is %s: %s", replacement.Status.Phase, replacement.Status.Message))
		}
	}
	c.Eventually("the drain begins", in(v1alpha1.PhaseDraining))
	c.Eventually("the new node has a pod", func() error { return harness.Equal(len(c.Pods(agent)), 3) })
	c.Consistently("the drain waits for it", 2*time.Second, in(v1alpha1.PhaseDraining))
	cure()
	c.Eventually("the replacement succeeds", in(v1alpha1.PhaseSucceeded))
	c.Must(harness.Equal(settled(c, w, nodes[1], replacement.Status.NewNodes[0])[nodes[1]], kept))
}

func healthGate(c *harness.Cluster) {
	nodes := addGroup(c, 2)
	sick, sound := nodes[0], nodes[1]
	w := start(c, nodes)
	defer c.Kubelets.Afflict(kubelet.CrashLoop, func(p *corev1.Pod) bool { return p.Namespace == c.Namespace && p.Spec.NodeName == sick })()
	await(c, w, "DeploymentDegraded", "True UnavailablePod", sick)

	due := func(name string) { c.Patch(node(name), `{"metadata":{"labels":{"due":"`+c.Namespace+`"}}}`) }
	due(sound)
	policy := &v1alpha1.ReplacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}, Spec: v1alpha1.ReplacementPolicySpec{
		NodeSelector: metav1.LabelSelector{MatchLabels: map[string]string{"due": c.Namespace}},
		MaxAge:       &v1alpha1.Duration{Duration: time.Second}, HealthGate: &v1alpha1.HealthGate{Namespace: c.Namespace},
	}}
	c.Create(policy)
	c.Eventually("the policy says what it waits for", func() error {
		c.Must(c.Get(policy))
		waiting := policy.Status.DueNodes
		return harness.That(len(waiting) == 1 && waiting[0].WaitingFor == "HealthGate" && contains(waiting[0].Message, agent) == nil, "its status is %+v", policy.Status)
	})

	c.Patch(policy, `{"spec":{"healthGate":{"selector":{"matchLabels":{"app":"mistyped"}}}}}`)
	c.Eventually("a gate that selects nothing is closed", func() error {
		c.Must(c.Get(policy))
		return errors.Join(contains(policy.Status.Message, "selects no Workload"), harness.Equal(len(policy.Status.Active), 0))
	})
	c.Patch(policy, `{"spec":{"healthGate":{"selector":null}}}`)

	// Replacing the node that is the cause is allowed, and opens the gate for the other.
	due(sick)
	c.WaitGone(node(sick))
	c.WaitGone(node(sound))
	c.Eventually("the Workload is back where it began", func() error { return has(c, w, "Ready", "True AsExpected", "2 of 2") })
}

// gateStaysClosed replaces the one node that seems to be the cause, and the crashing pod moves to another.
func gateStaysClosed(c *harness.Cluster) {
	nodes := addGroup(c, 3)
	w := start(c, nodes)
	c.Patch(w, `{"spec":{"minReadySeconds":2}}`)
	release(c, w, string(kubelet.CrashLoop))
	await(c, w, "DeploymentDegraded", "True UnavailablePod")
	c.Must(harness.Equal(len(w.Status.DegradedNodes), 1))
	suspect := w.Status.DegradedNodes[0]
	c.Must(c.RemoveNode(c.Context(), suspect))
	c.Eventually("the pod has failed on another node for longer than the grace", func() error {
		return errors.Join(has(c, w, "DeploymentDegraded", "True UnavailablePod", "unavailable for over"),
			harness.That(has(c, w, "DeploymentDegraded", "True UnavailablePod", "node "+suspect+":") != nil, "it still names %s", suspect))
	})
	c.Must(errors.Join(harness.Equal(w.Status.DegradedNodes, nil), harness.Equal(eventsOf(c, w, "Recovered"), nil)))

	policy := &v1alpha1.ReplacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}, Spec: v1alpha1.ReplacementPolicySpec{
		NodeSelector: metav1.LabelSelector{MatchLabels: map[string]string{pool: c.Namespace}},
		MaxAge:       &v1alpha1.Duration{Duration: time.Second}, HealthGate: &v1alpha1.HealthGate{Namespace: c.Namespace},
	}}
	c.Create(policy)
	defer c.Delete(policy)
	c.Eventually("the gate holds both nodes", func() error {
		c.Must(c.Get(policy))
		var held []string
		for _, due := range policy.Status.DueNodes {
			held = append(held, due.WaitingFor)
		}
		return errors.Join(harness.Equal(held, []string{"HealthGate", "HealthGate"}), harness.Equal(len(policy.Status.Active), 0))
	})
}
