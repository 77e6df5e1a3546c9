// Package drain empties one node, by Surges and evictions. It knows nothing of
// NodeReplacements, and never taints or terminates a node.
//
// A pod's successor is the pod that its controller creates in its place. A
// stand-in is a successor that a Surge starts early, while the pod still runs.
// The caller drives a drain by calling [Drain.Step] repeatedly, and stores the
// [Record] that each step returns.
//
// A drain works from watched state, so one that only waits asks the API server
// nothing. It reads from the API server just before it evicts, and in the final
// check before a termination.
package drain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/replacement/marks"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

const (
	// roomPause is the least time between checks for room while they keep
	// failing. Each check builds a model of the whole cluster.
	roomPause = time.Second
	// recheck is the longest time between two steps if no watch triggers one. It
	// lets the drain notice that a timed wait has ended.
	recheck = time.Second
	// atOnce asks for a step as soon as the record is stored.
	atOnce = time.Millisecond
)

// Config is what a Drain needs.
type Config struct {
	// Client reads from the API server, not from a cache.
	Client client.Client
	// Evict sends one eviction request, and does not retry after a refusal.
	Evict  func(context.Context, *policyv1.Eviction) error
	Events record.EventRecorder
	Log    logr.Logger
	// ID is unique to this drain, also through restarts, and is valid as a label's value.
	ID string
	// Requester is the value for spec.requester in the drain's Surges.
	Requester string
	// Turns is shared by all drains.
	Turns *Turns
}

// Request says which node to drain, and how things stand.
type Request struct {
	// Move names the node and where its pods may go. If the Node has been
	// deleted, Move.Node holds only its name.
	Move    plan.Move
	Consent plan.Consent
	// Record is the one that was last stored.
	Record Record
	// Dead means that the node's kubelet is gone, so that no pod on it will
	// finish or complete its termination.
	Dead bool
	// DeadAfter is how long a pod must have been unready to count as down,
	// and how long past its deletion time a pod on a dead node is waited for.
	DeadAfter time.Duration
	// JobTimeout is how long after Started a pod that runs to completion may be evicted.
	JobTimeout    time.Duration
	LoadBalancers LoadBalancers
	// Started is when the drain began, and Deadline when the caller will give up.
	Started, Deadline time.Time
	// Notice is set for a node that AWS will take whatever Berth does.
	Notice Notice
	// Paused means that no further pod may begin to move.
	Paused bool
}

// Progress reports on a drain.
type Progress struct {
	// Record must be stored before the next step.
	Record Record
	// Done means that nothing on the node needs its instance any more.
	Done bool
	// Hopeless means that the caller should give up now: the node was to be
	// retired for being empty, and is in use again.
	Hopeless bool
	// KeepInLoadBalancers means that the node must not be excluded from load
	// balancers yet, because it has the only endpoint of a Service that they can
	// send to.
	KeepInLoadBalancers bool
	// Message sums up the Blockers or, if there are none, says what the drain
	// waits for.
	Message  string
	Blockers []v1alpha1.Blocker
	// After is when to step again if no watch has shown a change.
	After time.Duration
	// Moving means that a pod is in the middle of its move. It is set only for a drain that is paused.
	Moving bool
	// NextOverdue, with a Notice, is when the next pod must be evicted. The caller must not be busy with anything else then.
	NextOverdue time.Time
	// Starting means that a drain with a Notice has stand-ins yet to ask for, which
	// it does within a second. The caller must begin nothing slow meanwhile.
	Starting bool
}

// Drain empties one node. Only Concerns and Observe are safe to call
// concurrently with its other methods. What it holds between steps is lost in a
// restart, at the cost of a few requests.
type Drain struct {
	config Config
	// namespaces holds the namespaces of the pods that the drain has seen on its
	// node.
	namespaces atomic.Pointer[map[string]bool]
	evictions  evictionLog

	// newIntents holds the pods that the last step added to Record.Evicting. The
	// next step moves them to expiringIntents, and at its end takes them out of
	// the record again unless their eviction may have happened.
	newIntents, expiringIntents map[types.UID]bool
	// inherited holds the pods that the record had when this process took over.
	inherited []types.UID
	// refusals holds the last refused request for each pod. sent holds when each
	// successful request was made, so that it is not repeated before the watches
	// show its effect.
	refusals  map[types.UID]refusedRequest
	sent      map[requestKey]time.Time
	lastRetry time.Time

	noRoom      []v1alpha1.Blocker
	roomChecked time.Time
	emptySince  time.Time
	// stopped means that Stop has deleted every Surge, and that no step has come since.
	stopped bool
}

