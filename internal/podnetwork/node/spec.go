package node

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// Resource is what a node hands out to its pods.
type Resource struct {
	// Name is both the extended resource and the key of the pod's annotation.
	Name string
	// Noun names one such resource in messages, as in "a branch ENI".
	Noun string
	// WaitReason and PatchFailedReason are the reasons of a pod's warnings.
	WaitReason, PatchFailedReason string
	// NeedsCleanUp means that it stays in EC2 after its node has gone, or has stopped being managed.
	NeedsCleanUp bool
}

// The resources of Linux and of Windows nodes.
var (
	BranchENI = Resource{Name: vpc.PodENI, Noun: "a branch ENI", WaitReason: events.BranchWait, PatchFailedReason: events.AnnotationFailed, NeedsCleanUp: true}
	Address   = Resource{Name: vpc.IPv4Address, Noun: "an address", WaitReason: events.AddressWait, PatchFailedReason: events.AddressWait}
)

// ResourceOf returns the resource of a Node or CNINode with this operating system, or the zero value.
func ResourceOf(os corev1.OSName) Resource {
	return map[corev1.OSName]Resource{corev1.Linux: BranchENI, corev1.Windows: Address}[os]
}

// NoCapacity stands for a Node that shows no entry for its resource, or a capacity that is not known yet.
const NoCapacity = -1

// Spec is what the cluster's objects ask for on one node.
type Spec struct {
	Ref        *corev1.ObjectReference
	Created    time.Time
	InstanceID string
	Resource   Resource
	// Present means that the Node exists and is this instance.
	Present bool
	// Foreign means that another controller manages the node, as EKS Auto Mode does.
	Foreign bool
	// Managed means that Berth should give the node's pods ENIs or addresses.
	Managed bool
	Ready   bool
	// Advertised is the capacity that the Node shows for its resource, or NoCapacity.
	Advertised int

	// Placement comes from the node's ENIConfig, if it has one.
	Placement Placement
	// UsesDefaultENIConfig means that the node names no ENIConfig, and that Placement is from the one named "default".
	UsesDefaultENIConfig bool
	// ENIConfigProblem says why the placement is unknown.
	ENIConfigProblem cause.Problem
}

// Placement is the subnet and security groups of a node's trunk and branches. An empty field means that of the primary
// ENI.
type Placement struct {
	Subnet string
	// Groups is sorted.
	Groups []string
}

// Equal reports whether two placements are the same.
func (p Placement) Equal(other Placement) bool {
	return p.Subnet == other.Subnet && slices.Equal(p.Groups, other.Groups)
}

// Ref refers to a Node by name.
func Ref(name string) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: name}
}

// IsForeign reports whether another controller looks after a node, which may be nil.
func IsForeign(object *corev1.Node, cni v1alpha1.CNINodeSpec) bool {
	return object != nil && object.Labels[vpc.ComputeTypeLabel] == "auto" || cni.ManagedBy != "" && cni.ManagedBy != vpc.ControllerName
}

// SpecOf reads a Node and its CNINode. eniConfig looks up an ENIConfig by name.
func SpecOf(object *corev1.Node, cni v1alpha1.CNINodeSpec, windowsIPAM bool, eniConfig func(string) (Placement, bool)) Spec {
	spec := Spec{
		Ref: Ref(object.Name), Created: object.CreationTimestamp.Time,
		InstanceID: nodes.InstanceID(object), Resource: ResourceOf(vpc.NodeOS(object)),
		Present: true, Foreign: IsForeign(object, cni), Advertised: NoCapacity,
		Ready: slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		}),
	}
	spec.Ref.UID = object.UID
	if capacity, ok := object.Status.Capacity[corev1.ResourceName(spec.Resource.Name)]; ok {
		spec.Advertised = int(capacity.Value())
	}
	if spec.InstanceID == "" || spec.Foreign {
		return spec
	}
	switch spec.Resource {
	case Address:
		spec.Managed = windowsIPAM
	case BranchENI:
		_, labelled := object.Labels[vpc.TrunkLabel]
		_, asked := feature(cni, v1alpha1.SecurityGroupsForPods)
		spec.Managed = labelled || asked
		spec.Placement, spec.UsesDefaultENIConfig, spec.ENIConfigProblem = placementOf(object, cni, eniConfig)
	}
	return spec
}

// Manages reports whether pod network serves a node, and if not, whether that is because another controller does.
func Manages(object *corev1.Node, cni v1alpha1.CNINodeSpec, windowsIPAM bool) (managed, foreign bool) {
	spec := SpecOf(object, cni, windowsIPAM, func(string) (Placement, bool) { return Placement{}, true })
	return spec.Managed, spec.Foreign
}

func placementOf(object *corev1.Node, cni v1alpha1.CNINodeSpec, eniConfig func(string) (Placement, bool)) (p Placement, byDefault bool, problem cause.Problem) {
	name, named := object.Labels[vpc.ENIConfigLabel]
	if !named {
		name, named = feature(cni, v1alpha1.CustomNetworking)
	}
	if !named {
		// The CNI uses the ENIConfig named "default" without recording that anywhere, so Berth must look for it too.
		if p, found := eniConfig(vpc.DefaultENIConfig); found && vpc.IsSubnetID(p.Subnet) {
			return p, true, problem
		}
		return p, false, problem
	}
	switch p, found := eniConfig(name); {
	case name == "":
		problem = cause.ENIConfig.Because("the node uses custom networking, but names no ENIConfig")
	case !found:
		problem = cause.ENIConfig.Because("the node's ENIConfig %q does not exist", name)
	case p.Subnet != "" && !vpc.IsSubnetID(p.Subnet):
		problem = cause.ENIConfig.Because("spec.subnet of the node's ENIConfig %q is %.100q, which is not a subnet id", name, p.Subnet)
	default:
		return p, false, problem
	}
	return p, false, problem
}

func feature(spec v1alpha1.CNINodeSpec, name v1alpha1.FeatureName) (value string, found bool) {
	for _, f := range spec.Features {
		if f.Name == name {
			found = true
			if value == "" {
				value = f.Value
			}
		}
	}
	return value, found
}
