package main

import (
	"context"
	"time"

	"github.com/berth-k8s/berth/internal/sandbox"
)

var (
	restartCase      = newRestartCase("restart", 200, restartTargets{seconds: 3, calls: 100}, eachInTurn, nil)
	largeRestartCase = newRestartCase("restart-2000", 2000, restartTargets{}, eachInTurn, restartCase)
	// At its default limit of calls, upstream would need over half an hour for this one.
	largestRestartCase = newRestartCase("restart-5000", sandbox.MaxNodes, restartTargets{seconds: 10, mebibytes: 400}, berthAlone, nil)
)

type restartTargets struct{ seconds, calls, mebibytes float64 }

// restart measures a controller's start in a cluster that an earlier controller
// has set up, with 10 pods waiting for ENIs.
type restart struct {
	nodes                    int
	served, calls, cpu, peak *row
}

func newRestartCase(name string, nodes int, targets restartTargets, participants participants, tenth *benchCase) *benchCase {
	r := restart{
		nodes:  nodes,
		served: &row{label: "Process start to last pod served", unit: seconds, target: targets.seconds},
		calls:  &row{label: "EC2 calls", target: targets.calls},
		cpu:    &row{label: "CPU time", unit: seconds},
		peak:   &row{label: "Peak memory", unit: mebibytes, target: targets.mebibytes},
	}
	return &benchCase{name: name, participants: participants, rows: []*row{r.served, r.calls, r.cpu, r.peak}, tenth: tenth, run: r.run}
}

func (r restart) run(ctx context.Context, l *testbed) error {
	nodes, err := l.addBusyNodes(ctx, r.nodes, 3*r.nodes)
	if err != nil {
		return err
	}
	// The waiting pods are evenly spaced, so that no order of reading nodes is favoured.
	waiting := series("waiting", 10)
	var hosts []sandbox.Node
	for i, node := range nodes {
		if (i+1)%(len(nodes)/len(waiting)) == 0 {
			hosts = append(hosts, node)
		} else {
			l.Kubelets.Halt(node.Name) // Its heartbeats would only be noise.
		}
	}
	if err := l.create(ctx, spreadOver(hosts, waiting, admittedPod), waiting...); err != nil {
		return err
	}
	c, err := l.newController(l.subject)
	if err != nil {
		return err
	}
	if err := l.PointWebhooksAt(ctx, c.Addresses().Webhook); err != nil {
		return err
	}
	if err := l.refill(ctx); err != nil {
		return err
	}

	began := time.Now()
	if err := c.Launch(); err != nil {
		return err
	}
	served, err := l.awaitRunning(ctx, waiting...)
	if err != nil {
		return err
	}
	l.record(r.served, served.lastServed().Sub(began).Seconds())
	if err := l.awaitDeferred(ctx); err != nil {
		return err
	}
	used, err := usageOf(c)
	if err != nil {
		return err
	}
	l.record(r.calls, float64(l.AWS.Count().Calls))
	l.record(r.cpu, used.cpuSeconds)
	l.record(r.peak, used.peakMiB)
	return nil
}
