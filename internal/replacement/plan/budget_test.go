package plan_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/internal/replacement/clustertest"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

func TestBudgetsThatWouldNeverGiveWayAreToldFromThoseThatWould(t *testing.T) {
	type spec = policyv1.PodDisruptionBudgetSpec
	atLeast := func(value string) spec { return spec{MinAvailable: new(intstr.Parse(value))} }
	atMost := func(value string) spec { return spec{MaxUnavailable: new(intstr.Parse(value))} }
	second := func(node string, change func(*corev1.Pod)) func(*cluster) {
		return func(c *cluster) { change(c.AddReplica(node)) }
	}
	var (
		stateful = ownedBy("StatefulSet")
		pair     = all(stateful, second("other", func(*corev1.Pod) {}))
		ailing   = all(stateful, unreadyFor(time.Hour))
		orphan   = func(p *corev1.Pod) { p.OwnerReferences = nil }
	)
	lenient, everyPod, otherPods, byExpression := atLeast("1"), atLeast("1"), atLeast("1"), atLeast("1")
	lenient.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	everyPod.Selector, otherPods.Selector = &metav1.LabelSelector{}, clustertest.App("db")
	byExpression.Selector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpExists}}}
	const never = "PodDisruptionBudget keep would never let the pod go"
	for name, tc := range map[string]struct {
		spec   spec
		change func(*cluster)
		// expected is the budget's status.expectedPods.
		expected  int32
		noNewNode bool
		want      string
	}{
		"minAvailable 1, surged":      {spec: atLeast("1")},
		"minAvailable 100%, surged":   {spec: atLeast("100%")},
		"maxUnavailable 0, surged":    {spec: atMost("0")},
		"more than a surge can bring": {spec: atLeast("2"), want: never},
		"minAvailable 1 of 1":         {spec: atLeast("1"), change: stateful, want: never + ", and it cannot surge: it belongs to a StatefulSet"},
		"minAvailable 1 of 2":         {spec: atLeast("1"), change: pair},
		"minAvailable 50% of 2":       {spec: atLeast("50%"), change: pair},
		"minAvailable 51% of 2":       {spec: atLeast("51%"), change: pair, want: never},
		"maxUnavailable 0":            {spec: atMost("0"), change: pair, want: never},
		"maxUnavailable 1% of 1":      {spec: atMost("1%"), change: stateful},
		"a budget for every pod":      {spec: everyPod, change: stateful, want: never},
		"a budget by expression":      {spec: byExpression, change: stateful, want: never},
		"a budget for other pods":     {spec: otherPods, change: stateful},
		"a second that may recover":   {spec: atLeast("1"), change: all(stateful, second("other", func(p *corev1.Pod) { clustertest.SetReady(p, false, time.Hour) }))},
		"a second being recreated":    {spec: atLeast("1"), expected: 2, change: all(stateful, second("other", func(p *corev1.Pod) { clustertest.Terminate(p) }))},
		"a second that has finished": {spec: atLeast("1"), expected: 2, want: never,
			change: all(stateful, second("other", func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }))},
		"a second that nothing recreates": {spec: atLeast("1"), expected: 2, want: never, change: all(bare, second("old", orphan))},
		"a bare second on another node":   {spec: atLeast("1"), change: all(bare, second("other", orphan))},
		"no replicas to count from":       {spec: atMost("1"), change: bare, want: never},
		"unready":                         {spec: atLeast("1"), change: ailing, want: never},
		"unready, always allowed":         {spec: lenient, change: ailing},
		"Ready, under the same policy":    {spec: lenient, change: stateful, want: never},
		"pending":                         {spec: atMost("0"), change: all(ailing, func(c *cluster) { c.Pod.Status.Phase = corev1.PodPending })},
		"a DaemonSet's pod":               {spec: atMost("0"), change: ownedBy("DaemonSet")},
		"a Workload gains a pod":          {spec: atLeast("1"), change: ofWorkload},
		"a Workload gains none":           {spec: atLeast("1"), change: ofWorkload, noNewNode: true, want: never},
		"two budgets":                     {spec: atMost("1"), change: func(c *cluster) { c.AddBudget("also", atMost("1")) }, want: "also and keep both cover the pod"},
	} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New(tc.change)
			c.AddBudget("keep", tc.spec).Status.ExpectedPods = tc.expected
			says(t, planner(c).NeverEvictable(podPlanOf(c), !tc.noNewNode, plan.Consent{}), tc.want)
		})
	}
}
