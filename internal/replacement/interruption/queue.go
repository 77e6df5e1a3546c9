package interruption

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
)

const (
	// receivers is how many long polls are open at once. SQS often hands out a burst a few messages at a time.
	receivers = 4
	// visibilityTimeout is short because a leader can die holding a Spot warning, and a message that comes twice does no harm.
	visibilityTimeout = 10 * time.Second
	// maxInFlight bounds the messages in hand, and maxConfirming those of them that wait for a call to AWS.
	maxInFlight   = 200
	maxConfirming = 100
	handleTimeout = 30 * time.Second
	// A queue that cannot be read is tried again after firstRetry, and then after twice as long each time.
	firstRetry   = 250 * time.Millisecond
	longestRetry = 10 * time.Second
)

// queue is an open queue, with what is needed to judge its messages.
type queue struct {
	*Watcher
	aws *cloud.Client
	url string
	// account owns the cluster's instances.
	account string
	// inFlight and confirming are semaphores.
	inFlight, confirming chan struct{}
}

// readQueue returns when ctx has ended and every message has been put down.
func (w *Watcher) readQueue(ctx context.Context) {
	health := &sourceHealth{name: sourceQueue, log: w.config.Log}
	var q *queue
	if !retry(ctx, health, func() (err error) { q, err = w.openQueue(ctx); return err }) {
		return
	}
	w.config.Log.Info("Reading the interruption queue", "queue", q.url, "account", q.account)
	var running sync.WaitGroup
	for range receivers {
		running.Go(func() {
			var batch []cloud.Message
			receive := func() (err error) { batch, err = q.aws.Receive(ctx, q.url, visibilityTimeout); return err }
			for retry(ctx, health, receive) {
				health.report(ctx, nil)
				for _, m := range batch {
					q.inFlight <- struct{}{}
					running.Go(func() {
						defer func() { <-q.inFlight }()
						q.handle(ctx, m)
					})
				}
				// An endpoint that ignores the long poll would otherwise be called without pause.
				if len(batch) == 0 {
					sleep(ctx, firstRetry/5)
				}
			}
		})
	}
	running.Wait()
}

// retry tries until it succeeds, and reports false if ctx ends first.
func retry(ctx context.Context, health *sourceHealth, try func() error) bool {
	for wait := firstRetry; ctx.Err() == nil; wait = min(2*wait, longestRetry) {
		err := try()
		if err == nil {
			return true
		}
		if health.report(ctx, err); errors.Is(err, errNoInstances) {
			// Looking again costs no call.
			wait = firstRetry
		}
		sleep(ctx, wait)
	}
	return false
}

// openQueue makes beforehand every call that a Spot warning would otherwise wait for. The account comes from EC2,
// because a private cluster may have no way to STS.
func (w *Watcher) openQueue(ctx context.Context) (*queue, error) {
	f, err := listNodes(ctx, w.config.Cached)
	if err != nil {
		return nil, err
	}
	q := &queue{Watcher: w, inFlight: make(chan struct{}, maxInFlight), confirming: make(chan struct{}, maxConfirming)}
	if q.aws, err = w.cloudOf(ctx, f); err != nil {
		return nil, err
	}
	if q.url, err = q.aws.QueueURL(ctx, w.config.Queue); err != nil {
		return nil, fmt.Errorf("finding the queue %s: %w", w.config.Queue, err)
	}
	const sample = 10
	instances, err := q.aws.Instances(ctx, slices.Collect(maps.Keys(f))[:min(len(f), sample)])
	if err != nil {
		return nil, fmt.Errorf("finding the nodes' account: %w", err)
	}
	for _, instance := range instances {
		q.account = instance.Account
	}
	if q.account == "" {
		return nil, fmt.Errorf("the account of these credentials has none of the nodes' instances in %s", q.aws.Region())
	}
	return q, nil
}

// handle deletes a message only once what it says is recorded, or is known not to matter.
func (q *queue) handle(leading context.Context, received cloud.Message) {
	defer q.config.Watchdog.Begin("interruptions: a message")()
	ctx, cancel := context.WithTimeout(leading, handleTimeout)
	defer cancel()
	outcome := unreadable
	m, err := Parse(received.Body)
	if err != nil {
		// The body is not logged: it may hold anything, a token of SNS's included.
		q.config.Log.Error(err, "Dropping a message that cannot be read", "id", received.ID, "bytes", len(received.Body))
	} else if outcome, err = q.act(ctx, m); err != nil {
		if outcome = postponed; leading.Err() == nil {
			q.config.Log.Error(err, "Leaving a message on the queue, to try it again", "id", received.ID, "kind", m.Kind)
		}
	}
	messages.WithLabelValues(string(outcome)).Inc()
	q.config.Log.V(1).Info("Read a message", "id", received.ID, "kind", m.Kind, "instances", m.InstanceIDs, "result", outcome)
	if outcome == postponed {
		return
	}
	if err := q.aws.DeleteMessage(ctx, q.url, received); err != nil && leading.Err() == nil {
		q.config.Log.Error(err, "Deleting a message, which will come again", "id", received.ID)
	}
}
