package main

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-k8s/berth/internal/sandbox"
)

var (
	joinTime  = &row{label: "Until all 200 nodes have capacity", unit: seconds, target: 34}
	joinCalls = &row{label: "EC2 calls a node", target: 5}

	joinCase = &benchCase{name: "join", rows: []*row{joinTime, joinCalls}, run: joinTogether}
)

// joinTogether registers 200 new nodes at once.
func joinTogether(ctx context.Context, l *testbed) error {
	if _, err := l.start(ctx, l.subject); err != nil {
		return err
	}
	if err := l.refill(ctx); err != nil {
		return err
	}
	began, before := time.Now(), l.AWS.Count().Calls
	nodes, err := l.join(ctx, sandbox.NodeSpec{Count: 200, InstanceType: instanceType})
	if err != nil {
		return err
	}
	took := time.Since(began)
	for _, node := range nodes {
		if trunk, ok := l.AWS.Trunk(node.Instance.ID); !ok || !trunk.Attachment.DeleteOnTermination {
			return fmt.Errorf("node %s has capacity, but no finished trunk", node.Name)
		}
	}
	l.record(joinTime, took.Seconds())
	if err := l.awaitDeferred(ctx); err != nil {
		return err
	}
	l.record(joinCalls, float64(l.AWS.Count().Calls-before)/float64(len(nodes)))
	return nil
}
