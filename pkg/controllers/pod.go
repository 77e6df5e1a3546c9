package controllers

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/berth-k8s/berth/pkg/internal/logging"
)

// PodRequeueRequest is the result for a pod that must wait for its node.
var PodRequeueRequest = ctrl.Result{Requeue: true, RequeueAfter: time.Second} //nolint:staticcheck // Callers written for upstream test Requeue.

// PodReconciler is a [PodWatcher] that waits for each pod's node to be set up, and then passes the
// pod to the handlers of the resources that it requests.
type PodReconciler struct {
	Log             logr.Logger
	ResourceManager ResourceManager
	NodeManager     NodeManager
	// DataStore holds the *corev1.Pod values that Slim returned, by "namespace/name", with the
	// index [NodeNameIndex]. It is updated before the handlers are called. SetupWithManager
	// makes it if it is nil, and adds the index if that is missing.
	DataStore cache.Indexer
	// DataStoreSynced, unless nil, is set to true just before Synced closes. Reading it any
	// earlier is a data race, so prefer Synced.
	DataStoreSynced *bool
	// Workers is how many pods can be handled at once. The default is 2.
	Workers int
	// Slim is [PodWatcher.Slim]. The copy must also keep the requests that the handlers serve.
	Slim func(*corev1.Pod) *corev1.Pod

	watcher PodWatcher
	isSetUp bool
}

// Synced returns a channel that closes once DataStore holds the whole first list of pods.
// It may be called at any time, from any goroutine.
func (r *PodReconciler) Synced() <-chan struct{} { return r.watcher.Synced() }

// SetupWithManager has manager watch and reconcile pods while it holds its lease, until it
// stops or ctx ends. Pods are listed pageLimit at a time (0 means 500), and all are reconciled
// again every syncPeriod (0 means never). clientSet uses protobuf unless its configuration
// names another content type.
func (r *PodReconciler) SetupWithManager(ctx context.Context, manager ctrl.Manager,
	clientSet *kubernetes.Clientset, pageLimit int, syncPeriod time.Duration,
) error {
	var err error
	switch {
	case r.isSetUp:
		err = errors.New("already set up")
	case r.ResourceManager == nil || r.NodeManager == nil || clientSet == nil:
		err = errors.New("ResourceManager, NodeManager and clientSet are required")
	case r.Workers < 0 || pageLimit < 0 || syncPeriod < 0:
		err = fmt.Errorf("negative value among Workers %d, pageLimit %d and syncPeriod %v", r.Workers, pageLimit, syncPeriod)
	default:
		err = r.prepareStore()
	}
	if err == nil {
		w := &r.watcher
		w.Client, w.PageLimit, w.ResyncPeriod = clientSet.CoreV1().Pods(metav1.NamespaceAll), pageLimit, syncPeriod
		w.Store, w.Slim, w.Workers, w.Log = PodStore{r.DataStore}, r.Slim, r.Workers, r.Log
		w.Handle = func(_ context.Context, pod *corev1.Pod, ended bool) (ctrl.Result, error) {
			return r.reconcile(pod, ended)
		}
		err = manager.Add(podRunnable{reconciler: r, setupCtx: ctx})
	}
	if err != nil {
		return fmt.Errorf("set up pod reconciler: %w", err)
	}
	r.isSetUp = true
	return nil
}

func (r *PodReconciler) prepareStore() error {
	if r.DataStore == nil {
		r.DataStore = NewPodStore().Indexer
	}
	indexers := r.DataStore.GetIndexers()
	if indexers == nil {
		// client-go would panic on adding an index to it.
		return errors.New("DataStore was made with nil Indexers, so it cannot take the node name index")
	}
	if _, ok := indexers[NodeNameIndex]; ok {
		return nil
	}
	return r.DataStore.AddIndexers(cache.Indexers{NodeNameIndex: indexByNode})
}

// podRunnable runs a reconciler's watcher until the manager's context or SetupWithManager's ends.
type podRunnable struct {
	reconciler *PodReconciler
	setupCtx   context.Context
}

func (podRunnable) NeedLeaderElection() bool { return true }

