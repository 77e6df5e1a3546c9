package orchestration_test

import (
	"context"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/berth-k8s/berth/pkg/orchestration"
)

// rack stands for machines that are not in any cloud.
type rack struct{ looks int }

func (r *rack) Observe(_ context.Context, _ *orchestration.Command, name string) (orchestration.Readiness, error) {
	if r.looks++; r.looks == 1 {
		fmt.Println("powering on", name)
		return orchestration.Readiness{Reason: "booting", After: time.Millisecond}, nil
	}
	return orchestration.Readiness{Initialized: true, Ready: true}, nil
}

func (*rack) Retire(_ context.Context, _ *orchestration.Command, c *orchestration.Candidate) (orchestration.Progress, error) {
	fmt.Println("draining and powering off", c.Name)
	return orchestration.Progress{Done: true}, nil
}

func (*rack) RollBack(_ context.Context, _ *orchestration.Command, c *orchestration.Candidate, cause error) (orchestration.Progress, error) {
	fmt.Println("keeping", c.Name, "because:", cause)
	return orchestration.Progress{Done: true}, nil
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	kubeClient := fake.NewClientBuilder().Build()

	machines := &rack{} // It has the methods Observe, Retire and RollBack.
	queue := orchestration.NewQueue(kubeClient, nil, machines, nil, machines)
	running.Go(func() { _ = queue.Start(ctx) }) // Or call queue.Register(ctx, manager).

	// Taint the old node with orchestration.TaintKey first.
	old := []*orchestration.Candidate{{Name: "old", ProviderID: "rack://1"}}
	cmd := orchestration.NewCommand([]string{"new"}, old, "firmware-7", "drift", "")
	if err := queue.Add(cmd); err != nil {
		panic(err)
	}
	<-cmd.Done()
	fmt.Println(cmd.Reason(), "ended with error", cmd.Err())
	// Output:
	// powering on new
	// draining and powering off old
	// drift/replace ended with error <nil>
}
