// Package workloads keeps one pod of each Workload on each matching node, through a Deployment, and reports on it.
//
// Each pass over a Workload has four steps, which Controller.pass runs in order:
//
//  1. observe (observe.go) reads the Workload's Deployment, ReplicaSets, pods and nodes, and judges where its pod fits.
//  2. makePlan (plan.go) decides what to change. It is a pure function. rollout.go explains how a rollout is steered.
//  3. apply (apply.go) makes those changes.
//  4. nextStatus (status.go) judges the Workload's health with package workload, and the result is written.
package workloads

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/watchdog"
	"github.com/berth-k8s/berth/pkg/queueinformer"
	"github.com/berth-k8s/berth/pkg/workload"
)

const (
	workers = 4
	// A pass that fails is tried again after firstRetry, and the delay doubles up to lastRetry.
	firstRetry, lastRetry = 20 * time.Millisecond, 10 * time.Second
	resyncPeriod          = time.Minute
	passTimeout           = 2 * time.Minute
	cachePoll             = 50 * time.Millisecond
)

// Config is what the part needs.
type Config struct {
	Kube     kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
	// Cache supplies the nodes.
	Cache cache.Cache
	// Namespaces limits the part. Empty means all.
	Namespaces []string
	// Grace is how long a pod may be unavailable before its Workload is Degraded.
	Grace time.Duration
	// Watchdog, if set, is told of each pass.
	Watchdog *watchdog.Watchdog
	Log      logr.Logger
}

// Controller is the part. It is a manager runnable that runs on the leader.
type Controller struct {
	Config

	queue   workqueue.TypedRateLimitingInterface[types.NamespacedName]
	scopes  map[string]*scope
	usage   *nodeUsage
	events  record.EventRecorder
	running sync.WaitGroup

	mu       sync.Mutex
	memories map[types.NamespacedName]*memory
}

// memory is what the controller keeps of one Workload between passes. A new leader starts without it, which
// costs some requests and restarts some timers, but changes no pod. Only the Workload's own pass uses it.
type memory struct {
	uid           types.UID
	references    referenceCheck
	unschedulable unschedulableNodes
	freed         freedNodes
	history       workload.History
	// rooms holds the latest answers on where a template's pod fits, by the template's hash.
	rooms map[string]*roomCache
	// served holds the nodes that had the Workload's pod in the last pass, so that losing one can be reported.
	served sets.Set[string]
	// failingSince is when the Workload's spec first could not be applied. It is zero while it can.
	failingSince time.Time
	// annotateAfter is when its pods may be annotated again after a failure.
	annotateAfter time.Time
}

// Start runs until ctx ends. It can be called once.
func (c *Controller) Start(ctx context.Context) error {
	defer c.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.queue = workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.NewTypedItemExponentialFailureRateLimiter[types.NamespacedName](firstRetry, lastRetry),
		workqueue.TypedRateLimitingQueueConfig[types.NamespacedName]{Name: "workloads"})
	defer c.queue.ShutDown()
	defer c.startEvents()()

	c.scopes, c.memories = map[string]*scope{}, map[types.NamespacedName]*memory{}
	namespaces := c.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	var err error
	for _, namespace := range namespaces {
		if c.scopes[namespace], err = c.newScope(namespace); err != nil {
			return fmt.Errorf("watch Workloads: %w", err)
		}
	}
	run := func(watch func(context.Context)) { c.running.Go(func() { watch(ctx) }) }
	if c.usage, err = newNodeUsage(c.Kube, run, c.wakeSoon); err != nil {
		return fmt.Errorf("watch pods: %w", err)
	}
	defer c.gauges().Export(ctx)()
	stop, err := c.followNodes(ctx)
	if err != nil {
		return err
	}
	defer stop()

	// Nothing waits for these watches, so a namespace in which Berth lacks permissions holds up no other.
	for _, s := range c.scopes {
		s.start = sync.OnceFunc(func() {
			run(s.pods.RunWithContext)
			run(s.deployments.RunWithContext)
		})
		run(s.workloads.RunWithContext)
	}
	return queueinformer.Loop[types.NamespacedName]{Queue: c.queue, Workers: workers, Log: c.Log, Sync: c.sync}.Run(ctx)
}

