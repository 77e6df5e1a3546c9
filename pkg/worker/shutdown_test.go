package worker_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr/funcr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/pkg/worker"
)

func TestDelayedJobDroppedAtShutdownIsLoggedOnlyWhenVerbose(t *testing.T) {
	for verbosity, want := range []int{0, 1} {
		lines := 0
		log := funcr.New(func(_, _ string) { lines++ }, funcr.Options{Verbosity: verbosity})
		withRig(t, worker.Options[any]{Logger: log}, func(t *testing.T, r *rig) {
			r.start(succeed)
			r.SubmitAfter("a", time.Hour)
			r.cancel()
			r.Wait()
			r.wantGaveUp(context.Canceled)
			wantEqual(t, want, lines)
		})
	}
}

// lateContext can end just after Err has answered, the worst moment for Submit.
type lateContext struct {
	context.Context
	afterErr atomic.Pointer[func()]
}

func (c *lateContext) Err() error {
	err := c.Context.Err()
	if f := c.afterErr.Swap(nil); f != nil {
		(*f)()
	}
	return err
}

func TestJobThatLosesTheRaceWithShutdownIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inner, cancel := context.WithCancel(t.Context())
		defer cancel()
		ctx := &lateContext{Context: inner}
		var logged string
		log := funcr.New(func(_, line string) { logged += line }, funcr.Options{})
		pool := worker.NewPool(ctx, worker.Options[string]{Workers: 1, Logger: log})
		ctx.afterErr.Store(new(func() {
			cancel()
			pool.Wait()
		}))
		pool.Submit("a")
		if !strings.Contains(logged, "Refused") {
			t.Errorf("logged %q, want a refusal", logged)
		}
	})
}

func TestReadyJobIsNotGivenUpOnForTheRetryThatItReplaces(t *testing.T) {
	withRig(t, worker.Options[any]{MaxRetries: 1, BaseDelay: time.Hour, MaxDelay: time.Hour}, func(t *testing.T, r *rig) {
		r.start(func(run int) (reconcile.Result, error) {
			if run == 1 {
				return fail(run)
			}
			return takeASecond(run)
		})
		r.Submit("a") // It fails, and awaits a retry.
		r.Submit("b") // It keeps the only worker busy.
		synctest.Wait()
		r.Submit("a")
		r.cancel()
		r.Wait()
		wantEqual(t, []any{"a", "b", "a"}, r.jobs)
		r.wantGaveUp()
	})
}
