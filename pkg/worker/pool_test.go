package worker_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/pkg/worker"
)

const ms = time.Millisecond

var (
	errBoom = errors.New("boom")
	done    = reconcile.Result{}
	requeue = reconcile.Result{Requeue: true} //nolint:staticcheck // The pool must honour it.
)

// rig is a pool in virtual time that records what it runs and gives up on.
type rig struct {
	*worker.Pool[any]
	t      *testing.T
	cancel context.CancelFunc
	began  time.Time

	mu     sync.Mutex
	jobs   []any
	times  []time.Duration
	gaveUp []error
}

// quiet returns a context that keeps a pool without a logger from printing the failures that a test causes.
func quiet(t *testing.T) context.Context { return logr.NewContext(t.Context(), logr.Discard()) }

func withRig(t *testing.T, opts worker.Options[any], test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(quiet(t))
		r := &rig{t: t, cancel: cancel, began: time.Now()}
		opts.Workers = max(opts.Workers, 1)
		opts.OnGiveUp = func(_ any, err error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.gaveUp = append(r.gaveUp, err)
		}
		r.Pool = worker.NewPool(ctx, opts)
		defer r.Wait()
		defer cancel()
		test(t, r)
	})
}

// start gives the handler the number of its run, from 1.
func (r *rig) start(handle func(run int) (reconcile.Result, error)) {
	r.t.Helper()
	err := r.Start(func(_ context.Context, job any) (reconcile.Result, error) {
		r.mu.Lock()
		r.jobs, r.times = append(r.jobs, job), append(r.times, time.Since(r.began))
		run := len(r.jobs)
		r.mu.Unlock()
		return handle(run)
	})
	if err != nil {
		r.t.Fatal(err)
	}
}

// wantRunsAt lets the pool finish, and checks when each run started.
func (r *rig) wantRunsAt(want ...time.Duration) {
	r.t.Helper()
	time.Sleep(1000 * time.Hour)
	synctest.Wait()
	wantEqual(r.t, want, r.times)
}

func (r *rig) wantGaveUp(causes ...error) {
	r.t.Helper()
	if len(r.gaveUp) != len(causes) {
		r.t.Fatalf("gave up with %v, want %v", r.gaveUp, causes)
	}
	for i, cause := range causes {
		if !errors.Is(r.gaveUp[i], cause) {
			r.t.Errorf("gave up with %q, want it to wrap %q", r.gaveUp[i], cause)
		}
	}
}

