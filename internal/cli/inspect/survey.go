package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// groupSource says where the ENIs' security groups were read from.
type groupSource string

const (
	fromEC2     groupSource = "ec2"
	fromLedger  groupSource = "ledger"
	fromNowhere groupSource = "none"
)

func (s groupSource) String() string {
	if s == fromEC2 {
		return "EC2"
	}
	return "the controller's ledger"
}

// survey compares the security groups that pods' ENIs have with those that they
// should have. It reads them from EC2 if it can, and otherwise from the
// controller.
type survey struct {
	cluster  Cluster
	leader   func() leader
	policies *policies
	// wantEC2 makes read call EC2 even if no pod has an ENI and no policy needs a
	// name or tag looked up.
	wantEC2 bool

	// ec2 is nil if EC2 was not needed, or could not be read. noEC2 and noLedger
	// say why each source failed.
	ec2             *ec2View
	noEC2, noLedger error
	source          groupSource
	// groups holds each ENI's security groups, by id. nodeGroups holds, by node
	// name, the groups expected on an ENI whose pod no policy selects.
	groups, nodeGroups map[string][]string
	// drifted is nil unless the ledger is the source.
	drifted map[types.UID]bool
	hasENIs bool
}

// lazyLeader returns a function that connects to the controller on first use.
// It ignores a failure to read the lease, since ControllerURL may still work.
func (c Cluster) lazyLeader(ctx context.Context) func() leader {
	return sync.OnceValue(func() leader {
		l, _ := c.leases(ctx)
		return c.leader(ctx, l)
	})
}

func (c Cluster) newSurvey(ctx context.Context, g *gaps, namespace string, accounts client.Reader, leader func() leader) *survey {
	return &survey{cluster: c, leader: leader, policies: c.policies(ctx, g, namespace, accounts), source: fromNowhere}
}

// branchesOf returns the ENIs that a pod holds.
func branchesOf(pod *corev1.Pod) []vpc.Branch {
	annotation, annotated := pod.Annotations[vpc.PodENI]
	if !annotated || pods.Finished(pod) {
		return nil
	}
	branches, _ := vpc.ParseBranches(annotation)
	return branches
}

// read looks up the security groups of the pods' ENIs, and resolves the names
// and tags in policies. It uses EC2 if it can, and otherwise the controller.
func (s *survey) read(ctx context.Context, g *gaps, all []*corev1.Pod, options cloud.Options) {
	macs := map[string]string{}
	var holders []*corev1.Pod
	for _, pod := range all {
		branches := branchesOf(pod)
		for _, branch := range branches {
			macs[branch.ID] = branch.MAC
		}
		if len(branches) > 0 {
			holders = append(holders, pod)
		}
	}
	s.hasENIs = len(macs) > 0
	if g.err != nil || !s.hasENIs && !s.wantEC2 && len(s.policies.unresolved()) == 0 {
		return
	}
	if s.ec2, s.noEC2 = s.cluster.readEC2(ctx, options, macs, holders); s.noEC2 == nil {
		s.source, s.groups = fromEC2, s.ec2.enis
		if s.policies != nil {
			// A failure leaves the names unresolved, which the notes report.
			_, _ = s.policies.store.Resolve(ctx, s.ec2.listGroups)
		}
	} else if s.hasENIs {
		s.readLedger(ctx, holders)
	}
	if len(s.policies.unresolved()) > 0 && s.leader().overview != nil {
		s.policies.adopt(s.leader().overview.Policies)
	}
	if s.source == fromEC2 {
		holders = slices.DeleteFunc(holders, func(pod *corev1.Pod) bool { return !s.policies.expected(ctx, pod).unselected })
		s.nodeGroups = s.cluster.nodeGroups(ctx, g, s.ec2.client, holders)
	}
}

func (s *survey) readLedger(ctx context.Context, holders []*corev1.Pod) {
	var only string
	if len(holders) == 1 {
		only = holders[0].Spec.NodeName
	}
	groups, errGroups := s.leader().groups(ctx, only)
	drifted, errDrift := s.leader().drifted(ctx)
	if s.noLedger = cmp.Or(errGroups, errDrift); s.noLedger != nil {
		return
	}
	s.source, s.groups, s.drifted = fromLedger, groups, map[types.UID]bool{}
	for _, pod := range drifted {
		s.drifted[pod.UID] = true
	}
}

