package workload

import (
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/berth-k8s/berth/pkg/queueinformer"
)

const (
	resyncPeriod          = time.Minute
	firstRetry, lastRetry = 5 * time.Millisecond, 30 * time.Second
	queueKey              = "workload"
)

// trigger is an informer whose events cause a sync, if they are about an object that matters.
type trigger struct {
	informer cache.SharedIndexInformer
	matters  func(object any) bool
}

// AddInformer has Run wait for the informer's cache, and sync on each of its events.
func (c *Controller) AddInformer(informer cache.SharedIndexInformer) *Controller {
	c.triggers = append(c.triggers, trigger{informer, func(any) bool { return true }})
	return c
}

// AddNamespaceInformer is AddInformer for namespaces. Only the target namespace causes a sync.
func (c *Controller) AddNamespaceInformer(informer cache.SharedIndexInformer) *Controller {
	c.triggers = append(c.triggers, trigger{informer, func(object any) bool {
		name, err := cache.DeletionHandlingObjectToName(object)
		return err == nil && name == cache.ObjectName{Name: c.targetNamespace}
	}})
	return c
}

// Run syncs until ctx ends, and logs to the logger in ctx. There is one worker, whatever workers says.
func (c *Controller) Run(ctx context.Context, workers int) { //nolint:revive // workers keeps its place for programs that move here.
	log := klog.FromContext(ctx).WithValues("controller", c.name)
	if err := c.run(klog.NewContext(ctx, log)); err != nil {
		log.Error(err, "Workload controller failed to start")
	}
}

func (c *Controller) run(ctx context.Context) error {
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](firstRetry, lastRetry))
	defer queue.ShutDown()

	var synced []cache.InformerSynced
	for _, t := range c.triggers {
		wake := func(any) { queue.Add(queueKey) }
		registration, err := t.informer.AddEventHandler(cache.FilteringResourceEventHandler{
			FilterFunc: t.matters,
			Handler:    cache.ResourceEventHandlerFuncs{AddFunc: wake, UpdateFunc: func(_, object any) { wake(object) }, DeleteFunc: wake},
		})
		if err != nil {
			return fmt.Errorf("subscribe to an informer: %w", err)
		}
		defer func() { _ = t.informer.RemoveEventHandler(registration) }() // It fails only for a foreign registration.
		synced = append(synced, t.informer.HasSynced)
	}
	if !cache.WaitForCacheSync(ctx.Done(), synced...) {
		return nil
	}
	queue.Add(queueKey)
	return queueinformer.Loop[string]{Queue: queue, Workers: 1, Log: klog.FromContext(ctx), Sync: func(ctx context.Context, key string) error {
		recheck, err := c.Sync(ctx)
		if recheck <= 0 || recheck > resyncPeriod {
			recheck = resyncPeriod
		}
		queue.AddAfter(key, recheck)
		return err
	}}.Run(ctx)
}
