package policy_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/policy"
)

const tenNodes = "n0 n1 n2 n3 n4 n5 n6 n7 n8 n9"

func TestExpiredNodesWaitForTheWindowAndThenGoOneAtATime(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes(tenNodes)
		r.addPolicy("p", spec{MaxAge: duration(day), Windows: []v1alpha1.Window{{Schedule: "0 2 * * SAT", Duration: *duration(time.Hour), TimeZone: "Europe/Berlin"}}})
		r.wait(time.Hour - time.Second)
		r.wantRunning("")
		r.wantTainted("")
		r.wantHeld("WindowClosed", "opens at 2000-01-01T01:00:00Z")
		r.equal("writes while nothing changes", r.writes, 1)
		r.wait(time.Second)
		names := strings.Fields(tenNodes)
		for i, name := range names[:9] {
			r.wait(time.Minute)
			r.wantRunning(name)
			if i == 0 {
				// The taints then stay while each later node is in preflight.
				r.passPreflight(name)
			}
			r.wantTainted(strings.Join(names[i+1:], " "))
			if i == 8 {
				time.Sleep(time.Hour)
			}
			r.succeed(name, "")
		}
		r.pass()
		r.wantRunning("")
		r.wantTainted("")
		r.wantHeld("WindowClosed", "opens at 2000-01-08T01:00:00Z")
		r.equal("uses of AWS", r.awsReached, 0)
	})
}

func TestANodeIsReplacedWhenItReachesMaxAgeWithThePolicysOptions(t *testing.T) {
	simulate(t, func(r *rig) {
		options := v1alpha1.ReplacementOptions{
			DrainTimeout: duration(time.Hour), AllowLocalDataLoss: true, WaitForBudgets: true, JobTimeout: duration(day), AllowJobFailure: true,
			TargetRegistrationDelay: duration(0), HealthChecks: []v1alpha1.NodeCall{{Port: 80}},
			PreTerminationCall: &v1alpha1.PreTerminationCall{NodeCall: v1alpha1.NodeCall{Port: 81}, WaitFor: &v1alpha1.NodeCall{Port: 82}},
		}
		r.addNodes("a b", young, labelled("pool", "web"))
		r.addNodes("unselected")
		r.addPolicy("p", spec{NodeSelector: selecting("pool", "web"), MaxAge: duration(90 * time.Second), ReplacementOptions: options})
		r.wait(time.Second)
		r.wantHeld("NothingDue", "")
		r.wait(89 * time.Second)
		nr := r.replacement("a")
		r.equal("spec", nr.Spec, v1alpha1.NodeReplacementSpec{NodeNames: []string{"a"}, Reason: v1alpha1.ReasonMaxAge, ReplacementOptions: options})
		r.equal("labels", nr.Labels, map[string]string{v1alpha1.PolicyLabel: "p"})
		status := r.policy("p").Status
		status.Conditions = nil
		r.equal("status", status, v1alpha1.ReplacementPolicyStatus{
			Nodes: 2, Budget: 1, Replacing: 1, Due: 1, Message: "replacing a", Active: []v1alpha1.ActiveReplacement{{Name: nr.Name, Node: "a"}},
			DueNodes: []v1alpha1.DueNode{{
				Name: "b", Reason: v1alpha1.ReasonMaxAge, Detail: "it is older than 1m30s", Since: new(metav1.Now()),
				WaitingFor: "Budget", Message: "the budget of policy p is 1, with 1 being replaced and 0 not ready, cordoned or leaving",
			}},
		})
	})
}

