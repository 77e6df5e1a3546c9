// Package replacement runs NodeReplacements.
//
// The reconciler admits a NodeReplacement, and starts a command for each of its nodes in turn. A command runs in an
// orchestration.Queue. The package machine decides each of its steps, and this package carries them out, keeping
// the machine's state in the NodeReplacement's status so that a new leader can go on.
package replacement

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/kube/watchdog"
	"github.com/berth-k8s/berth/internal/replacement/drain"
	"github.com/berth-k8s/berth/internal/replacement/journal"
	"github.com/berth-k8s/berth/internal/replacement/machine"
	"github.com/berth-k8s/berth/internal/replacement/provider"
	"github.com/berth-k8s/berth/internal/replacement/provider/asg"
	"github.com/berth-k8s/berth/internal/replacement/provider/karpenter"
	"github.com/berth-k8s/berth/pkg/orchestration"
)

// Config is what a Controller needs. Every write through it must be fenced by the caller.
type Config struct {
	// Client reads from the API server, and Cache reads Nodes and NodeReplacements from the manager's cache.
	Client client.Client
	Cache  client.Reader
	State  *state.Watcher
	Groups *asg.Provider
	Claims *karpenter.Provider
	// Evict makes one attempt, and does not wait out a refusal.
	Evict    func(context.Context, *policyv1.Eviction) error
	Events   record.EventRecorder
	Log      logr.Logger
	Watchdog *watchdog.Watchdog
	// Prepare, if set, has network resources made ready on a node for pods like
	// these, and reports whether they are. It does not block.
	Prepare func(ctx context.Context, node string, expected []*corev1.Pod) bool
	// DeadAfter is how long a node or a pod must have been unready before Berth stops counting
	// on it, and how long past its deletion time a pod on a dead node is waited for.
	DeadAfter time.Duration
	// SettlingTime is the least time from tainting a node to the last look at its pods.
	SettlingTime time.Duration
	// ScheduledEventLead is how long before a scheduled event its node is drained, whatever would block that.
	ScheduledEventLead time.Duration
	// KeepWatching keeps the cluster's state watched while nothing runs, since a Spot warning leaves no time to list every pod.
	KeepWatching bool
	// Policies, if set, decide when a node is replaced for a notice that leaves time.
	Policies Policies
}

// Policies answers for the ReplacementPolicies that select a node.
type Policies interface {
	// Holds says why they would not replace the node now, or returns "" and reserves a place in their budgets.
	Holds(context.Context, *corev1.Node) (why string, err error)
	// Options returns their time-outs, checks and consents.
	Options(context.Context, *corev1.Node) (v1alpha1.ReplacementOptions, error)
}

// Controller starts each node's command when its turn comes, and concludes the replacement after the last.
type Controller struct {
	config   Config
	journals journal.Reader
	queue    *orchestration.Queue
	// restored is closed once every command of the last leader is back.
	restored chan struct{}
	sweepNow chan struct{}

	turns       drain.Turns
	statusLocks keymutex.KeyMutex
	// startLocks, by node, make looking for a command on a node and starting one a single step.
	startLocks keymutex.KeyMutex
	notices    notices
	// takeLock makes looking for a node's holder and taking the node one step.
	takeLock sync.Mutex

	mu       sync.Mutex
	commands map[provider.Command]*command
}

const (
	// workers is how many preflights can run at once.
	workers      = 20
	lockStripes  = 64
	maxRetryWait = 10 * time.Second
	// requesterPrefix and a NodeReplacement's name make the requester of its Surges.
	requesterPrefix = "nodereplacement/"
)

// New returns a Controller that waits for SetupWithManager.
func New(config Config) *Controller {
	c := &Controller{
		config: config, journals: journal.Reader{Client: config.Client, Groups: config.Groups, Evict: config.Evict},
		restored: make(chan struct{}), sweepNow: make(chan struct{}, 1),
		statusLocks: keymutex.NewHashed(lockStripes), startLocks: keymutex.NewHashed(lockStripes), commands: map[provider.Command]*command{},
	}
	c.queue = orchestration.NewQueue(config.Client, nil, steps{c}, nil, steps{c})
	config.State.WatchForDrains()
	config.State.OnChange(c.changed)
	return c
}

// SetupWithManager runs the controller while the manager leads.
func (c *Controller) SetupWithManager(ctx context.Context, mgr manager.Manager) error {
	_, noReplacements := mgr.GetCache().GetInformer(ctx, &v1alpha1.NodeReplacement{})
	_, noNodes := mgr.GetCache().GetInformer(ctx, &corev1.Node{})
	return errors.Join(noReplacements, noNodes,
		mgr.Add(manager.RunnableFunc(c.lead)),
		builder.ControllerManagedBy(mgr).Named("nodereplacement").For(&v1alpha1.NodeReplacement{}, builder.WithPredicates(needsReconciling)).
			WithOptions(controller.Options{
				MaxConcurrentReconciles: workers,
				RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, maxRetryWait),
			}).Complete(reconcile.Func(c.reconcile)))
}

