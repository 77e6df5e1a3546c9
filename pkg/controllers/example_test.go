package controllers_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/berth-k8s/berth/pkg/controllers"
)

func ExamplePodWatcher() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	clientset := fake.NewClientset(
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "batch"}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", Labels: map[string]string{"port": "443"}}})
	setPort := func(pod *corev1.Pod, open bool) error {
		fmt.Println(pod.Name, pod.Labels["port"], open)
		cancel()
		return nil
	}

	watcher := &controllers.PodWatcher{
		Client: clientset.CoreV1().Pods(metav1.NamespaceAll),
		Slim: func(pod *corev1.Pod) *corev1.Pod {
			if pod.Labels["port"] == "" {
				return nil // This pod is neither stored nor handled.
			}
			return pod
		},
		Handle: func(_ context.Context, pod *corev1.Pod, ended bool) (ctrl.Result, error) {
			return ctrl.Result{}, setPort(pod, !ended)
		},
	}
	if err := watcher.Start(ctx); err != nil { // Or add it to a controller-runtime manager.
		panic(err)
	}
	// Output: web 443 true
}

// ports is the handler of one resource, and its own ResourceManager.
type ports struct{}

func (p ports) GetResourceHandler(name string) (controllers.Handler, bool) {
	return p, name == "example.com/port"
}

func (ports) HandleCreate(count int, pod *corev1.Pod) (ctrl.Result, error) {
	fmt.Println("open", count, "ports for", pod.Name)
	return ctrl.Result{}, nil
}

func (ports) HandleDelete(pod *corev1.Pod) (ctrl.Result, error) {
	fmt.Println("close the ports of", pod.Name)
	return ctrl.Result{}, nil
}

// readyNodes says that every node is managed and ready.
type readyNodes struct{ controllers.NodeManager }

func (n readyNodes) GetNode(string) (controllers.Node, bool) { return n, true }
func (readyNodes) IsManaged() bool                           { return true }
func (readyNodes) IsReady() bool                             { return true }

// In a program, SetupWithManager fills the store and makes these calls.
func ExamplePodReconciler_Reconcile() {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec: corev1.PodSpec{NodeName: "node-a", Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"example.com/port": resource.MustParse("2")}},
		}}},
	}
	store := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{})
	if err := store.Add(pod); err != nil {
		panic(err)
	}
	reconciler := &controllers.PodReconciler{ResourceManager: ports{}, NodeManager: readyNodes{}, DataStore: store}
	for _, request := range []controllers.Request{
		{NamespacedName: types.NamespacedName{Namespace: "default", Name: "web"}},
		{DeletedObject: pod},
	} {
		if _, err := reconciler.Reconcile(request); err != nil {
			panic(err)
		}
	}
	// Output:
	// open 2 ports for web
	// close the ports of web
}
