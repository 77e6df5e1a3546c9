// Package eks simulates the Kubernetes side of EKS managed node groups. It
// drains the node of an instance that waits in EKS's termination hook, and
// carries out the updates that the AWS simulator has started.
package eks

import (
	"context"
	"errors"
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sleep"
)

// User is the name under which EKS calls the API server.
const User = "eks:node-manager"

const pollInterval = 250 * time.Millisecond

// Player acts as EKS for the managed node groups in one AWS simulator.
type Player struct {
	Client kubernetes.Interface
	AWS    *awssim.Sim
	// TerminationDelay is the pause between draining a node and terminating it. EKS's is a minute.
	TerminationDelay time.Duration
	Log              logr.Logger
}

// Run polls the node groups, answering termination hooks and starting updates,
// until ctx ends. It then waits for the updates that it has started.
func (p Player) Run(ctx context.Context) {
	var updates sync.WaitGroup
	defer updates.Wait()
	begun := map[string]bool{}
	for sleep.For(ctx, pollInterval) == nil {
		for _, n := range p.AWS.Nodegroups() {
			if err := p.answerHooks(ctx, n); err != nil && ctx.Err() == nil {
				p.Log.Error(err, "Cannot drain for the termination hook", "nodegroup", n.Name)
			}
			if n.Status != awssim.NodegroupUpdating {
				continue
			}
			if u := n.Updates[len(n.Updates)-1]; !begun[u.ID] {
				begun[u.ID] = true
				updates.Go(func() { update{Player: p, nodegroup: n, force: u.Force}.run(ctx) })
			}
		}
	}
}

// answerHooks drains the node of each instance that waits in EKS's termination
// hook, and completes the lifecycle action once the node is empty. If a drain
// takes too long, the simulator times the hook out.
func (p Player) answerHooks(ctx context.Context, n awssim.Nodegroup) error {
	if len(n.Draining) == 0 {
		return nil
	}
	nodes, err := p.nodesOf(ctx, n.Name)
	if err != nil {
		return err
	}
	var errs []error
	for _, id := range n.Draining {
		if node := nodes[id]; node != nil {
			errs = append(errs, p.cordon(ctx, node))
			left, err := p.evictPods(ctx, node.Name)
			if errs = append(errs, err); err != nil || len(left) > 0 {
				continue
			}
		}
		// This fails only if the wait has ended meanwhile.
		_ = p.AWS.CompleteAction(id, awssim.EKSTerminateHook, awssim.Continue)
	}
	return errors.Join(errs...)
}

// nodesOf returns a node group's nodes by instance id.
func (p Player) nodesOf(ctx context.Context, nodegroup string) (map[string]*corev1.Node, error) {
	list, err := p.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{LabelSelector: awssim.LabelNodegroup + "=" + nodegroup})
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	nodes := map[string]*corev1.Node{}
	for i, node := range list.Items {
		nodes[path.Base(node.Spec.ProviderID)] = &list.Items[i]
	}
	return nodes, nil
}

// cordon marks a node unschedulable and, as EKS does, excludes it from load
// balancers.
func (p Player) cordon(ctx context.Context, node *corev1.Node) error {
	if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded && node.Spec.Unschedulable {
		return nil
	}
	return p.patchNode(ctx, node.Name, `"true"`, "true")
}

func (p Player) uncordon(ctx context.Context, name string) error {
	return p.patchNode(ctx, name, "null", "null")
}

// patchNode sets a node's load balancer exclusion label and spec.unschedulable.
// Both values are JSON, and "null" removes one.
func (p Player) patchNode(ctx context.Context, name, excluded, unschedulable string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}},"spec":{"unschedulable":%s}}`, corev1.LabelNodeExcludeBalancers, excluded, unschedulable)
	if _, err := p.Client.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("patch node %s: %w", name, err)
	}
	return nil
}

// evictPods asks once for the eviction of each pod that a drain moves, and returns those that were
// still there. EKS knows no do-not-disrupt mark: only a disruption budget holds a pod back.
func (p Player) evictPods(ctx context.Context, node string) (left []corev1.Pod, _ error) {
	pods, err := p.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return nil, fmt.Errorf("list the pods of node %s: %w", node, err)
	}
	var errs []error
	for _, pod := range pods.Items {
		if !drains(&pod) {
			continue
		}
		if left = append(left, pod); pod.DeletionTimestamp != nil {
			continue
		}
		err := p.Client.CoreV1().Pods(pod.Namespace).EvictV1(ctx, &policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
		})
		if err != nil && !apierrors.IsTooManyRequests(err) && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			errs = append(errs, fmt.Errorf("evict pod %s/%s: %w", pod.Namespace, pod.Name, err))
		}
	}
	return left, errors.Join(errs...)
}

// drains reports whether a drain evicts the pod. Mirror pods, DaemonSet pods
// and finished pods stay.
func drains(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(pod)
	return !mirror && (owner == nil || owner.Kind != "DaemonSet") && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}
