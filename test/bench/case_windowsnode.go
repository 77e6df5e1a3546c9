package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/sandbox"
)

const (
	windowsIPAMKey   = "enable-windows-ipam"
	windowsPrefixKey = "enable-windows-prefix-delegation"
)

var (
	windowsMedian = &row{label: "Wait, p50", unit: seconds, target: 2}
	// A controller could shorten the wait just by advertising capacity later. This would show it.
	windowsSpan = &row{label: "Node joins to all 10 served", unit: seconds}

	windowsCase = &benchCase{name: "windows", rows: []*row{windowsMedian, windowsSpan}, run: newWindowsNode}
)

// newWindowsNode adds a Windows node in prefix mode for 10 pending pods, as an autoscaler would.
func newWindowsNode(ctx context.Context, l *testbed) error {
	if err := l.Configure(ctx, map[string]string{windowsIPAMKey: "true", windowsPrefixKey: "true"}); err != nil {
		return err
	}
	// In a cluster with no node at all, the scheduler would back off for seconds.
	if _, err := l.startWithNodes(ctx, sandbox.NodeSpec{InstanceType: instanceType}); err != nil {
		return err
	}
	names := series("first", 10)
	// A new node is tainted for up to 5 s, which would hide the race between its pods and its first prefix.
	eager := func(name string) *corev1.Pod {
		pod := windowsPod(name)
		pod.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists}}
		return pod
	}
	if err := l.create(ctx, eager, names...); err != nil {
		return err
	}
	if err := l.refill(ctx); err != nil {
		return err
	}
	began := time.Now()
	nodes, err := l.AddNodes(ctx, sandbox.NodeSpec{OS: corev1.Windows, InstanceType: instanceType})
	if err != nil {
		return err
	}
	served, err := l.awaitRunning(ctx, names...)
	if err != nil {
		return err
	}
	if eni, _ := l.AWS.ENI(nodes[0].Instance.PrimaryENI); len(eni.Prefixes) == 0 {
		return fmt.Errorf("node %s has no prefix", nodes[0].Name)
	}
	l.record(windowsMedian, served.percentile(50))
	l.record(windowsSpan, served.lastServed().Sub(began).Seconds())
	return nil
}
