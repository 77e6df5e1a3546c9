package main

import (
	"context"
	"fmt"
	"time"

	"github.com/berth-k8s/berth/internal/sandbox"
)

const leaderElect = "--leader-elect"

var (
	stopMedian  = &row{label: "SIGTERM to a waiting pod served, median of 3", unit: seconds, target: 3}
	stopLongest = &row{label: "SIGTERM, longest", unit: seconds, target: 3}
	killMedian  = &row{label: "kill -9 to a waiting pod served, median of 3", unit: seconds, target: 19}
	killLongest = &row{label: "kill -9, longest", unit: seconds, target: 19}

	// Two copies of upstream cannot share a network namespace, since its ports are fixed.
	failOverCase = &benchCase{name: "fail-over", participants: berthAlone, rows: []*row{stopMedian, stopLongest, killMedian, killLongest}, run: failOver}
)

// failOver ends the leader of two replicas, with 200 nodes. The result depends
// on where the standby is in its polling of the lease, so each signal has three rounds.
func failOver(ctx context.Context, l *testbed) error {
	nodes, err := l.addBusyNodes(ctx, 200, 600)
	if err != nil {
		return err
	}
	// Each pod goes to another node, so that none finds a spare.
	serveOne := func() (timings, error) {
		host := []sandbox.Node{nodes[0]}
		nodes = nodes[1:]
		name := "on-" + host[0].Name
		return l.serve(ctx, spreadOver(host, []string{name}, securedPod), name)
	}
	leader, err := l.start(ctx, berth, leaderElect)
	if err != nil {
		return err
	}
	if _, err := serveOne(); err != nil {
		return err
	}
	standby, err := l.newController(berth, leaderElect)
	if err != nil {
		return err
	}

	for _, signal := range []struct {
		send            func(controller) error
		median, longest *row
	}{
		{func(c controller) error { return c.Stop(ctx) }, stopMedian, stopLongest},
		{func(c controller) error { c.Kill(); return nil }, killMedian, killLongest},
	} {
		took := make([]time.Duration, 3)
		for round := range took {
			// The standby takes the webhooks, as a Service would send them to the replica that is left.
			if err := l.launch(ctx, standby); err != nil {
				return err
			}
			if err := l.awaitQuiet(ctx); err != nil {
				return err
			}
			began := time.Now()
			if err := signal.send(leader); err != nil {
				return fmt.Errorf("end the leader: %w", err)
			}
			// The old leader has gone, so it cannot be the one that serves this pod.
			served, err := serveOne()
			if err != nil {
				return err
			}
			took[round] = served.lastServed().Sub(began)
			leader, standby = standby, leader
		}
		l.record(signal.median, percentile(took, 50))
		l.record(signal.longest, percentile(took, 100))
	}
	return l.awaitQuiet(ctx)
}
