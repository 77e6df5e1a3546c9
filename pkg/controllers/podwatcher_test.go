package controllers_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/berth-k8s/berth/pkg/controllers"
)

// holder is a manager that only keeps the runnable it is given.
type holder struct {
	manager.Manager
	runnable manager.Runnable
}

func (h *holder) Add(r manager.Runnable) error {
	h.runnable = r
	return nil
}

const resync = 24 * time.Hour

// runPods runs r in pages of two until the test ends, and returns once it is idle.
func runPods(t *testing.T, api *apiServer, r *controllers.PodReconciler) *world {
	w, mgr := newWorld(), &holder{}
	r.ResourceManager, r.NodeManager = w, w
	check(r.SetupWithManager(t.Context(), mgr, api.clientSet(), 2, resync))
	wantEqual(t, true, mgr.runnable.(manager.LeaderElectionRunnable).NeedLeaderElection())
	stopped := make(chan error)
	go func() { stopped <- mgr.runnable.Start(logr.NewContext(context.Background(), logr.Discard())) }()
	t.Cleanup(func() { check(<-stopped) })
	synctest.Wait()
	return w
}

// now returns the calls made without any time passing.
func (w *world) now() []string {
	synctest.Wait()
	return w.take()
}

func (w *world) within(d time.Duration) []string {
	time.Sleep(d)
	return w.now()
}

func stored(r *controllers.PodReconciler) []string {
	return slices.Sorted(slices.Values(r.DataStore.ListKeys()))
}

func annotated(value string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Annotations = map[string]string{eni: value} }
}

func dropped(p *corev1.Pod) { p.Labels = map[string]string{"drop": "true"} }

func dropLabelled(p *corev1.Pod) *corev1.Pod {
	if p.Labels["drop"] != "" {
		return nil
	}
	return p
}

func TestPodEventsReachHandlersAtOnceAndAfterTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, r := newAPIServer(), &controllers.PodReconciler{}
		w := runPods(t, api, r)
		w.answering(func(call string) (ctrl.Result, error) {
			wantEqual(t, strings.HasPrefix(call, "create"), len(stored(r)) == 1)
			return ctrl.Result{}, nil
		})
		for range 200 {
			api.send("ADDED", newPod("a", "1"))
			wantEqual(t, []string{"create 1 1 pod-eni"}, w.now())
			api.send("DELETED", newPod("a", "1", annotated("=last")))
			wantEqual(t, []string{"delete 1 pod-eni=last"}, w.now())
		}
	})
}

func TestSyncedClosesOnlyOnceTheStoreHoldsTheWholeList(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newAPIServer(newPod("a", "1"), newPod("b", "2"), newPod("c", "3", on("unready")))
		var up atomic.Bool
		api.beforePage = func(offset int) error {
			if offset > 0 && !up.Load() {
				return errBoom
			}
			return nil
		}
		r := &controllers.PodReconciler{DataStoreSynced: new(false), DataStore: cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})}
		synced := r.Synced()
		w := runPods(t, api, r)
		wantEqual(t, nil, w.within(time.Minute))
		select {
		case <-synced:
			t.Fatal("synced without the last page")
		default:
		}
		up.Store(true)
		<-synced
		wantEqual(t, true, *r.DataStoreSynced)
		wantEqual(t, []string{"ns/a", "ns/b", "ns/c"}, stored(r))
		wantEqual(t, []string{"ns/c"}, must(r.DataStore.IndexKeys(controllers.NodeNameIndex, "unready")))
	})
}

func TestEachPageIsSlimmedBeforeTheNextIsAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newAPIServer(newPod("a", "1", dropped), newPod("b", "2"), newPod("c", "3", dropped), newPod("d", "4"), newPod("e", "5", dropped))
		slimmed := 0
		var slimmedBeforePage []int
		api.beforePage = func(int) error {
			slimmedBeforePage = append(slimmedBeforePage, slimmed)
			return nil
		}
		r := &controllers.PodReconciler{Slim: func(p *corev1.Pod) *corev1.Pod {
			slimmed++
			return dropLabelled(p)
		}}
		runPods(t, api, r)
		wantEqual(t, []int{0, 2, 4}, slimmedBeforePage)
		wantEqual(t, 5, slimmed)
		wantEqual(t, []string{"ns/b", "ns/d"}, stored(r))
		for _, req := range api.requests {
			if req.URL.Query().Has("sendInitialEvents") || !strings.HasPrefix(req.Header.Get("Accept"), "application/vnd.kubernetes.protobuf") {
				t.Errorf("asked for %s as %s, want no streamed list, and protobuf", req.URL, req.Header.Get("Accept"))
			}
		}
	})
}

