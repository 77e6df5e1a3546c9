package roll_test

import (
	"errors"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/test/internal/harness"
)

func pausePolicy(c *harness.Cluster) {
	g, o := c.NewGroup(1), newOperator(c)
	policy := &v1alpha1.ReplacementPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       v1alpha1.ReplacementPolicySpec{NodeSelector: metav1.LabelSelector{MatchLabels: g.Labels()}, Drift: true},
	}
	c.Create(policy)
	paused := func(want bool) func() error {
		return func() error {
			return errors.Join(c.Get(policy), harness.Equal(meta.IsStatusConditionTrue(policy.Status.Conditions, v1alpha1.ConditionPaused), want))
		}
	}
	o.run(0, "berth pause policy web")
	c.Must(paused(true)())
	o.run(0, "berth resume web")
	c.Eventually("the policy has resumed", paused(false))
}