func wantEqual[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func succeed(int) (reconcile.Result, error) { return done, nil }

func fail(int) (reconcile.Result, error) { return done, errBoom }

func takeASecond(int) (reconcile.Result, error) {
	time.Sleep(time.Second)
	return done, nil
}

func TestJobsWaitForStartThenRunInOrderAndEqualOnesMerge(t *testing.T) {
	withRig(t, worker.Options[any]{}, func(t *testing.T, r *rig) {
		for _, job := range []any{"a", "b", nil, "a", "c"} {
			r.Submit(job)
		}
		r.SubmitAfter(nil, time.Second)
		wantEqual(t, 3, r.Len())
		r.start(succeed)
		r.wantRunsAt(0, 0, 0)
		wantEqual(t, []any{"a", "b", "c"}, r.jobs)
	})
}

func TestJobSubmittedMidRunRunsAgainAfterwards(t *testing.T) {
	withRig(t, worker.Options[any]{Workers: 4}, func(_ *testing.T, r *rig) {
		r.start(takeASecond)
		r.Submit("a")
		synctest.Wait()
		r.Submit("a")
		r.Submit("a")
		r.wantRunsAt(0, time.Second)
	})
}

func TestEarlierOfTwoDelaysWins(t *testing.T) {
	withRig(t, worker.Options[any]{}, func(_ *testing.T, r *rig) {
		r.start(succeed)
		for _, delay := range []time.Duration{time.Hour, time.Second, time.Minute} {
			r.SubmitAfter("a", delay)
		}
		r.wantRunsAt(time.Second)
	})
}

func TestSubmitOvertakesADelayAndLeavesItStanding(t *testing.T) {
	withRig(t, worker.Options[any]{}, func(_ *testing.T, r *rig) {
		r.start(succeed)
		r.SubmitAfter("a", time.Hour)
		r.Submit("a")
		r.wantRunsAt(0, time.Hour)
	})
}

func TestSubmitReplacesAPendingRetry(t *testing.T) {
	withRig(t, worker.Options[any]{MaxRetries: 1, BaseDelay: time.Minute}, func(_ *testing.T, r *rig) {
		r.start(func(run int) (reconcile.Result, error) {
			if run == 1 {
				return done, errBoom
			}
			return done, nil
		})
		r.Submit("a")
		time.Sleep(time.Second)
		r.Submit("a")
		r.wantRunsAt(0, time.Second)
	})
}

func TestDefaultBackoffDoublesAndGivingUpIsReported(t *testing.T) {
	withRig(t, worker.Options[any]{MaxRetries: 5}, func(_ *testing.T, r *rig) {
		r.start(fail)
		r.Submit("a")
		r.wantRunsAt(0, 5*ms, 15*ms, 35*ms, 75*ms, 155*ms)
		r.wantGaveUp(errBoom)
	})
}

func TestConfiguredBackoffOutlastsAOneSecondOutage(t *testing.T) {
	opts := worker.Options[any]{MaxRetries: 5, BaseDelay: 100 * ms, MaxDelay: 300 * ms}
	withRig(t, opts, func(_ *testing.T, r *rig) {
		r.start(func(int) (reconcile.Result, error) {
			if time.Since(r.began) < time.Second {
				return done, errBoom
			}
			return done, nil
		})
		r.Submit("a")
		r.wantRunsAt(0, 100*ms, 300*ms, 600*ms, 900*ms, 1200*ms)
		r.wantGaveUp()
	})
}

func TestUnlimitedRetriesStayAtMaxDelayAndEndWithTheContext(t *testing.T) {
	withRig(t, worker.Options[any]{MaxRetries: worker.Unlimited, BaseDelay: time.Second, MaxDelay: time.Second}, func(t *testing.T, r *rig) {
		r.start(fail)
		r.Submit("a")
		time.Sleep(99*time.Second + ms)
		r.cancel()
		r.Wait()
		wantEqual(t, 100, len(r.times))
		r.wantGaveUp(context.Canceled)
		r.wantGaveUp(errBoom)
	})
}

func TestManyFailingJobsDoNotSlowEachOther(t *testing.T) {
	withRig(t, worker.Options[any]{MaxRetries: 1}, func(t *testing.T, r *rig) {
		r.start(fail)
		for i := range 500 {
			r.Submit(i)
		}
		time.Sleep(5 * ms)
		synctest.Wait()
		wantEqual(t, 1000, len(r.times))
	})
}

func TestHopelessErrorsAreNotRetried(t *testing.T) {
	for name, err := range map[string]error{
		"not found": fmt.Errorf("get: %w", apierrors.NewNotFound(schema.GroupResource{Resource: "pods"}, "p")),
		"terminal":  reconcile.TerminalError(errBoom),
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, worker.Options[any]{MaxRetries: 5}, func(_ *testing.T, r *rig) {
				r.start(func(int) (reconcile.Result, error) { return done, err })
				r.Submit("a")
				r.wantRunsAt(0)
				r.wantGaveUp(err)
			})
		})
	}
}

func TestRetryNotFoundRetriesItLikeAnyOtherError(t *testing.T) {
	notFound := apierrors.NewNotFound(schema.GroupResource{Resource: "pods"}, "p")
	withRig(t, worker.Options[any]{MaxRetries: 1, RetryNotFound: true}, func(_ *testing.T, r *rig) {
		r.start(func(int) (reconcile.Result, error) { return done, notFound })
		r.Submit("a")
		r.wantRunsAt(0, 5*ms)
		r.wantGaveUp(notFound)
	})
}

func repeat(times int, result reconcile.Result) func(int) (reconcile.Result, error) {
	return func(run int) (reconcile.Result, error) {
		if run <= times {
			return result, nil
		}
		return done, nil
	}
}

func TestRequeueAfterAloneRequeues(t *testing.T) {
	withRig(t, worker.Options[any]{}, func(_ *testing.T, r *rig) {
		r.start(repeat(2, reconcile.Result{RequeueAfter: time.Minute}))
		r.Submit("a")
		r.wantRunsAt(0, time.Minute, 2*time.Minute)
	})
}

func TestRequeueWithoutADelayBacksOff(t *testing.T) {
	withRig(t, worker.Options[any]{}, func(_ *testing.T, r *rig) {
		r.start(repeat(3, requeue))
		r.Submit("a")
		r.wantRunsAt(0, 5*ms, 15*ms, 35*ms)
		r.wantGaveUp()
	})
}

