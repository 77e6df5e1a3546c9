package workload

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The types of the conditions in a [Verdict].
const (
	// DeploymentAvailable is True while at least one pod is available.
	DeploymentAvailable = "DeploymentAvailable"
	// DeploymentProgressing is True during a rollout.
	DeploymentProgressing = "DeploymentProgressing"
	// DeploymentDegraded is True once a pod has been unready or missing for longer than the grace.
	DeploymentDegraded = "DeploymentDegraded"
	// WorkloadDegraded is True if the Deployment could not be applied.
	WorkloadDegraded = "WorkloadDegraded"
)

// The reasons of those conditions.
const (
	ReasonAsExpected               = "AsExpected"
	ReasonPreconditionNotFulfilled = "PreconditionNotFulfilled"
	ReasonSyncError                = "SyncError"
	ReasonNoDeployment             = "NoDeployment"
	ReasonNoPod                    = "NoPod"
	ReasonNewGeneration            = "NewGeneration"
	ReasonPodsUpdating             = "PodsUpdating"
	ReasonUnavailablePod           = "UnavailablePod"
)

const (
	// maxMessage is well within the 32 KiB that the schema of a condition allows.
	maxMessage = 4096
	// maxCauses is how many pods a message names.
	maxCauses = 5
)

// Observation is everything that a [Verdict] depends on.
type Observation struct {
	// PreconditionErr says why no attempt was made to apply the Deployment. If it is set, it decides every condition.
	PreconditionErr error
	// SyncErr says why applying the Deployment failed.
	SyncErr error
	// Deployment is nil if there is none.
	Deployment *Progress
	// Pods are the Deployment's pods, and PodsErr says why they could not be listed. Neither is
	// looked at if Deployment.AllAvailable is true, so a caller need not list them then.
	Pods    []*corev1.Pod
	PodsErr error
	// Grace is how long a pod may be unready or missing before the Deployment is Degraded.
	Grace time.Duration
	Now   time.Time
	// History comes from the previous Verdict on the same Deployment.
	History History
}

// Verdict is the health of a Deployment.
type Verdict struct {
	// Conditions has one condition of each of the four types. They have no transition time or
	// observed generation, so merge them into a status with meta.SetStatusCondition.
	Conditions []metav1.Condition
	// DegradedNodes are the nodes whose pods make DeploymentDegraded true, sorted by name.
	// It is empty if any part of the cause is not a pod on a node.
	DegradedNodes []string
	// RolledOut says that there are pods, and that all of them are of the latest template and available.
	RolledOut bool
	// Recheck is the time until the next pod's grace ends, or 0. Judge again then, even if nothing has changed.
	Recheck time.Duration
	// History is for the next Observation.
	History History
}

// Judge decides a Deployment's conditions, and whether it has rolled out. It does no I/O, reads no clock
// and changes nothing that it is given.
func Judge(o Observation) Verdict {
	v := Verdict{History: o.History}
	if err := o.PreconditionErr; err != nil {
		v.add(DeploymentAvailable, metav1.ConditionFalse, ReasonPreconditionNotFulfilled, err.Error())
		v.add(DeploymentProgressing, metav1.ConditionFalse, ReasonPreconditionNotFulfilled, err.Error())
		v.add(DeploymentDegraded, metav1.ConditionTrue, ReasonPreconditionNotFulfilled, err.Error())
		v.add(WorkloadDegraded, metav1.ConditionTrue, ReasonPreconditionNotFulfilled, err.Error())
		return v
	}

	const absent = "there is no Deployment"
	d := o.Deployment
	switch {
	case o.SyncErr != nil:
		v.add(WorkloadDegraded, metav1.ConditionTrue, ReasonSyncError, o.SyncErr.Error())
	case d == nil:
		v.add(WorkloadDegraded, metav1.ConditionTrue, ReasonNoDeployment, absent)
	default:
		v.add(WorkloadDegraded, metav1.ConditionFalse, ReasonAsExpected, "")
	}
	if d == nil {
		v.add(DeploymentAvailable, metav1.ConditionFalse, ReasonNoDeployment, absent)
		v.add(DeploymentProgressing, metav1.ConditionTrue, ReasonNoDeployment, absent)
		v.add(DeploymentDegraded, metav1.ConditionTrue, ReasonNoDeployment, absent)
		return v
	}

	if d.Available == 0 {
		v.add(DeploymentAvailable, metav1.ConditionFalse, ReasonNoPod, fmt.Sprintf("no pod of Deployment %s is available", d.Name))
	} else {
		v.add(DeploymentAvailable, metav1.ConditionTrue, ReasonAsExpected, "")
	}

	switch {
	case d.PendingGeneration != 0:
		v.add(DeploymentProgressing, metav1.ConditionTrue, ReasonNewGeneration,
			fmt.Sprintf("generation %d of Deployment %s has not been acted on yet", d.PendingGeneration, d.Name))
	case d.Updating:
		v.add(DeploymentProgressing, metav1.ConditionTrue, ReasonPodsUpdating,
			fmt.Sprintf("%d of %d pods are updated, and %d are available", d.Updated, d.Desired, d.Available))
	default:
		v.add(DeploymentProgressing, metav1.ConditionFalse, ReasonAsExpected, "")
		v.RolledOut = o.SyncErr == nil && d.Desired > 0 && d.Updated == d.Desired && d.AllAvailable
	}

	var overdue []fault
	v.History, overdue, v.Recheck = o.History.advance(faults(o), o.Now, o.Grace)
	v.addDegraded(overdue, o.Grace)
	return v
}

func (v *Verdict) addDegraded(overdue []fault, grace time.Duration) {
	if len(overdue) == 0 {
		v.add(DeploymentDegraded, metav1.ConditionFalse, ReasonAsExpected, "")
		return
	}
	var causes, nodes []string
	for _, f := range overdue {
		causes, nodes = append(causes, f.cause), append(nodes, f.node)
	}
	if len(causes) > maxCauses {
		causes = append(causes[:maxCauses], fmt.Sprintf("and %d more", len(causes)-maxCauses))
	}
	v.add(DeploymentDegraded, metav1.ConditionTrue, ReasonUnavailablePod, fmt.Sprintf("unavailable for over %s: %s", grace, strings.Join(causes, "; ")))
	if !slices.Contains(nodes, "") {
		slices.Sort(nodes)
		v.DegradedNodes = slices.Compact(nodes)
	}
}

func (v *Verdict) add(conditionType string, status metav1.ConditionStatus, reason, message string) {
	if len(message) > maxMessage {
		message = strings.ToValidUTF8(message[:maxMessage], "") + "…"
	}
	v.Conditions = append(v.Conditions, metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: message})
}
