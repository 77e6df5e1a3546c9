package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// ScalingGroupRestoreSpec identifies an Auto Scaling group.
type ScalingGroupRestoreSpec struct {
	// Group is the name of the Auto Scaling group.
	Group string `json:"group"`
	// Zone is one of its availability zones, which tells Berth the region.
	Zone string `json:"zone,omitempty"`
}

// ScalingGroupRestoreStatus lists what Berth has changed in the group, and will put back.
type ScalingGroupRestoreStatus struct {
	// SuspendedProcesses are the scaling processes that Berth has suspended and
	// will resume.
	SuspendedProcesses []string `json:"suspendedProcesses,omitempty"`
	// OriginalMaxSize is the MaxSize to go back to, if Berth has raised it.
	OriginalMaxSize *int32 `json:"originalMaxSize,omitempty"`
	// ProtectedInstances are the instances that Berth has protected from
	// scale-in, and will unprotect.
	ProtectedInstances []string `json:"protectedInstances,omitempty"`
	// KeptInstances are new instances that a failed replacement left in service. Desired capacity is one higher for each.
	KeptInstances []string `json:"keptInstances,omitempty"`
	// Message describes any change that no replacement needs any more but that
	// Berth cannot undo yet, and says why. It is usually empty.
	Message string `json:"message,omitempty"`
	// Journal is Berth's own record, from which the other fields are derived. Its shape may change.
	//
	// +kubebuilder:pruning:PreserveUnknownFields
	Journal runtime.RawExtension `json:"journal,omitzero"`
}

// ScalingGroupRestore records Berth's changes to one Auto Scaling group before they are made, so that they are undone
// even after a crash or once the replacement has gone. Berth creates it, and deletes it when nothing is left to
// restore. Deleting it while no replacement runs in the group makes Berth leave the group as it is.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=berth
// +kubebuilder:printcolumn:name="Group",type=string,JSONPath=`.spec.group`
// +kubebuilder:printcolumn:name="Suspended",type=string,JSONPath=`.status.suspendedProcesses`
// +kubebuilder:printcolumn:name="Original MaxSize",type=integer,JSONPath=`.status.originalMaxSize`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.message`
type ScalingGroupRestore struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec ScalingGroupRestoreSpec `json:"spec"`
	// Status is not a subresource, so that one request can create the object
	// together with its first record.
	Status ScalingGroupRestoreStatus `json:"status,omitzero"`
}

// ScalingGroupRestoreList is a list of ScalingGroupRestore objects.
//
// +kubebuilder:object:root=true
type ScalingGroupRestoreList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ScalingGroupRestore `json:"items"`
}
