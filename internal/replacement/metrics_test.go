package replacement

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

func TestTheShareOfATimeOutThatIsUsed(t *testing.T) {
	now := time.Now()
	in := func(d time.Duration) *metav1.Time { return new(metav1.NewTime(now.Add(d))) }
	for name, tc := range map[string]struct {
		spec v1alpha1.NodeReplacementSpec
		at   *metav1.Time
		want float64
	}{
		"of the default":               {at: in(450 * time.Second), want: 0.75},
		"with a load balancer's delay": {at: in(35 * time.Minute), want: 0},
		"once it has passed":           {at: in(-time.Minute), want: 1},
		"while paused":                 {want: 0},
		"of the replacement's own": {
			spec: v1alpha1.NodeReplacementSpec{ReplacementOptions: v1alpha1.ReplacementOptions{DrainTimeout: &v1alpha1.Duration{Duration: 4 * time.Hour}}},
			at:   in(2 * time.Hour), want: 0.5,
		},
		"after a Spot warning": {spec: v1alpha1.NodeReplacementSpec{Interruption: &v1alpha1.Interruption{Cause: v1alpha1.CauseSpotWarning}}, at: in(time.Minute)},
	} {
		nr := v1alpha1.NodeReplacement{Spec: tc.spec}
		nr.Status.Nodes = []v1alpha1.NodeProgress{{Phase: v1alpha1.PhaseDraining, TimesOutAt: tc.at}, {Phase: v1alpha1.PhaseTerminating, TimesOutAt: in(0)}}
		got := timeoutsUsed([]v1alpha1.NodeReplacement{nr}, now)
		if got[v1alpha1.PhaseDraining] != tc.want || got[v1alpha1.PhaseLaunching] != 0 || len(got) != 2 {
			t.Errorf("%s: got %v, want %v for Draining", name, got, tc.want)
		}
	}
}
