// Package asg launches and terminates the instances of Auto Scaling groups.
//
// Three facts about Auto Scaling shape it. Sizes are set as absolute values and a termination has no client token, so
// commands resize a group one at a time, in the order in which they asked. A read may show the group as it was some
// seconds ago, even after a newer read, so one that misses a recent change of Berth's is not acted on. And a group
// terminates instances of its own choice when it has too many or its zones are uneven, so Berth suspends those
// processes while it would give the group a reason to.
//
// Each change is recorded in the group's ScalingGroupRestore before it is made.
package asg

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/gauges"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// Config holds a Provider's dependencies.
type Config struct {
	// Client reads from the API server, not from a cache.
	Client client.Client
	// Cloud returns a client for the zone's region, as cloud.Lazy's InZone does.
	Cloud func(ctx context.Context, zone string) (*cloud.Client, error)
	// Hook is the name of Berth's own termination lifecycle hook. Berth completes
	// no other termination hook.
	Hook string
	// Wake, if set, is called when a queue moves, so that waiting commands ask again at once. It must not block.
	Wake func()
}

// Provider implements provider.Provider and provider.Inspector for Auto Scaling
// groups. It caches the journals that it writes, so only the leader may call
// any method but Inspect.
type Provider struct {
	config Config
	// listed is set once Sweep has found the records that an earlier leader left.
	listed atomic.Bool

	mu     sync.Mutex
	groups map[string]*group
}

var (
	_ provider.Provider  = (*Provider)(nil)
	_ provider.Inspector = (*Provider)(nil)
)

// New returns a Provider. It makes no call, and starts no goroutine.
func New(config Config) *Provider {
	if config.Wake == nil {
		config.Wake = func() {}
	}
	return &Provider{config: config, groups: map[string]*group{}}
}

func (p *Provider) group(name, zone string) *group {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.groups[name] == nil {
		p.groups[name] = newGroup(p.config, name, zone)
	}
	return p.groups[name]
}

func (p *Provider) groupOf(machine provider.Machine) *group {
	return p.group(machine.Group, machine.Zone)
}

func (p *Provider) allGroups() []*group {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.groups))
}

// Sweep implements provider.Provider. Its first call lists the ScalingGroupRestores.
func (p *Provider) Sweep(ctx context.Context, running func(provider.Command) bool) error {
	if !p.listed.Load() {
		var stored v1alpha1.ScalingGroupRestoreList
		if err := p.config.Client.List(ctx, &stored); err != nil && !meta.IsNoMatchError(err) {
			return fmt.Errorf("listing ScalingGroupRestores: %w", err)
		}
		for _, object := range stored.Items {
			p.group(object.Spec.Group, object.Spec.Zone).store.inUse.Store(true)
		}
		p.listed.Store(true)
	}
	// Side by side, so that one group's slow calls do not delay the others.
	groups := p.allGroups()
	failures := make([]error, len(groups))
	var sweeping sync.WaitGroup
	for i, g := range groups {
		sweeping.Go(func() { failures[i] = g.sweep(ctx, running) })
	}
	sweeping.Wait()
	return errors.Join(failures...)
}

var unrestoredGauge = prometheus.NewDesc("berth_replacement_unrestored_groups",
	"Auto Scaling groups with a setting that Berth changed, that no replacement needs any more, and that it cannot restore yet.", nil, nil)

// Gauges returns the Provider's gauges, for the leader to export.
func (p *Provider) Gauges() gauges.Set {
	return gauges.Set{Gauges: []*prometheus.Desc{unrestoredGauge}, Read: func(report gauges.Report) {
		var count float64
		for _, g := range p.allGroups() {
			count += gauges.Flag(g.store.overdue.Load())
		}
		report(unrestoredGauge, count)
	}}
}