// sync makes one pass over a Workload. What is wrong with the Workload goes in its status, and is not an error here.
func (c *Controller) sync(ctx context.Context, key types.NamespacedName) error {
	s := c.scopeOf(key.Namespace)
	stored, _, _ := s.workloads.GetStore().GetByKey(key.String()) // An in-memory store cannot fail.
	object, exists := stored.(*unstructured.Unstructured)
	if !exists || object.GetDeletionTimestamp() != nil {
		c.forget(key)
		return nil
	}
	if s.start(); !s.pods.HasSynced() {
		c.queue.AddAfter(key, cachePoll)
		return nil
	}

	defer c.Watchdog.Begin("the pass over Workload " + key.String())()
	passCtx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	recheck, err := c.pass(passCtx, object, c.memoryOf(key, object.GetUID()))
	switch {
	case ctx.Err() != nil:
		return nil
	case errors.Is(err, errChanged):
		recheck, err = firstRetry, nil
	}
	c.queue.AddAfter(key, sooner(recheck, resyncPeriod))
	return err
}

// pass returns how soon the next pass is due even if nothing changes, or 0.
func (c *Controller) pass(ctx context.Context, object *unstructured.Unstructured, m *memory) (recheck time.Duration, err error) {
	w, malformed, err := decode(object)
	if err != nil {
		return 0, err
	}
	if w.Spec.ManagementState != v1alpha1.Managed {
		return 0, c.passUnmanaged(ctx, w)
	}

	o, err := c.observe(ctx, w, malformed, m)
	if err != nil {
		return 0, err
	}
	p := makePlan(o)
	m.freed.addTo(p)
	deployment, applyErr := c.apply(ctx, o, p, m)
	if transient(applyErr) {
		return 0, applyErr
	}
	status, verdict := nextStatus(o, p, deployment, applyErr, c.Grace, m.history)
	m.history = verdict.History

	recheck = sooner(p.recheck, verdict.Recheck, o.recheck, m.unschedulable.learn(p, o.now))
	if errors.Join(o.preconditionErr, p.syncErr, applyErr) == nil {
		m.failingSince = time.Time{}
	} else {
		recheck = sooner(recheck, m.backOff(o.now))
	}
	m.served = c.reportLostNodes(w, p.survey, m.served)
	return recheck, c.writeStatus(ctx, w, status)
}

// passUnmanaged is the whole pass over a Workload that is Unmanaged or Removed.
func (c *Controller) passUnmanaged(ctx context.Context, w *v1alpha1.Workload) error {
	c.usage.forget(keyOf(w))
	d, err := c.getDeployment(ctx, w)
	if err != nil {
		return err
	}
	if d != nil && !metav1.IsControlledBy(d, w) {
		d = nil
	}
	if w.Spec.ManagementState == v1alpha1.Removed {
		if err := c.deleteDeployment(ctx, d); err != nil {
			return err
		}
	}
	return c.writeStatus(ctx, w, unmanagedStatus(w, d))
}

func (c *Controller) memoryOf(key types.NamespacedName, uid types.UID) *memory {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.memories[key]; m == nil || m.uid != uid {
		c.memories[key] = &memory{uid: uid}
	}
	return c.memories[key]
}

func (c *Controller) forget(key types.NamespacedName) {
	c.usage.forget(key)
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.memories, key)
}

// backOff returns when to look again at a spec that cannot be applied. No watch shows that a missing Secret
// has been created, or that another's Deployment has gone. The delay grows with the time that it has been failing.
func (m *memory) backOff(now time.Time) time.Duration {
	if m.failingSince.IsZero() {
		m.failingSince = now
	}
	return min(max(now.Sub(m.failingSince), time.Second), lastRetry)
}

// errChanged means that an object changed between the pass's read and its write. The pass is simply repeated.
var errChanged = errors.New("an object changed during the pass")

// transient reports whether an error says nothing about the Workload's health, and so does not belong in its status.
func transient(err error) bool {
	var unreachable *url.Error
	return errors.Is(err, errChanged) || errors.As(err, &unreachable) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) ||
		apierrors.IsTooManyRequests(err) || apierrors.IsServerTimeout(err) || apierrors.IsTimeout(err) || apierrors.IsServiceUnavailable(err)
}

func keyOf(w *v1alpha1.Workload) types.NamespacedName {
	return types.NamespacedName{Namespace: w.Namespace, Name: w.Name}
}

// sooner returns the shortest of the delays that are above zero, or zero if none is.
func sooner(delays ...time.Duration) (shortest time.Duration) {
	for _, d := range delays {
		if d > 0 && (shortest == 0 || d < shortest) {
			shortest = d
		}
	}
	return shortest
}
