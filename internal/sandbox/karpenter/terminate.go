package karpenter

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

// finalize takes a deleted claim one step: drain, terminate, release the Node, release the claim.
func (p *Player) finalize(ctx context.Context, c *claim, node *corev1.Node) error {
	instance, exists := p.options.AWS.Instance(p.instances[c.UID])
	running := exists && !instance.ShuttingDown && !instance.Terminated
	held := node != nil && slices.Contains(node.Finalizers, finalizer)
	switch {
	case node != nil && node.DeletionTimestamp == nil && (held || !running):
		return p.options.Client.Delete(ctx, node.DeepCopy(), client.Preconditions{UID: &node.UID})
	case running && held && !hasTaint(node, disrupted):
		return p.editNode(ctx, node, func(node *corev1.Node) {
			addTaint(node, disrupted)
			node.Labels[corev1.LabelNodeExcludeBalancers] = "karpenter"
		})
	case running:
		if held {
			if done, err := p.drain(ctx, node); !done {
				return err
			}
		}
		return p.options.AWS.ShutDown(instance.ID, awssim.CauseNodeClaim)
	case instance.ShuttingDown:
		return nil
	case held:
		return p.editNode(ctx, node, func(node *corev1.Node) { node.Finalizers = released(node.Finalizers) })
	case node == nil && slices.Contains(c.Finalizers, finalizer):
		return p.patchMetadata(ctx, c, map[string]any{"finalizers": released(c.Finalizers)})
	}
	return nil
}

func released(finalizers []string) []string {
	return slices.DeleteFunc(slices.Clone(finalizers), func(name string) bool { return name == finalizer })
}

// drain evicts the pods of the earliest wave that is still on the node. It
// reports done once the pods have left and, if the node is Ready, its volumes
// are detached.
func (p *Player) drain(ctx context.Context, node *corev1.Node) (done bool, err error) {
	var list corev1.PodList
	if err := p.options.Client.List(ctx, &list, client.MatchingFields{"spec.nodeName": node.Name}); err != nil {
		return false, err
	}
	pods := slices.DeleteFunc(list.Items, p.staysBehind)
	if len(pods) == 0 {
		var volumes storagev1.VolumeAttachmentList
		if err := p.options.Client.List(ctx, &volumes); err != nil {
			return false, err
		}
		attached := slices.ContainsFunc(volumes.Items, func(v storagev1.VolumeAttachment) bool { return v.Spec.NodeName == node.Name })
		return !attached || !isReady(node), nil
	}
	first := wave(slices.MinFunc(pods, func(a, b corev1.Pod) int { return wave(a) - wave(b) }))
	for _, pod := range pods {
		if wave(pod) != first || pod.DeletionTimestamp != nil || protected(&pod) {
			continue
		}
		eviction := &policyv1.Eviction{DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID))}
		if err := p.options.Client.SubResource("eviction").Create(ctx, &pod, eviction); err != nil && !apierrors.IsTooManyRequests(err) {
			return false, err
		}
	}
	return false, nil
}

// staysBehind reports whether a drain ignores the pod: a mirror pod, a finished
// pod, one that is stuck terminating, or one that tolerates Karpenter's
// disrupted taint.
func (p *Player) staysBehind(pod corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	// Waiting for the kubelet to remove an evicted pod stands in for Karpenter's least drain time.
	return mirror || finished && pod.DeletionTimestamp == nil ||
		pod.DeletionTimestamp != nil && time.Since(pod.DeletionTimestamp.Time) > time.Minute ||
		slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(p.options.Log, &disrupted, false) })
}

// wave returns a pod's place in the order of eviction: ordinary pods, ordinary
// DaemonSet pods, critical pods, and last critical DaemonSet pods.
func wave(pod corev1.Pod) (n int) {
	if strings.HasPrefix(pod.Spec.PriorityClassName, "system-") {
		n = 2
	}
	if owner := metav1.GetControllerOf(&pod); owner != nil && owner.Kind == "DaemonSet" {
		n++
	}
	return n
}
