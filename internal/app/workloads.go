package app

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/replacement/policy"
	"github.com/berth-k8s/berth/internal/workloads"
)

func (p *process) addWorkloads(ctx context.Context) error {
	// These clients have no timeout, because the part also watches through them.
	// It sets a deadline on each reconcile instead.
	fenced := p.fencedHTTP(0)
	kube, errKube := kubernetes.NewForConfigAndClient(p.GetConfig(), fenced)
	untyped, errDynamic := dynamic.NewForConfigAndClient(p.GetConfig(), fenced)
	partial, errMetadata := metadata.NewForConfigAndClient(p.GetConfig(), fenced)
	// Every replica caches nodes, so that a standby is quick to take over.
	_, errNodes := p.GetCache().GetInformer(ctx, &corev1.Node{})
	if err := errors.Join(errKube, errDynamic, errMetadata, errNodes); err != nil {
		return fmt.Errorf("watching the cluster: %w", err)
	}
	return p.Add(&workloads.Controller{Config: workloads.Config{
		Kube: kube, Dynamic: untyped, Metadata: partial, Cache: p.GetCache(), Watchdog: p.watchdog,
		Namespaces: p.cfg.WorkloadNamespaces, Grace: p.cfg.WorkloadGrace, Log: p.GetLogger().WithName("workloads"),
	}})
}

// workloadHealth reads the health of Workloads for a ReplacementPolicy's health
// gates. It asks the API server, since a gate may name a namespace that the
// workloads part does not watch.
type workloadHealth struct{ live client.Reader }

var _ policy.Health = workloadHealth{}

func (h workloadHealth) Degraded(ctx context.Context, namespace string, selector labels.Selector) ([]policy.DegradedWorkload, int, error) {
	unhealthy, selected, err := workloads.ListUnhealthy(ctx, h.live, namespace, selector)
	var degraded []policy.DegradedWorkload
	for _, w := range unhealthy {
		degraded = append(degraded, policy.DegradedWorkload{Name: w.Name, RollingOut: w.RollingOut, Nodes: w.Nodes})
	}
	return degraded, selected, err
}
