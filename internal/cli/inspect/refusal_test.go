package inspect

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/podnetwork/dryrun"
)

func TestRefusalStandsUntilItIsWithdrawnOrNoLongerRepeated(t *testing.T) {
	said := func(reason string, ago time.Duration) corev1.Event {
		return corev1.Event{Reason: reason, Message: "why", LastTimestamp: metav1.NewTime(noon.Add(-ago))}
	}
	for name, tc := range map[string]struct {
		events []corev1.Event
		want   string
	}{
		"no events": {},
		"fresh":     {[]corev1.Event{said(dryrun.Refused, time.Minute), said(dryrun.Accepted, time.Hour), said("LeaderElection", 0)}, "why"},
		"withdrawn": {[]corev1.Event{said(dryrun.Accepted, time.Second), said(dryrun.Refused, time.Minute)}, ""},
		"old":       {[]corev1.Event{said(dryrun.Refused, 2*dryrun.RepeatInterval)}, ""},
	} {
		if got := activeRefusal(tc.events, noon); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
