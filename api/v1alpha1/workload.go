package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ManagementState says what Berth does about a Workload's Deployment.
//
// +kubebuilder:validation:Enum=Managed;Unmanaged;Removed
type ManagementState string

// The management states.
const (
	Managed ManagementState = "Managed"
	// Unmanaged leaves the Deployment as it is.
	Unmanaged ManagementState = "Unmanaged"
	// Removed deletes the Deployment.
	Removed ManagementState = "Removed"
)

// Condition types of a Workload.
const (
	ConditionDeploymentAvailable   = "DeploymentAvailable"
	ConditionDeploymentProgressing = "DeploymentProgressing"
	ConditionDeploymentDegraded    = "DeploymentDegraded"
	ConditionWorkloadDegraded      = "WorkloadDegraded"
	// ConditionWorkloadReady sums up the others.
	ConditionWorkloadReady = "Ready"
)

// VersionAnnotation on a Workload's pod holds the version that it was made for.
const VersionAnnotation = "berth.dev/version"

// WorkloadSpec says what to run, and where.
//
// +kubebuilder:validation:XValidation:rule="has(self.template.spec) && size(self.template.spec.containers) > 0",message="template.spec needs a container"
// +kubebuilder:validation:XValidation:rule="!has(self.template.spec) || !has(self.template.spec.nodeName)",message="template.spec.nodeName is not allowed; choose nodes with nodeSelector"
type WorkloadSpec struct {
	// Template is the pod to run on each node. Write a fractional quantity as 500m or "0.5".
	Template corev1.PodTemplateSpec `json:"template"`
	// NodeSelector holds the labels that a node must have. Empty means all nodes.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Version is any text, and is copied to status once it has rolled out. It becomes the pods'
	// annotation berth.dev/version, so a change of it alone rolls them.
	// +kubebuilder:validation:MaxLength=253
	Version string `json:"version,omitempty"`
	// ManagementState says what Berth does about the Deployment. Unmanaged leaves it as it is. Removed
	// deletes it and nothing else.
	// +kubebuilder:default=Managed
	ManagementState ManagementState `json:"managementState,omitempty"`
	// MinReadySeconds is how long a pod must have been Ready to count as available. The default is 5, so that
	// a version which crashes just after it starts replaces no pod.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=86400
	MinReadySeconds *int32 `json:"minReadySeconds,omitempty"`
	// Rollout says when and how fast pods are replaced.
	Rollout WorkloadRollout `json:"rollout,omitzero"`
}

