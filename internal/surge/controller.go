// Package surge is the controller for Surges. A Surge moves one pod of a
// ReplicaSet without losing capacity. It starts a stand-in, which is an extra
// pod from the same template. Once the original pod has gone, it hands the
// stand-in over by making the ReplicaSet its controller. The original pod is
// never edited.
//
// Each reconcile, called a pass, gathers facts from watched state, and [next]
// turns them into one step. A step that only waits costs no request. Before any
// other step, the few objects that it depends on are read again from the API
// server.
//
// A Surge has no finalizer, so that nothing depends on Berth being there. A
// stand-in has the ReplicaSet as a second owner instead. If the Surge is
// deleted, the garbage collector only removes the Surge from the stand-in's
// owners. The ReplicaSet then adopts it and deletes the pod that it can best
// spare, which is the stand-in unless another pod is less ready.
package surge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/kube/watchdog"
)

const (
	// workers is large because a pass can sit in a slow admission webhook, and must not hold up a handover meanwhile.
	workers = 32
	// passTimeout bounds one pass over one Surge.
	passTimeout = time.Minute
	// longestPause is the longest time between two passes over a Surge. The
	// shared watches stop when nobody uses them, so this keeps them running while
	// any Surge exists.
	longestPause = 45 * time.Second
	// watchDelay is how long a pass waits for the watch to show a write to the Surge.
	watchDelay = 10 * time.Second
)

// Config is what the controller depends on.
type Config struct {
	// Client reads from the API server. Its writes must fail once this process no
	// longer holds the leader's lease.
	Client client.Client
	// Evict sends one eviction, and does not repeat it.
	Evict  func(context.Context, *policyv1.Eviction) error
	State  *state.Watcher
	Events record.EventRecorder
	// Watchdog may be nil.
	Watchdog *watchdog.Watchdog
}

type reconciler struct {
	config     Config
	waker      waker
	surgeSlots surgeSlots

	mu          sync.Mutex
	localStates map[types.NamespacedName]*localState
}

// localState is what this process remembers about a Surge beyond its status.
// Losing it in a restart only repeats a request or lengthens a wait.
type localState struct {
	uid types.UID
	// outdated is a resourceVersion of the Surge that is known to have been
	// replaced, and written is when that was learned. A pass that still sees this
	// version waits for the watch to catch up.
	outdated string
	written  time.Time
	history  history
	// heldSince is the Surge's creation time while it holds an eviction, and
	// otherwise zero.
	heldSince time.Time
}

func (m *localState) outdate(surge *v1alpha1.Surge) {
	m.outdated, m.written = surge.ResourceVersion, time.Now()
}

// Setup adds the controller to a manager. It runs only on the leader.
func Setup(mgr manager.Manager, config Config) error {
	r := &reconciler{config: config, localStates: map[types.NamespacedName]*localState{}}
	config.State.OnChange(r.waker.changed)
	return errors.Join(
		// The manager's own watch on Surges is always on. It starts the first pass, which starts the other watches.
		builder.ControllerManagedBy(mgr).Named("surge").
			For(&v1alpha1.Surge{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			WatchesRawSource(source.Func(r.waker.start)).
			WithOptions(controller.Options{MaxConcurrentReconciles: workers, ReconciliationTimeout: passTimeout}).
			Complete(r),
		mgr.Add(exportGauges(mgr.GetCache())))
}

// Reconcile takes one Surge one step further.
func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	defer r.config.Watchdog.Begin("Surge " + request.String())()
	cluster, err := r.config.State.Get(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	surge := cluster.Surges.Get(request.Namespace, request.Name)
	if surge == nil {
		r.forget(request.NamespacedName)
		return reconcile.Result{}, nil
	}
	m := r.localStateOf(surge)
	if surge.ResourceVersion == m.outdated {
		if wait := time.Until(m.written.Add(watchDelay)); wait > 0 {
			return reconcile.Result{RequeueAfter: wait}, nil // The watch is about to bring the newer version.
		}
	}

	f := gather(cluster, surge, time.Now())
	m.history.note(surge.Status, f.now)
	f.history = m.history
	if f.needsSlot() {
		f.queuePosition = r.surgeSlots.ask(cluster, surge, f.set)
	}
	r.waker.follow(request.NamespacedName, f.dependencies())

	s, err := r.carryOut(ctx, f, m)
	if errors.Is(err, errOutdated) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		m.outdate(surge)
		return reconcile.Result{RequeueAfter: watchDelay}, nil
	}
	if err != nil {
		return reconcile.Result{}, fmt.Errorf("writing the Surge: %w", err)
	}
	pause := longestPause
	for _, t := range []time.Time{s.again, f.holdEnd(), surge.Spec.Deadline.Time, f.deleteAt()} {
		if t.After(f.now) {
			pause = min(pause, max(time.Until(t), time.Millisecond))
		}
	}
	return reconcile.Result{RequeueAfter: pause}, nil
}

// carryOut decides the next step, performs it and writes the status. It returns
// an error only if the Surge itself has changed or could not be written. Other
// errors go into the status.
func (r *reconciler) carryOut(ctx context.Context, f facts, m *localState) (step, error) {
	s := next(f)
	if ending := s.status.Phase.Finished() && !f.surge.Status.Phase.Finished(); ending || s.action != noAction && s.action != deleteSurge {
		if err := f.refresh(ctx, r.config.Client); errors.Is(err, errOutdated) {
			return s, err
		} else if err != nil {
			m.history.fail(s.action, err, time.Now())
			s = f.newStep(cmp.Or(f.surge.Status.Phase, v1alpha1.SurgePending), f.surge.Status.Reason, "%v", err).until(m.history.failure.retry)
			if s.status.Phase.Finished() {
				return s, nil
			}
			return s, r.report(ctx, f, s.status, m)
		}
		s = next(f)
	}
	switch s.action {
	case setOwner:
		return s, r.setOwner(ctx, f, m)
	case deleteSurge:
		return s, r.deleteSurge(ctx, f)
	}
	if s = r.act(ctx, f, s, &m.history); s.waitsForQuota {
		m.history.failure = failure{} // A refusal has lasted only if no wait for room came in between.
	}
	return s, r.report(ctx, f, s.status, m)
}

// localStateOf returns a Surge's localState, and creates it if needed. The
// result needs no lock, since the queue never runs two passes over one Surge at
// once.
func (r *reconciler) localStateOf(surge *v1alpha1.Surge) *localState {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := client.ObjectKeyFromObject(surge)
	if m := r.localStates[key]; m == nil || m.uid != surge.UID {
		r.localStates[key] = &localState{uid: surge.UID}
	}
	return r.localStates[key]
}

// forget drops all that this process keeps about a Surge that has been deleted.
func (r *reconciler) forget(key types.NamespacedName) {
	r.waker.follow(key, nil)
	r.surgeSlots.forget(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	// Count a hold that no pass saw end: the garbage collector can delete a Surge
	// together with its pod.
	if m := r.localStates[key]; m != nil && !m.heldSince.IsZero() {
		countHold(v1alpha1.HoldNotNeeded, time.Since(m.heldSince))
	}
	delete(r.localStates, key)
}