// New returns a Drain that goes on from a stored Record, which is zero at
// first. Call Close once nothing needs to wait for the successors of its pods
// any more.
func New(config Config, stored Record) *Drain {
	d := &Drain{config: config, inherited: stored.Evicting, newIntents: map[types.UID]bool{}, refusals: map[types.UID]refusedRequest{}, sent: map[requestKey]time.Time{}}
	d.namespaces.Store(&map[string]bool{})
	// The API server gives times in whole seconds.
	d.evictions = evictionLog{since: time.Now().Truncate(time.Second), seen: map[types.UID]string{}, own: map[types.UID]bool{}}
	d.evictions.claim(stored.Evicting...)
	config.Turns.join(config.ID, stored)
	return d
}

// Close stops other drains from waiting for the successors of this one's pods.
func (d *Drain) Close() { d.config.Turns.leave(d.config.ID) }

// Concerns reports whether a change to an object of this namespace may let the drain go on.
func (d *Drain) Concerns(namespace string) bool { return (*d.namespaces.Load())[namespace] }

// follow adds the namespaces of these pods to those for which Concerns is true.
func (d *Drain) follow(present []*corev1.Pod) {
	namespaces := maps.Clone(*d.namespaces.Load())
	for _, pod := range present {
		namespaces[pod.Namespace] = true
	}
	d.namespaces.Store(&namespaces)
}

// Step does what can be done now. An error about one pod is that pod's blocker, and the other pods go on.
// The Progress has a Record even beside an error.
func (d *Drain) Step(ctx context.Context, s *state.State, request Request) (Progress, error) {
	onNode := s.PodsOn(request.Move.Node.Name)
	d.follow(onNode)
	d.stopped = false
	// An intent to evict is valid only for the step after the one that recorded
	// it.
	d.expiringIntents, d.newIntents = d.newIntents, map[types.UID]bool{}
	v := newNodeView(s, request, d.config.ID, onNode, time.Now())
	progress := Progress{Record: request.Record, After: recheck}
	d.config.Turns.publish(d.config.ID, request.Record)
	err := errors.Join(d.step(ctx, v, &progress), d.extendSurges(ctx, v))
	// Prune the record only when it has changed anyway. Forgetting the pods that
	// have gone is not worth a write of its own.
	if progress.Record = progress.Record.without(d.expiringIntents); progress.Record.Revision != request.Record.Revision {
		progress.Record = progress.Record.pruned(onNode)
	}
	d.config.Turns.publish(d.config.ID, progress.Record)
	if len(progress.Blockers) > 0 {
		progress.Message = plan.Explain(progress.Blockers)
	}
	return progress, err
}

// step does the work of Step. It decides what to do with each pod, filters out
// what must wait, checks for room, and then creates the Surges and sends the
// evictions.
func (d *Drain) step(ctx context.Context, v *nodeView, progress *Progress) error {
	if progress.Blockers = v.objections(); len(progress.Blockers) > 0 {
		progress.Hopeless = slices.ContainsFunc(progress.Blockers, func(b v1alpha1.Blocker) bool { return b.Reason == plan.ReasonNotEmpty })
		progress.KeepInLoadBalancers = v.request.LoadBalancers.ExcludedAt.IsZero() && len(v.localEndpoints()) > 0
		return nil
	}
	due, back := v.due()
	needed := v.neededByLoadBalancer(due)
	progress.KeepInLoadBalancers = needed != ""
	if len(due) == 0 {
		if d.finish(v, back, progress); progress.Done && needed != "" {
			progress.Done, progress.Blockers = false, []v1alpha1.Blocker{v.block(nil, reasonLoadBalancer, "the load balancer of Service %s has yet to find an endpoint on another node", needed)}
		}
		return nil
	}
	d.emptySince, progress.Message = time.Time{}, "pods are leaving"
	decided := v.decide(due)
	if progress.Moving, progress.NextOverdue = decided.moving, decided.nextOverdue; !decided.nextOverdue.IsZero() {
		progress.After = min(progress.After, max(decided.nextOverdue.Sub(v.now), atOnce))
	}
	decided.blockers = append(decided.blockers, d.evictOverdue(ctx, v, decided.overdue, progress)...)
	if len(decided.surge) > 0 && v.awaitsFirstStandIn() {
		decided.surge, progress.After, progress.Starting = v.firstSurge(decided.surge), min(progress.After, firstStandInPoll), true
	}
	decided.surge, decided.blockers = d.dueSurges(v, decided.surge, decided.blockers)
	decided.evict, decided.blockers = d.dueEvictions(v, decided.evict, decided.blockers)
	decided.evict, decided.blockers = d.dueTurns(v, decided.evict, decided.blockers)
	var lacking []v1alpha1.Blocker
	if v.needsRoomCheck(decided) {
		if lacking = d.checkRoom(v, due); plan.TooSmall(lacking) {
			progress.Blockers = lacking
			return nil
		}
	}
	// Without room, hold back only the evictions that have no stand-in. A Pending
	// stand-in harms nothing, and makes an autoscaler add a node.
	if len(lacking) > 0 {
		decided.evict = slices.DeleteFunc(decided.evict, func(e eviction) bool { return e.podPlan.Action != plan.Surge })
	}
	waiting := d.surge(ctx, v, decided)
	held, err := d.evict(ctx, v, decided.evict, progress)
	progress.Blockers = slices.Concat(lacking, waiting, held, decided.stopping)
	return err
}

