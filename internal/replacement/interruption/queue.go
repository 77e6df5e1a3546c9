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
	// visibilityTimeout is short, because a leader can die while it handles a
	// Spot warning, and a duplicate delivery does no harm.
	visibilityTimeout = 10 * time.Second
	// maxInFlight limits the messages being handled at once, and maxConfirming
	// those of them that wait for a call to AWS.
	maxInFlight   = 200
	maxConfirming = 100
	handleTimeout = 30 * time.Second
	// A queue that cannot be read is tried again after firstRetry, and then after twice as long each time.
	firstRetry   = 250 * time.Millisecond
	longestRetry = 10 * time.Second
)

// queue is the SQS queue once it has been found, with what is needed to handle
// its messages.
type queue struct {
	*Watcher
	aws *cloud.Client
	url string
	// account is the AWS account that owns the cluster's instances.
	account string
	// inFlight and confirming are semaphores.
	inFlight, confirming chan struct{}
}

// readQueue receives and handles messages. It returns once ctx has ended and
// every handler has finished.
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

// retry calls try with exponential backoff until it succeeds. It returns false
// if ctx ends first.
func retry(ctx context.Context, health *sourceHealth, try func() error) bool {
	for wait := firstRetry; ctx.Err() == nil; wait = min(2*wait, longestRetry) {
		err := try()
		if err == nil {
			return true
		}
		if health.report(ctx, err); errors.Is(err, errNoInstances) {
			// Do not back off: this check only reads the cache.
			wait = firstRetry
		}
		sleep(ctx, wait)
	}
	return false
}

// openQueue finds the queue's URL and the cluster's account up front, so that a
// Spot warning need not wait for those calls. The account comes from EC2,
// because a private cluster may have no route to STS.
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

// handle parses and acts on one message. It deletes the message only once its
// notice is recorded, or is known not to matter.
func (q *queue) handle(leading context.Context, received cloud.Message) {
	defer q.config.Watchdog.Begin("interruptions: a message")()
	ctx, cancel := context.WithTimeout(leading, handleTimeout)
	defer cancel()
	outcome := unreadable
	m, err := Parse(received.Body)
	if err != nil {
		// The body is not logged: it may hold anything, including an SNS
		// subscription token.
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
