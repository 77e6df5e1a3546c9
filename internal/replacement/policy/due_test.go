package policy_test

import (
	"fmt"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

func longestDue(waitingFor string) time.Duration {
	for _, family := range must(metrics.Registry.Gather()) {
		for _, series := range family.GetMetric() {
			if family.GetName() == "berth_replacement_longest_due_seconds" && series.GetLabel()[0].GetValue() == waitingFor {
				return time.Duration(series.GetGauge().GetValue()) * time.Second
			}
		}
	}
	return -1
}

func TestTheTimeThatANodeIsDueOutlastsAttemptsAndRestarts(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a")
		r.addPolicy("p", spec{MaxAge: duration(day), RetryDelay: duration(day)})
		r.pass()
		r.wait(time.Hour)
		r.block("a")
		r.pass()
		r.equal("time due", longestDue("RetryDelay"), time.Hour)
		r.restart()
		time.Sleep(time.Hour)
		r.pass()
		r.equal("time due", longestDue("RetryDelay"), 2*time.Hour)

		r.editPolicy(func(p *v1alpha1.ReplacementPolicy) { p.Spec.MaxAge = duration(99 * day) })
		r.pass()
		r.editPolicy(func(p *v1alpha1.ReplacementPolicy) { p.Spec.MaxAge = duration(day) })
		r.pass()
		r.equal("time due", longestDue("RetryDelay"), time.Duration(0))
	})
}

func TestStatusNamesEveryDueNode(t *testing.T) {
	simulate(t, func(r *rig) {
		for i := range 53 {
			r.addNodes(fmt.Sprintf("n%02d", i))
		}
		last := r.node("n52")
		last.Annotations = map[string]string{v1alpha1.DoNotDisruptAnnotation: "true"}
		check(r.Update(r.ctx, last))
		r.addPolicy("p", spec{MaxAge: duration(day), Budget: budget("0")})
		r.pass()
		status := r.policy("p").Status
		r.equal("further nodes", status.MoreDueNodes, []v1alpha1.DueNodeGroup{
			{Names: []string{"n50", "n51"}, Reason: "MaxAge", Detail: "it is older than 1d", WaitingFor: "Budget", Message: status.DueNodes[0].Message},
			{Names: []string{"n52"}, Reason: "MaxAge", Detail: "it is older than 1d", WaitingFor: "DoNotDisrupt", Message: "it has the annotation berth.dev/do-not-disrupt"},
		})
	})
}

func TestAnUnreadableMaxAgeMakesNoNodeDue(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a")
		r.addPolicy("p", spec{MaxAge: &v1alpha1.Duration{Text: "a month"}})
		r.pass()
		r.wantRunning("")
		r.wantCondition(v1alpha1.PolicyReady, "False", "InvalidSpec", `spec.maxAge: "a month" is not a duration`)
	})
}