func TestWindows(t *testing.T) {
	for _, tc := range []struct{ schedule, zone, reason, text string }{
		{schedule: "0 0 * * *"},
		{schedule: "30 23 * * fri"},
		{schedule: "30 23 * * 5-7"},
		{schedule: "30 23 * * 7,5"},
		{schedule: "30 23 * * FRI-SUN"},
		{schedule: "0 19 * * *", zone: "us/eastern"},
		{schedule: " @Daily\r\n", zone: " utc "},
		{schedule: "0  19 * * *", zone: "america/new_york"},
		{"0 23 * * *", "", "WindowClosed", "2000-01-01T23:00:00Z"},
		{"0 12 1 7 *", "Europe/Berlin", "WindowClosed", "2000-07-01T10:00:00Z"},
		{"0 0 29 2 *", "", "WindowClosed", "2000-02-29T00:00:00Z"},
		{"0 0 * * 7-7", "etc/utc", "WindowClosed", "2000-01-02T00:00:00Z"},
		{"0 0 * * sun-sun", "", "WindowClosed", "2000-01-02T00:00:00Z"},
		{"0 *-5 * * *", "", "InvalidSpec", "a range from *"},
		{"0 0 , * 1", "", "InvalidSpec", "an empty item"},
		{"* * * * *", "localtime", "InvalidSpec", "not an IANA name"},
		{"61 * * * *", "", "InvalidSpec", "spec.windows[0]: schedule"},
		{"0 0 30 2 *", "", "InvalidSpec", "never comes"},
		{"@every 1m", "", "InvalidSpec", "no fixed start"},
		{"TZ=UTC", "", "InvalidSpec", "goes in timeZone"},
		{"", "", "InvalidSpec", "schedule"},
		{"* * * * *", "Mars/Olympus", "InvalidSpec", "not an IANA name"},
		{"* * * * *", "Local", "InvalidSpec", "not an IANA name"},
	} {
		t.Run(tc.schedule+" "+tc.zone, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.addNodes("a")
				r.addPolicy("p", spec{MaxAge: duration(day), Windows: []v1alpha1.Window{
					{Schedule: tc.schedule, Duration: *duration(time.Hour), TimeZone: tc.zone}, {Schedule: "0 0 1 12 *", Duration: *duration(time.Hour)},
				}})
				r.pass()
				if tc.reason == "" {
					r.wantRunning("a")
					return
				}
				r.wantRunning("")
				r.wantHeld(tc.reason, tc.text)
				if tc.reason == "InvalidSpec" {
					r.wantCondition(v1alpha1.PolicyReady, metav1.ConditionFalse, tc.reason, tc.text)
				}
			})
		})
	}
}

func TestBudgets(t *testing.T) {
	byHand := func(r *rig, parallelism int32, nodes ...string) {
		check(r.Create(r.ctx, &v1alpha1.NodeReplacement{
			ObjectMeta: metav1.ObjectMeta{Name: "by-hand"}, Spec: v1alpha1.NodeReplacementSpec{NodeNames: nodes, Parallelism: parallelism},
		}))
	}
	for name, tc := range map[string]struct {
		budget  string
		arrange func(*rig)
		want    string
	}{
		"a count":                      {budget: "3", want: "n0 n1 n2"},
		"a count in quotes":            {budget: " 2 ", want: "n0 n1"},
		"a percentage rounds up":       {budget: "11%", want: "n0 n1"},
		"an exact percentage":          {budget: "10%", want: "n0"},
		"zero":                         {budget: "0%"},
		"nonsense":                     {budget: "many"},
		"another's replacement counts": {"2", func(r *rig) { byHand(r, 0, "n5") }, "n0 n5"},
		"a list of nodes counts for its parallelism":   {"3", func(r *rig) { byHand(r, 2, "n0", "n1", "n2") }, "n0 n1 n2 n3"},
		"a replacement of an unselected node does not": {"1", func(r *rig) { r.addNodes("x"); byHand(r, 0, "x") }, "n0 x"},
		"a NotReady node counts":                       {"2", func(r *rig) { r.addNodes("x", inPool("a"), young, notReady) }, "n0"},
		"a NotReady node goes first, and counts once":  {"2", func(r *rig) { r.addNodes("x", inPool("a"), notReady) }, "n0 x"},
		"NotReady nodes do not block each other":       {"1", func(r *rig) { r.addNodes("x y", inPool("a"), notReady) }, "x"},
		"a new node is no candidate, and not in the total": {"20%", func(r *rig) {
			byHand(r, 0, "n5")
			r.addNodes("new", inPool("a"), notReady)
			r.report("n5", v1alpha1.NodeProgress{Phase: v1alpha1.PhaseLaunching, NewProviderID: r.node("new").Spec.ProviderID})
		}, "n0 n5"},
		"a tighter policy binds the nodes that it selects": {"3", func(r *rig) {
			r.addNodes("m0 m1", inPool("a"), labelled("db", "yes"))
			r.addPolicy("tight", spec{NodeSelector: selecting("db", "yes"), MaxAge: duration(100 * day)})
		}, "m0 n0 n1"},
		"two policies share the tighter budget": {"2", func(r *rig) { r.addPolicy("loose", spec{MaxAge: duration(day), Budget: budget("5")}) }, "n0 n1"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.addNodes(tenNodes, inPool("a"))
				r.addPolicy("p", spec{NodeSelector: selecting("karpenter.sh/nodepool", "a"), MaxAge: duration(day), Budget: budget(tc.budget)})
				if tc.arrange != nil {
					tc.arrange(r)
				}
				r.wait(2 * time.Minute)
				r.wantRunning(tc.want)
			})
		})
	}
}

