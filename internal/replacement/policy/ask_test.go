package policy_test

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cloud"
)

func (r *rig) interrupt(node string, cause v1alpha1.InterruptionCause) {
	check(r.Create(r.ctx, &v1alpha1.NodeReplacement{
		ObjectMeta: metav1.ObjectMeta{Name: "notice-" + node},
		Spec:       v1alpha1.NodeReplacementSpec{NodeNames: []string{node}, Interruption: &v1alpha1.Interruption{Cause: cause}},
	}))
}

func (r *rig) wantHolds(node, text string) {
	r.t.Helper()
	if why := must(r.controller.Holds(r.ctx, r.node(node))); (why == "") != (text == "") || !strings.Contains(why, text) {
		r.t.Fatalf("%s is held by %q, want %q", node, why, text)
	}
}

func TestANoticeThatLeavesTimeWaitsForEveryPolicyOnItsNode(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a", inPool("pool"))
		r.addNodes("unselected")
		r.interrupt("a", v1alpha1.CauseScheduledEvent)
		pool := selecting("karpenter.sh/nodepool", "pool")
		r.addPolicy("lenient", spec{NodeSelector: pool, MaxAge: duration(99 * day)})
		r.addPolicy("p", spec{NodeSelector: pool, MaxAge: duration(99 * day), Windows: []v1alpha1.Window{{Schedule: "0 2 * * *", Duration: *duration(time.Hour)}}})
		r.wantHolds("a", "policy p: the next window opens at 2000-01-01T02:00:00Z")
		r.wantHolds("unselected", "")
		time.Sleep(2 * time.Hour)
		r.setPause(r.policy("p"), "true")
		r.wantHolds("a", "policy p: the policy is paused")
		r.setPause(r.policy("p"), "false")
		r.wantHolds("a", "")

		p := r.policy("p")
		p.Status.Groups = []v1alpha1.GroupFailures{{Name: "pool", Failures: 3, Paused: true}}
		check(r.Status().Update(r.ctx, p))
		r.wantHolds("a", "group pool is paused")
	})
}

func TestTwoNoticesCannotBothTakeTheLastPlace(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a b")
		r.addPolicy("p", spec{MaxAge: duration(99 * day)})
		r.interrupt("a", v1alpha1.CauseScheduledEvent)
		r.interrupt("b", v1alpha1.CauseRebalanceRecommendation)
		r.wantHolds("a", "")
		r.wantHolds("a", "")
		r.wantHolds("b", "the budget of policy p is 1, with 1 being replaced")

		// A place that is not used is given up, and one that is used is kept.
		time.Sleep(time.Minute)
		r.wantHolds("b", "")
		r.report("b", v1alpha1.NodeProgress{Phase: v1alpha1.PhaseLaunching})
		time.Sleep(time.Hour)
		r.wantHolds("a", "the budget of policy p")
		r.succeed("b", "")
		r.wantHolds("a", "")
	})
}

func TestAPendingNoticeTakesNoBudgetAndKeepsNoPolicyFromItsNode(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a b")
		r.interrupt("a", v1alpha1.CauseScheduledEvent)
		r.interrupt("b", v1alpha1.CauseScheduledEvent)
		r.report("a", v1alpha1.NodeProgress{Phase: v1alpha1.PhasePending})
		r.addPolicy("p", spec{MaxAge: duration(day)})
		r.pass()
		r.wantRunning("a a b")
		r.wantHolds("b", "the budget of policy p")
	})
}

func TestASpotWarningTakesBudgetAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a b")
		r.interrupt("b", v1alpha1.CauseSpotWarning)
		r.addPolicy("p", spec{MaxAge: duration(day)})
		r.pass()
		r.wantHeld("Budget", "1 being replaced")
	})
}

func TestAPassDoesNotSpendAPlaceThatWasReservedDuringItsLookUps(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addGroup("group", "$Latest")
		r.addNodes("a b", r.inGroup("group", "m5.large"))
		r.addPolicy("p", spec{MaxAge: duration(day), Drift: true})
		r.controller.Cloud = func(context.Context, *corev1.Node) (*cloud.Client, error) {
			if len(r.replacements()) == 0 {
				r.interrupt("b", v1alpha1.CauseScheduledEvent)
				r.wantHolds("b", "")
			}
			return r.aws, nil
		}
		r.wait(10 * time.Second)
		r.wantRunning("b")
		r.wantHeld("Budget", "1 being replaced")
	})
}

func TestANoticeTakesTheOptionsOfAPolicyThatReplacesItsNode(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a", inPool("pool"))
		r.addNodes("b")
		r.addPolicy("empty", spec{EmptyFor: duration(day), ReplacementOptions: v1alpha1.ReplacementOptions{AllowLocalDataLoss: true}})
		want := v1alpha1.ReplacementOptions{ScratchVolumes: []string{"tmp"}, DrainTimeout: duration(time.Hour)}
		r.addPolicy("p", spec{NodeSelector: selecting("karpenter.sh/nodepool", "pool"), Drift: true, ReplacementOptions: want})
		r.equal("options", must(r.controller.Options(r.ctx, r.node("a"))), want)
		r.equal("options", must(r.controller.Options(r.ctx, r.node("b"))), v1alpha1.ReplacementOptions{})
	})
}
