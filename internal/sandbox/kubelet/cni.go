package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
)

const (
	podENI         = "vpc.amazonaws.com/pod-eni"
	windowsAddress = "vpc.amazonaws.com/PrivateIPv4Address"
	trunkLabel     = "vpc.amazonaws.com/has-trunk-attached"
)

// DefaultENIConfig is the ENIConfig of a node that uses custom networking and names none. The CNI writes no
// CNINode feature for it.
const DefaultENIConfig = "default"

var (
	errNoAnnotation = errors.New("the pod has no annotation")
	errNoCNI        = errors.New("aws-node exits until the node has a CNINode")
)

// Trunking is how a Linux node's CNI asks for a trunk ENI.
type Trunking int

const (
	// TrunkByFeature adds SecurityGroupsForPods to the node's CNINode, once that exists.
	TrunkByFeature Trunking = iota
	// TrunkByLabel sets the label has-trunk-attached, as older CNIs do.
	TrunkByLabel
	// NoTrunk does not ask.
	NoTrunk
)

// Branch is what the CNI reads from an entry of the pod-eni annotation.
type Branch struct {
	ID     string       `json:"eniId"`
	MAC    string       `json:"ifAddress"`
	VLAN   int          `json:"vlanId"`
	IP     netip.Addr   `json:"privateIp"`
	Subnet netip.Prefix `json:"subnetCidr"`
	// Only a CNI in IPv6 mode requires these.
	IPv6     netip.Addr   `json:"ipv6Addr,omitzero"`
	SubnetV6 netip.Prefix `json:"subnetV6Cidr,omitzero"`
}

// Network says what would really carry traffic on an instance.
type Network interface {
	// HasTrunk reports whether a trunk ENI is attached to the instance.
	HasTrunk(instanceID string) bool
	// CheckBranch returns why the branch is not on the instance's trunk as described, or nil.
	CheckBranch(instanceID string, branch Branch) error
	// CheckAddress returns why the instance cannot give a pod this address, or nil.
	CheckAddress(instanceID string, address netip.Prefix) error
}

// requestByLabel asks for a trunk ENI by labelling the Node, if its CNI uses
// TrunkByLabel.
func (f *Fleet) requestByLabel(ctx context.Context, node Node) error {
	if node.OS != corev1.Linux || node.Trunking != TrunkByLabel {
		return nil
	}
	bare := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	labelled := bare.DeepCopy()
	labelled.Labels = map[string]string{trunkLabel: "false"}
	if err := f.options.CNI.Patch(ctx, labelled, client.MergeFrom(bare)); err != nil {
		return fmt.Errorf("label node %s: %w", node.Name, err)
	}
	return nil
}

// NeedsCNINode reports whether the CNI starts only once the node has a CNINode. Under custom networking
// it must record its ENIConfig there, and exits if it cannot. Until then the node is not Ready.
func (n Node) NeedsCNINode() bool {
	return n.OS == corev1.Linux && n.Trunking == TrunkByFeature && n.ENIConfig != "" && n.ENIConfig != DefaultENIConfig
}

// startCNI starts a CNI that was waiting for its CNINode, if that now exists.
// The CNI then keeps running even if the CNINode is deleted.
func (f *Fleet) startCNI(name string) {
	_, exists := lookUp[*v1alpha1.CNINode](f.options.CNINodes, name)
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.members[name]; exists && m.awaitsCNINode {
		m.awaitsCNINode = false
		f.members[name] = m
		f.wake(name)
	}
}