// notes say why EC2 was not the source, and what is not known of the policies.
func (s *survey) notes() (notes []string) {
	switch {
	case s.source == fromLedger:
		notes = append(notes, fmt.Sprintf("the ledger misses an edit made in EC2 until the next sweep, and EC2 cannot be read: %v", s.noEC2))
	case s.source == fromNowhere && s.hasENIs:
		notes = append(notes, fmt.Sprintf("EC2 cannot say which groups ENIs have: %v", s.noEC2), fmt.Sprintf("the controller's ledger cannot either: %v", s.noLedger))
	}
	if unresolved := s.policies.unresolved(); len(unresolved) > 0 {
		names := make([]string, len(unresolved))
		for i, key := range unresolved {
			names[i] = key.String()
		}
		notes = append(notes, fmt.Sprintf("the names and tags in SecurityGroupPolicy %s cannot be looked up: %v", some(names, 3), s.whyNoGroups()))
	}
	return notes
}

// whyNoGroups says why the VPC's security groups cannot be listed, or returns nil.
func (s *survey) whyNoGroups() error {
	if s.ec2 == nil {
		return cmp.Or(s.noEC2, errors.New("EC2 was not asked"))
	}
	_, err := s.ec2.groups()
	return err
}

func (s *survey) expected(ctx context.Context, pod *corev1.Pod) expectation {
	e := s.policies.expected(ctx, pod)
	if e.unselected && len(branchesOf(pod)) > 0 {
		e.groups = s.nodeGroups[pod.Spec.NodeName]
	}
	return e
}

// podENI is one branch ENI of a pod. Its JSON is a stable format, in which an
// unknown value is null.
type podENI struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Node      string `json:"node"`
	ID        string `json:"id"`
	IPv4      string `json:"ipv4"`
	IPv6      string `json:"ipv6"`
	VLAN      int    `json:"vlan"`
	// SecurityGroups is what it has, and ExpectedGroups what it should have.
	SecurityGroups []string `json:"securityGroups"`
	ExpectedGroups []string `json:"expectedGroups"`
	Differs        *bool    `json:"differs"`
	// Message says how they differ, or why that is not known.
	Message string `json:"message"`
}

// compare returns the pod's ENIs, each with its actual and expected security
// groups.
func (s *survey) compare(pod *corev1.Pod, expected expectation) (enis []podENI) {
	for _, b := range branchesOf(pod) {
		eni := podENI{
			Namespace: pod.Namespace, Pod: pod.Name, Node: pod.Spec.NodeName, ID: b.ID, IPv4: b.IPv4, IPv6: b.IPv6, VLAN: b.VLAN,
			SecurityGroups: s.groups[b.ID], ExpectedGroups: expected.groups,
		}
		switch {
		case vpc.BranchMisplaced(pod) || vpc.Requested(pod, vpc.PodENI) == 0:
			eni.Differs, eni.Message = new(true), "the pod does not use it, and has its node's groups"
		case eni.SecurityGroups == nil && s.source != fromNowhere:
			eni.Message = s.source.String() + " does not list it"
		case eni.SecurityGroups == nil:
			eni.Message = expected.String()
		case expected.groups != nil:
			eni.Differs = new(!slices.Equal(eni.SecurityGroups, expected.groups))
		case expected.unselected && s.drifted != nil && drift.Applies(pod):
			// The node's own groups are not known here, so rely on the controller's
			// verdict.
			eni.Differs = new(s.drifted[pod.UID])
		}
		if eni.Message == "" && (eni.Differs == nil || *eni.Differs) {
			eni.Message = expected.String()
		}
		enis = append(enis, eni)
	}
	return enis
}

// keptPods returns the pods that wanted accepts. To save memory, it lists a
// page at a time and drops the fields that neither policies nor Surges depend
// on.
func (c Cluster) keptPods(ctx context.Context, namespace string, wanted func(*corev1.Pod) bool) (kept []*corev1.Pod, _ error) {
	err := eachPage(ctx, c.Client, func(page *corev1.PodList) {
		for i := range page.Items {
			if !wanted(&page.Items[i]) {
				continue
			}
			pod := page.Items[i]
			pod.ManagedFields, pod.Spec.InitContainers, pod.Status = nil, nil, corev1.PodStatus{Phase: pod.Status.Phase}
			for at, container := range pod.Spec.Containers {
				pod.Spec.Containers[at] = corev1.Container{Name: container.Name, Resources: container.Resources}
			}
			kept = append(kept, &pod)
		}
	}, client.InNamespace(namespace))
	return kept, err
}
