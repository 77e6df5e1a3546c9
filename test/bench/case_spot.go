package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sleep"
)

// handlerWorkers is how many nodes aws-node-termination-handler drains at once, by default.
const handlerWorkers = 10

// spotOptions size the cases in which nodes get a Spot warning.
type spotOptions struct {
	nodes, warned, pods int
	boot, left          time.Duration
	rebalancing         bool
}

func (o *spotOptions) addFlags(f *pflag.FlagSet) {
	f.IntVar(&o.nodes, "spot-nodes", 100, "nodes in the spot cases")
	f.IntVar(&o.warned, "spot-warned", 20, "how many of them get a warning together")
	f.IntVar(&o.pods, "spot-pods", 3, "single-replica Services on each of them")
	f.DurationVar(&o.boot, "spot-boot", time.Minute, "how long a new node takes to become Ready in the spot cases")
	f.DurationVar(&o.left, "spot-left", awssim.WarningTime, "time from the warning until the instance ends")
	f.BoolVar(&o.rebalancing, "spot-rebalancing", false, "turn Capacity Rebalancing on in the spot cases")
}

func (o spotOptions) check() error {
	err := errors.Join(checkCount("spot-nodes", o.nodes, 200), checkCount("spot-warned", o.warned, o.nodes-1), checkCount("spot-pods", o.pods, 30))
	if o.boot <= 0 || o.left < time.Second || o.left > awssim.WarningTime {
		err = errors.Join(err, fmt.Errorf("--spot-boot must be above 0, and --spot-left from 1s to %v", awssim.WarningTime))
	}
	return err
}

var (
	spotRoomCase      = spotCase{room: true, withBerth: true}.named("spot-room")
	spotFullCase      = spotCase{withBerth: true}.named("spot-full")
	spotRoomDrainCase = spotCase{room: true}.named("spot-room-drain")
	spotFullDrainCase = spotCase{}.named("spot-full-drain")
)

// spotCase gives many nodes a Spot warning at once. Either Berth handles the
// warnings, or kubectl cordons and drains the nodes as
// aws-node-termination-handler would.
type spotCase struct {
	// room is whether the other nodes can take the pods.
	room, withBerth bool

	services, lost, down, longest, stranded, launched, typical, slowest *row
}

func (c spotCase) named(name string) *benchCase {
	c.services = &row{label: "Single-replica Services on warned nodes"}
	c.lost = &row{label: "Services that lost their endpoint", mustBeZero: c.withBerth}
	c.down = &row{label: "No ready endpoint, all Services together", unit: seconds}
	c.longest = &row{label: "No ready endpoint, worst Service", unit: seconds}
	c.stranded = &row{label: "Pods still running when their instance stopped", mustBeZero: c.withBerth}
	c.launched = &row{label: "Instances launched"}
	rows := []*row{c.services, c.lost, c.down, c.longest, c.stranded, c.launched}
	if c.withBerth {
		c.typical = &row{label: "Message to a node's first stand-in, median", unit: seconds}
		c.slowest = &row{label: "Message to a node's first stand-in, worst", unit: seconds}
		if rows = append(rows, c.typical, c.slowest); c.room {
			c.slowest.target = 1
		}
	}
	return &benchCase{name: name, participants: berthAlone, boot: bootTime, interruptions: true, rows: rows, run: c.run}
}

func (c spotCase) run(ctx context.Context, l *testbed) error {
	o := l.options.spot
	f, err := l.watchFleet(ctx, plainApp, o.nodes*o.pods)
	if err != nil {
		return err
	}
	defer f.stop()
	placements, err := watchPlacements(ctx, l.Clientset)
	if err != nil {
		return err
	}
	defer placements.stop()
	if err := c.setUp(ctx, f); err != nil {
		return err
	}

	warned, services := map[string]time.Time{}, 0
	for _, node := range f.old {
		services += placements.runningAt(node.Name, time.Now())
	}
	for _, node := range f.old {
		warned[node.Name] = time.Now()
		if _, err := l.AWS.Warn(node.Instance.ID, awssim.Warning{Left: o.left}); err != nil {
			return err
		}
	}
	if !c.withBerth {
		if err := f.drainLikeTheHandler(ctx); err != nil {
			return err
		}
	}
	if err := f.await(ctx, "the warned instances to end, and others to be in service", f.groupIsWhole); err != nil {
		return err
	}
	down, longest, err := f.awaitMoved(ctx)
	if err != nil {
		return err
	}
	l.record(c.services, float64(services))
	l.record(c.lost, float64(f.servicesLost()))
	l.record(c.down, down)
	l.record(c.longest, longest)
	c.recordInstances(f, placements)
	if !c.withBerth {
		return nil
	}
	waits, err := placements.firstStandIns(warned)
	if err != nil {
		return err
	}
	l.record(c.typical, percentile(waits, 50))
	l.record(c.slowest, percentile(waits, 100))
	return l.CheckReplacements(ctx)
}

