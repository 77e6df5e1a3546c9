package sandbox

import (
	"context"
	"fmt"
	"io/fs"
	"slices"

	"github.com/go-logr/logr"

	"github.com/berth-k8s/berth/internal/sandbox/karpenter"
)

const karpenterUser = "system:serviceaccount:kube-system:karpenter"

func (o Options) playsKarpenter() bool { return o.Karpenter || o.KarpenterNodes > 0 }

func (o Options) karpenterCRDs() fs.FS {
	if !o.playsKarpenter() {
		return nil
	}
	return karpenter.CRDs
}

func (s *Sandbox) startKarpenter(options Options) error {
	if !options.playsKarpenter() {
		return nil
	}
	access, err := s.As(karpenterUser, Masters)
	if err != nil {
		return err
	}
	player := karpenter.New(karpenter.Options{
		Client: access.Client, Claims: s.machines.claims.GetStore(), Pools: s.machines.pools.GetStore(), Nodes: s.watches.nodes.GetStore(),
		AWS: s.AWS, Subnets: s.VPC.Subnets, SecurityGroups: []string{s.VPC.NodeGroup}, Tags: clusterTags(),
		Log: logr.FromContextOrDiscard(s.ctx).WithName("karpenter"),
	})
	s.machines.karpenter = player
	s.tasks.Go(func() { player.Run(s.ctx) })
	return nil
}

// FailClaimLaunches has Karpenter report this error for each claim of a pool, and launch none.
func (s *Sandbox) FailClaimLaunches(pool string, failure karpenter.LaunchError) (restore func()) {
	return s.machines.karpenter.FailLaunches(pool, failure)
}

// addFirstClaims creates the default NodePool and count NodeClaims, spread over
// the zones, and waits until they are initialized. It does nothing unless the
// sandbox simulates Karpenter.
func (s *Sandbox) addFirstClaims(ctx context.Context, count int) error {
	if s.machines.karpenter == nil {
		return nil
	}
	pool := karpenter.NewPool(karpenter.DefaultPool)
	if err := s.Client.Create(ctx, pool); err != nil {
		return fmt.Errorf("create the default NodePool: %w", err)
	}
	var pending []string
	for i := range count {
		claim := karpenter.NewClaim(pool, fmt.Sprintf("%s-%d", pool.GetName(), i+1), s.VPC.Subnets[i%len(s.VPC.Subnets)].Zone)
		if err := s.Client.Create(ctx, claim); err != nil {
			return fmt.Errorf("create NodeClaim %s: %w", claim.GetName(), err)
		}
		pending = append(pending, claim.GetName())
	}
	return s.await(ctx, func() error {
		if pending = slices.DeleteFunc(pending, s.machines.karpenter.Initialized); len(pending) > 0 {
			return fmt.Errorf("%d of %d NodeClaims, %s among them, are not initialized", len(pending), count, pending[0])
		}
		return nil
	})
}