func TestRequeueClearsTheFailureCount(t *testing.T) {
	withRig(t, worker.Options[any]{MaxRetries: 1}, func(t *testing.T, r *rig) {
		r.start(func(run int) (reconcile.Result, error) {
			if run%2 == 1 {
				return done, errBoom
			}
			return reconcile.Result{RequeueAfter: 24 * time.Hour}, nil
		})
		r.Submit("daily")
		time.Sleep(10 * 24 * time.Hour)
		synctest.Wait()
		wantEqual(t, 20, len(r.times))
		r.wantGaveUp()
	})
}

func TestUnhashableJobsRunAndAreRetried(t *testing.T) {
	for _, job := range []any{[]string{"a"}, map[string]int{}, *worker.NewWarmPoolCreateJob("n", 1), struct{ V any }{[]int{1}}, math.NaN()} {
		t.Run(fmt.Sprintf("%T", job), func(t *testing.T) {
			withRig(t, worker.Options[any]{MaxRetries: 1}, func(_ *testing.T, r *rig) {
				r.start(fail)
				r.Submit(job)
				r.SubmitAfter(job, time.Second)
				r.wantRunsAt(0, 5*ms, time.Second, time.Second+5*ms)
			})
		})
	}
}

func TestHandlerPanicIsAnError(t *testing.T) {
	withRig(t, worker.Options[any]{MaxRetries: 1}, func(_ *testing.T, r *rig) {
		r.start(func(int) (reconcile.Result, error) { panic(errBoom) })
		r.Submit("a")
		r.wantRunsAt(0, 5*ms)
		r.wantGaveUp(errBoom)
	})
}

func TestReSyncJobsForOneNodeMergeAndNeverOverlap(t *testing.T) {
	withRig(t, worker.Options[any]{Workers: 4}, func(_ *testing.T, r *rig) {
		r.Submit(worker.NewWarmPoolReSyncJob("n"))
		r.Submit(worker.NewWarmPoolReSyncJob("n"))
		r.Submit(worker.NewWarmPoolReSyncJob("other"))
		r.start(takeASecond)
		synctest.Wait()
		r.Submit(worker.NewWarmPoolReSyncJob("n"))
		r.wantRunsAt(0, 0, time.Second)
	})
}

func TestTwoCreateJobsAreTwoAllocations(t *testing.T) {
	withRig(t, worker.Options[any]{Workers: 2}, func(_ *testing.T, r *rig) {
		r.Submit(worker.NewWarmPoolCreateJob("n", 1))
		r.Submit(worker.NewWarmPoolCreateJob("n", 1))
		r.start(takeASecond)
		r.wantRunsAt(0, 0)
	})
}

func createJob(uid string) worker.OnDemandJob {
	job := worker.NewOnDemandCreateJob("ns", "web-0", 1)
	job.UID = uid
	return job
}

func TestJobsForOnePodTakeTurnsInOrder(t *testing.T) {
	withRig(t, worker.Options[any]{Workers: 2}, func(t *testing.T, r *rig) {
		deleted := worker.NewOnDemandDeletedJob("n", "old")
		for _, job := range []any{createJob("old"), deleted, createJob("old"), createJob("new")} {
			r.Submit(job)
		}
		wantEqual(t, 3, r.Len())
		r.start(takeASecond)
		r.wantRunsAt(0, 0, time.Second)
		wantEqual[any](t, deleted, r.jobs[2])
		wantEqual(t, 0, r.Len())
	})
}

func TestShutdownRunsReadyJobsReportsDelayedOnesAndRefusesNewOnes(t *testing.T) {
	withRig(t, worker.Options[any]{}, func(t *testing.T, r *rig) {
		r.start(takeASecond)
		r.Submit(createJob("uid"))
		r.Submit(worker.NewOnDemandDeletedJob("n", "uid"))
		r.Submit("ready")
		r.SubmitAfter("delayed", ms)
		r.cancel()
		r.Submit("late")
		r.SubmitAfter("later", ms)
		r.Wait()
		wantEqual(t, 3*time.Second, time.Since(r.began))
		r.wantRunsAt(0, time.Second, 2*time.Second)
		r.wantGaveUp(context.Canceled)
	})
}

