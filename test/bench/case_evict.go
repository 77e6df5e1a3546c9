package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sleep"
)

// kubectlRetry is how long kubectl drain waits after a 429.
const kubectlRetry = 5 * time.Second

var (
	evictServices   = &row{label: "Single-replica Services on the node"}
	evictDownPlain  = &row{label: "No ready endpoint, worst Service, without Berth", unit: seconds}
	evictDown       = &row{label: "No ready endpoint, all Services, with Berth", unit: seconds, mustBeZero: true}
	evictDownBudget = &row{label: "No ready endpoint, with minAvailable: 1 too", unit: seconds, mustBeZero: true}
	evictTimePlain  = &row{label: "kubectl drain, without Berth", unit: seconds}
	evictAdded      = &row{label: "Time that Berth adds", unit: seconds, target: (podStartTime + kubectlRetry).Seconds()}
	evictAddedPDB   = &row{label: "Time that Berth adds, with minAvailable: 1", unit: seconds, target: (podStartTime + kubectlRetry).Seconds()}

	evictDrainCase = &benchCase{
		name: "evict-drain", participants: berthAlone, run: drainWithAndWithoutBerth,
		rows: []*row{evictServices, evictDownPlain, evictDown, evictDownBudget, evictTimePlain, evictAdded, evictAddedPDB},
	}
)

// drainWithAndWithoutBerth drains the same pods between two nodes three times:
// without Berth, with Berth, and with Berth and PodDisruptionBudgets. Without
// Berth, a drain under those budgets would never end.
func drainWithAndWithoutBerth(ctx context.Context, l *testbed) error {
	f, err := l.watchFleet(ctx, plainApp, l.options.drainPods)
	if err != nil {
		return err
	}
	defer f.stop()
	names := series("app", f.services)
	if _, err := l.AddNodes(ctx, sandbox.NodeSpec{Name: "a", InstanceType: instanceType}); err != nil {
		return err
	}
	if err := inParallel(ctx, len(names), func(ctx context.Context, i int) error { return f.addService(ctx, names[i], "") }); err != nil {
		return err
	}
	if err := f.until(ctx, "the Services to be ready", func() bool { return f.serving(func(string) bool { return true }) }); err != nil {
		return err
	}
	if _, err := l.AddNodes(ctx, sandbox.NodeSpec{Name: "b", InstanceType: instanceType}); err != nil {
		return err
	}
	l.record(evictServices, float64(f.services))

	plain, err := f.timeDrain(ctx, "a")
	if err != nil {
		return err
	}
	l.record(evictDownPlain, plain.longestGap)
	l.record(evictTimePlain, plain.took)

	if _, err := l.startEvictions(ctx); err != nil {
		return err
	}
	surged, err := f.timeDrain(ctx, "b")
	if err != nil {
		return err
	}
	l.record(evictDown, surged.allGaps)
	l.record(evictAdded, surged.took-plain.took)

	if err := inParallel(ctx, len(names), func(ctx context.Context, i int) error { return l.addBudget(ctx, names[i]) }); err != nil {
		return err
	}
	if surged, err = f.timeDrain(ctx, "a"); err != nil {
		return err
	}
	l.record(evictDownBudget, surged.allGaps)
	l.record(evictAddedPDB, surged.took-plain.took)
	return l.CheckReplacements(ctx)
}

// startEvictions starts Berth with only its surge-evictions part.
func (l *testbed) startEvictions(ctx context.Context) (*sandbox.Controller, error) {
	c, err := l.StartController(ctx, sandbox.ControllerOptions{Binary: l.options.berth, Flags: append([]string{"--parts=surge-evictions"}, l.options.berthFlags...)})
	if err != nil {
		return nil, err
	}
	l.controllers = append(l.controllers, c)
	return c, c.WaitForWebhooks(ctx)
}

func (l *testbed) addBudget(ctx context.Context, service string) error {
	return l.Client.Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: service},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{serviceLabel: service}}, MinAvailable: new(intstr.FromInt32(1)),
		},
	})
}

// drainFigures are in seconds.
type drainFigures struct{ took, allGaps, longestGap float64 }

// timeDrain drains a node with kubectl, waits for the Services, and uncordons the node.
func (f *fleet) timeDrain(ctx context.Context, node string) (d drainFigures, _ error) {
	kubectl, err := f.options.findKubectl()
	if err != nil {
		return d, err
	}
	// This fills kubectl's discovery cache, as earlier use would have. The pause lets the last step's work end.
	if err := errors.Join(f.asAdmin(ctx, kubectl, "get", "nodes"), sleep.For(ctx, quietTime)); err != nil {
		return d, err
	}
	f.locked(func() {
		for _, e := range f.endpoints {
			e.down = 0
		}
	})
	began := time.Now()
	if err := f.asAdmin(ctx, kubectl, "drain", node); err != nil {
		return d, fmt.Errorf("node %s: %w", node, err)
	}
	d.took, f.old = time.Since(began).Seconds(), []sandbox.Node{{Name: node}}
	d.allGaps, d.longestGap, err = f.awaitMoved(ctx)
	return d, errors.Join(err, f.asAdmin(ctx, kubectl, "uncordon", node))
}
