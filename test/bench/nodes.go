package main

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

const instanceType = "m5.4xlarge"

// startWithNodes starts the testbed's controller, and has it set up new nodes.
func (l *testbed) startWithNodes(ctx context.Context, spec sandbox.NodeSpec) ([]sandbox.Node, error) {
	if _, err := l.start(ctx, l.subject); err != nil {
		return nil, err
	}
	return l.join(ctx, spec)
}

// join adds nodes, and waits until the controller has advertised their
// capacity.
func (l *testbed) join(ctx context.Context, spec sandbox.NodeSpec) ([]sandbox.Node, error) {
	nodes, err := l.AddNodes(ctx, spec)
	if err != nil {
		return nil, err
	}
	return nodes, l.WaitForCapacity(ctx, nodes...)
}

// addSetUpNodes adds nodes that already have a trunk, a CNINode and capacity,
// as if a controller had set them up. That saves the 0.2 s a node that a
// controller would need.
func (l *testbed) addSetUpNodes(ctx context.Context, count int) ([]sandbox.Node, error) {
	nodes, err := l.AddNodes(ctx, sandbox.NodeSpec{Count: count, InstanceType: instanceType, BeforeJoin: func(instance awssim.Instance) error {
		_, err := l.AWS.AddTrunk(instance.ID, sandbox.ClusterName)
		return err
	}})
	if err != nil {
		return nil, err
	}
	size, _ := l.AWS.InstanceType(instanceType)
	capacity := fmt.Appendf(nil, `{"status":{"capacity":{%[1]q:"%[2]d"},"allocatable":{%[1]q:"%[2]d"}}}`, sandbox.PodENI, size.Branches)
	err = inParallel(ctx, count, func(ctx context.Context, i int) error {
		node, err := l.Clientset.CoreV1().Nodes().Patch(ctx, nodes[i].Name, types.MergePatchType, capacity, metav1.PatchOptions{}, "status")
		if err != nil {
			return err
		}
		return l.Client.Create(ctx, &v1alpha1.CNINode{
			ObjectMeta: metav1.ObjectMeta{
				Name:            node.Name,
				Labels:          map[string]string{corev1.LabelOSStable: string(corev1.Linux)},
				Finalizers:      []string{vpc.CNINodeFinalizer},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}},
			},
			Spec: v1alpha1.CNINodeSpec{
				Features: []v1alpha1.Feature{{Name: v1alpha1.SecurityGroupsForPods}},
				Tags:     map[string]string{vpc.ClusterNameTag: sandbox.ClusterName, vpc.InstanceTag: nodes[i].Instance.ID},
			},
		})
	})
	if err != nil {
		return nil, fmt.Errorf("set nodes up: %w", err)
	}
	return nodes, nil
}

// addBusyNodes is addSetUpNodes, with running pods, spread evenly, that have a branch each.
// No controller may be running, since its webhook would refuse such pods.
func (l *testbed) addBusyNodes(ctx context.Context, count, pods int) ([]sandbox.Node, error) {
	nodes, err := l.addSetUpNodes(ctx, count)
	if err != nil {
		return nil, err
	}
	names := series("resident", pods)
	err = inParallel(ctx, len(names), func(ctx context.Context, i int) error {
		node, vlan := nodes[i%count], 1+i/count
		trunk, _ := l.AWS.Trunk(node.Instance.ID)
		eni, err := l.AWS.AddBranch(trunk.ID, sandbox.ClusterName, vlan, l.groups()...)
		if err != nil {
			return err
		}
		subnet, _ := l.AWS.Subnet(eni.SubnetID)
		pod := admittedPod(names[i])
		pod.Spec.NodeName = node.Name
		pod.Annotations = map[string]string{sandbox.PodENI: vpc.FormatBranches([]vpc.Branch{{
			ID: eni.ID, MAC: eni.MAC, IPv4: eni.PrivateIP.String(), IPv6: eni.IPv6.String(), VLAN: vlan,
			SubnetCIDR: subnet.CIDR.String(), SubnetV6CIDR: subnet.IPv6CIDR.String(), AssociationID: eni.Association.ID,
		}})}
		return l.Client.Create(ctx, pod)
	})
	if err != nil {
		return nil, fmt.Errorf("add pods with branches: %w", err)
	}
	_, err = l.awaitRunning(ctx, names...)
	return nodes, err
}
