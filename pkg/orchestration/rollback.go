package orchestration

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func (q *Queue) rollBack(ctx context.Context, cmd *Command, cause error) outcome {
	var out outcome
	for i := range cmd.candidates {
		switch c := &cmd.candidates[i]; {
		case c.retired || c.untainted:
		case interrupted(ctx, cmd):
			out.wait("", 0)
		default:
			q.rollBackCandidate(ctx, cmd, c, cause, &out)
		}
	}
	return out
}

func (q *Queue) rollBackCandidate(ctx context.Context, cmd *Command, c *candidate, cause error, out *outcome) {
	if !c.rollingBack {
		c.rollingBack = true
		q.publish(ctx, Event{
			Command: cmd, Candidate: c.Candidate,
			Type: corev1.EventTypeWarning, Reason: EventRollingBack, Message: "Rolling back: " + cause.Error(),
		})
	}
	if !c.rolledBack {
		progress, err := guard(ctx, func() (Progress, error) { return q.cluster.RollBack(ctx, cmd, c.Candidate, cause) })
		if err != nil {
			out.retry(err)
			return
		}
		if !progress.Done {
			out.wait(progress.Reason, progress.After)
			return
		}
		c.rolledBack = true
	}
	if err := retry.RetryOnConflict(retry.DefaultRetry, func() error { return q.untaint(ctx, c.Candidate) }); err != nil {
		out.retry(fmt.Errorf("removing the taint from node %s: %w", c.Name, err))
		return
	}
	c.untainted = true
}

func (q *Queue) untaint(ctx context.Context, c *Candidate) error {
	var node corev1.Node
	if err := q.kube.Get(ctx, client.ObjectKey{Name: c.Name}, &node); err != nil {
		return client.IgnoreNotFound(err)
	}
	nameReused := c.ProviderID != "" && node.Spec.ProviderID != "" && node.Spec.ProviderID != c.ProviderID
	if nameReused || node.DeletionTimestamp != nil {
		return nil
	}
	// Send the patch even if the Node shows no taint. A cached Node may be older than the taint, and
	// the patch then fails with a conflict and is retried.
	patch := client.MergeFromWithOptions(node.DeepCopy(), client.MergeFromWithOptimisticLock{})
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == TaintKey })
	return client.IgnoreNotFound(q.kube.Patch(ctx, &node, patch))
}
