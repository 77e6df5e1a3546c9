// Package windows keeps a pool of addresses on each Windows node's primary ENI.
package windows

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/metered"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/pkg/worker"
)

// Config is what a Manager needs.
type Config struct {
	EC2      *cloud.Client
	Settings *settings.Source
	Subnets  *node.FullSubnets
	Log      logr.Logger
	Cooldown time.Duration
}

// Manager holds what the Windows nodes share.
type Manager struct {
	config  Config
	changes *worker.Pool[changeJob]
}

// changeJob makes the one change that a node's ledger has planned.
type changeJob struct {
	Instance string
	provider *provider
}

// NewManager adds its worker pool to the group.
func NewManager(config Config, pools *metered.Group) *Manager {
	m := &Manager{config: config}
	m.changes = metered.Add(pools, "addresses", metered.UrgentWorkers, func(ctx context.Context, job changeJob) error {
		job.provider.change(ctx)
		return nil
	})
	return m
}

// NewProvider returns the provider of a node's addresses.
func (m *Manager) NewProvider(n *node.Node) node.Provider {
	return &provider{config: &m.config, changes: m.changes, node: n, ledger: ledger.NewAddresses()}
}

type provider struct {
	config  *Config
	changes *worker.Pool[changeJob]
	node    *node.Node
	ledger  *ledger.Addresses
	// seen means that EC2 has listed the instance.
	seen bool
}

func (p *provider) Ledger() node.Ledger     { return p.ledger }
func (p *provider) Cooldown() time.Duration { return p.config.Cooldown }
func (p *provider) RetryNow()               { p.ledger.RetryNow() }

func (p *provider) Plan(now time.Time) node.Plan {
	n, current := p.node, p.config.Settings.Current()
	instanceType := n.View.Instance.Type
	c := ledger.AddressConditions{SubnetBits: n.View.Subnet.IPv4.Bits(), Targets: current.WindowsTargets(instanceType), Cooldown: p.config.Cooldown}
	if c.Obstacle, c.Usable = n.Obstacle(); c.Usable {
		if c.Limit, c.Usable = current.AddressLimit(instanceType); c.Usable {
			n.Capacity = c.Targets.Capacity(c.Limit)
		} else {
			c.Obstacle = node.UnknownType(instanceType, settings.AddressLimitPrefix)
		}
		n.Warn(events.Unsupported, c.Obstacle)
	}
	plan := p.ledger.Plan(c, now)
	if plan.Change != nil {
		p.changes.Submit(changeJob{n.InstanceID, p})
	}
	return node.Plan{Plan: plan.Plan, Serving: c.Usable && n.Capacity > 0}
}

// change makes the call that the ledger has planned. A failed call is not repeated, because it has no client token and
// may have taken effect. The ledger reads EC2 and plans again instead.
func (p *provider) change(ctx context.Context) {
	var (
		change  ledger.Change
		taken   bool
		primary cloud.Attached
	)
	n := p.node
	n.Read(func() {
		change, taken = p.ledger.TakeChange()
		primary, _ = n.View.Instance.Primary()
	})
	if !taken {
		return
	}

	var (
		assigned []netip.Prefix
		err      error
		podsWait bool
	)
	if change.Assign > 0 {
		assigned, err = p.config.EC2.Assign(ctx, primary.ID, change.Assign, change.AsPrefixes)
		// A reply may list the node's own address too, which no pod may have and which cannot be unassigned.
		assigned = slices.DeleteFunc(assigned, func(block netip.Prefix) bool { return block == primary.Address })
	} else {
		err = p.config.EC2.Unassign(ctx, primary.ID, change.Unassign)
	}
	n.Update(func() {
		podsWait = p.ledger.Waiting() > 0
		if err == nil {
			p.ledger.Changed(assigned, time.Now())
			n.Warn(events.NoPrefix, cause.Problem{})
			return
		}
		p.ledger.ChangeFailed(events.ProblemOf(err), errors.Is(err, cloud.ErrUncertain), time.Now())
		if errors.Is(err, cloud.ErrNoPrefix) {
			n.Warn(events.NoPrefix, cause.NoPrefix.Because("Subnet %s has no free /28 prefix", primary.Subnet))
		}
	})
	if err != nil && ctx.Err() == nil {
		p.config.Log.Error(err, "Changing a Windows node's addresses", "instance", n.InstanceID)
	}
	if podsWait && errors.Is(err, cloud.ErrSubnetFull) {
		p.config.Subnets.MarkFull(primary.Subnet)
	}
	if err == nil && change.Assign == 0 {
		p.config.Subnets.Freed(primary.Subnet)
	}
}

func (p *provider) Request(_ context.Context, pod *corev1.Pod, _ bool) (ledger.Pod, error) {
	return node.Request(pod, node.Address), nil
}

func (p *provider) Observe(read node.Read, now time.Time) {
	primary, _ := read.Instance.Primary()
	p.ledger.Observe(primary.Blocks, read.Began, now)
	// Read again later, because the first listing may not show the previous controller's last changes yet.
	if !p.seen && read.Instance.ID != "" {
		p.seen = true
		p.ledger.Relist(now.Add(p.config.Cooldown))
	}
}

func (p *provider) Describe(detail *node.Detail) {
	entries := p.ledger.Entries()
	detail.Addresses, detail.Prefixes = describePool(entries, true), describePool(entries, false)
}

func describePool(entries []ledger.Entry[ledger.Address], secondary bool) *node.PoolDetail {
	d := &node.PoolDetail{UsedResources: map[types.UID]node.PoolResource{}, WarmResources: map[string][]node.PoolResource{}}
	for _, e := range entries {
		block := e.Resource.Block
		if fromPrefix := block.IsValid() && !block.IsSingleIP(); fromPrefix == secondary {
			continue
		}
		r := node.PoolResource{GroupID: block.String(), ResourceID: e.Resource.Addr.String()}
		if secondary {
			r.GroupID = r.ResourceID
		}
		switch e.State {
		case ledger.Assigned:
			d.UsedResources[e.Pod] = r
		case ledger.Spare:
			d.WarmResources[r.GroupID] = append(d.WarmResources[r.GroupID], r)
		case ledger.Cooling:
			d.CoolingResources = append(d.CoolingResources, node.CoolingResource{Resource: r, DeletionTimestamp: e.Since})
		}
	}
	return d
}

// A Windows node has no ENIs of Berth's, its pods have no groups, and upstream has no metrics of its patches.

func (*provider) Listing(cloud.Instance) node.Listing                  { return node.Listing{} }
func (*provider) InUse(map[string]bool)                                {}
func (*provider) PodChanged(ledger.Pod)                                {}
func (*provider) Annotated(ledger.PendingAnnotation, time.Time, error) {}
func (*provider) Advertised(node.Spec, int, error)                     {}
func (*provider) Close()                                               {}
