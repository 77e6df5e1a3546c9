// Package branch gives a Linux node its trunk ENI, and its pods their branch ENIs with the groups of their policies.
package branch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/metered"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/pkg/worker"
)

// Config is what a Manager needs.
type Config struct {
	EC2      *cloud.Client
	Policies *sgpolicy.Store
	Settings *settings.Source
	Subnets  *node.FullSubnets
	Drift    *drift.Tracker
	Events   *events.Recorder
	Log      logr.Logger
	Tagger   vpc.Tagger
	// LivePod returns a pod from the store, or nil if it is terminating or has ended.
	LivePod func(drift.Ref) *corev1.Pod
	// HasENIConfigs reports whether the cluster has any.
	HasENIConfigs func() bool
}

const spareWorkers = 16

// Manager holds what the Linux nodes share.
type Manager struct {
	config Config

	// A pod or a new node waits for these.
	trunks        *worker.Pool[trunkJob]
	podBuilds     *worker.Pool[podJob]
	urgentDeletes *worker.Pool[eniJob]
	// Nothing waits for these.
	spareBuilds               *worker.Pool[spareJob]
	deletes, tags             *worker.Pool[eniJob]
	groupChecks, groupChanges *worker.Pool[podJob]

	// These count the unfinished builds of all nodes.
	buildsForPods, buildsForSpares atomic.Int64
	rejections                     rejections
}

// Each job holds the provider that it is for. Its exported fields are what the log shows if it fails.
type (
	trunkJob struct {
		Instance string
		provider *provider
	}
	podJob struct {
		Pod      drift.Ref
		provider *provider
	}
	spareJob struct {
		ClientToken string
		provider    *provider
	}
	eniJob struct {
		ENI      string
		provider *provider
	}
)

// NewManager adds its worker pools to the group.
func NewManager(config Config, pools *metered.Group) *Manager {
	deleteBranch := func(ctx context.Context, job eniJob) error { return job.provider.deleteBranch(ctx, job.ENI) }
	return &Manager{
		config: config, rejections: rejections{byGroups: map[string]ledger.Backoff{}},
		trunks: metered.Add(pools, "trunks", metered.UrgentWorkers, func(ctx context.Context, job trunkJob) error {
			job.provider.setUpTrunk(ctx)
			return nil
		}),
		podBuilds: metered.Add(pools, "pod-branches", metered.UrgentWorkers, func(ctx context.Context, job podJob) error {
			return job.provider.buildForPod(ctx, job.Pod.UID)
		}),
		spareBuilds: metered.Add(pools, "spare-branches", spareWorkers, func(ctx context.Context, job spareJob) error {
			return job.provider.buildSpare(ctx, job.ClientToken)
		}),
		urgentDeletes: metered.Add(pools, "urgent-deletes", metered.UrgentWorkers, deleteBranch),
		deletes:       metered.Add(pools, "deletes", metered.BackgroundWorkers, deleteBranch),
		tags: metered.Add(pools, "pod-tags", metered.BackgroundWorkers, func(ctx context.Context, job eniJob) error {
			return job.provider.writePodTags(ctx, job.ENI)
		}),
		groupChecks: metered.AddRequeuing(pools, "group-checks", metered.BackgroundWorkers, func(ctx context.Context, job podJob) (time.Duration, error) {
			return job.provider.checkGroups(ctx, job.Pod)
		}),
		groupChanges: metered.AddRequeuing(pools, "group-changes", metered.BackgroundWorkers, func(ctx context.Context, job podJob) (time.Duration, error) {
			return job.provider.changeGroups(ctx, job.Pod)
		}),
	}
}

// NewProvider returns the provider of a node's branch ENIs.
func (m *Manager) NewProvider(n *node.Node) node.Provider {
	return &provider{
		manager: m, config: &m.config, node: n, ledger: ledger.NewBranches(uuid.NewString),
		cooldown: m.config.Settings.Current().BranchCooldown, unselectedAt: map[types.UID]time.Time{},
	}
}

// spareTokens is how many more branches EC2's rate limit allows now, after those that pods are waiting for.
func (m *Manager) spareTokens() int {
	return m.config.EC2.BranchHeadroom() - int(m.buildsForPods.Load())
}