func TestAReplacementHoldsTheBudgetAfterItsNodeHasGone(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a b")
		r.addPolicy("p", spec{MaxAge: duration(day)})
		r.pass()
		check(r.Delete(r.ctx, r.node("a")))
		r.pass()
		r.wantRunning("a")
	})
}

func TestAStaleCacheCreatesNothingTwice(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a b c")
		r.addPolicy("p", spec{MaxAge: duration(day), HistoryLimit: new(int32(0))})
		r.freezeCache()
		r.wait(3 * time.Second)
		r.restart()
		r.pass()
		r.wantRunning("a")
		r.succeed("a", "")
		r.pass()
		r.wantRunning("b")
		r.succeed("b", "")
		r.wait(3 * time.Second)
		// The cache still shows "a", whose replacement has been pruned.
		r.wantRunning("")
		r.frozen = nil
		r.pass()
		r.wantRunning("c")
	})
}

func TestACreateWhoseAnswerIsLostIsNotRepeated(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a b")
		r.addPolicy("p", spec{MaxAge: duration(day)})
		r.refuse = func(verb string) error { return map[string]error{"create": context.DeadlineExceeded}[verb] }
		if _, err := r.try(); !errors.Is(err, context.DeadlineExceeded) {
			r.t.Fatal(err)
		}
		r.wantHeld("CreateFailed", "deadline")
		r.pass()
		r.wantRunning("a")
	})
}

func TestTheFenceStopsEveryWrite(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a b c")
		r.addPolicy("p", spec{MaxAge: duration(day), HistoryLimit: new(int32(0))})
		r.pass()
		r.passPreflight("a")
		r.succeed("a", "")
		before, lost := r.policy("p"), errors.New("the lease is lost")
		r.controller.Fence = func() error { return lost }
		if _, err := r.try(); !errors.Is(err, lost) {
			r.t.Fatal(err)
		}
		r.wantRunning("")
		r.wantTainted("b c")
		r.equal("policy", r.policy("p"), before)
		r.equal("replacements", len(r.replacements()), 1)
	})
}

func TestDeletingAPolicyRemovesItsTaintsAndCancelsNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		other := corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}
		r.addNodes("a b", func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{other} })
		r.addPolicy("p", spec{MaxAge: duration(day)})
		r.pass()
		r.passPreflight("a")
		r.wantTainted("b")
		check(r.Delete(r.ctx, r.policy("p")))
		r.restart()
		r.pass()
		r.wantTainted("")
		r.equal("taints", r.node("b").Spec.Taints, []corev1.Taint{other})
		r.equal("owners", r.replacement("a").OwnerReferences, []metav1.OwnerReference(nil))

		r.succeed("a", "")
		r.wait(23 * time.Hour)
		r.equal("replacements within a day", len(r.replacements()), 1)
		r.wait(time.Hour)
		r.equal("replacements after a day", len(r.replacements()), 0)
	})
}

// workloads holds the Degraded Workloads of namespace "system", which also has a sound one. All have the label tier=node.
type workloads struct {
	degraded []policy.DegradedWorkload
	err      error
}

func (w *workloads) Degraded(_ context.Context, namespace string, selector labels.Selector) ([]policy.DegradedWorkload, int, error) {
	if namespace != "system" || !selector.Matches(labels.Set{"tier": "node"}) {
		return nil, 0, nil
	}
	return slices.Clone(w.degraded), len(w.degraded) + 1, w.err
}

func TestTheHealthGateLetsOnlyTheCulpritGo(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a b c")
		r.addPolicy("p", spec{MaxAge: duration(day), Budget: budget("3"), HealthGate: &v1alpha1.HealthGate{Namespace: "system", Selector: selecting("tier", "node")}})
		health := &workloads{err: errors.New("not synced")}
		r.controller.Health = health
		r.pass()
		r.wantHeld("HealthGate", "not synced")
		r.wantCondition(v1alpha1.PolicyReady, metav1.ConditionFalse, "LookupFailed", "not synced")
		for _, nodes := range [][]string{nil, {"a", "b"}, {"elsewhere"}} {
			*health = workloads{degraded: []policy.DegradedWorkload{{Name: "dns", Nodes: nodes}}}
			r.pass()
			r.wantHeld("HealthGate", "Workload system/dns is Degraded")
		}
		health.degraded = []policy.DegradedWorkload{{Name: "dns", RollingOut: true}}
		r.pass()
		r.wantHeld("HealthGate", "Workload system/dns is rolling out")
		health.degraded = []policy.DegradedWorkload{{Name: "dns", Nodes: []string{"b"}}}
		after := r.pass()
		r.wantRunning("b")
		health.degraded = nil
		r.equal("wait for the next look", after, 5*time.Second)
		r.pass()
		r.wantRunning("a b c")
	})
}
