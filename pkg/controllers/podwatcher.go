package controllers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/berth-k8s/berth/pkg/internal/logging"
	"github.com/berth-k8s/berth/pkg/queueinformer"
)

const (
	defaultPageLimit = 500
	podBaseDelay     = 5 * time.Millisecond
	podMaxDelay      = time.Minute
)

// PodWatcher keeps a small copy of the pods that a program cares about, and calls a handler
// whenever one changes. Unlike an informer, it uses no memory for the other pods.
//
// Call Start, or add the PodWatcher to a manager, which starts it once it holds the lease.
type PodWatcher struct {
	// Client lists and watches the pods, such as clientset.CoreV1().Pods("") for all of them.
	Client typedcorev1.PodInterface
	// Handle is called with the stored copy of a pod, which it must not change. ended means that
	// the pod has succeeded, failed or been deleted. An error is retried with a back-off, and the
	// result can ask for another call. A deleted pod is passed again until a call succeeds.
	Handle func(ctx context.Context, pod *corev1.Pod, ended bool) (ctrl.Result, error)
	// Slim is called with each whole pod that is listed or watched, deleted ones included, one at
	// a time. It returns the copy to store, which must keep the node name and the phase, or nil
	// to ignore the pod. It may change and return its argument.
	//
	// A stored pod that Slim later ignores leaves the store at once. It may still be using its
	// resources, so Handle is told that it has ended only when it really finishes or is deleted.
	//
	// The default keeps every pod's identity, times, labels, node, service account, host
	// network setting, phase, extended resource requests and vpc.amazonaws.com annotations.
	Slim func(*corev1.Pod) *corev1.Pod
	// Store is updated before Handle is called. Set it, from [NewPodStore], if you need to read it.
	Store PodStore
	// Workers is how many pods can be handled at once. The default is 2.
	Workers int
	// PageLimit is how many pods are listed in one request. The default is 500.
	PageLimit int
	// ResyncPeriod is how often every stored pod is handled again. The default is never.
	ResyncPeriod time.Duration
	// Log receives every failure. The default is the logger in Start's context or, if there is
	// none, klog's, which writes to standard error.
	Log logr.Logger

	synced signal
}

// signal is a channel that is closed once. Its zero value is ready to use.
type signal struct {
	create, fire sync.Once
	done         chan struct{}
}

func (s *signal) channel() chan struct{} {
	s.create.Do(func() { s.done = make(chan struct{}) })
	return s.done
}

func (s *signal) close() { s.fire.Do(func() { close(s.channel()) }) }

// Synced returns a channel that closes once the store holds the whole first list of pods.
// It may be called at any time, from any goroutine.
func (w *PodWatcher) Synced() <-chan struct{} { return w.synced.channel() }

// Start watches and handles pods until ctx ends, and then waits for the running handlers.
func (w *PodWatcher) Start(ctx context.Context) error { return w.run(ctx, func() {}) }

// run calls onSynced once, just before Synced closes.
func (w *PodWatcher) run(ctx context.Context, onSynced func()) error {
	switch {
	case w.Client == nil || w.Handle == nil:
		return errors.New("watch pods: Client and Handle are required")
	case w.Workers < 0 || w.PageLimit < 0 || w.ResyncPeriod < 0:
		return fmt.Errorf("watch pods: negative value among Workers %d, PageLimit %d and ResyncPeriod %v", w.Workers, w.PageLimit, w.ResyncPeriod)
	}
	log := logging.OrDefault(ctx, w.Log)
	ctx = logr.NewContext(ctx, log)
	queue := workqueue.NewTypedRateLimitingQueueWithConfig(newPodBackoff(), workqueue.TypedRateLimitingQueueConfig[string]{Name: "pod"})
	defer queue.ShutDown()
	pods := &podCache{
		slim:    w.Slim,
		store:   w.Store.Indexer,
		ignored: map[string]*corev1.Pod{},
		ended:   map[string][]*corev1.Pod{},
		changed: queue.Add,
		onListed: sync.OnceFunc(func() {
			onSynced()
			w.synced.close()
		}),
	}
	if pods.slim == nil {
		pods.slim = defaultSlim
	}
	if pods.store == nil {
		pods.store = NewPodStore().Indexer
	}

	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { w.newReflector(pods, log).RunWithContext(ctx) })
	select {
	case <-w.Synced():
	case <-ctx.Done():
		return nil
	}
	syncer := podSyncer{handle: w.Handle, pods: pods, queue: queue, requeues: newPodBackoff()}
	return queueinformer.Loop[string]{Queue: queue, Sync: syncer.sync, Workers: w.Workers}.Run(ctx)
}

// newPodBackoff leaves out client-go's overall rate limit, so that one failing pod slows no other.
func newPodBackoff() workqueue.TypedRateLimiter[string] {
	return workqueue.NewTypedItemExponentialFailureRateLimiter[string](podBaseDelay, podMaxDelay)
}

func (w *PodWatcher) newReflector(pods *podCache, log logr.Logger) *cache.Reflector {
	source := pagedOnly{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			return pods.list(ctx, w.Client, cmp.Or(w.PageLimit, defaultPageLimit))
		},
		WatchFuncWithContext: w.Client.Watch,
	}}
	return cache.NewReflectorWithOptions(source, &corev1.Pod{}, pods,
		cache.ReflectorOptions{Name: "pods", ResyncPeriod: w.ResyncPeriod, Logger: &log})
}

// pagedOnly turns off streaming lists, whatever client-go's feature gate says. With them, the
// reflector would hold every whole pod in memory before it passed the first one to the cache.
type pagedOnly struct{ *cache.ListWatch }

func (pagedOnly) IsWatchListSemanticsUnSupported() bool { return true }

// podSyncer passes the pods under one "namespace/name" key to the handler.
type podSyncer struct {
	handle func(ctx context.Context, pod *corev1.Pod, ended bool) (ctrl.Result, error)
	pods   *podCache
	queue  workqueue.TypedDelayingInterface[string]
	// requeues is the back-off for a handler that asks to be called again without giving a delay.
	requeues workqueue.TypedRateLimiter[string]
}

// sync first handles the earlier pods of this name that have ended, and then the current one.
func (s podSyncer) sync(ctx context.Context, key string) error {
	var errs []error
	backOff := false
	isDone := func(result ctrl.Result, err error) bool {
		switch {
		case err != nil:
			errs = append(errs, err)
		case result.RequeueAfter > 0:
			s.queue.AddAfter(key, result.RequeueAfter)
		case wantsRequeue(result):
			backOff = true
		default:
			return true
		}
		return false
	}
	// Both come from one snapshot. A pod read from the store later could have replaced one whose
	// end has not been handled yet.
	ended, current := s.pods.snapshot(key)
	for _, pod := range ended {
		if isDone(s.handle(ctx, pod, true)) {
			s.pods.release(key, pod)
		}
	}
	if current != nil {
		isDone(s.handle(ctx, current, hasFinished(current)))
	}
	if backOff {
		s.queue.AddAfter(key, s.requeues.When(key))
	} else {
		s.requeues.Forget(key)
	}
	return errors.Join(errs...)
}
