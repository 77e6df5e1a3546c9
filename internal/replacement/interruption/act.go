package interruption

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/nodes"
)

const (
	spotNotice = 2 * time.Minute
	// maxAge is the age after which a message is dropped. A Spot warning is
	// dropped sooner, after spotNotice. The polls find any condition that still
	// holds by then.
	maxAge = 15 * time.Minute
	// maxClockSkew is how far in the future a message's time may be. The local
	// clock cannot be further off, or AWS would refuse Berth's requests.
	maxClockSkew = 15 * time.Minute
	// A describe call may not yet show what a message announces, so it is made up
	// to confirmTries times.
	confirmTries = 5
	confirmWait  = time.Second
)

// reasonToDrop makes the checks that need no knowledge of the instance: the
// message's kind, account, region and age. It returns why the message should be
// dropped, or "".
func reasonToDrop(m Message, c Config, account, region string, now time.Time) result {
	age := now.Sub(m.Time)
	switch {
	case m.Kind == Irrelevant:
		return ignored
	case m.Account != account, m.Region != "" && m.Region != region:
		return foreign
	case m.Kind == Rebalance && !c.Rebalance, m.Kind == TerminationHook && m.Hook != c.Hook:
		return ignored
	case age >= maxAge, age < -maxClockSkew, m.Kind == SpotWarning && age >= spotNotice:
		return old
	}
	return ""
}

// act handles one parsed message, and returns what became of it.
func (q *queue) act(ctx context.Context, m Message) (result, error) {
	if outcome := reasonToDrop(m, q.config, q.account, q.aws.Region(), time.Now()); outcome != "" {
		return outcome, nil
	}
	var node *corev1.Node
	for _, id := range m.InstanceIDs {
		var err error
		if node, err = q.nodeOf(ctx, id); err != nil {
			return postponed, err
		} else if node != nil {
			break
		}
	}
	switch {
	case node == nil:
		return q.withoutNode(ctx, m)
	case m.Kind == SpotWarning:
		return q.record(ctx, noticeOf(m, v1alpha1.CauseSpotWarning, node, spotNotice))
	case m.Kind == Rebalance:
		return q.rebalance(ctx, m, node)
	}
	// The other kinds must be confirmed by a call to AWS. If too many are waiting
	// for one, leave this message on the queue, so that there is room for Spot
	// warnings.
	select {
	case q.confirming <- struct{}{}:
		defer func() { <-q.confirming }()
	default:
		return postponed, nil
	}
	switch m.Kind {
	case TerminationHook:
		return q.terminationHook(ctx, m, node)
	case StateChange:
		return q.stateChange(ctx, m, node)
	}
	return q.healthEvent(ctx)
}

// noticeOf builds the notice for a message. Its deadline is left after the
// message's time, or after now if that time is in the future.
func noticeOf(m Message, cause v1alpha1.InterruptionCause, node *corev1.Node, left time.Duration) notice {
	return notice{cause: cause, instanceID: m.InstanceIDs[0], node: node.Name, key: m.Time.Unix(), deadline: notAfterNow(m.Time).Add(left)}
}

func notAfterNow(t time.Time) time.Time {
	if now := time.Now(); now.Before(t) {
		return now
	}
	return t
}

// withoutNode handles a message about an instance that has no Node. A Spot
// warning about an instance that is in a running replacement stays on the
// queue, since pods would be moved there if it joined. Other messages are
// dropped: the poll will find an instance that waits in the hook.
func (q *queue) withoutNode(ctx context.Context, m Message) (result, error) {
	if m.Kind != SpotWarning {
		return foreign, nil
	}
	h, err := listReplacements(ctx, q.config.Cached)
	if h.isInReplacement(m.InstanceIDs[0]) {
		return postponed, nil
	}
	return foreign, err
}

// rebalance records a rebalance recommendation, if the rate limit allows. The
// limit is worked out from the NodeReplacements on the API server, so it holds
// across a change of leader.
func (q *queue) rebalance(ctx context.Context, m Message, node *corev1.Node) (result, error) {
	n := notice{cause: v1alpha1.CauseRebalanceRecommendation, instanceID: m.InstanceIDs[0], node: node.Name, key: m.Time.Unix()}
	limit := func(from client.Reader) (result, error) {
		h, err := listReplacements(ctx, from, client.MatchingLabels{v1alpha1.InterruptionLabel: string(n.cause)})
		return limitRebalance(n, h, q.config.RebalanceInterval, time.Now()), err
	}
	// Check the cache first, which rejects most of a burst without a request.
	if outcome, err := limit(q.config.Cached); outcome != "" || err != nil {
		return outcome, err
	}
	if err := q.rebalancing.Acquire(ctx, 1); err != nil {
		return postponed, err
	}
	defer q.rebalancing.Release(1)
	if outcome, err := limit(q.config.Live); outcome != "" || err != nil {
		return outcome, err
	}
	return q.record(ctx, n)
}