// needsRoomCheck reports whether the decided actions need a check for room
// first. On an interrupted node, Surges skip it: building the model takes time,
// and a lack of room would not stop them anyway.
func (v *nodeView) needsRoomCheck(decided decision) bool {
	if v.interrupted() {
		return slices.ContainsFunc(decided.evict, func(e eviction) bool { return e.podPlan.Action != plan.Surge })
	}
	return len(decided.surge)+len(decided.evict) > 0
}

func (d *Drain) checkRoom(v *nodeView, due []plan.PodPlan) []v1alpha1.Blocker {
	if len(d.noRoom) == 0 || v.now.Sub(d.roomChecked) >= roomPause {
		d.noRoom, d.roomChecked = v.lackOfRoom(due), v.now
	}
	return d.noRoom
}

// finish handles a node on which no pod is due to leave. It sets Done once
// nothing else needs the instance.
func (d *Drain) finish(v *nodeView, back []*corev1.Pod, progress *Progress) {
	if d.emptySince.IsZero() {
		d.emptySince = v.now
	}
	if progress.Blockers = v.remaining(back); len(progress.Blockers) > 0 {
		return
	}
	if left := v.successorWait() - v.now.Sub(d.emptySince); left > 0 && !v.interrupted() {
		progress.Message, progress.After = "the successors of evicted pods have yet to be created", min(left, recheck)
		return
	}
	progress.Done = true
}

// LastLook is the final check before a termination. It lists the node's pods
// from the API server, and says why a node that a step found drained still
// needs its instance, or returns "". The request's Node must have just been
// read from the API server too.
func (d *Drain) LastLook(ctx context.Context, s *state.State, request Request) (obstacle string, err error) {
	if !marks.Tainted(request.Move.Node) {
		return "the node has lost the taint " + marks.Taint.Key, nil
	}
	v, err := d.liveNodeView(ctx, s, request)
	if err != nil {
		return "", err
	}
	due, back := v.due()
	blockers := v.objections()
	for _, podPlan := range due {
		blockers = append(blockers, v.block(podPlan.Pod, reasonChanged, "the pod is still on the node"))
	}
	return plan.Explain(append(blockers, v.remaining(back)...)), nil
}

// Obstacle says why a drain that has not begun could not finish as things are, or returns "".
func (d *Drain) Obstacle(s *state.State, request Request) string {
	v := newNodeView(s, request, d.config.ID, s.PodsOn(request.Move.Node.Name), time.Now())
	blockers := v.objections()
	due, _ := v.due()
	for _, podPlan := range due {
		if why := v.planner.NeverEvictable(podPlan, false, request.Consent); why != "" {
			blockers = append(blockers, v.block(podPlan.Pod, plan.ReasonBudget, "%s", why))
		}
	}
	return plan.Explain(append(blockers, v.lackOfRoom(due)...))
}

// liveNodeView returns a nodeView with the pods that the API server has on the
// node now.
func (d *Drain) liveNodeView(ctx context.Context, s *state.State, request Request) (*nodeView, error) {
	var list corev1.PodList
	if err := d.config.Client.List(ctx, &list, client.MatchingFields{"spec.nodeName": request.Move.Node.Name}); err != nil {
		return nil, fmt.Errorf("listing the pods on node %s: %w", request.Move.Node.Name, err)
	}
	onNode := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		onNode[i] = &list.Items[i]
	}
	return newNodeView(s, request, d.config.ID, onNode, time.Now()), nil
}

// Stop undoes the drain's Surges, and is Done once their stand-ins have gone or been handed over.
func (d *Drain) Stop(ctx context.Context, s *state.State, stored Record) (Progress, error) {
	progress := Progress{Record: stored.without(d.newIntents), After: recheck}
	progress.Message = "stand-ins are being removed"
	d.config.Turns.publish(d.config.ID, progress.Record)
	if d.stopped && slices.ContainsFunc(s.Surges.All(), func(surge *v1alpha1.Surge) bool {
		return surge.Labels[idLabel] == d.config.ID && !surge.Status.Phase.Finished()
	}) {
		return progress, nil
	}
	// The watches may not show a Surge that has just been created, so only the API server can say that none is left.
	var list v1alpha1.SurgeList
	err := d.config.Client.List(ctx, &list, client.MatchingLabels{idLabel: d.config.ID})
	for i := range list.Items {
		err = errors.Join(err, Undo(ctx, d.config.Client, &list.Items[i]))
	}
	d.stopped = err == nil
	progress.Done = d.stopped && !slices.ContainsFunc(list.Items, func(surge v1alpha1.Surge) bool { return !surge.Status.Phase.Finished() })
	return progress, err
}
