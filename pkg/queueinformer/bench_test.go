package queueinformer_test

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-k8s/berth/pkg/internal/sidebyside"
	"github.com/berth-k8s/berth/pkg/queueinformer"
	"github.com/berth-k8s/berth/pkg/queueinformer/kubestate"
)

// BenchmarkSync queues a backlog of objects and syncs it with two workers, through an operator
// and through a bare rate-limiting queue of keys with a cache lookup. The operator gets its
// objects either as an informer delivers them or as events given to Enqueue.
func BenchmarkSync(b *testing.B) {
	benchmarkSync(b, "informer", func(_ *queueinformer.QueueInformer, from *feed, j job) { from.handler.OnAdd(j.pod, false) })
	benchmarkSync(b, "enqueue", func(q *queueinformer.QueueInformer, _ *feed, j job) { q.Enqueue(j.event) })
}

// BenchmarkLoop does the same through a Loop, which shares the bare side's queue and cache lookup.
func BenchmarkLoop(b *testing.B) {
	for _, backlog := range []int{1_000, 10_000} {
		pods := make([]*corev1.Pod, backlog)
		for i := range pods {
			pods[i] = pod("ns", strconv.Itoa(i), "")
		}
		indexer := indexerOf(pods...)
		b.Run(fmt.Sprintf("backlog=%d", backlog), func(b *testing.B) {
			sidebyside.Compare(b, backlog, func() { drainLoop(pods, indexer) }, func() { drainBare(pods, indexer) })
		})
	}
}

func drainLoop(pods []*corev1.Pod, indexer cache.Indexer) {
	ctx, cancel := context.WithCancel(context.Background())
	queue := newQueue()
	var left, running sync.WaitGroup
	left.Add(len(pods))
	for _, p := range pods {
		queue.Add(must(cache.MetaNamespaceKeyFunc(p)))
	}
	loop := queueinformer.Loop[any]{Queue: queue, Sync: func(_ context.Context, key any) error {
		_, _, err := indexer.GetByKey(key.(string))
		left.Done()
		return err
	}}
	running.Go(func() { check(loop.Run(ctx)) })
	left.Wait()
	cancel()
	running.Wait()
}

// job is one input in both its forms. Making it is the caller's work, and is not timed.
type job struct {
	pod   *corev1.Pod
	event kubestate.ResourceEvent
}

type deliverFunc func(*queueinformer.QueueInformer, *feed, job)

func benchmarkSync(b *testing.B, kind string, deliver deliverFunc) {
	for _, backlog := range []int{1_000, 10_000} {
		pods, jobs := make([]*corev1.Pod, backlog), make([]job, backlog)
		for i := range pods {
			pods[i] = pod("ns", strconv.Itoa(i), "")
			jobs[i] = job{pods[i], updated(pods[i])}
		}
		indexer := indexerOf(pods...)
		b.Run(fmt.Sprintf("%s/backlog=%d", kind, backlog), func(b *testing.B) {
			sidebyside.Compare(b, backlog, func() { drainOperator(jobs, indexer, deliver) }, func() { drainBare(pods, indexer) })
		})
	}
}

// feed keeps the handler that fills the queue, which is the first one added. Calling it directly
// leaves out the informer's own work, which the bare queue is not charged for either.
type feed struct {
	cache.SharedIndexInformer
	handler cache.ResourceEventHandler
}

func (f *feed) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	if f.handler == nil {
		f.handler = handler
	}
	return nil, nil
}

func (*feed) Run(<-chan struct{}) {}

func (*feed) HasSynced() bool { return true }

func drainOperator(jobs []job, indexer cache.Indexer, deliver deliverFunc) {
	var from feed
	ctx, cancel := context.WithCancel(context.Background())
	var left sync.WaitGroup
	left.Add(len(jobs))
	q := must(queueinformer.NewQueueInformer(ctx, queueinformer.WithQueue(newQueue()), queueinformer.WithIndexer(indexer),
		queueinformer.WithInformer(&from),
		queueinformer.WithSyncer(kubestate.SyncFunc(func(context.Context, kubestate.ResourceEvent) error {
			left.Done()
			return nil
		}))))
	for _, j := range jobs {
		deliver(q, &from, j)
	}
	op := must(queueinformer.NewOperator(reachable, queueinformer.WithOperatorLogr(logr.Discard()), queueinformer.WithQueueInformers(q)))
	op.Run(ctx)
	left.Wait()
	cancel()
	<-op.Done()
}

func drainBare(pods []*corev1.Pod, indexer cache.Indexer) {
	queue := newQueue()
	var left, workers sync.WaitGroup
	left.Add(len(pods))
	for _, p := range pods {
		queue.Add(must(cache.MetaNamespaceKeyFunc(p)))
	}
	for range 2 {
		workers.Go(func() {
			for item, shutdown := queue.Get(); !shutdown; item, shutdown = queue.Get() {
				_, _, err := indexer.GetByKey(item.(string))
				check(err)
				left.Done()
				queue.Forget(item)
				queue.Done(item)
			}
		})
	}
	left.Wait()
	queue.ShutDown()
	workers.Wait()
}
