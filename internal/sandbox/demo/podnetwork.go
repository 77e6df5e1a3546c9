package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sandbox/kubelet"
)

const (
	namespace = metav1.NamespaceDefault
	web       = "web"
	replicas  = 4
)

// coldStart shows the first pods of a SecurityGroupPolicy, which each wait for
// EC2 to create a branch ENI.
func (s *show) coldStart(ctx context.Context) error {
	groups := s.sandbox.VPC.Groups[:2]
	policy := &v1beta1.SecurityGroupPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: web},
		Spec: v1beta1.SecurityGroupPolicySpec{
			PodSelector:    &metav1.LabelSelector{MatchLabels: map[string]string{"app": web}},
			SecurityGroups: v1beta1.SecurityGroups{GroupIDs: groups},
		},
	}
	app := deployment(web, replicas, corev1.Linux)
	s.say("   A SecurityGroupPolicy gives %s to pods with app=%s.", strings.Join(groups, " and "), web)
	s.say("   A Deployment makes %d of them. Each waits while EC2 makes its branch ENI.\n", replicas)
	if err := s.sandbox.Client.Create(ctx, policy); err != nil {
		return err
	}
	if err := s.awaitPolicy(ctx, app.Spec.Template); err != nil {
		return err
	}
	if err := s.sandbox.Client.Create(ctx, app); err != nil {
		return err
	}
	pods, err := s.pods.awaitRunning(ctx, web, replicas)
	if err != nil {
		return err
	}
	rows := [][]string{{"POD", "NODE", "ENI", "VLAN", "GROUPS", "WAITED"}}
	for _, pod := range pods {
		eni, err := s.branchOf(pod)
		if err != nil {
			return err
		}
		rows = append(rows, []string{
			pod.Name, pod.Spec.NodeName, eni.ID, strconv.Itoa(eni.Association.VLAN),
			strings.Join(slices.Sorted(slices.Values(eni.Groups)), ","), pod.waited(),
		})
	}
	s.table(rows)
	return nil
}

// awaitPolicy waits until the webhook has heard of a new policy, by trying a pod in a dry run.
func (s *show) awaitPolicy(ctx context.Context, template corev1.PodTemplateSpec) error {
	err := wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "trial", Labels: template.Labels}, Spec: *template.Spec.DeepCopy()}
		err := s.sandbox.Client.Create(ctx, pod, client.DryRunAll)
		_, matched := pod.Spec.Containers[0].Resources.Limits[sandbox.PodENI]
		return matched, err
	})
	if err != nil {
		return fmt.Errorf("wait for the webhook to apply the policy: %w", err)
	}
	return nil
}

// warmStart shows that a later pod gets a spare ENI, and so does not wait for
// EC2.
func (s *show) warmStart(ctx context.Context) error {
	earlier := s.pods.running(web)
	if err := s.awaitSpares(ctx, earlier); err != nil {
		return err
	}
	s.say("   Those nodes now hold spare ENIs with the same groups. The Deployment grows by one.\n")
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas+1))
	if err := s.sandbox.Client.Patch(ctx, deployment(web, replicas, corev1.Linux), patch); err != nil {
		return err
	}
	pods, err := s.pods.awaitRunning(ctx, web, replicas+1)
	if err != nil {
		return err
	}

	byBinding := func(a, b record) int { return a.bound.Compare(b.bound) }
	rows := [][]string{{"START", "POD", "NODE", "ENI", "VLAN", "WAITED"}}
	for _, pod := range []record{slices.MinFunc(pods, byBinding), slices.MaxFunc(pods, byBinding)} {
		eni, err := s.branchOf(pod)
		if err != nil {
			return err
		}
		start := "cold"
		if eni.Created.Before(pod.bound) {
			start = "warm"
		}
		rows = append(rows, []string{start, pod.Name, pod.Spec.NodeName, eni.ID, strconv.Itoa(eni.Association.VLAN), pod.waited()})
	}
	s.table(rows)
	if rows[2][0] != "warm" {
		return errors.New("the new pod did not get a spare ENI")
	}
	return nil
}

// awaitSpares waits until each of the pods' nodes has more branches than pods,
// and the controller has had every answer from EC2.
func (s *show) awaitSpares(ctx context.Context, pods []record) error {
	perNode := map[string]int{}
	for _, pod := range pods {
		perNode[pod.Spec.NodeName]++
	}
	sim := s.sandbox.AWS
	err := wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		for name, used := range perNode {
			node, _ := s.sandbox.Node(name)
			if trunk, _ := sim.Trunk(node.Instance.ID); len(sim.Branches(trunk.ID)) <= used {
				return false, nil
			}
		}
		return !slices.ContainsFunc(sim.Calls(0), func(call awssim.Call) bool { return !call.Done }), nil
	})
	if err != nil {
		return fmt.Errorf("wait for spare ENIs: %w", err)
	}
	return nil
}

func (s *show) windowsPod(ctx context.Context) error {
	const name = "iis"
	s.say("   A Windows node keeps a pool of addresses, and its pods draw from that.\n")
	if err := s.sandbox.Client.Create(ctx, deployment(name, 1, corev1.Windows)); err != nil {
		return err
	}
	pods, err := s.pods.awaitRunning(ctx, name, 1)
	if err != nil {
		return err
	}
	pod := pods[0]
	s.table([][]string{
		{"POD", "NODE", "ADDRESS", "WAITED"},
		{pod.Name, pod.Spec.NodeName, pod.Annotations[sandbox.WindowsAddress], pod.waited()},
	})
	return nil
}

// branchOf asks the simulator about the ENI that a pod's annotation names.
func (s *show) branchOf(pod record) (awssim.ENI, error) {
	branch, err := kubelet.ParseBranch(pod.Annotations[sandbox.PodENI])
	if err != nil {
		return awssim.ENI{}, fmt.Errorf("read the annotation of pod %s: %w", pod.Name, err)
	}
	eni, ok := s.sandbox.AWS.ENI(branch.ID)
	if !ok || eni.Association == nil {
		return awssim.ENI{}, fmt.Errorf("pod %s names %s, which is not a branch in EC2", pod.Name, branch.ID)
	}
	return eni, nil
}

func deployment(name string, replicas int32, os corev1.OSName) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas,
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{
					NodeSelector: map[string]string{corev1.LabelOSStable: string(os)},
					Containers:   []corev1.Container{{Name: name, Image: name}},
				},
			},
		},
	}
}
