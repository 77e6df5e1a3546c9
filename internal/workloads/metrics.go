package workloads

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/gauges"
)

var (
	workloadsGauge = prometheus.NewDesc("berth_workloads", "Workloads, by state: ready, progressing, degraded, unmanaged or removed.", []string{"state"}, nil)
	desiredGauge   = prometheus.NewDesc("berth_workloads_desired_pods", "Pods that the Workloads should have.", nil, nil)
	availableGauge = prometheus.NewDesc("berth_workloads_available_pods", "Pods of Workloads that are available.", nil, nil)
	skippedGauge   = prometheus.NewDesc("berth_workloads_skipped_pods", "Pods that Workloads go without, because a matching node cannot take them.", nil, nil)
	noRoomGauge    = prometheus.NewDesc("berth_workloads_pods_without_room", "Pods that Workloads go without, because other pods leave no room on a matching node.", nil, nil)
)

const (
	stateReady       = "ready"
	stateProgressing = "progressing"
	stateDegraded    = "degraded"
	stateUnmanaged   = "unmanaged"
	stateRemoved     = "removed"
)

// gauges sums up the Workloads' statuses. The scopes must not change afterwards.
func (c *Controller) gauges() gauges.Set {
	return gauges.Set{Gauges: []*prometheus.Desc{workloadsGauge, desiredGauge, availableGauge, skippedGauge, noRoomGauge}, Read: func(report gauges.Report) {
		states := map[string]int{stateReady: 0, stateProgressing: 0, stateDegraded: 0, stateUnmanaged: 0, stateRemoved: 0}
		var desired, available, skipped, withoutRoom int32
		for _, s := range c.scopes {
			for _, object := range s.workloads.GetStore().List() {
				w, err := decodeWithoutTemplate(object.(*unstructured.Unstructured))
				if err != nil {
					states[stateDegraded]++
				} else if w.DeletionTimestamp == nil {
					states[stateOf(w)]++
					desired, available, skipped = desired+w.Status.Replicas, available+w.Status.AvailableReplicas, skipped+w.Status.Skipped
					withoutRoom += w.Status.WithoutRoom
				}
			}
		}
		for state, count := range states {
			report(workloadsGauge, float64(count), state)
		}
		report(desiredGauge, float64(desired))
		report(availableGauge, float64(available))
		report(skippedGauge, float64(skipped))
		report(noRoomGauge, float64(withoutRoom))
	}}
}

func stateOf(w *v1alpha1.Workload) string {
	holds := func(condition string) bool { return meta.IsStatusConditionTrue(w.Status.Conditions, condition) }
	switch {
	case w.Spec.ManagementState == v1alpha1.Unmanaged:
		return stateUnmanaged
	case w.Spec.ManagementState == v1alpha1.Removed:
		return stateRemoved
	case holds(v1alpha1.ConditionWorkloadDegraded), holds(v1alpha1.ConditionDeploymentDegraded):
		return stateDegraded
	case holds(v1alpha1.ConditionWorkloadReady):
		return stateReady
	}
	return stateProgressing
}
