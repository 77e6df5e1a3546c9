// Package vpc is the contract that Berth shares with the Amazon VPC CNI and the
// AWS VPC resource controller: resource names, labels, annotations and tags.
// Other programs read all of it, so none of it may change.
package vpc

import corev1 "k8s.io/api/core/v1"

// Each of these is an extended resource and also the key of the pod annotation that fulfils it.
const (
	PodENI      = "vpc.amazonaws.com/pod-eni"
	IPv4Address = "vpc.amazonaws.com/PrivateIPv4Address"
)

// Node labels.
const (
	TrunkLabel       = "vpc.amazonaws.com/has-trunk-attached"
	ENIConfigLabel   = "vpc.amazonaws.com/eniConfig"
	ComputeTypeLabel = "eks.amazonaws.com/compute-type"
	betaOSLabel      = "beta.kubernetes.io/os"
)

// DefaultENIConfig is the ENIConfig that the CNI uses, under custom networking, for a node that names none.
const DefaultENIConfig = "default"

// PolicyAnnotation is where Berth's webhook records whether a SecurityGroupPolicy selected a new pod.
const (
	PolicyAnnotation = "berth.dev/security-group-policy"
	// PolicySelected means that a policy selected the pod, which therefore never starts with the node's groups.
	PolicySelected = "selected"
	// PolicyNotSelected means that no policy selected the pod, though one could have by its ServiceAccount. It is for the
	// admission policy berth-pod-groups, which cannot read that account. Other pods that no policy selects get no mark.
	PolicyNotSelected = "not-selected"
)

// The label that identifies a Fargate pod, and the annotation that gives it its security groups.
const (
	FargateProfileLabel     = "eks.amazonaws.com/fargate-profile"
	FargateGroupsAnnotation = "fargate.amazonaws.com/pod-sg"
)

// Objects in Namespace.
const (
	Namespace     = "kube-system"
	ConfigMapName = "amazon-vpc-cni"
	LeaseName     = "cp-vpc-resource-controller"
	// LegacyDeployment is an older controller that hands out Windows addresses itself.
	LegacyDeployment = "vpc-resource-controller"
)

// ControllerName is the source of events, and the CNINode manager that Berth stands in for.
const ControllerName = "vpc-resource-controller"

// CNINodeFinalizer holds a CNINode until its node's ENIs are cleaned up.
const CNINodeFinalizer = "networking.k8s.aws/resource-cleanup"

// MaxVLAN is the highest VLAN id that upstream can load when it takes over.
const MaxVLAN = 120

var osLabels = []string{corev1.LabelOSStable, betaOSLabel}
