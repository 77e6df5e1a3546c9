package podnetwork

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/podnetwork/branch"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/metered"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/windows"
	"github.com/berth-k8s/berth/pkg/worker"
)

// leaderSession holds what pod network builds while this process holds the lease. It is thrown away
// when the lease is lost, and rebuilt from EC2 and pod annotations.
type leaderSession struct {
	network *Network
	// ctx ends when the lease is lost. It is stored because changes arrive from watches that outlive the session.
	ctx   context.Context
	pools *metered.Group

	registry *registry
	reader   *reader
	server   *podServer
	capacity *advertiser
	cniNodes *cniNodeSyncer
	cleaner  *cleaner
	timers   *worker.Pool[nodeJob]
	// providers is the only place that knows which package serves which resource.
	providers map[node.Resource]func(*node.Node) node.Provider

	reported atomic.Pointer[settings.Snapshot]
}

// nodeJob is work on one node. Several pools use this type, and the pool decides what the work is.
type nodeJob struct {
	Instance string
	entry    *entry
}

func newLeaderSession(ctx context.Context, nw *Network) *leaderSession {
	config, pools := nw.config, metered.NewGroup(ctx, nw.config.Log)
	s := &leaderSession{network: nw, ctx: ctx, pools: pools}
	s.server = newPodServer(nw, pools)
	s.registry = newRegistry(s.newEntry, s.server.readPods)
	s.reader = newReader(config.EC2, s.registry, pools)
	s.capacity = newAdvertiser(nw, pools)
	s.cniNodes = newCNINodeSyncer(nw, s.registry, pools)
	s.cleaner = newCleaner(nw, s.registry, s.cniNodes, pools)
	s.timers = metered.Add(pools, "timers", 1, func(_ context.Context, job nodeJob) error {
		job.entry.node.Update(func() {})
		return nil
	})
	subnets := node.NewFullSubnets(s.registry.nodes)
	s.providers = map[node.Resource]func(*node.Node) node.Provider{
		node.BranchENI: branch.NewManager(branch.Config{
			EC2: config.EC2, Policies: config.Policies, Settings: config.Settings, Subnets: subnets, Drift: nw.drift,
			Events: nw.events, Log: config.Log, Tagger: config.Tagger, LivePod: nw.pods.live, HasENIConfigs: nw.eniConfigs.exist,
		}, pools).NewProvider,
		node.Address: windows.NewManager(windows.Config{
			EC2: config.EC2, Settings: config.Settings, Subnets: subnets, Log: config.Log, Cooldown: config.AddressCooldown,
		}, pools).NewProvider,
	}
	return s
}

func (s *leaderSession) newEntry(spec node.Spec) *entry {
	e := &entry{}
	e.node = node.New(spec, node.Config{
		Events: s.network.events, Log: s.network.config.Log, NewProvider: s.providers[spec.Resource],
		Dispatch: func(plan node.Plan) { s.dispatch(e, plan) },
	})
	return e
}

// dispatch starts the work that a node's plan calls for. The node's lock is held.
func (s *leaderSession) dispatch(e *entry, plan node.Plan) {
	if s.ctx.Err() != nil {
		return
	}
	s.server.dispatch(e, plan)
	s.capacity.request(e)
	s.cleaner.request(e)
	if plan.List {
		s.reader.request(e, plan.UrgentRead)
	}
	if !plan.Wake.IsZero() {
		s.timers.SubmitAfter(e.job(), time.Until(plan.Wake))
	}
}