func TestWatchResumesAfterTheLastDroppedPod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, r := newAPIServer(), &controllers.PodReconciler{Slim: dropLabelled}
		w := runPods(t, api, r)
		api.send("ADDED", newPod("a", "1", dropped))
		api.send("DELETED", newPod("a", "1", dropped))
		check(api.watch.Close())
		wantEqual(t, nil, w.within(time.Minute))
		wantEqual(t, 3, len(api.requests))
		wantEqual(t, "3", api.requests[2].URL.Query().Get("resourceVersion"))
	})
}

func TestPodThatSlimStopsKeepingLeavesTheStoreAndIsReleasedOnlyWhenItEnds(t *testing.T) {
	for name, end := range map[string]func(*apiServer){
		"deleted":         func(api *apiServer) { api.send("DELETED", newPod("a", "1", dropped)) },
		"finished":        func(api *apiServer) { api.send("MODIFIED", newPod("a", "1", dropped, in(corev1.PodFailed))) },
		"deleted unseen":  func(api *apiServer) { api.changeUnseen() },
		"replaced unseen": func(api *apiServer) { api.changeUnseen(newPod("a", "2", dropped)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api, r := newAPIServer(newPod("a", "1")), &controllers.PodReconciler{Slim: dropLabelled}
				w := runPods(t, api, r)
				w.take()
				api.send("MODIFIED", newPod("a", "1", dropped))
				wantEqual(t, nil, w.now())
				wantEqual(t, nil, stored(r))
				api.changeUnseen(newPod("a", "1", dropped))
				wantEqual(t, nil, w.within(time.Minute))
				end(api)
				wantEqual(t, []string{"delete 1 pod-eni"}, w.within(time.Minute))
			})
		})
	}
}

func TestDefaultSlimKeepsOnlyWhatHandlersNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		whole := newPod("a", "1", in(corev1.PodRunning))
		whole.Annotations = map[string]string{eni: "x", "other": "y"}
		whole.Spec.Containers = append(whole.Spec.Containers, corev1.Container{Name: "sidecar", Image: "proxy"})
		whole.Spec.Volumes = []corev1.Volume{{Name: "data"}}
		r := &controllers.PodReconciler{}
		runPods(t, newAPIServer(whole), r)
		want := newPod("a", "1", in(corev1.PodRunning), annotated("x"))
		want.Spec.Containers = []corev1.Container{requesting(eni)}
		wantEqual(t, []any{want}, r.DataStore.List())
	})
}

func TestPodDeletedDuringAWatchGapIsReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, r := newAPIServer(newPod("a", "1", annotated("=last"))), &controllers.PodReconciler{}
		w := runPods(t, api, r)
		w.take()
		api.changeUnseen()
		wantEqual(t, []string{"delete 1 pod-eni=last"}, w.within(time.Minute))
		wantEqual(t, nil, stored(r))
	})
}

func TestPodReplacedDuringAWatchGapIsReleasedBeforeItsSuccessorIsServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newAPIServer(newPod("a", "old", annotated("=last")))
		w := runPods(t, api, &controllers.PodReconciler{})
		w.take()
		api.changeUnseen(newPod("a", "new"))
		wantEqual(t, []string{"delete old pod-eni=last", "create new 1 pod-eni"}, w.within(time.Minute))
	})
}

func TestDeleteAndCreateOfOneNameNeverOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newAPIServer(newPod("a", "old"))
		w := runPods(t, api, &controllers.PodReconciler{Workers: 4})
		w.take()
		w.answering(func(string) (ctrl.Result, error) {
			time.Sleep(time.Second)
			return ctrl.Result{}, nil
		})
		api.send("DELETED", newPod("a", "old"))
		api.send("ADDED", newPod("a", "new"))
		wantEqual(t, []string{"delete old pod-eni"}, w.now())
		api.send("ADDED", newPod("b", "other"))
		wantEqual(t, []string{"create other 1 pod-eni"}, w.now())
		wantEqual(t, []string{"create new 1 pod-eni"}, w.within(time.Second))
	})
}

