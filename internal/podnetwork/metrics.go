package podnetwork

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/berth-k8s/berth/internal/kube/gauges"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

var (
	podWait = promauto.With(metrics.Registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "berth_pod_network_wait_seconds",
		Help:    "Time from seeing a bound pod to annotating it.",
		Buckets: []float64{.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120, 300},
	}, []string{"resource"})
	spareLookups = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: "berth_pod_network_spare_lookups_total",
		Help: "Pods that arrived, by whether their node had a spare for them: hit or miss.",
	}, []string{"resource", "result"})
	// cleanUpFailures has upstream's name.
	cleanUpFailures = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: "node_termination_eni_cleanup_failures_total",
		Help: "Attempts to delete a departed node's ENIs that failed.",
	})

	activeGauge   = prometheus.NewDesc("berth_pod_network_active", "1 while this process is in charge of pod network.", nil, nil)
	nodesGauge    = prometheus.NewDesc("berth_pod_network_nodes", "Nodes that have a ledger, by state.", []string{"resource", "state"}, nil)
	slotsGauge    = prometheus.NewDesc("berth_pod_network_slots", "Branch ENIs or Windows addresses, by state.", []string{"resource", "state"}, nil)
	capacityGauge = prometheus.NewDesc("berth_pod_network_capacity_slots", "How many slots the ready nodes can hold.", []string{"resource"}, nil)
	waitingGauge  = prometheus.NewDesc("berth_pod_network_waiting_pods", "Bound pods that have yet to get their annotation.", []string{"resource"}, nil)
	longestGauge  = prometheus.NewDesc("berth_pod_network_longest_wait_seconds", "How long the first of the waiting pods has waited.", []string{"resource"}, nil)
	driftGauge    = prometheus.NewDesc("berth_pod_network_drifted_pods", "Pods that lack the security groups of their policies, by what Berth is doing about it.", []string{"state"}, nil)
)

var resources = []string{vpc.PodENI, vpc.IPv4Address}

const (
	nodePending     = "pending"
	nodeReady       = "ready"
	nodeUnsupported = "unsupported"
	nodeLeaving     = "leaving"
)

func init() {
	for _, resource := range resources {
		podWait.WithLabelValues(resource)
		spareLookups.WithLabelValues(resource, "hit")
		spareLookups.WithLabelValues(resource, "miss")
	}
}

// Gauges returns the totals of the ledgers. A standby reports only berth_pod_network_active, as 0.
func (nw *Network) Gauges() prometheus.Collector {
	return gauges.Set{
		Gauges: []*prometheus.Desc{activeGauge, nodesGauge, slotsGauge, capacityGauge, waitingGauge, longestGauge, driftGauge},
		Read: func(report gauges.Report) {
			s := nw.session.Load()
			report(activeGauge, gauges.Flag(s != nil))
			if s == nil || !s.registry.complete.Load() {
				return
			}
			for _, resource := range resources {
				totalsOf(s.registry.nodes(), resource).report(report, resource)
			}
			for state, count := range nw.drift.Counts() {
				report(driftGauge, float64(count), string(state))
			}
		},
	}
}

type totals struct {
	nodes             map[string]int
	slots             ledger.Counts
	capacity, waiting int
	longestWait       time.Duration
}

func totalsOf(nodes []*node.Node, resource string) *totals {
	sum := &totals{nodes: map[string]int{nodePending: 0, nodeReady: 0, nodeUnsupported: 0, nodeLeaving: 0}}
	for _, n := range nodes {
		if n.Resource.Name == resource {
			n.Read(func() { sum.add(n) })
		}
	}
	return sum
}

func (sum *totals) add(n *node.Node) {
	state := stateOf(n)
	if sum.nodes[state]++; state == nodeReady {
		sum.capacity += n.Capacity
	}
	for state, count := range n.Provider.Ledger().Counts() {
		sum.slots[state] += count
	}
	if pods, since := n.Provider.Ledger().Backlog(); pods > 0 {
		sum.waiting += pods
		sum.longestWait = max(sum.longestWait, time.Since(since))
	}
}

func (sum *totals) report(report gauges.Report, resource string) {
	for state, count := range sum.nodes {
		report(nodesGauge, float64(count), resource, state)
	}
	for state, count := range sum.slots {
		report(slotsGauge, float64(count), resource, ledger.State(state).String())
	}
	report(capacityGauge, float64(sum.capacity), resource)
	report(waitingGauge, float64(sum.waiting), resource)
	report(longestGauge, sum.longestWait.Seconds(), resource)
}

func stateOf(n *node.Node) string {
	switch {
	case n.AwaitsCNI():
	case !n.Spec.Present || n.Retiring():
		return nodeLeaving
	case n.Unsupported().Exists():
		return nodeUnsupported
	case n.LastPlan.Serving:
		return nodeReady
	}
	return nodePending
}

// countArrival counts whether a new pod found a spare.
func countArrival(resource node.Resource, foundSpare bool) {
	result := "miss"
	if foundSpare {
		result = "hit"
	}
	spareLookups.WithLabelValues(resource.Name, result).Inc()
}
