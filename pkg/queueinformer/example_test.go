package queueinformer_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/util/workqueue"

	"github.com/berth-k8s/berth/pkg/queueinformer"
	"github.com/berth-k8s/berth/pkg/queueinformer/kubestate"
)

func ExampleLoop() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	reconcile := func(_ context.Context, key string) error {
		fmt.Println("syncing", key)
		cancel()
		return nil
	}

	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	queue.Add("default/settings") // An informer's event handler usually does this.
	loop := queueinformer.Loop[string]{Queue: queue, Workers: 4, Sync: reconcile}
	if err := loop.Run(ctx); err != nil { // Run returns when ctx ends.
		panic(err)
	}
	// Output: syncing default/settings
}

func ExampleOperator() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	client := fake.NewClientset(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "settings"}})

	configMaps, err := queueinformer.NewQueueInformer(ctx,
		queueinformer.WithInformer(informers.NewSharedInformerFactory(client, 0).Core().V1().ConfigMaps().Informer()),
		queueinformer.WithSyncer(kubestate.SyncFunc(func(_ context.Context, event kubestate.ResourceEvent) error {
			fmt.Println(event.Type(), event.Resource().(*corev1.ConfigMap).Name)
			return nil
		})))
	if err != nil {
		panic(err)
	}
	operator, err := queueinformer.NewOperator(client.Discovery(), queueinformer.WithQueueInformers(configMaps))
	if err != nil {
		panic(err)
	}
	operator.Run(ctx)
	fmt.Println("error:", <-operator.AtLevel())
	cancel()
	<-operator.Done()
	// Output:
	// update settings
	// error: <nil>
}
