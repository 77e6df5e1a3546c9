package dryrun

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/internal/sleep"
)

// The reasons of the events on the lease that Berth shares with AWS's controller.
const (
	Refused  = "AnnotationsRefused"
	Accepted = "AnnotationsAccepted"
)

const (
	// RepeatInterval is how often the event Refused is sent while it holds, so that it never expires.
	RepeatInterval = 10 * time.Minute
	// probeTimeout is longer than the default time-out of 10 s, so a probe survives a webhook that hangs and then fails
	// open.
	probeTimeout = 15 * time.Second
)

var sharedLease = &corev1.ObjectReference{
	APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease", Namespace: vpc.Namespace, Name: vpc.LeaseName,
}

// Config is what a Gate needs.
type Config struct {
	// Client reads from the API server. It must be able to write without the lease, because the dry runs decide whether
	// to take it.
	Client client.Client
	Events record.EventRecorder
	Log    logr.Logger
	// Interval is the time between two probes.
	Interval time.Duration
}

// Gate keeps pod network from running while admission would refuse Berth's annotations. It is open if they would be
// accepted, and shut if not.
type Gate struct {
	config Config
	latest atomic.Pointer[probeResult]
}

// probeResult is what the probes have shown so far.
type probeResult struct {
	// known is false until the first probe has ended.
	known bool
	// refusal is the API server's answer, or "" if it would accept the annotations.
	refusal string
	// outdated closes when a different result replaces this one.
	outdated chan struct{}
}

// NewGate returns a Gate that is shut until Start has made its first probe.
func NewGate(config Config) *Gate {
	g := &Gate{config: config}
	g.latest.Store(&probeResult{outdated: make(chan struct{})})
	return g
}

// NeedLeaderElection is false, so that a standby has the answer before it takes over.
func (*Gate) NeedLeaderElection() bool { return false }

// Start probes until ctx ends. An inconclusive probe leaves the gate as it is, except that the first one opens it. A
// cluster without pods, or a webhook that is down, must not keep Berth from starting.
func (g *Gate) Start(ctx context.Context) error {
	p, failing := prober{client: g.config.Client}, false
	for {
		timed, cancel := context.WithTimeout(ctx, probeTimeout)
		refusal, err := p.probe(timed)
		cancel()
		if ctx.Err() != nil {
			return nil
		}
		failed := err != nil && !errors.Is(err, errNoPods)
		if failed && !failing {
			g.config.Log.Info("A dry run could not show whether Berth's annotations would be accepted; going on as before", "error", err.Error())
		}
		failing = failed
		if last := g.latest.Load(); !last.known || err == nil && (refusal == "") != (last.refusal == "") {
			g.latest.Store(&probeResult{known: true, refusal: refusal, outdated: make(chan struct{})})
			close(last.outdated)
		}
		if sleep.For(ctx, g.config.Interval) != nil {
			return nil
		}
	}
}

// Run calls work each time that the gate opens, and ends its context when the gate shuts. It returns when ctx ends or work fails.
func (g *Gate) Run(ctx context.Context, work func(context.Context) error) error {
	for refused := false; ctx.Err() == nil; {
		v := g.latest.Load()
		err := until(ctx, v.outdated, func(ctx context.Context) error {
			switch {
			case !v.known:
				return nil
			case v.refusal != "":
				refused = true
				g.reportRefusal(ctx, v.refusal)
				return nil
			case refused:
				const message = "Berth's annotations would no longer be refused, so it seeks the lease"
				g.config.Log.Info(message, "lease", vpc.LeaseName)
				g.config.Events.Event(sharedLease, corev1.EventTypeNormal, Accepted, message)
			}
			return work(ctx)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// reportRefusal logs why pod network is not running, and repeats that as an event until ctx ends.
func (g *Gate) reportRefusal(ctx context.Context, refusal string) {
	const message = "Berth's annotations on pods would be refused, so it leaves the lease to another controller"
	g.config.Log.Info(message, "lease", vpc.LeaseName, "refusal", refusal)
	wait.UntilWithContext(ctx, func(context.Context) {
		g.config.Events.Event(sharedLease, corev1.EventTypeWarning, Refused, message+": "+refusal)
	}, RepeatInterval)
}

// until calls work with a context that ends when done closes. If work returns nil early, until still waits for done or
// ctx.
func until(ctx context.Context, done <-chan struct{}, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var waiting sync.WaitGroup
	defer waiting.Wait()
	waiting.Go(func() {
		defer cancel()
		select {
		case <-done:
		case <-ctx.Done():
		}
	})
	err := work(ctx)
	if err != nil {
		cancel()
	}
	return err
}
