package workloads

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/pkg/workload"
)

// Each story is a series of passes. A step gives Ready's reason, the version, the degraded nodes and the events.
func TestStatus(t *testing.T) {
	type step struct {
		nodes []string
		want  string
	}
	for name, story := range map[string][]step{
		"a failing pod that moves on keeps the Workload Degraded, and blames no second node": {
			{nodesOf("old starting", "old", "old"), "PodsUpdating v1 [] [RolloutStarted]"},
			{nodesOf("old failing", "old", "old"), "UnavailablePod v1 [a] [Degraded]"},
			{nodesOf("old just-ready", "old", "old"), "UnavailablePod v1 [a] []"},
			{nodesOf("old", "old", "old"), "UnavailablePod v1 [] []"},
			{nodesOf("cordoned", "old starting", "old"), "UnavailablePod v1 [] []"},
			{nodesOf("deleted", "old failing", "old"), "UnavailablePod v1 [] []"},
			{nodesOf("deleted", "new", "starting"), "UnavailablePod v1 [] []"},
			{nodesOf("deleted", "new", "new"), "AsExpected v2 [] [RolloutFinished Recovered]"},
		},
		"a node that recovers is no longer named": {
			{nodesOf("failing", "failing"), "UnavailablePod v1 [a b] [Degraded]"},
			{nodesOf("new", "failing"), "UnavailablePod v1 [b] []"},
			{nodesOf("new", "starting", "deleted"), "UnavailablePod v1 [b] []"},
			{nodesOf("new", "deleted", "failing"), "UnavailablePod v1 [] []"},
		},
		"a node without room keeps the Workload from being Ready, and its version from being recorded": {
			{nodesOf("new", "old full"), "NoRoom v1 [] [NoRoom]"},
			{nodesOf("new", "full"), "NoRoom v1 [] []"},
			{nodesOf("new", ""), "WaitingForPods v1 [] [RoomFound]"},
			{nodesOf("new", "new"), "AsExpected v2 [] []"},
		},
		"dead and cordoned nodes do not": {
			{nodesOf("new", "failing dead", "cordoned"), "AsExpected v2 [] []"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			status := v1alpha1.WorkloadStatus{Version: "1"}
			for i, step := range story {
				o := scenario{nodes: step.nodes, size: size{len(step.nodes), 1, 0}}.observe(t)
				o.workload.Status = status
				status, _ = nextStatus(o, makePlan(o), o.deployment, nil, 5*time.Minute, workload.History{})
				var reasons []string
				for _, e := range transitions(&o.workload.Status, &status) {
					reasons = append(reasons, e.reason)
				}
				ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionWorkloadReady)
				if got := fmt.Sprintf("%s v%s %v %v", ready.Reason, status.Version, status.DegradedNodes, reasons); got != step.want {
					t.Fatalf("step %d: got %q, want %q", i, got, step.want)
				}
			}
		})
	}
}
