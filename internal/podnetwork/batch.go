package podnetwork

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/berth-k8s/berth/internal/podnetwork/metered"
	"github.com/berth-k8s/berth/pkg/worker"
)

// batcher gathers nodes for a short time, so that they share their calls to EC2.
type batcher struct {
	gatherTime time.Duration
	flushes    *worker.Pool[flushJob]

	mu      sync.Mutex
	waiting []*entry
}

// flushJob runs when the gathering time ends, and turns the waiting nodes into batches.
type flushJob struct{}

// batch is the job for one group of nodes. It is retried as a whole until its handler succeeds.
type batch struct {
	Nodes   int
	entries []*entry
}

// maxBatch bounds the calls that one failure makes a batch repeat. It is large because each batch pages through all the
// ENIs of its subnets, however few of them it wants.
const maxBatch = 5000

func newBatcher(pools *metered.Group, name string, gatherTime time.Duration, handle func(context.Context, []*entry) error) *batcher {
	b := &batcher{gatherTime: gatherTime}
	batches := metered.Add(pools, name, metered.BackgroundWorkers, func(ctx context.Context, job *batch) error { return handle(ctx, job.entries) })
	b.flushes = metered.Add(pools, name+"-batcher", 1, func(context.Context, flushJob) error {
		b.mu.Lock()
		defer b.mu.Unlock()
		for entries := range slices.Chunk(b.waiting, maxBatch) {
			batches.Submit(&batch{len(entries), entries})
		}
		b.waiting = nil
		return nil
	})
	return b
}

func (b *batcher) add(e *entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(b.waiting, e)
	b.flushes.SubmitAfter(flushJob{}, b.gatherTime)
}