func (c *Controller) lead(ctx context.Context) error {
	c.restore(ctx)
	// The first sweep takes over what an earlier version left on pods and nodes, so it comes before any command.
	busy := c.sweepCluster(ctx)
	close(c.restored)
	defer c.gauges(ctx).Export(ctx)()
	defer c.config.Groups.Gauges().Export(ctx)()
	var sweeps sync.WaitGroup
	defer sweeps.Wait()
	sweeps.Go(func() { c.sweepClusterUntil(ctx, busy) })
	sweeps.Go(func() { c.sweepProvidersUntil(ctx) })
	if c.config.KeepWatching {
		sweeps.Go(func() { c.keepWatching(ctx) })
	}
	return c.queue.Start(logr.NewContext(ctx, c.config.Log))
}

func (c *Controller) keepWatching(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		_, err := c.config.State.Get(ctx)
		c.logError(ctx, err, "Watching the cluster, to be ready for an interruption")
	}, time.Minute)
}

// restore brings back the last leader's commands. None runs until all are back, since they share their groups.
func (c *Controller) restore(ctx context.Context) {
	var all v1alpha1.NodeReplacementList
	_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) { // It fails only when ctx ends.
		err := c.config.Client.List(ctx, &all)
		c.logError(ctx, err, "Listing the replacements to resume")
		return err == nil, nil
	})
	for i := range all.Items {
		c.logError(ctx, c.syncCommands(ctx, &all.Items[i]), "Resuming replacement "+all.Items[i].Name)
	}
	for _, cmd := range c.allCommands() {
		c.logError(ctx, cmd.finishMigration(ctx), "Resuming replacement "+cmd.nr.Name)
	}
}

func (c *Controller) logError(ctx context.Context, err error, doing string) {
	if err != nil && ctx.Err() == nil {
		c.config.Log.Error(err, doing)
	}
}

// syncCommands gives each of a replacement's nodes in flight a command, and forgets the commands that have ended.
func (c *Controller) syncCommands(ctx context.Context, nr *v1alpha1.NodeReplacement) (err error) {
	running := map[string]*command{}
	for _, cmd := range c.allCommands() {
		if cmd.nr.UID == nr.UID {
			running[cmd.entry] = cmd
		}
	}
	for _, n := range nr.Status.Nodes {
		switch cmd := running[n.Name]; {
		case cmd != nil && n.Phase.Finished():
			// The queue ends the command by itself, once the step that wrote this has returned.
			c.forget(cmd)
		case cmd == nil && inFlight(n):
			err = errors.Join(err, c.resume(ctx, nr, n))
		case cmd != nil && cmd.follow(nr):
			c.queue.Wake(cmd.queued)
		}
	}
	return err
}

func (c *Controller) resume(ctx context.Context, nr *v1alpha1.NodeReplacement, n v1alpha1.NodeProgress) error {
	opened, err := c.journals.Open(nr.Spec, n, c.limits(nr.Spec), time.Now())
	if errors.Is(err, journal.ErrUnreadable) {
		return c.abandon(ctx, nr, n.Name, err)
	}
	if err != nil {
		return fmt.Errorf("node %s: %w", n.Name, err)
	}
	cmd := c.newCommand(nr, n, opened)
	cmd.follow(nr)
	c.mu.Lock()
	c.commands[opened.State.Command] = cmd
	c.mu.Unlock()
	if err := c.queue.Add(cmd.queued); err != nil {
		c.forget(cmd)
		return fmt.Errorf("starting on node %s: %w", n.Name, err)
	}
	return nil
}

func (c *Controller) command(id provider.Command) *command {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.commands[id]
}

func (c *Controller) allCommands() []*command {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.commands))
}

// holderOf returns the command that is working on a node, and would answer a notice about it, or nil.
func (c *Controller) holderOf(node *corev1.Node) *command {
	for _, cmd := range c.allCommands() {
		s := cmd.stored.Load()
		if !s.Phase.Finished() && slices.ContainsFunc(s.Refs(), func(ref machine.Ref) bool { return isNodeOf(node, s.Node(ref).Machine) && s.Adopts(ref) }) {
			return cmd
		}
	}
	return nil
}

func (c *Controller) lockStart(node string) (unlock func()) {
	c.startLocks.LockKey(node)
	return func() { _ = c.startLocks.UnlockKey(node) } // It never fails.
}

func (c *Controller) forget(cmd *command) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.commands, cmd.stored.Load().Command)
	for _, d := range cmd.drains {
		d.Close()
	}
}

func (c *Controller) announce(nr *v1alpha1.NodeReplacement, n v1alpha1.NodeProgress) {
	kind, message := corev1.EventTypeNormal, "Node "+n.Name
	if n.Phase.Finished() || n.Phase == v1alpha1.PhaseRollingBack {
		message += ": " + n.Message
	}
	if n.Phase == v1alpha1.PhaseFailed || n.Phase == v1alpha1.PhaseRollingBack {
		kind = corev1.EventTypeWarning
	}
	c.config.Log.Info("A node's replacement has moved on", "replacement", nr.Name, "node", n.Name, "phase", n.Phase, "message", message)
	c.config.Events.Event(nr, kind, string(n.Phase), message)
}
