package main

import (
	"context"

	"github.com/berth-k8s/berth/internal/sandbox"
)

var (
	// EC2's tightest rate limit allows 50 branch ENIs at once and then 5 a
	// second, so 300 take 50 s. The target is 6% more.
	burstTail = &row{label: "Wait, p99", unit: seconds, target: 53}
	burstSpan = &row{label: "First pod bound to all 300 served", unit: seconds, target: 53}

	burstCase = &benchCase{name: "burst", rows: []*row{burstTail, burstSpan}, run: burst}
)

// burst binds 300 pods at once to 20 nodes that have never had one.
func burst(ctx context.Context, l *testbed) error {
	nodes, err := l.startWithNodes(ctx, sandbox.NodeSpec{Count: 20, InstanceType: instanceType})
	if err != nil {
		return err
	}
	if err := l.refill(ctx); err != nil {
		return err
	}
	// The scheduler would spread the arrivals out, and so shorten the waits.
	names := series("burst", 300)
	served, err := l.serve(ctx, spreadOver(nodes, names, securedPod), names...)
	if err != nil {
		return err
	}
	l.record(burstTail, served.percentile(99))
	l.record(burstSpan, served.lastServed().Sub(served.firstBound()).Seconds())
	return nil
}
