package policy_test

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

func (r *rig) setPause(object client.Object, value string) {
	object.SetAnnotations(map[string]string{v1alpha1.PausedAnnotation: value})
	check(r.Update(r.ctx, object))
}

func TestAPausedPolicyStartsNothingAndTakesOffOnlyItsOwnPauses(t *testing.T) {
	simulate(t, func(r *rig) {
		pauses := func(nodes ...string) (values []string) {
			for _, node := range nodes {
				values = append(values, r.replacement(node).Annotations[v1alpha1.PausedAnnotation])
			}
			return values
		}
		r.addNodes("a b c d e")
		r.addPolicy("p", spec{MaxAge: duration(day), Budget: budget("4")})
		r.pass()
		r.setPause(r.replacement("b"), "true")
		r.setPause(r.replacement("c"), "false")
		r.succeed("d", "")

		r.setPause(r.policy("p"), " Yes ")
		r.wait(time.Hour)
		r.wantRunning("a b c")
		r.equal("pauses", pauses("a", "b", "c"), []string{"by policy p", "true", "by policy p"})
		r.wantCondition(v1alpha1.PolicyPaused, metav1.ConditionTrue, "Requested", v1alpha1.PausedAnnotation)
		r.equal("message", r.policy("p").Status.Message, "paused while replacing a and 2 more")

		r.setPause(r.replacement("c"), "true")
		r.restart()
		r.editPolicy(func(p *v1alpha1.ReplacementPolicy) { p.Annotations = nil })
		r.pass()
		r.equal("pauses", pauses("a", "b", "c", "e"), []string{"", "true", "true", ""})
		r.wantCondition(v1alpha1.PolicyPaused, metav1.ConditionFalse, "NotPaused", "")
	})
}