func (p podRunnable) Start(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.setupCtx, cancel)()
	return p.reconciler.watcher.run(ctx, func() {
		if synced := p.reconciler.DataStoreSynced; synced != nil {
			*synced = true
		}
	})
}

// Reconcile passes one pod to its handlers, in the order of their resources' names, and
// stops at the first that fails or asks to requeue.
//
// A pod that is not in the store or not scheduled is done. A live pod gets
// [PodRequeueRequest] while its node is unknown or not ready, and also while the node is
// unmanaged if the pod requests something that has a handler. A finished or deleted pod waits
// only for a managed node that is not ready, and is skipped on an unmanaged one.
func (r *PodReconciler) Reconcile(request Request) (ctrl.Result, error) {
	obj, deleted := request.DeletedObject, request.DeletedObject != nil
	if tombstone, ok := obj.(cache.DeletedFinalStateUnknown); ok {
		obj = tombstone.Obj
	}
	if !deleted {
		if r.DataStore == nil {
			return ctrl.Result{}, errors.New("reconcile pod: DataStore is nil")
		}
		var exists bool
		var err error
		if obj, exists, err = r.DataStore.GetByKey(request.NamespacedName.String()); err != nil {
			logging.OrDefault(context.Background(), r.Log).Error(err, "Failed to look up a pod", "pod", request.NamespacedName)
			return ctrl.Result{}, nil
		}
		if !exists {
			return ctrl.Result{}, nil
		}
	}
	pod, ok := obj.(*corev1.Pod)
	if !ok || pod == nil {
		return ctrl.Result{}, fmt.Errorf("reconcile pod: got %T, not a pod", obj)
	}
	return r.reconcile(pod, deleted || hasFinished(pod))
}

func (r *PodReconciler) reconcile(pod *corev1.Pod, ended bool) (ctrl.Result, error) {
	if pod.Spec.NodeName == "" {
		return ctrl.Result{}, nil
	}
	node, known := r.NodeManager.GetNode(pod.Spec.NodeName)
	switch {
	case !known && ended:
		// The node may never come back, so there is nothing to wait for.
		_, err := r.handle(pod, ended, false)
		return ctrl.Result{}, err
	case !known:
		return PodRequeueRequest, nil
	case !node.IsManaged():
		// The node may become managed, and no pod event would follow. So keep checking.
		if !ended && len(r.handledRequests(pod)) > 0 {
			return PodRequeueRequest, nil
		}
		return ctrl.Result{}, nil
	case !node.IsReady():
		return PodRequeueRequest, nil
	}
	return r.handle(pod, ended, true)
}

func (r *PodReconciler) handle(pod *corev1.Pod, ended, mayRequeue bool) (ctrl.Result, error) {
	for _, request := range r.handledRequests(pod) {
		var result ctrl.Result
		var err error
		if ended {
			result, err = request.handler.HandleDelete(pod)
		} else {
			result, err = request.handler.HandleCreate(request.count, pod)
		}
		if err != nil {
			return result, fmt.Errorf("handle %s for pod %s/%s: %w", request.resource, pod.Namespace, pod.Name, err)
		}
		if mayRequeue && wantsRequeue(result) {
			return result, nil
		}
	}
	return ctrl.Result{}, nil
}

// handledRequest is a pod's total request for a resource that has a handler.
type handledRequest struct {
	resource corev1.ResourceName
	count    int
	handler  Handler
}

func (r *PodReconciler) handledRequests(pod *corev1.Pod) []handledRequest {
	totals := map[corev1.ResourceName]int{}
	for i := range pod.Spec.Containers {
		for name, quantity := range pod.Spec.Containers[i].Resources.Requests {
			totals[name] += int(quantity.Value())
		}
	}
	var requests []handledRequest
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		if handler, ok := r.ResourceManager.GetResourceHandler(string(name)); ok {
			requests = append(requests, handledRequest{resource: name, count: totals[name], handler: handler})
		}
	}
	return requests
}

func hasFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func wantsRequeue(result ctrl.Result) bool {
	return result.Requeue || result.RequeueAfter > 0 //nolint:staticcheck // Handlers written for upstream still set Requeue.
}
