// Agent-operator runs one agent on each node, and reports its health and version in a ConfigMap.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-k8s/berth/pkg/workload"
)

// name is the name of the ConfigMap and of the Deployment, and the value of the pods' app label.
const name = "agent"

type options struct{ namespace, image, version string }

func main() {
	var o options
	kubeconfig := flag.String("kubeconfig", "", "path of a kubeconfig; empty inside a cluster")
	flag.StringVar(&o.namespace, "namespace", metav1.NamespaceDefault, "where the ConfigMap and the agent are")
	flag.StringVar(&o.image, "image", "registry.example/agent", "the agent's image, without a tag")
	flag.StringVar(&o.version, "version", "3.10", "the image's tag")
	flag.Parse()

	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	var kube kubernetes.Interface
	if err == nil {
		kube, err = kubernetes.NewForConfig(config)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "connect to the cluster:", err)
		os.Exit(1)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	run(ctx, kube, o)
}

func run(ctx context.Context, kube kubernetes.Interface, o options) {
	factory := informers.NewSharedInformerFactoryWithOptions(kube, 0, informers.WithNamespace(o.namespace))
	defer factory.Shutdown()
	nodes := factory.Core().V1().Nodes()

	state := &state{ctx: ctx, configMaps: kube.CoreV1().ConfigMaps(o.namespace)}
	agent := &agent{ctx: ctx, options: o, deployments: kube.AppsV1().Deployments(o.namespace), countNodes: workload.CountNodesFuncWrapper(nodes.Lister())}
	controller := workload.NewController(name, o.namespace, o.namespace, o.version, "", "Agent", state, kube, agent, nil, nil, state).
		AddInformer(nodes.Informer()).
		AddInformer(factory.Core().V1().ConfigMaps().Informer()).
		AddInformer(factory.Apps().V1().Deployments().Informer())

	factory.Start(ctx.Done())
	controller.Run(ctx, 1)
}