func TestFailingDeleteIsRetriedWithoutLimitAndHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newAPIServer(newPod("a", "old"))
		w := runPods(t, api, &controllers.PodReconciler{Workers: 1})
		w.failing("delete")
		api.send("DELETED", newPod("a", "old"))
		api.send("ADDED", newPod("a", "new"))
		api.send("ADDED", newPod("b", "other"))
		if calls := w.now(); !slices.Contains(calls, "create new 1 pod-eni") || !slices.Contains(calls, "create other 1 pod-eni") {
			t.Errorf("got %v, want both live pods served at once", calls)
		}
		w.within(time.Hour)
		w.answering(nil)
		wantEqual(t, []string{"delete old pod-eni", "create new 1 pod-eni"}, w.within(time.Hour))
	})
}

func TestPodSeenBeforeItsNodeTurnsManagedDoesNotWaitForTheResync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := runPods(t, newAPIServer(newPod("a", "1", on("unmanaged"))), &controllers.PodReconciler{})
		wantEqual(t, nil, w.within(time.Minute))
		w.setNode("unmanaged", node{managed: true, ready: true})
		wantEqual(t, []string{"create 1 1 pod-eni"}, w.within(time.Second))
		wantEqual(t, nil, w.within(time.Hour))
		wantEqual(t, []string{"create 1 1 pod-eni"}, w.within(resync))
	})
}

func TestHandlersCanAskToRequeue(t *testing.T) {
	for name, c := range map[string]struct {
		result ctrl.Result
		want   int
	}{
		"after a delay":   {ctrl.Result{RequeueAfter: 400 * time.Millisecond}, 3},
		"with a back-off": {ctrl.Result{Requeue: true}, 8}, //nolint:staticcheck // It must be honoured.
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api := newAPIServer()
				w := runPods(t, api, &controllers.PodReconciler{})
				w.answering(func(string) (ctrl.Result, error) { return c.result, nil })
				api.send("DELETED", newPod("a", "1"))
				wantEqual(t, c.want, len(w.within(time.Second)))
			})
		})
	}
}

func TestPodWatcherSaysWhichPodsHaveEndedAndKeepsItsStoreCurrent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, w := newAPIServer(newPod("a", "1"), newPod("b", "2", on("other"), in(corev1.PodFailed))), newWorld()
		watcher := &controllers.PodWatcher{
			Client: api.clientSet().CoreV1().Pods(""), Store: controllers.NewPodStore(), Workers: 1,
			Handle: func(_ context.Context, pod *corev1.Pod, ended bool) (ctrl.Result, error) {
				return w.call("%s ended=%t", pod.Name, ended)
			},
		}
		stopped := make(chan error)
		go func() { stopped <- watcher.Start(t.Context()) }()
		t.Cleanup(func() { check(<-stopped) })
		wantEqual(t, []string{"a ended=false", "b ended=true"}, w.now())
		wantEqual(t, "1", watcher.Store.Pod("ns", "a").UID)
		wantEqual(t, []*corev1.Pod{watcher.Store.Pod("ns", "b")}, watcher.Store.OnNode("other"))
		api.send("DELETED", newPod("a", "1"))
		wantEqual(t, []string{"a ended=true"}, w.now())
		wantEqual(t, nil, watcher.Store.Pod("ns", "a"))
	})
}

func TestPodSetupNamesWhatIsWrong(t *testing.T) {
	w := newWorld()
	for want, r := range map[string]*controllers.PodReconciler{
		"are required": {NodeManager: w},
		"Workers -1":   {NodeManager: w, ResourceManager: w, Workers: -1},
		"nil Indexers": {NodeManager: w, ResourceManager: w, DataStore: cache.NewIndexer(cache.MetaNamespaceKeyFunc, nil)},
	} {
		if err := r.SetupWithManager(t.Context(), &holder{}, newAPIServer().clientSet(), 0, 0); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