// WorkloadRollout says when and how fast a Workload's pods are replaced. A percentage is of the Workload's
// nodes, and is rounded up.
//
// +kubebuilder:validation:XValidation:rule="!has(self.maxSurge) || !has(self.maxUnavailable) || !(string(self.maxSurge) in ['0', '0%']) || !(string(self.maxUnavailable) in ['0', '0%'])",message="maxSurge and maxUnavailable cannot both be 0"
type WorkloadRollout struct {
	// MaxSurge is how many nodes may run a new pod beside their old one, as a number or a percentage.
	// The default is 10%, or 0 if maxUnavailable is above 0.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 1000000 : self.matches('^((100|[1-9]?[0-9])%|0|[1-9][0-9]*)$')",message="must be a number from 0 to 1000000, or a percentage from 0% to 100%"
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`
	// MaxUnavailable is how many nodes may be without an available pod, as a number or a percentage. An old pod
	// stops first only if maxSurge is 0 or the two pods cannot run side by side. The default is 1. With 0, the
	// rollout waits at such a node.
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=4
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 1000000 : self.matches('^((100|[1-9]?[0-9])%|0|[1-9][0-9]*)$')",message="must be a number from 0 to 1000000, or a percentage from 0% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// Canary tries each new template on a few nodes first, and rolls it back if it fails there. {} takes the defaults.
	Canary *WorkloadCanary `json:"canary,omitempty"`
	// OnConfigChange starts a rollout when the data of a ConfigMap or Secret that the template uses changes.
	// Turning it on or off starts one too.
	OnConfigChange bool `json:"onConfigChange,omitempty"`
}

// WorkloadCanary is the trial of a new template on a few nodes. It fails if a container of a new pod restarts,
// or if a new pod is not Ready once it is older than the timeout.
type WorkloadCanary struct {
	// Nodes is how many nodes get the new pod first. The default is 1.
	// +kubebuilder:validation:Minimum=1
	Nodes int32 `json:"nodes,omitempty"`
	// HealthyFor is how long their pods must stay Ready before the rollout goes on. The default is 1m.
	HealthyFor *Duration `json:"healthyFor,omitempty"`
	// Timeout is how long a new pod may take to become Ready. The default is 5m.
	// +kubebuilder:validation:XValidation:rule="self.matches('[1-9]')",message="must be above 0"
	Timeout *Duration `json:"timeout,omitempty"`
}

// Reasons for which a Workload skips a node.
const (
	SkippedCordoned              = "Cordoned"
	SkippedTaint                 = "Taint"
	SkippedNodeAffinity          = "NodeAffinity"
	SkippedNotReady              = "NotReady"
	SkippedInsufficientResources = "InsufficientResources"
	SkippedHostPort              = "HostPort"
	SkippedUnschedulable         = "Unschedulable"
)

// SkippedNode is a matching node that cannot take the pod.
type SkippedNode struct {
	// Name is the node's.
	Name string `json:"name"`
	// Reason is Cordoned, Taint, NodeAffinity, NotReady, InsufficientResources, HostPort or Unschedulable.
	Reason string `json:"reason"`
	// Message explains the reason.
	Message string `json:"message"`
}

// WorkloadStatus reports a Workload's health and version.
type WorkloadStatus struct {
	// ObservedGeneration is the generation reported on.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Version is the last that rolled out in full.
	Version string `json:"version,omitempty"`
	// Replicas is how many nodes hold or can take the pod.
	// +optional
	Replicas int32 `json:"replicas"`
	// UpdatedReplicas counts the nodes that have a pod of the latest template.
	// +optional
	UpdatedReplicas int32 `json:"updatedReplicas"`
	// AvailableReplicas counts the nodes that have an available pod, of any template.
	// +optional
	AvailableReplicas int32 `json:"availableReplicas"`
	// Skipped counts matching nodes that cannot take the pod.
	// +optional
	Skipped int32 `json:"skipped"`
	// WithoutRoom counts the skipped nodes on which other pods leave no room. The Workload is not Ready while there are any.
	WithoutRoom int32 `json:"withoutRoom,omitempty"`
	// SkippedNodes names 100 of the skipped nodes: first those without room, and then the newest.
	SkippedNodes []SkippedNode `json:"skippedNodes,omitempty"`
	// DegradedNodes are the nodes whose pods cause DeploymentDegraded.
	// It is empty if any part of the cause is not a pod on a node, or if the condition has outlasted a node that it named.
	DegradedNodes []string `json:"degradedNodes,omitempty"`
	// Conditions are of these types, with the reason AsExpected unless another is named. An Unmanaged or
	// Removed Workload has only Ready.
	//   - DeploymentAvailable: False for NoPod or NoDeployment
	//   - DeploymentProgressing: True for NewGeneration, PodsUpdating or NoDeployment
	//   - DeploymentDegraded: True for UnavailablePod or NoDeployment, once a pod has been unavailable or missing
	//     for longer than the controller's --workload-degraded-after; the message names the pod and the cause.
	//     It then stays True until every pod is available and no rollout is under way
	//   - WorkloadDegraded: True for SyncError, if the API server refused the Deployment, another one has its
	//     name, or no node can take the template; True for RolledBack, from a failed canary until the spec changes
	//   - Ready: False with the reason of a Degraded or Progressing condition, or for WaitingForPods, NoRoom, NoNode or
	//     Removed; Unknown if Unmanaged
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Workload keeps one pod on each node, through a Deployment of the same name. Deleting it deletes
// that Deployment. A Deployment that it does not own is never changed or deleted.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=wl,categories=berth
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name may have at most 63 characters, because it becomes a label of the pods"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.replicas`
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=`.status.updatedReplicas`
// +kubebuilder:printcolumn:name="Available",type=integer,JSONPath=`.status.availableReplicas`
// +kubebuilder:printcolumn:name="Skipped",type=integer,JSONPath=`.status.skipped`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Workload struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec WorkloadSpec `json:"spec"`
	// The default tells GitOps tools that a new Workload has not been looked at yet.
	// +kubebuilder:default={observedGeneration: 0}
	Status WorkloadStatus `json:"status,omitzero"`
}

// WorkloadList is a list of Workload objects.
//
// +kubebuilder:object:root=true
type WorkloadList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Workload `json:"items"`
}
