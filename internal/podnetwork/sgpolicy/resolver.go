package sgpolicy

import (
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/sleep"
)

// ListGroups returns the security groups of the VPC.
type ListGroups func(context.Context) ([]cloud.SecurityGroup, error)

// Resolve asks EC2 which security groups the names and tags in the policies refer to. It reports whether each refers to
// exactly one. If EC2 cannot be read, the earlier answers are kept.
func (s *Store) Resolve(ctx context.Context, list ListGroups) (resolved bool, err error) {
	lookUps := map[groupRef]lookUp{}
	s.mu.RLock()
	for r := range s.allRules {
		for _, ref := range r.refs {
			if ref.id == "" {
				lookUps[ref] = s.lookUps[ref]
			}
		}
	}
	s.mu.RUnlock()

	var groups []cloud.SecurityGroup
	if len(lookUps) > 0 {
		groups, err = list(ctx)
	}
	resolved = true
	for ref, last := range lookUps {
		if err == nil {
			lookUps[ref] = ref.find(groups)
		} else if last.id == "" {
			lookUps[ref] = lookUp{problem: cause.GroupLookUpFailed.Because("the security group with %s cannot be looked up: %v", ref, err)}
		}
		resolved = resolved && lookUps[ref].id != ""
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.lookUps = lookUps
	for _, r := range slices.Collect(s.allRules) {
		if now := r.resolved(lookUps); now.problem != r.problem || !slices.Equal(now.groups, r.groups) {
			s.put(now)
		}
	}
	return resolved, err
}

const (
	// A name is looked up again this often, and sooner while pods may be waiting for its group to be created.
	resolveInterval, unresolvedInterval = time.Minute, 10 * time.Second
	// resolveGap is the least time between two look-ups, so that a burst of new policies shares one call.
	resolveGap = time.Second
)

// Resolver is a manager runnable that keeps a Store's names and tags resolved.
type Resolver struct {
	Store *Store
	List  ListGroups
}

// NeedLeaderElection is false, because every replica's webhook gives Fargate pods their groups.
func (Resolver) NeedLeaderElection() bool { return false }

// Start resolves until ctx ends.
func (r Resolver) Start(ctx context.Context) error {
	for next := resolveInterval; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-r.Store.unresolved:
		case <-time.After(next):
		}
		resolved, err := r.Store.Resolve(ctx, r.List)
		if err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Looking up the security groups that policies name")
		}
		if next = resolveInterval; !resolved {
			next = unresolvedInterval
		}
		_ = sleep.For(ctx, resolveGap) // The loop checks ctx next.
	}
}
