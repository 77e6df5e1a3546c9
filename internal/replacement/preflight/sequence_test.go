package preflight_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/preflight"
)

func TestASequenceGoesInOrderAndStopsAtAFailure(t *testing.T) {
	type status = v1alpha1.NodeReplacementStatus
	in := func(phase, node v1alpha1.ReplacementPhase, reason string) *status {
		return &status{
			Phase: phase, Nodes: []v1alpha1.NodeProgress{{Name: "n", Phase: node}}, Conditions: []metav1.Condition{{Type: v1alpha1.ConditionSucceeded, Reason: reason}},
		}
	}
	admitted := in(v1alpha1.PhasePending, v1alpha1.PhasePending, "InProgress")
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	for name, tc := range map[string]struct {
		second, old, started bool
		other                *status
		wait, stop           string
	}{
		"the first waits for the others to exist":      {wait: "to be created"},
		"but not for ever":                             {old: true, stop: "was deleted"},
		"the first waits for the others' preflight":    {other: &status{}, wait: "preflight"},
		"the first goes once they have passed":         {other: admitted},
		"the first stops if another has a blocker":     {other: in(v1alpha1.PhasePending, v1alpha1.PhaseFailed, "InProgress"), stop: "failed"},
		"the second waits for the first":               {second: true, other: admitted, wait: "to end"},
		"the second follows a success":                 {second: true, other: in(v1alpha1.PhaseSucceeded, v1alpha1.PhaseSucceeded, "Succeeded")},
		"the second follows skipped nodes":             {second: true, other: in(v1alpha1.PhaseFailed, v1alpha1.PhaseSkipped, v1alpha1.ReasonNodesSkipped)},
		"a stop passes down the line":                  {second: true, other: in(v1alpha1.PhaseFailed, v1alpha1.PhaseSkipped, "Failed"), stop: "failed"},
		"the second stops if the first is cancelled":   {second: true, old: true, stop: "was deleted"},
		"one that has started needs the first no more": {second: true, old: true, started: true},
	} {
		t.Run(name, func(t *testing.T) {
			nr := &v1alpha1.NodeReplacement{ObjectMeta: metav1.ObjectMeta{Name: "self", CreationTimestamp: metav1.Now()}, Status: *admitted.DeepCopy()}
			if nr.Spec.Sequence = []string{"self", "other"}; tc.second {
				nr.Spec.Sequence = []string{"other", "self"}
			}
			if tc.old {
				nr.CreationTimestamp.Time = time.Now().Add(-time.Hour)
			}
			if tc.started {
				nr.Status.Nodes[0].StartedAt = new(metav1.Now())
			}
			cluster := fake.NewClientBuilder().WithScheme(scheme)
			if tc.other != nil {
				cluster.WithObjects(&v1alpha1.NodeReplacement{ObjectMeta: metav1.ObjectMeta{Name: "other"}, Status: *tc.other})
			}
			says := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
			if turn, err := preflight.TurnOf(t.Context(), cluster.Build(), nr); err != nil || !says(turn.Wait, tc.wait) || !says(turn.Stop, tc.stop) {
				t.Errorf("got %+v and %v, want to wait for %q and stop for %q", turn, err, tc.wait, tc.stop)
			}
		})
	}
}