func TestOnlyOneOfManyConcurrentStartsSucceeds(t *testing.T) {
	shared := worker.NewDefaultWorkerPool("shared", 1, 0, logr.Discard(), t.Context())
	var wg sync.WaitGroup
	var started atomic.Int32
	for range 16 {
		wg.Go(func() {
			worker.NewDefaultWorkerPool("other", 1, 0, logr.Discard(), t.Context())
			err := shared.StartWorkerPool(func(any) (reconcile.Result, error) { return done, nil })
			if err == nil {
				started.Add(1)
			} else if !errors.Is(err, worker.WorkersAlreadyStartedError) {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	wantEqual(t, 1, started.Load())
}

func TestStartRejectsSenselessOptions(t *testing.T) {
	handle := func(context.Context, int) (reconcile.Result, error) { return done, nil }
	for name, opts := range map[string]worker.Options[int]{
		"no workers":     {},
		"retries":        {Workers: 1, MaxRetries: -2},
		"negative delay": {Workers: 1, BaseDelay: -1},
	} {
		if worker.NewPool(t.Context(), opts).Start(handle) == nil {
			t.Errorf("%s: Start succeeded", name)
		}
	}
	if worker.NewDefaultWorkerPool("nil", 1, 0, logr.Discard(), t.Context()).StartWorkerPool(nil) == nil {
		t.Error("a nil handler was accepted")
	}
}

func counts(t *testing.T, resource string) map[string]float64 {
	t.Helper()
	families, err := metrics.Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if l := m.GetLabel(); len(l) == 1 && l[0].GetName() == "resource" && l[0].GetValue() == resource {
				values[family.GetName()] = m.GetCounter().GetValue()
			}
		}
	}
	return values
}

func TestDefaultWorkerPoolCountsJobsAndCanBeWaitedFor(t *testing.T) {
	before := counts(t, "counted")
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		pool := worker.NewDefaultWorkerPool("counted", 1, 2, logr.Discard(), ctx)
		attempts := map[any]int{}
		if err := pool.StartWorkerPool(func(job any) (reconcile.Result, error) {
			attempts[job]++
			if job == "bad" {
				return done, errBoom
			}
			return done, nil
		}); err != nil {
			t.Fatal(err)
		}
		pool.SubmitJob("good")
		pool.SubmitJob("bad")
		pool.SubmitJobAfter("slow", time.Second)
		time.Sleep(time.Minute)
		cancel()
		pool.(worker.Waiter).Wait()
		wantEqual(t, map[any]int{"good": 1, "slow": 1, "bad": 3}, attempts)
	})
	got := counts(t, "counted")
	for name, value := range before {
		got[name] -= value
	}
	wantEqual(t, map[string]float64{
		"jobs_submitted_count": 3, "jobs_completed_count": 2, "jobs_failed_count": 1, "jobs_resource_not_found_count": 0,
	}, got)
}

func TestJobConstructorsFillTheirFields(t *testing.T) {
	wantEqual(t, []any{
		worker.OnDemandJob{Operation: "Create", PodNamespace: "ns", PodName: "p", RequestCount: 2},
		worker.OnDemandJob{Operation: "Deleted", NodeName: "n", UID: "u"},
		worker.OnDemandJob{Operation: "NodeDelete", NodeName: "n"},
		worker.OnDemandJob{Operation: "ProcessDeleteQueue", NodeName: "n"},
		worker.OnDemandJob{Operation: "ReconcileNode", NodeName: "n"},
		&worker.WarmPoolJob{Operations: "Create", NodeName: "n", ResourceCount: 3},
		&worker.WarmPoolJob{Operations: "Deleted", NodeName: "n", Resources: []string{"a", "b"}, ResourceCount: 2},
		&worker.WarmPoolJob{Operations: "ReSyncPool", NodeName: "n"},
		&worker.WarmPoolJob{Operations: "ProcessDeleteQueue", NodeName: "n"},
	}, []any{
		worker.NewOnDemandCreateJob("ns", "p", 2),
		worker.NewOnDemandDeletedJob("n", "u"),
		worker.NewOnDemandDeleteNodeJob("n"),
		worker.NewOnDemandProcessDeleteQueueJob("n"),
		worker.NewOnDemandReconcileNodeJob("n"),
		worker.NewWarmPoolCreateJob("n", 3),
		worker.NewWarmPoolDeleteJob("n", []string{"a", "b"}),
		worker.NewWarmPoolReSyncJob("n"),
		worker.NewWarmProcessDeleteQueueJob("n"),
	})
}
