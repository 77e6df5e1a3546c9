package branch

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
)

var groupChanges = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "berth_pod_network_group_changes_total",
	Help: "Times that a running pod's branch ENI was given other security groups.",
})

// These have the names, types, labels and spelling of the VPC resource controller's, so that alerts written for it still work.
var (
	trunkErrors     = upstreamCounter("trunk_eni_operations_err_count", "Operations on a trunk ENI that failed.", "operation")
	branchSuccesses = upstreamCounter("branch_eni_opeartions_success_count", "Branch ENIs that were created or deleted.", "operation")
	branchFailures  = upstreamCounter("branch_eni_opeartions_failure_count", "Failures to create or delete a branch ENI.", "operation")
	providerErrors  = upstreamCounter("branch_provider_operations_err_count", "Failures to set up a Linux node or to annotate its pods.", providerLabel)
	providerSeconds = promauto.With(metrics.Registry).NewSummaryVec(prometheus.SummaryOpts{
		Name:       "branch_provider_operation_latency",
		Help:       "Seconds taken to get a trunk ready, to find a pod's branches, or to annotate the pod.",
		Objectives: map[float64]float64{0: 0, 0.5: 0.05, 0.9: 0.01, 0.99: 0.001, 1: 0},
	}, []string{providerLabel, "resource_count"})

	readFailures         = trunkErrors.WithLabelValues("describe_instance_nw_interface")
	noIndexFailures      = trunkErrors.WithLabelValues("find_free_index")
	trunkFailures        = trunkErrors.WithLabelValues("create_trunk_eni")
	associateFailures    = trunkErrors.WithLabelValues("associate_branch")
	disassociateFailures = trunkErrors.WithLabelValues("disassociate_trunk_error")
	branchesCreated      = branchSuccesses.WithLabelValues("created_branch_eni_succeeded")
	branchesDeleted      = branchSuccesses.WithLabelValues("deleted_branch_succesfully") //nolint:misspell // So upstream has it.
	createFailures       = branchFailures.WithLabelValues("creating_branch_eni_failed")
	deleteFailures       = branchFailures.WithLabelValues("delete_branch_error")
	setUpFailures        = providerErrors.WithLabelValues("init")
	advertiseFailures    = providerErrors.WithLabelValues("advertise_capacity")
	annotateFailures     = providerErrors.WithLabelValues(annotateBranch)
	trunkSeconds         = providerSeconds.WithLabelValues("init_trunk", "1")
)

const (
	providerLabel  = "branch_provider_operation"
	createBranch   = "create_branch_eni"
	annotateBranch = "annotate_branch_eni"
)

func upstreamCounter(name, help, label string) *prometheus.CounterVec {
	return promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
}

// countTrunkFailure counts it twice, as upstream does: for its step, and for the node's set-up.
func countTrunkFailure(step prometheus.Counter) {
	step.Inc()
	setUpFailures.Inc()
}

// countBuildFailure takes the build as it was before the call that failed.
func countBuildFailure(b ledger.Build) {
	if b.Permitted {
		associateFailures.Inc()
	} else {
		createFailures.Inc()
	}
}

// CountReadFailure counts a failed read of EC2, which upstream counts as a failure to set a trunk up.
func CountReadFailure() { countTrunkFailure(readFailures) }

func observeAnnotation(pending ledger.PendingAnnotation, patchBegan time.Time) {
	// The pod has been served, so the count is at most what a trunk holds.
	count := strconv.Itoa(pending.Pod.Count)
	providerSeconds.WithLabelValues(createBranch, count).Observe(patchBegan.Sub(pending.Arrived).Seconds())
	providerSeconds.WithLabelValues(annotateBranch, count).Observe(time.Since(patchBegan).Seconds())
}
