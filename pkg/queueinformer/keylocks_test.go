package queueinformer_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/go-logr/logr"

	"github.com/berth-k8s/berth/pkg/queueinformer"
	"github.com/berth-k8s/berth/pkg/queueinformer/kubestate"
)

// An update acquires its key without the mutex, so this races the other forms of one key against it.
func TestWorkersRacingForOneKeyNeitherOverlapNorLoseWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var running, overlaps, synced atomic.Int64
		queue := newQueue()
		q := must(queueinformer.NewQueue(ctx, queueinformer.WithQueue(queue),
			queueinformer.WithSyncer(kubestate.SyncFunc(func(context.Context, kubestate.ResourceEvent) error {
				if running.Add(1) > 1 {
					overlaps.Add(1)
				}
				if synced.Add(1)%2 == 0 {
					runtime.Gosched()
				}
				running.Add(-1)
				return nil
			}))))
		op := must(queueinformer.NewOperator(reachable, queueinformer.WithOperatorLogr(logr.Discard()),
			queueinformer.WithNumWorkers(4), queueinformer.WithQueueInformers(q)))
		op.Run(ctx)
		forms := []any{updated("ns/a"), "ns/a", kubestate.NewResourceEvent(kubestate.ResourceAdded, "ns/a")}
		const rounds = 10_000
		for round := range rounds {
			for i := range forms {
				queue.Add(forms[(round+i)%len(forms)])
			}
			synctest.Wait()
		}
		cancel()
		<-op.Done()
		if want := int64(rounds * len(forms)); synced.Load() != want || overlaps.Load() > 0 {
			t.Errorf("got %d syncs, of which %d overlapped; want %d and none", synced.Load(), overlaps.Load(), want)
		}
	})
}
