package asg

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// The maximum ages of a cached read of a group.
const (
	// freshRead applies to a read on which a change to the group is based.
	freshRead = 250 * time.Millisecond
	// waitingRead applies while Berth waits for AWS to do something, and
	// restingRead while an instance is simply in service.
	waitingRead = time.Second
	restingRead = 5 * time.Second
)

// group holds all of this process's state for one Auto Scaling group: its
// journal, its queue and its cached reads. Every command on the group shares
// it.
type group struct {
	name, zone string
	ownHook    string
	cloud      func(ctx context.Context, zone string) (*cloud.Client, error)
	cluster    client.Reader
	store      *store
	queue      *queue
	retries    retries

	described  *sharedRead[cloud.Group]
	instances  *sharedRead[instanceRead]
	drifted    *sharedRead[driftRead]
	refreshing *sharedRead[bool]
	activity   *sharedRead[string]
	hooks      *sharedRead[optional[[]cloud.Hook]]
	nodeGroup  *sharedRead[optional[cloud.NodeGroupStatus]]

	mu sync.Mutex
	// changedAt is when Berth last changed the group, and activeAt when anybody was last seen to.
	changedAt, activeAt time.Time
	// missingSince is when reads began to say that there is no such group.
	missingSince time.Time
	nextSweep    time.Time
	observations map[string]*observation
	// protectedFor maps each instance that Protect has finished with to its
	// command. unprotecting holds the instances whose protection is being removed
	// right now.
	protectedFor map[string]provider.Command
	unprotecting map[string]bool
	deferrals    map[place]deferral
}

func newGroup(config Config, name, zone string) *group {
	return &group{
		name: name, zone: zone, ownHook: config.Hook, cloud: config.Cloud, cluster: config.Client,
		store: &store{client: config.Client, spec: v1alpha1.ScalingGroupRestoreSpec{Group: name, Zone: zone}, writing: semaphore.NewWeighted(1)},
		queue: &queue{wake: config.Wake},

		described: newSharedRead[cloud.Group](), instances: newSharedRead[instanceRead](), drifted: newSharedRead[driftRead](),
		refreshing: newSharedRead[bool](), activity: newSharedRead[string](),
		hooks: newSharedRead[optional[[]cloud.Hook]](), nodeGroup: newSharedRead[optional[cloud.NodeGroupStatus]](),

		activeAt: time.Now(), observations: map[string]*observation{}, protectedFor: map[string]provider.Command{},
		unprotecting: map[string]bool{}, deferrals: map[place]deferral{},
	}
}

// readAgeAfter returns how old a cached read may be in a wait that began at
// since. That is a tenth of the wait so far, between least and most, so that
// polling slows down as the wait grows.
func readAgeAfter(since time.Time, least, most time.Duration) time.Duration {
	return min(max(time.Since(since)/10, least), most)
}

// waiting returns how old a read may be while a command waits for the group to do something.
func (g *group) waiting() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return readAgeAfter(g.activeAt, freshRead, waitingRead)
}

// read describes the group. A cached answer is used only if it is within maxAge
// and was read after Berth's last change to the group. A group that has been
// deleted has no Name.
func (g *group) read(ctx context.Context, maxAge time.Duration) (cloud.Group, error) {
	notBefore := time.Now().Add(-maxAge)
	g.mu.Lock()
	if g.changedAt.After(notBefore) {
		notBefore = g.changedAt
	}
	g.mu.Unlock()
	return g.readSince(ctx, notBefore)
}

// readSince describes the group, using a cached answer only if its read began
// at or after notBefore.
func (g *group) readSince(ctx context.Context, notBefore time.Time) (cloud.Group, error) {
	return g.described.get(ctx, notBefore, nil, func(last cloud.Group) (cloud.Group, error) {
		aws, err := g.cloud(ctx, g.zone)
		if err != nil {
			return cloud.Group{}, err
		}
		read, err := aws.Group(ctx, g.name)
		if err != nil && !errors.Is(err, cloud.ErrNotFound) {
			return cloud.Group{}, err
		}
		slices.SortFunc(read.Members, func(a, b cloud.Member) int { return strings.Compare(a.ID, b.ID) })
		g.mu.Lock()
		defer g.mu.Unlock()
		if read.Desired != last.Desired || !reflect.DeepEqual(read.Members, last.Members) {
			g.activeAt = time.Now()
		}
		if read.Name != "" {
			g.missingSince = time.Time{}
		} else if g.missingSince.IsZero() {
			g.missingSince = time.Now()
		}
		return read, nil
	})
}

// deleted reports whether reads have said for long enough that there is no such group.
func (g *group) deleted() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.missingSince.IsZero() && time.Since(g.missingSince) > readLag
}

func (g *group) notShown() string { return "group " + g.name + " does not show the last change yet" }

// call makes a call to AWS that changes the group. Unless the call is known to
// have had no effect, read no longer returns what was cached before it.
func (g *group) call(ctx context.Context, do func(*cloud.Client) error) error {
	aws, err := g.cloud(ctx, g.zone)
	if err != nil {
		return err
	}
	if err = do(aws); !withoutEffect(err) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.changedAt, g.activeAt, g.nextSweep = time.Now(), time.Now(), time.Time{}
	}
	return err
}

// withoutEffect reports whether a call is known to have changed nothing.
func withoutEffect(err error) bool { return err != nil && !errors.Is(err, cloud.ErrUncertain) }

// setSize sets desired capacity or MaxSize. It stores the intent, with the edit
// before, ahead of the call, and the outcome, with the edit after, behind it.
// An error in storing the journal is returned in place of the call's error.
func (g *group) setSize(ctx context.Context, size change, before func(*journal), after func(*journal, error)) error {
	if _, err := g.store.update(ctx, func(j *journal) { before(j); j.intend(size) }); err != nil {
		return err
	}
	outcome := g.call(ctx, func(aws *cloud.Client) error {
		if size.Kind == maxSet {
			return aws.SetMax(ctx, g.name, size.To)
		}
		return aws.SetDesired(ctx, g.name, size.To)
	})
	_, err := g.store.update(ctx, func(j *journal) {
		if after(j, outcome); withoutEffect(outcome) {
			j.retract(size)
		} else {
			j.record(size)
		}
	})
	return cmp.Or(err, outcome)
}

// setMax raises MaxSize or lowers it again.
func (g *group) setMax(ctx context.Context, from, to int32) error {
	return g.setSize(ctx, change{Kind: maxSet, From: from, To: to}, func(j *journal) {
		j.MaxSize = &raisedMax{Original: j.ownersMax(cloud.Group{Max: from}), From: from, To: to}
	}, func(j *journal, outcome error) {
		switch r := j.MaxSize; {
		case r == nil:
			return
		case outcome == nil:
			r.From = to
		case withoutEffect(outcome):
			r.To = from
		}
		if r := j.MaxSize; r.From == r.Original && r.To == r.Original {
			j.MaxSize = nil
		}
	})
}
