package policy

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// These gauges get their series from a pass, so a replica that is not the
// leader exports none.
var (
	policiesGauge = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "berth_replacement_policies",
		Help: "ReplacementPolicies, by state: ready, not_ready, paused after failures, or paused_on_request.",
	}, []string{"state"})
	dueGauge = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "berth_replacement_due_nodes",
		Help: "Nodes that a policy wants replaced, by what holds them back.",
	}, []string{"waiting_for"})
	longestDueGauge = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "berth_replacement_longest_due_seconds",
		Help: "How long the first of the due nodes has been due, by what holds it back now.",
	}, []string{"waiting_for"})
)

const (
	stateReady     = "ready"
	stateNotReady  = "not_ready"
	statePaused    = "paused"
	stateOnRequest = "paused_on_request"
)

// observePass updates the gauges. It must run after carryOut, which takes the
// started nodes off the due lists. A node that is due under several policies
// counts once.
func observePass(snap *snapshot, decisions []*policyDecision) {
	policies, due, seen := map[string]int{}, map[string]int{}, map[string]bool{}
	longest := map[string]time.Duration{}
	for _, pd := range decisions {
		policies[pd.state(snap)]++
		for _, d := range pd.due {
			longest[d.hold.reason] = max(longest[d.hold.reason], snap.now.Sub(d.since))
			if !seen[d.Name] {
				seen[d.Name] = true
				due[d.hold.reason]++
			}
		}
	}
	for _, state := range []string{stateReady, stateNotReady, statePaused, stateOnRequest} {
		policiesGauge.WithLabelValues(state).Set(float64(policies[state]))
	}
	for _, reason := range waitsByProgress {
		dueGauge.WithLabelValues(reason).Set(float64(due[reason]))
		longestDueGauge.WithLabelValues(reason).Set(longest[reason].Seconds())
	}
}

func (pd *policyDecision) state(snap *snapshot) string {
	switch {
	case Paused(pd.policy):
		return stateOnRequest
	case pd.readyCondition(snap).Status != metav1.ConditionTrue:
		return stateNotReady
	case len(pd.history.paused()) > 0:
		return statePaused
	}
	return stateReady
}
