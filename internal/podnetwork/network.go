// Package podnetwork gives pods their branch ENIs and Windows addresses.
//
// Package ledger makes the decisions, and this package does the I/O around it. Events from the cluster and replies from
// EC2 are recorded in a node's ledger, and the plan that the ledger returns goes to worker pools. This package holds
// what every node needs. What depends on the operating system is in packages branch and windows, behind node.Provider.
// No lock is held during a call to EC2 or the API server.
package podnetwork

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/pkg/controllers"
)

// Config is what a Network needs.
type Config struct {
	// Client reads from the cache, and Live from the API server. Both must refuse to write unless this process has
	// renewed its leases recently.
	Client, Live client.Client
	// Pods holds what Slim returns.
	Pods     controllers.PodStore
	EC2      *cloud.Client
	Policies *sgpolicy.Store
	Settings *settings.Source
	Events   record.EventRecorder
	Log      logr.Logger

	Tagger          vpc.Tagger
	Version         string
	AddressCooldown time.Duration
	// SweepInterval is how often EC2 is read again in full, and searched for leaks.
	SweepInterval time.Duration
	// NoSurges, unless empty, says why this process does not run the Surge controller.
	NoSurges string
}

// Network is told of changes through PodChanged, NodeChanged and SettingsChanged. It acts on them
// only during Run, which starts by reading the current state.
type Network struct {
	config     Config
	events     *events.Recorder
	pods       podStore
	eniConfigs *ENIConfigs
	drift      *drift.Tracker
	// unchecked holds the pods that the watch has delivered and CheckPods has yet to look at.
	unchecked *podQueue
	// The leader session and CheckPods each have their own subscription to changes of the policies.
	leaderChanges, scanChanges *sgpolicy.Changes
	session                    atomic.Pointer[leaderSession]
}

// New returns a Network that waits for Run and CheckPods.
func New(config Config) *Network {
	recorder := events.NewRecorder(config.Events)
	return &Network{
		config: config, events: recorder, pods: podStore{config.Pods}, eniConfigs: newENIConfigs(), unchecked: newPodQueue(),
		leaderChanges: config.Policies.Subscribe(), scanChanges: config.Policies.Subscribe(),
		drift: drift.NewTracker(drift.Config{
			Cache: config.Client, Live: config.Live, Policies: config.Policies, Settings: config.Settings, Events: recorder, NoSurges: config.NoSurges,
		}),
	}
}

// Run serves pods until ctx ends, and returns once all its work has stopped.
// Pods must already be filled. Each Run starts from nothing, because another
// controller may have been in charge since the last.
func (nw *Network) Run(ctx context.Context) error {
	if !allClosed(ctx, nw.config.Policies.Synced(), nw.config.Settings.Loaded(), nw.eniConfigs.synced) {
		return nil
	}
	ctx, stop := context.WithCancel(logr.NewContext(ctx, nw.config.Log))
	defer stop()
	s := newLeaderSession(ctx, nw)
	nw.session.Store(s)
	defer nw.session.Store(nil)
	nw.config.Log.Info("Pod network is in charge")
	return s.run(ctx, stop)
}

// CheckPods warns about pods that need an ENI or an address but did not request one, for example because they missed
// the webhook. It empties the queue that Slim fills, so it must run for as long as Slim is being called.
func (nw *Network) CheckPods(ctx context.Context) error {
	if !allClosed(ctx, nw.config.Policies.Synced(), nw.config.Settings.Loaded()) {
		return nil
	}
	ctx = logr.NewContext(ctx, nw.config.Log)
	// Discard the changes so far, because every pod is about to be checked against the current policies.
	nw.scanChanges.Take()
	var scanning sync.WaitGroup
	defer scanning.Wait()
	scanning.Go(func() { nw.drift.Scan(ctx, nw.scanChanges) })
	for pod := range nw.unchecked.all(ctx) {
		nw.drift.Check(ctx, pod)
		nw.explainPending(ctx, pod)
	}
	return nil
}

func allClosed(ctx context.Context, channels ...<-chan struct{}) bool {
	for _, closed := range channels {
		select {
		case <-closed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// NodeChanged brings a node's ledger in line with the cached Node and CNINode, which may have been deleted.
func (nw *Network) NodeChanged(_ context.Context, name string) error {
	if s := nw.session.Load(); s != nil {
		return s.refresh(name, false)
	}
	return nil
}

// SettingsChanged reloads the settings and applies them to every node.
func (nw *Network) SettingsChanged(ctx context.Context) error {
	if err := nw.config.Settings.Reload(ctx); err != nil {
		return err
	}
	if s := nw.session.Load(); s != nil {
		return s.applySettings()
	}
	return nil
}

// ENIConfigs returns the handler that must be fed the cluster's ENIConfigs.
func (nw *Network) ENIConfigs() *ENIConfigs { return nw.eniConfigs }
