package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/sandbox"
)

var (
	fullNodeWait = &row{label: "Longest wait", unit: seconds, target: coolDown.Seconds() + 3}

	fullNodeCase = &benchCase{name: "full-node", rows: []*row{fullNodeWait}, run: fullNode}
)

// fullNode finishes the 9 pods that fill an m5.large, as 9 more arrive.
func fullNode(ctx context.Context, l *testbed) error {
	const slots = 9
	if _, err := l.startWithNodes(ctx, sandbox.NodeSpec{InstanceType: "m5.large"}); err != nil {
		return err
	}
	first := series("first", slots)
	if _, err := l.serve(ctx, securedPod, first...); err != nil {
		return err
	}
	if err := l.refill(ctx); err != nil {
		return err
	}
	err := inParallel(ctx, slots, func(ctx context.Context, i int) error {
		return l.Kubelets.FinishPod(ctx, namespace, first[i], corev1.PodSucceeded)
	})
	if err != nil {
		return err
	}
	served, err := l.serve(ctx, securedPod, series("second", slots)...)
	if err != nil {
		return err
	}
	l.record(fullNodeWait, served.percentile(100))
	return nil
}