// setUp leaves every Service ready, and the nodes that are to be warned in f.old. With no room, every node,
// old or new, takes only as many pods as it starts with.
func (c spotCase) setUp(ctx context.Context, f *fleet) error {
	o, boot := f.options.spot, sandbox.Boot{Time: f.options.spot.boot}
	spec := sandbox.NodeSpec{Count: o.nodes, Name: "old", Group: fleetGroup}
	if !c.room {
		spec.MaxPods, boot.Capacity = o.pods, corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(int64(o.pods), resource.DecimalSI)}
	}
	if err := f.AddGroup(sandbox.GroupSpec{Name: fleetGroup, InstanceType: instanceType, Spot: true}); err != nil {
		return err
	}
	if err := f.AWS.EditScalingGroup(fleetGroup, func(g *awssim.ScalingGroup) { g.CapacityRebalance = o.rebalancing }); err != nil {
		return err
	}
	f.SetBoot(fleetGroup, boot)
	nodes, err := f.AddNodes(ctx, spec)
	if err != nil {
		return err
	}
	f.old = nodes[:o.warned]
	if c.withBerth {
		controller, err := f.StartController(ctx, sandbox.ControllerOptions{Binary: f.options.berth, Flags: append([]string{"--parts=replacement"}, f.options.berthFlags...)})
		if err != nil {
			return err
		}
		f.controllers = append(f.controllers, controller)
	}
	names := series("app", f.services)
	if err := inParallel(ctx, len(names), func(ctx context.Context, i int) error { return f.addService(ctx, names[i], nodes[i%len(nodes)].Name) }); err != nil {
		return err
	}
	if err := f.until(ctx, "the Services to be ready", func() bool { return f.serving(func(string) bool { return true }) }); err != nil {
		return err
	}
	return sleep.For(ctx, quietTime)
}

// drainLikeTheHandler drains the warned nodes as aws-node-termination-handler
// does by default, using kubectl, which has the same drain library. Each node
// is cordoned only when a worker takes it, and nothing is launched.
func (f *fleet) drainLikeTheHandler(ctx context.Context) error {
	kubectl, err := f.options.findKubectl()
	if err != nil {
		return err
	}
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(handlerWorkers)
	for _, node := range f.old {
		workers.Go(func() error {
			return f.asAdmin(ctx, kubectl, "drain", node.Name, "--force", "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=120s")
		})
	}
	return workers.Wait()
}

func (f *fleet) groupIsWhole() bool {
	g, _ := f.AWS.ScalingGroup(fleetGroup)
	return len(g.Members) == g.Desired &&
		!slices.ContainsFunc(g.Members, func(m awssim.Member) bool { return m.State != awssim.StateInService }) &&
		!slices.ContainsFunc(f.old, func(node sandbox.Node) bool {
			instance, _ := f.AWS.Instance(node.Instance.ID)
			return !instance.Terminated
		})
}

func (f *fleet) servicesLost() (n int) {
	f.locked(func() {
		for _, e := range f.endpoints {
			if e.down > 0 {
				n++
			}
		}
	})
	return n
}

func (c spotCase) recordInstances(f *fleet, placements *placementLog) {
	stranded, launched := 0, 0
	for _, e := range f.AWS.History() {
		at := slices.IndexFunc(f.old, func(node sandbox.Node) bool { return node.Instance.ID == e.InstanceID })
		switch {
		case e.Step == awssim.StepLaunched && e.Cause != awssim.CauseOutside:
			launched++
		case e.Step == awssim.StepShuttingDown && at >= 0:
			stranded += placements.runningAt(f.old[at].Name, e.Time)
		}
	}
	f.record(c.stranded, float64(stranded))
	f.record(c.launched, float64(launched))
}
