package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// InterruptionLabel marks a NodeReplacement that Berth created for a notice from AWS, and will delete. Its value is the cause.
const InterruptionLabel = "berth.dev/interruption"

// RollBackFinalizer keeps a NodeReplacement that is deleted until its work is undone.
const RollBackFinalizer = "berth.dev/roll-back"

// InterruptionCause is the kind of notice that AWS gave.
//
// +kubebuilder:validation:Enum=SpotWarning;TerminationHook;ScheduledEvent;StatusCheck;RebalanceRecommendation;StateChange
type InterruptionCause string

// The causes of an interruption.
const (
	// CauseSpotWarning is also for a Capacity Reservation that is being interrupted.
	CauseSpotWarning             InterruptionCause = "SpotWarning"
	CauseTerminationHook         InterruptionCause = "TerminationHook"
	CauseScheduledEvent          InterruptionCause = "ScheduledEvent"
	CauseStatusCheck             InterruptionCause = "StatusCheck"
	CauseRebalanceRecommendation InterruptionCause = "RebalanceRecommendation"
	// CauseStateChange is for an instance that is already stopping or shutting down.
	CauseStateChange InterruptionCause = "StateChange"
)

// Interruption is a notice from AWS about a node's instance.
//
// +kubebuilder:validation:XValidation:rule="has(self.deadline) == (self.cause in ['SpotWarning', 'TerminationHook', 'ScheduledEvent', 'StateChange'])",message="a SpotWarning, TerminationHook, ScheduledEvent or StateChange needs a deadline, and the other causes have none"
type Interruption struct {
	// Cause decides how the node is replaced. With SpotWarning, TerminationHook and StateChange it is drained at once,
	// whatever would block that, and there is no rollback. A ScheduledEvent is the same once its deadline is near.
	// Until then, and with the other causes, the replacement is an ordinary one.
	Cause InterruptionCause `json:"cause"`
	// InstanceID is the instance that the notice named. A node that has another is left alone.
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:Pattern=`^i-[0-9a-z-]+$`
	InstanceID string `json:"instanceID"`
	// Deadline is when AWS takes the instance. Pods are evicted by then, less their grace periods.
	Deadline *metav1.Time `json:"deadline,omitempty"`
}
