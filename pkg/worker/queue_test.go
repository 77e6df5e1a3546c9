package worker_test

import (
	"context"
	"math"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/pkg/worker"
)

// runTyped submits the jobs to a pool of their own type, fails every run, and returns when each run started.
func runTyped[J comparable](t *testing.T, jobs ...J) (starts []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(quiet(t))
		defer cancel()
		pool := worker.NewPool(ctx, worker.Options[J]{Workers: 4, MaxRetries: 1})
		for _, job := range jobs {
			pool.Submit(job)
		}
		var mu sync.Mutex
		began := time.Now()
		if err := pool.Start(func(context.Context, J) (reconcile.Result, error) {
			mu.Lock()
			starts = append(starts, time.Since(began))
			mu.Unlock()
			time.Sleep(time.Second)
			return done, errBoom
		}); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		pool.Submit(jobs[0])
		time.Sleep(time.Hour)
		cancel()
		pool.Wait()
	})
	return starts
}

func TestTypedPoolsMergeOrderAndRetryLikeAnUntypedOne(t *testing.T) {
	// The first job runs again at once because it was submitted mid-run, and that is its retry.
	want := []time.Duration{0, 0, time.Second, time.Second + 5*ms}
	create, reSync := worker.NewWarmPoolCreateJob("n", 1), worker.NewWarmPoolReSyncJob
	wantEqual(t, want, runTyped[any](t, "a", "b", "a"))
	wantEqual(t, want, runTyped(t, "a", "b", "a"))
	wantEqual(t, want, runTyped(t, [1]int{1}, [1]int{2}, [1]int{1}))
	wantEqual(t, want, runTyped(t, create, reSync("n"), create))
	wantEqual(t, want, runTyped(t, reSync("n"), create, reSync("n")))
}

func TestTypedJobsThatHideAnUnsoundKeyRunAndNeverMerge(t *testing.T) {
	type holder struct{ values [1]any }
	slice := holder{[1]any{[]int{1}}}
	const submitted, attempts = 3, 2
	wantEqual(t, submitted*attempts, len(runTyped(t, slice, slice)))
	wantEqual(t, submitted*attempts, len(runTyped(t, math.NaN(), math.NaN())))
}
