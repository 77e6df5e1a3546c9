// Package kubelet simulates the kubelets and the VPC CNI of many nodes at once.
// No container runs: a pod's status changes as a real node would change it.
//
// The package reads annotations with its own code, to the CNI's contract, so
// that a mistake in the controller's code cannot cancel itself out.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	workers    = 16
	podsByNode = "kubelet.node"
)

// Options configures New.
type Options struct {
	// Client is the kubelets' client, and CNI that of the aws-node service account.
	Client kubernetes.Interface
	CNI    client.Client
	// Pods, Nodes and CNINodes are informers that the caller runs.
	Pods, Nodes, CNINodes cache.SharedIndexInformer
	Network               Network
	// Version is the kubelet version that nodes report.
	Version string
	// LeaseDuration is how long a heartbeat holds. Leases are renewed four times as often.
	LeaseDuration time.Duration
	Log           logr.Logger
}

// Fleet is every simulated node. Its methods are safe for concurrent use.
type Fleet struct {
	options Options
	queue   workqueue.TypedRateLimitingInterface[task]
	podIPs  atomic.Uint32

	mu      sync.Mutex
	members map[string]member
	waiting map[types.UID]networkWait
	health  podHealth
}

type taskKind string

const (
	nodeTask  taskKind = "node"
	leaseTask taskKind = "lease"
	cniTask   taskKind = "CNINode"
	podTask   taskKind = "pod"
)

// task names an object to bring up to date, by its informer key.
type task struct {
	kind taskKind
	key  string
}

// New returns a fleet with no nodes. The caller must call Run.
func New(options Options) (*Fleet, error) {
	f := &Fleet{
		options: options,
		queue:   workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[task](20*time.Millisecond, 5*time.Second)),
		members: map[string]member{},
		waiting: map[types.UID]networkWait{},
		health:  podHealth{times: map[types.UID]*podTimes{}},
	}
	err := errors.Join(
		options.Pods.AddIndexers(cache.Indexers{podsByNode: func(object any) ([]string, error) {
			return []string{object.(*corev1.Pod).Spec.NodeName}, nil
		}}),
		f.follow(options.Pods, podTask),
		f.follow(options.Nodes, nodeTask),
		f.follow(options.CNINodes, cniTask),
	)
	if err != nil {
		f.queue.ShutDown()
		return nil, fmt.Errorf("watch for the kubelets: %w", err)
	}
	return f, nil
}

// Run does the nodes' work until ctx ends, and returns once all of it has stopped.
func (f *Fleet) Run(ctx context.Context) {
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for t, stop := f.queue.Get(); !stop; t, stop = f.queue.Get() {
				f.work(ctx, t)
			}
		})
	}
	<-ctx.Done()
	f.queue.ShutDown()
	group.Wait()
}

func (f *Fleet) follow(informer cache.SharedIndexInformer, kind taskKind) error {
	enqueue := func(object any) {
		if name, err := cache.ObjectToName(object); err == nil {
			f.queue.Add(task{kind, name.String()})
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, object any) { enqueue(object) },
		DeleteFunc: func(object any) {
			if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = tombstone.Obj
			}
			if pod, ok := object.(*corev1.Pod); ok {
				f.stopWaiting(pod.UID)
				f.forgetTimes(pod.UID)
			}
		},
	})
	return err
}

func (f *Fleet) work(ctx context.Context, t task) {
	defer f.queue.Done(t)
	var err error
	switch t.kind {
	case nodeTask:
		err = f.syncNode(ctx, t.key)
	case leaseTask:
		err = f.renewLease(ctx, t.key)
	case cniTask:
		f.startCNI(t.key)
		err = f.requestFeatures(ctx, t.key)
	case podTask:
		err = f.syncPod(ctx, t.key)
	}
	// A conflict or NotFound means that the informer is behind. Any newer version
	// queues the task again.
	if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) || ctx.Err() != nil {
		f.queue.Forget(t)
		return
	}
	f.options.Log.Error(err, "Will retry", "kind", t.kind, "name", t.key)
	f.queue.AddRateLimited(t)
}

// lookUp returns the informer's own copy, which must not be changed.
func lookUp[T client.Object](informer cache.SharedIndexInformer, key string) (T, bool) {
	object, _, _ := informer.GetStore().GetByKey(key) // An in-memory store cannot fail.
	typed, ok := object.(T)
	return typed, ok
}