func (s *leaderSession) run(ctx context.Context, stop context.CancelFunc) error {
	s.network.drift.Attach(s.pools)
	defer s.network.drift.Detach()
	// Discard the changes so far, because every pod is about to be matched against the current policies.
	s.network.leaderChanges.Take()
	// The pools start last, so that the first reads of EC2 come in full batches, nodes with waiting pods first.
	err := errors.Join(s.refreshAll(true), s.cniNodes.resumeDeletions(ctx), s.pools.Start())
	if ctx.Err() != nil {
		err = nil
	} else if err != nil {
		stop()
	}
	s.registry.complete.Store(true)
	s.reportSettings()
	s.reportPolicies()
	var background errgroup.Group
	background.Go(func() error {
		// The sweep looks in the nodes' subnets, so those must be known.
		s.reader.waitForFirstReads(ctx)
		return s.cleaner.sweeper.Run(ctx)
	})
	s.followChanges(ctx)
	s.registry.forgetAll()
	s.pools.Wait()
	return errors.Join(err, background.Wait())
}

// followChanges reacts to the changes that concern every node, until ctx ends.
func (s *leaderSession) followChanges(ctx context.Context) {
	relist, remind := time.NewTicker(s.network.config.SweepInterval), time.NewTicker(events.RepeatInterval)
	defer relist.Stop()
	defer remind.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.network.leaderChanges.Signal():
			s.reportPolicies()
			s.rematch(s.network.leaderChanges.Take().Has)
		case <-remind.C:
			s.reportPolicies()
		case <-s.network.eniConfigs.changed:
			if err := s.refreshAll(false); err != nil && ctx.Err() == nil {
				s.network.config.Log.Error(err, "Applying an ENIConfig")
			}
		case now := <-relist.C:
			s.reader.forgetSubnets()
			for _, n := range s.registry.nodes() {
				n.Update(func() { n.Provider.Ledger().Relist(now) })
			}
		}
	}
}

// refresh brings the ledgers under a node name in line with the cache. If adopt is true, an unmanaged node gets a
// ledger too, in case ENIs from an earlier leader are left on it.
func (s *leaderSession) refresh(name string, adopt bool) error {
	return s.registry.refresh(name, adopt, func() (node.Spec, error) {
		object, cni, err := s.cniNodes.observe(s.ctx, name)
		if err != nil || object == nil {
			return node.Spec{}, err
		}
		return node.SpecOf(object, cni, s.network.config.Settings.Current().WindowsIPAM, s.network.eniConfigs.get), nil
	})
}

func (s *leaderSession) refreshAll(adopt bool) error {
	var nodes corev1.NodeList
	err := s.network.config.Client.List(s.ctx, &nodes, client.UnsafeDisableDeepCopy)
	if err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	for i := range nodes.Items {
		err = errors.Join(err, s.refresh(nodes.Items[i].Name, adopt))
	}
	return err
}

// rematch matches the pods of some namespaces against the policies again. It plans every node, even one without such
// pods, because the change may have made some spare ENIs useless.
func (s *leaderSession) rematch(in func(namespace string) bool) {
	for _, e := range s.registry.entries() {
		e.node.Update(func() { s.server.rematch(e, in) })
	}
}

func (s *leaderSession) applySettings() error {
	s.reportSettings()
	// Update every node, even if the settings look unchanged. They may have changed and changed back between two calls,
	// and a node may have planned with the values in between.
	everywhere := func(string) bool { return true }
	s.rematch(everywhere)
	s.network.drift.Recheck(everywhere)
	return s.refreshAll(false)
}

// reportSettings logs, and sends an event for, each problem in the settings that is new since the last call.
func (s *leaderSession) reportSettings() {
	now := s.network.config.Settings.Current()
	before := s.reported.Swap(now)
	for _, problem := range now.Problems {
		if now.ConfigMap != nil && (before == nil || !slices.Contains(before.Problems, problem)) {
			s.network.config.Log.Info("A setting in the ConfigMap is not in force", "problem", problem)
			s.network.events.Warn(now.ConfigMap, events.InvalidSetting, cause.Other.Because("%s", problem))
		}
	}
}

func (s *leaderSession) reportPolicies() {
	for _, p := range s.network.config.Policies.Problems() {
		s.network.events.WarnOnce(p.Policy, events.InvalidPolicy, p.Prefixed("New pods that it may select wait, and running ones keep their groups: "))
	}
}
