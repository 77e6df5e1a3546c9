package worker_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/pkg/worker"
)

func ExamplePool() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	attach := func(volume string) error {
		fmt.Println("attaching", volume)
		cancel()
		return nil
	}

	pool := worker.NewPool(ctx, worker.Options[string]{Name: "volumes", Workers: 4, MaxRetries: 5})
	err := pool.Start(func(_ context.Context, volume string) (reconcile.Result, error) {
		return reconcile.Result{}, attach(volume) // An error is logged and retried.
	})
	if err != nil {
		panic(err)
	}
	pool.Submit("vol-1")
	pool.Wait() // Returns once ctx has ended and the last handler has returned.
	// Output: attaching vol-1
}

func ExamplePool_givingUp() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	pool := worker.NewPool(ctx, worker.Options[string]{
		Name:       "volumes",
		Workers:    4,
		MaxRetries: 2,
		OnGiveUp: func(volume string, err error) {
			fmt.Printf("%s: %v\n", volume, err)
			cancel()
		},
	})
	err := pool.Start(func(_ context.Context, volume string) (reconcile.Result, error) {
		fmt.Println("attaching", volume)
		return reconcile.Result{}, errors.New("volume is busy")
	})
	if err != nil {
		panic(err)
	}
	pool.Submit("vol-1")
	pool.Wait()
	// Output:
	// attaching vol-1
	// attaching vol-1
	// attaching vol-1
	// vol-1: gave up after attempt 3: volume is busy
}

func ExampleNewDefaultWorkerPool() {
	ctx, cancel := context.WithCancel(context.Background())
	pool := worker.NewDefaultWorkerPool("pod-eni", 1, 5, logr.Discard(), ctx)
	pool.SubmitJob(worker.NewOnDemandReconcileNodeJob("node-a"))
	pool.SubmitJob(worker.NewOnDemandReconcileNodeJob("node-a")) // Merges with the first.
	err := pool.StartWorkerPool(func(j any) (reconcile.Result, error) {
		job := j.(worker.OnDemandJob)
		fmt.Println(job.Operation, job.NodeName)
		return reconcile.Result{}, nil
	})
	if err != nil {
		panic(err)
	}
	cancel()
	pool.(worker.Waiter).Wait()
	// Output: ReconcileNode node-a
}
