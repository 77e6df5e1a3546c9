package podnetwork

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/branch"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/metered"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/internal/sleep"
)

type urgency int

const (
	notAsked urgency = iota
	routine
	// urgent is for a node on which a pod waits.
	urgent
)

// reader does all reading of instances and their ENIs from EC2. It reads nodes in batches, so the number of calls grows
// with the pages of results rather than with the nodes.
type reader struct {
	ec2      *cloud.Client
	registry *registry
	batchers map[urgency]*batcher

	mu sync.Mutex
	// subnets holds those that have been described since the last full read.
	subnets map[string]cloud.Subnet
}

func newReader(ec2 *cloud.Client, registry *registry, pools *metered.Group) *reader {
	r := &reader{ec2: ec2, registry: registry, subnets: map[string]cloud.Subnet{}}
	r.batchers = map[urgency]*batcher{
		routine: newBatcher(pools, "reads", 400*time.Millisecond, func(ctx context.Context, entries []*entry) error { return r.readBatch(ctx, entries, routine) }),
		urgent:  newBatcher(pools, "urgent-reads", 20*time.Millisecond, func(ctx context.Context, entries []*entry) error { return r.readBatch(ctx, entries, urgent) }),
	}
	return r
}

// request queues a read of EC2 for a node. The node's lock is held.
func (r *reader) request(e *entry, isUrgent bool) {
	level := routine
	if isUrgent || e.podsUnmatched || e.node.Provider.Ledger().Waiting() > 0 {
		level = urgent
	}
	if level > e.readUrgency {
		e.readUrgency = level
		r.batchers[level].add(e)
	}
}

const firstReadsPoll = 500 * time.Millisecond

// waitForFirstReads returns once every node in the registry has been read, or ctx has ended.
func (r *reader) waitForFirstReads(ctx context.Context) {
	for _, n := range r.registry.nodes() {
		for {
			unread := false
			if n.Read(func() { unread = n.View.ReadAt.IsZero() }); !unread {
				break
			}
			if sleep.For(ctx, firstReadsPoll) != nil {
				return
			}
		}
	}
}

// reading is one read of EC2 for a batch of nodes.
type reading struct {
	began     time.Time
	instances map[string]cloud.Instance
	// subnets has an entry for each that was looked for.
	subnets map[string]cloud.Subnet
	// branches is by instance id.
	branches map[string][]cloud.Interface
	wholeVPC bool
}

func (r *reader) readBatch(ctx context.Context, batch []*entry, level urgency) error {
	var entries []*entry
	for _, e := range batch {
		e.node.Read(func() {
			// A more urgent read may have overtaken this one.
			if e.readUrgency != notAsked {
				entries = append(entries, e)
			}
		})
	}
	result, err := r.read(ctx, entries, level)
	if err != nil {
		branch.CountReadFailure()
	}
	for _, e := range entries {
		n := e.node
		n.Update(func() {
			if err != nil {
				n.View.Failure = events.ProblemOf(err).Prefixed("EC2 cannot be read: ")
			} else if !result.began.Before(n.View.ReadAt) {
				e.readUrgency, e.podsUnmatched = notAsked, false
				n.Observe(node.Read{
					Began: result.began, Instance: result.instances[n.InstanceID], Branches: result.branches[n.InstanceID], WholeVPC: result.wholeVPC,
				}, result.subnets, time.Now())
			}
		})
	}
	return err
}

func (r *reader) read(ctx context.Context, entries []*entry, level urgency) (result reading, err error) {
	result = reading{began: time.Now(), branches: map[string][]cloud.Interface{}}
	ids := make([]string, len(entries))
	for i, e := range entries {
		ids[i] = e.node.InstanceID
	}
	if result.instances, err = r.ec2.Instances(ctx, ids); err != nil {
		return result, err
	}

	toDescribe, toList, instanceOf := sets.New[string](), sets.New[string](), map[string]string{}
	for _, e := range entries {
		n := e.node
		n.Read(func() {
			instance := result.instances[n.InstanceID]
			toDescribe.Insert(n.SubnetsToDescribe(instance)...)
			if listing := n.Provider.Listing(instance); listing.Trunk != "" {
				instanceOf[listing.Trunk] = n.InstanceID
				toList.Insert(listing.Subnets...)
				result.wholeVPC = result.wholeVPC || listing.SearchVPC && level == routine
			}
		})
	}
	if result.subnets, err = r.describeSubnets(ctx, toDescribe); err != nil {
		return result, err
	}
	query := cloud.InterfaceQuery{Tag: vpc.TrunkTag, Values: slices.Sorted(maps.Keys(instanceOf)), Also: map[string][]string{vpc.OwnerTag: {vpc.OwnerController}}}
	query.Urgent = level == urgent
	if !result.wholeVPC {
		query.Subnets = sets.List(toList)
	}
	enis, err := r.ec2.Interfaces(ctx, query)
	for _, eni := range enis {
		id := instanceOf[eni.Tags[vpc.TrunkTag]]
		result.branches[id] = append(result.branches[id], eni)
	}
	return result, err
}

// describeSubnets calls EC2 only for the subnets that are not cached yet.
func (r *reader) describeSubnets(ctx context.Context, ids sets.Set[string]) (map[string]cloud.Subnet, error) {
	subnets := map[string]cloud.Subnet{}
	r.mu.Lock()
	for id := range ids {
		subnets[id] = r.subnets[id]
	}
	r.mu.Unlock()
	found, err := r.ec2.Subnets(ctx, slices.DeleteFunc(sets.List(ids), func(id string) bool { return subnets[id].ID != "" }))
	if err != nil {
		return nil, err
	}
	maps.Copy(subnets, found)
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.Copy(r.subnets, found)
	return subnets, nil
}

func (r *reader) forgetSubnets() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.subnets)
}
