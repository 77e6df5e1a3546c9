package internal_test

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/util/workqueue"
	clientfake "sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/pkg/controllers"
	"github.com/berth-k8s/berth/pkg/orchestration"
	"github.com/berth-k8s/berth/pkg/queueinformer"
	"github.com/berth-k8s/berth/pkg/queueinformer/kubestate"
	"github.com/berth-k8s/berth/pkg/worker"
)

// failingUsers each run one library with default options, on a handler that returns failure, until ctx ends.
var failingUsers = map[string]func(ctx context.Context, failure error) error{
	"worker.Pool": func(ctx context.Context, failure error) error {
		pool := worker.NewPool(ctx, worker.Options[string]{Workers: 1})
		defer pool.Wait()
		pool.Submit("job")
		return pool.Start(func(context.Context, string) (reconcile.Result, error) { return reconcile.Result{}, failure })
	},
	"worker.Pool at shutdown": func(ctx context.Context, failure error) error {
		pool := worker.NewPool(ctx, worker.Options[string]{Workers: 1, MaxRetries: worker.Unlimited})
		defer pool.Wait()
		pool.Submit("job")
		return pool.Start(func(context.Context, string) (reconcile.Result, error) {
			<-ctx.Done()
			return reconcile.Result{}, failure
		})
	},
	"queueinformer.Loop": func(ctx context.Context, failure error) error {
		queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
		queue.Add("key")
		return queueinformer.Loop[string]{Queue: queue, Sync: func(context.Context, string) error { return failure }}.Run(ctx)
	},
	"queueinformer.Operator": func(ctx context.Context, failure error) error {
		queue, errQueue := queueinformer.NewQueue(ctx,
			queueinformer.WithSyncer(kubestate.SyncFunc(func(context.Context, kubestate.ResourceEvent) error { return failure })))
		operator, errOperator := queueinformer.NewOperator(fake.NewClientset().Discovery(), queueinformer.WithQueueInformers(queue))
		if err := errors.Join(errQueue, errOperator); err != nil {
			return err
		}
		queue.Enqueue(kubestate.NewResourceEvent(kubestate.ResourceUpdated, "key"))
		operator.Run(ctx)
		<-operator.Done()
		return nil
	},
	"controllers.PodWatcher": func(ctx context.Context, failure error) error {
		watcher := &controllers.PodWatcher{
			Client: fake.NewClientset(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "pod"}}).CoreV1().Pods(""),
			Handle: func(context.Context, *corev1.Pod, bool) (reconcile.Result, error) { return reconcile.Result{}, failure },
		}
		return watcher.Start(ctx)
	},
	"orchestration.Queue": func(ctx context.Context, failure error) error {
		queue := orchestration.NewQueue(clientfake.NewFakeClient(), nil, failingCluster{failure: failure}, nil, nil)
		err := queue.Add(orchestration.NewCommand(nil, []*orchestration.Candidate{{Name: "node"}}, "id", "drift", ""))
		return errors.Join(err, queue.Start(ctx))
	},
}

type failingCluster struct {
	orchestration.Cluster
	failure error
}

func (c failingCluster) Retire(context.Context, *orchestration.Command, *orchestration.Candidate) (orchestration.Progress, error) {
	return orchestration.Progress{}, c.failure
}

// The libraries run in a child process, so that the test reads the real standard error of a program that set up no logging.
func TestWithDefaultOptionsEveryFailureReachesStandardError(t *testing.T) {
	const childVariable = "BERTH_TEST_RUN_FAILING_USERS"
	if os.Getenv(childVariable) != "" {
		for name, run := range failingUsers {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
				defer cancel()
				if err := run(ctx, errors.New("["+name+" failed]")); err != nil {
					t.Error(err)
				}
			})
		}
		return
	}
	var stderr strings.Builder
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env, child.Stderr = append(os.Environ(), childVariable+"=1"), &stderr
	if out, err := child.Output(); err != nil {
		t.Fatalf("%v\n%s\n%s", err, out, &stderr)
	}
	for name := range failingUsers {
		if !strings.Contains(stderr.String(), "["+name+" failed]") {
			t.Errorf("%s printed nothing about its failure:\n%s", name, &stderr)
		}
	}
}
