package queueinformer_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"k8s.io/client-go/util/workqueue"

	"github.com/berth-k8s/berth/pkg/queueinformer"
)

func newKeyQueue() workqueue.TypedRateLimitingInterface[string] {
	return workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](time.Second, time.Second))
}

func TestLoopLogsAndRetriesErrorsAndPanicsUntilTheSyncSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		queue, syncs, logged := newKeyQueue(), 0, ""
		loop := queueinformer.Loop[string]{
			Queue: queue, Workers: 1, Log: funcr.New(func(_, line string) { logged += line }, funcr.Options{}),
			Sync: func(context.Context, string) error {
				switch syncs++; {
				case syncs == 1:
					panic(errBoom)
				case syncs <= 20:
					return errBoom
				}
				return nil
			},
		}
		var running sync.WaitGroup
		running.Go(func() { check(loop.Run(ctx)) })
		queue.Add("a")
		settle()
		cancel()
		running.Wait()
		wantEqual(t, 21, syncs)
		wantEqual(t, 20, strings.Count(logged, "will be retried"))
		wantEqual(t, 0, queue.NumRequeues("a"))
	})
}

func TestLoopWaitsForRunningSyncsAndStartsNoOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		queue, synced, began := newKeyQueue(), make(chan string, 3), time.Now()
		for _, key := range []string{"a", "b", "c"} {
			queue.Add(key)
		}
		check(queueinformer.Loop[string]{Queue: queue, Sync: func(_ context.Context, key string) error {
			time.Sleep(time.Minute)
			synced <- key
			return nil
		}}.Run(ctx))
		wantEqual(t, 2, len(synced))
		wantEqual(t, time.Minute, time.Since(began))
		wantEqual(t, true, queue.ShuttingDown())
	})
}

func TestLoopNamesAnInvalidField(t *testing.T) {
	queue := newKeyQueue()
	defer queue.ShutDown()
	for want, loop := range map[string]queueinformer.Loop[string]{
		"Sync are required": {Queue: queue},
		"got -1":            {Queue: queue, Sync: func(context.Context, string) error { return nil }, Workers: -1},
	} {
		if err := loop.Run(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