// limitRebalance returns why a recommendation must not be followed, or "". h
// holds the NodeReplacements made for earlier recommendations.
func limitRebalance(n notice, h replacementList, interval time.Duration, now time.Time) result {
	recent := h.where(func(r *v1alpha1.NodeReplacement) bool { return now.Sub(r.CreationTimestamp.Time) < interval })
	switch {
	case h.has(n.name()):
		return repeated
	case len(recent) > 0, len(h.unfinished()) > 0:
		return limited
	case h.wasInReplacement(n.instanceID):
		// This instance has already been in such a replacement. The group would
		// launch the next one in the same Spot pool again.
		return limited
	}
	return ""
}

// terminationHook records an instance that waits in Berth's termination hook,
// once Auto Scaling confirms that it does.
func (q *queue) terminationHook(ctx context.Context, m Message, node *corev1.Node) (result, error) {
	id := m.InstanceIDs[0]
	if h, err := listReplacements(ctx, q.config.Cached); err != nil || h.terminates(id) {
		return repeated, err
	}
	confirmed, err := confirm(ctx, func() (bool, error) {
		groups, err := shared(&q.reads, "group "+m.Group, func() ([]cloud.Group, error) { return q.aws.Groups(ctx, []string{m.Group}) })
		return slices.ContainsFunc(groups, func(g cloud.Group) bool { member, _ := g.Member(id); return inTerminationHook(member) }), err
	})
	if !confirmed {
		return unconfirmed, err
	}
	h, err := listReplacements(ctx, q.config.Cached)
	if err != nil {
		return postponed, err
	}
	i := &waitingInstance{instanceID: id, group: m.Group, began: notAfterNow(m.Time)}
	return q.recordWait(ctx, q.aws, i, node, h, func() (*cloud.Hook, error) { return q.ownHook(ctx, q.aws, m.Group) })
}

// stateChange records an instance that is stopping or shutting down, once EC2
// confirms it. Its pods are then evicted minutes before Kubernetes would do so.
func (q *queue) stateChange(ctx context.Context, m Message, node *corev1.Node) (result, error) {
	id := m.InstanceIDs[0]
	if node.DeletionTimestamp != nil || nodes.Disruptor(node) != "" {
		return ignored, nil
	}
	if h, err := listReplacements(ctx, q.config.Cached); err != nil || h.isInReplacement(id) {
		return repeated, err
	}
	var instance cloud.Instance
	confirmed, err := confirm(ctx, func() (bool, error) {
		found, err := q.aws.Instances(ctx, []string{id})
		instance = found[id]
		return instance.Gone || instance.Stopping || instance.Stopped, err
	})
	if !confirmed {
		return unconfirmed, err
	}
	n := noticeOf(m, v1alpha1.CauseStateChange, node, 0)
	// One shutdown sends several messages with different times, so use the launch
	// time as the key. It changes if the instance is started again.
	n.key = max(instance.LaunchedAt.Unix(), 0)
	return q.record(ctx, n)
}

// healthEvent polls the instance statuses now, instead of trusting the message.
// If EC2 does not show the event yet, a later poll finds it.
func (q *queue) healthEvent(ctx context.Context) (result, error) {
	return shared(&q.reads, "status", func() (result, error) { return polled, q.pollStatus(ctx) })
}

// confirm calls holds until it returns true or an error, up to confirmTries
// times.
func confirm(ctx context.Context, holds func() (bool, error)) (bool, error) {
	for try := 1; ; try++ {
		confirmed, err := holds()
		if err != nil || confirmed || try == confirmTries {
			return confirmed && err == nil, err
		}
		if !sleep(ctx, confirmWait) {
			return false, ctx.Err()
		}
	}
}

// shared calls read, or waits for the result of a call with the same key that
// is already in progress.
func shared[T any](reads *singleflight.Group, key string, read func() (T, error)) (T, error) {
	value, err, _ := reads.Do(key, func() (any, error) { return read() })
	return value.(T), err
}
