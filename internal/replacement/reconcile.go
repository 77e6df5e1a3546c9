package replacement

import (
	"context"
	"errors"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/policy"
	"github.com/berth-k8s/berth/internal/replacement/preflight"
)

// needsReconciling filters out most of the commands' own status writes, which
// change only a journal or a message.
var needsReconciling = predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*v1alpha1.NodeReplacement), e.ObjectNew.(*v1alpha1.NodeReplacement)
	return before.UID != after.UID || before.Generation != after.Generation || !before.DeletionTimestamp.Equal(after.DeletionTimestamp) ||
		policy.Paused(before) != policy.Paused(after) || before.Status.Phase != after.Status.Phase || !slices.Equal(before.Finalizers, after.Finalizers) ||
		!slices.EqualFunc(before.Status.Nodes, after.Status.Nodes, func(a, b v1alpha1.NodeProgress) bool { return a.Phase == b.Phase })
}}

// reconcile takes one NodeReplacement a step further. It waits until the last
// leader's commands have been restored, and drops the commands of a replacement
// that no longer exists.
func (c *Controller) reconcile(ctx context.Context, req reconcile.Request) (result reconcile.Result, err error) {
	select {
	case <-c.restored:
	case <-ctx.Done():
		return result, nil
	}
	defer c.config.Watchdog.Begin("NodeReplacement " + req.Name)()
	ctx, cancel := context.WithTimeout(ctx, passLimit)
	defer cancel()
	// Trust the cache only for a replacement that has finished and lost its
	// finalizer. Read any other from the API server.
	nr := &v1alpha1.NodeReplacement{}
	if c.config.Cache.Get(ctx, req.NamespacedName, nr) != nil || !nr.Status.Phase.Finished() || controllerutil.ContainsFinalizer(nr, v1alpha1.RollBackFinalizer) {
		nr = &v1alpha1.NodeReplacement{}
		if err := c.config.Client.Get(ctx, req.NamespacedName, nr); client.IgnoreNotFound(err) != nil {
			return result, err
		}
	}
	for _, cmd := range c.allCommands() {
		if cmd.nr.Name == req.Name && cmd.nr.UID != nr.UID {
			c.config.Log.Info("A replacement was removed without being rolled back; its new instance may be left running", "replacement", req.Name, "node", cmd.entry)
			c.queue.Remove(cmd.queued)
			c.forget(cmd)
			c.requestSweep()
		}
	}
	if nr.UID == "" || nr.DeletionTimestamp != nil || nr.Status.Phase.Finished() {
		c.notices.remove(req.Name)
	}
	if nr.UID == "" {
		return result, nil
	}
	advance := c.advance
	if nr.Spec.Interruption != nil && nr.DeletionTimestamp == nil && !nr.Status.Phase.Finished() {
		advance = c.answerNotice
	}
	again, err := advance(ctx, nr)
	if err != nil && !errors.Is(err, errDeleted) {
		return result, err
	}
	return reconcile.Result{RequeueAfter: again}, nil
}

// advance admits a replacement, starts the nodes whose turn has come, and
// removes the finalizer at the end. It returns when to look again, or 0 if only
// a change to the object can matter.
func (c *Controller) advance(ctx context.Context, nr *v1alpha1.NodeReplacement) (again time.Duration, err error) {
	var plans []preflight.NodePlan
	if len(nr.Status.Nodes) == 0 && nr.DeletionTimestamp == nil {
		if nr, plans, err = c.admit(ctx, nr); err != nil {
			return 0, err
		}
	}
	if err := c.syncCommands(ctx, nr); err != nil {
		return 0, err
	}
	if len(nr.Status.Nodes) > 0 && !nr.Status.Phase.Finished() {
		if nr, again, err = c.proceed(ctx, nr, plans); err != nil {
			return 0, err
		}
	}
	if nr.Status.Phase.Finished() || len(nr.Status.Nodes) == 0 {
		return 0, c.setFinalizer(ctx, nr, controllerutil.RemoveFinalizer)
	}
	return again, nil
}

func (c *Controller) setFinalizer(ctx context.Context, nr *v1alpha1.NodeReplacement, edit func(client.Object, string) bool) error {
	before := nr.DeepCopy()
	if !edit(nr, v1alpha1.RollBackFinalizer) {
		return nil
	}
	return client.IgnoreNotFound(c.config.Client.Patch(ctx, nr, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}