// requestFeatures adds one missing feature a call, in the real CNI's order. Like
// that CNI it stops asking once the instance has a trunk.
func (f *Fleet) requestFeatures(ctx context.Context, name string) error {
	node, joined := f.member(name)
	current, exists := lookUp[*v1alpha1.CNINode](f.options.CNINodes, name)
	if !joined || !exists || node.OS != corev1.Linux || f.options.Network.HasTrunk(node.InstanceID) || !f.cniIsUp(node, cniTask) {
		return nil
	}
	var wanted []v1alpha1.Feature
	if node.ENIConfig != "" && node.ENIConfig != DefaultENIConfig {
		wanted = append(wanted, v1alpha1.Feature{Name: v1alpha1.CustomNetworking, Value: node.ENIConfig})
	}
	if node.Trunking == TrunkByFeature {
		wanted = append(wanted, v1alpha1.Feature{Name: v1alpha1.SecurityGroupsForPods})
	}
	for _, feature := range wanted {
		if !slices.ContainsFunc(current.Spec.Features, func(f v1alpha1.Feature) bool { return f.Name == feature.Name }) {
			next := current.DeepCopy()
			next.Spec.Features = append(next.Spec.Features, feature)
			return f.options.CNI.Patch(ctx, next, client.MergeFromWithOptions(current, client.MergeFromWithOptimisticLock{}))
		}
	}
	return nil
}

// setUpNetwork returns the pod's address, or why it cannot have one yet.
func (f *Fleet) setUpNetwork(node member, pod *corev1.Pod) (netip.Addr, error) {
	// The CNI looks at the first container's limits and nowhere else.
	_, wantsBranch := pod.Spec.Containers[0].Resources.Limits[podENI]
	switch {
	case pod.Spec.HostNetwork:
		return node.IP, nil
	case node.awaitsCNINode:
		return netip.Addr{}, errNoCNI
	case node.OS == corev1.Windows:
		return f.useAddress(node.Node, pod.Annotations[windowsAddress])
	case wantsBranch:
		return f.useBranch(node.Node, pod.Annotations[podENI])
	}
	// Other pods draw from 100.64.0.0/10, and take nothing from the VPC's subnets.
	n := f.podIPs.Add(1)
	return netip.AddrFrom4([4]byte{100, 64 | byte(n>>16)&63, byte(n >> 8), byte(n)}), nil
}

// useAddress validates a Windows pod's address annotation against EC2, and
// returns the address.
func (f *Fleet) useAddress(node Node, annotation string) (netip.Addr, error) {
	if annotation == "" {
		return netip.Addr{}, fmt.Errorf("%w %s", errNoAnnotation, windowsAddress)
	}
	address, err := netip.ParsePrefix(annotation)
	if err == nil {
		err = f.options.Network.CheckAddress(node.InstanceID, address)
	}
	if err != nil {
		return netip.Addr{}, fmt.Errorf("annotation %s: %w", windowsAddress, err)
	}
	return address.Addr(), nil
}

// useBranch validates a pod's branch ENI annotation against EC2, and returns
// the pod's address.
func (f *Fleet) useBranch(node Node, annotation string) (netip.Addr, error) {
	if strings.TrimSpace(annotation) == "" {
		return netip.Addr{}, fmt.Errorf("%w %s", errNoAnnotation, podENI)
	}
	branch, err := ParseBranch(annotation)
	if err == nil && node.IPv6 && (!branch.IPv6.IsValid() || !branch.SubnetV6.IsValid()) {
		err = errors.New("ipv6Addr and subnetV6Cidr are both required in IPv6 mode")
	}
	if err == nil {
		err = f.options.Network.CheckBranch(node.InstanceID, branch)
	}
	if err != nil {
		return netip.Addr{}, fmt.Errorf("annotation %s: %w", podENI, err)
	}
	if node.IPv6 {
		return branch.IPv6, nil
	}
	return branch.IP, nil
}

// ParseBranch returns the first entry of a pod-eni annotation, if it has
// everything that the CNI requires in IPv4 mode.
func ParseBranch(annotation string) (Branch, error) {
	var entries []Branch
	if err := json.Unmarshal([]byte(annotation), &entries); err != nil {
		return Branch{}, err
	}
	if len(entries) == 0 {
		return Branch{}, errors.New("no ENI is listed")
	}
	branch := entries[0]
	if _, err := net.ParseMAC(branch.MAC); err != nil {
		return Branch{}, fmt.Errorf("ifAddress: %w", err)
	}
	if branch.VLAN == 0 || !branch.IP.IsValid() || !branch.Subnet.IsValid() {
		return Branch{}, errors.New("vlanId, privateIp and subnetCidr are all required")
	}
	return branch, nil
}
