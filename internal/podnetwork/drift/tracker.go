// Package drift handles running pods that lack the security groups of their policies. It finds those that have no ENI
// of their own, and package branch reports those whose ENI has the wrong groups. It warns about both kinds. If only a
// new pod can get the right groups, it creates a Surge to replace the pod. The Surges are its only stored state.
package drift

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/metered"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/pkg/worker"
)

// Config is what a Tracker needs.
type Config struct {
	// Cache reads Nodes. Live reads from the API server, and creates Surges and dry runs of pods.
	Cache    client.Reader
	Live     client.Client
	Policies *sgpolicy.Store
	Settings *settings.Source
	Events   *events.Recorder
	// NoSurges, unless empty, says why this process does not run the Surge controller.
	NoSurges string
}

// Ref identifies a pod.
type Ref struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// RefOf returns a pod's Ref.
func RefOf(pod *corev1.Pod) Ref { return Ref{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID} }

// Object returns what an event about the pod refers to.
func (r Ref) Object() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: r.Namespace, Name: r.Name, UID: r.UID}
}

// State is what Berth is doing about a pod.
type State string

// The states.
const (
	// Changing means that its ENI is about to be given the right groups.
	Changing State = "changing"
	// Moving means that a Surge is replacing it, or soon will be.
	Moving State = "moving"
	// Stuck means that it needs a person, or that Berth must try again later.
	Stuck State = "stuck"
)

// Pod is a pod that lacks its groups.
type Pod struct {
	Ref
	// State is empty until a read from the API server has confirmed that the pod lacks its groups.
	State State `json:"state"`
	// Problem is the pod's latest warning.
	cause.Problem
}

// key includes the reason of the pod's warnings, because this package and package branch may each report the same pod.
type key struct {
	Ref
	Reason string
}

type entry struct {
	// move means that only a new pod can have the right groups. If it is false, Berth only warns about the cause.
	move  bool
	cause cause.Problem

	state   State
	warning cause.Problem
	// retry is the current back-off after a failed move.
	retry time.Duration
	// owner is the pod's ReplicaSet. It is set once the pod has a Surge, or is waiting because too many are running.
	// surging means that it has one, and that it counts towards the limits.
	owner   types.UID
	surging bool
}

// Tracker holds the pods that lack their groups. It is safe for concurrent use, and acts only between Attach and Detach.
type Tracker struct {
	config Config
	// limiter slows down the reads and warnings after a change that affects many pods. They would otherwise overflow
	// the event recorder's queue.
	limiter *rate.Limiter

	// inheriting is held while the Surges are listed. Take it before mu.
	inheriting sync.Mutex

	mu      sync.Mutex
	entries map[key]*entry
	// surges counts the unfinished Surges of each ReplicaSet.
	surges map[types.UID]int
	// inherited holds an earlier leader's Surges, by pod UID. It is nil until this leader has listed them.
	inherited map[types.UID]inheritedSurge
	// rejections holds, by the groups joined with commas, why EC2 has lately refused to make an ENI with them.
	rejections *cache.Expiring
	jobs       *worker.Pool[key]
}

const podsPerSecond = 50

// NewTracker returns an empty Tracker.
func NewTracker(config Config) *Tracker {
	return &Tracker{config: config, limiter: rate.NewLimiter(podsPerSecond, podsPerSecond), rejections: cache.NewExpiring(), entries: map[key]*entry{}, surges: map[types.UID]int{}}
}

// Attach adds the tracker's worker pool to a leader's group.
func (t *Tracker) Attach(pools *metered.Group) {
	jobs := metered.AddRequeuing(pools, "drift", metered.BackgroundWorkers, t.reconcile)
	t.mu.Lock()
	t.jobs, t.inherited = jobs, nil
	t.mu.Unlock()
	t.Recheck(func(string) bool { return true })
}

// Detach forgets the pool, and what package branch has reported, which the next leader finds out again.
func (t *Tracker) Detach() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.jobs = nil
	for k, e := range t.entries {
		t.endSurge(e)
		if k.Reason == events.GroupsOutdated {
			t.remove(k)
		}
	}
}

// Recheck queues the tracked pods of some namespaces, to be checked again now.
func (t *Tracker) Recheck(in func(namespace string) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for k, e := range t.entries {
		if in(k.Namespace) && e.state != Changing {
			t.submit(k)
		}
	}
}

// Changing records that a pod's ENI is about to be changed. An earlier problem is still shown until the change
// succeeds.
func (t *Tracker) Changing(pod Ref) {
	t.mu.Lock()
	defer t.mu.Unlock()
	k := key{pod, events.GroupsOutdated}
	if e := t.entries[k]; e == nil || e.cause == NotFollowing {
		t.remove(k)
		t.entries[k] = &entry{state: Changing}
	}
}

// Stuck records why a pod's ENI keeps groups that may be wrong.
func (t *Tracker) Stuck(pod Ref, why cause.Problem) {
	t.report(key{pod, events.GroupsOutdated}, false, why)
}

// Move records why EC2 will not change a pod's ENI, so that the pod must be replaced.
func (t *Tracker) Move(pod Ref, why cause.Problem) {
	t.report(key{pod, events.GroupsOutdated}, true, why)
}

// rejectionTTL is longer than the longest back-off between two attempts to create a stand-in's ENI, so a rejection is
// renewed before it expires.
const rejectionTTL = 90 * time.Second

// Rejected records that EC2 will make no ENI with these groups, so that no stand-in could start with them.
func (t *Tracker) Rejected(groups []string, why cause.Problem) {
	t.rejections.Set(strings.Join(groups, ","), why, rejectionTTL)
}

// Resolved records that a pod's ENI has the right groups, or that the pod has ended.
func (t *Tracker) Resolved(pod Ref) { t.resolve(key{pod, events.GroupsOutdated}) }

func (t *Tracker) report(k key, move bool, why cause.Problem) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[k]; e != nil && e.move == move && e.cause == why {
		return
	}
	t.remove(k)
	t.entries[k] = &entry{move: move, cause: why}
	t.submit(k)
}

func (t *Tracker) resolve(k key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(k)
}

// clearMissingGroups is like resolve, for a pod that is still running. If the pod may have a Surge, it is queued
// instead, so that reconcile deletes the Surge.
func (t *Tracker) clearMissingGroups(k key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.entries[k]; e != nil && e.owner != "" {
		t.submit(k)
	} else {
		t.remove(k)
	}
}

func (t *Tracker) remove(k key) {
	if e := t.entries[k]; e != nil {
		t.endSurge(e)
		delete(t.entries, k)
	}
}

func (t *Tracker) submit(k key) {
	if t.jobs != nil {
		t.jobs.Submit(k)
	}
}

// Pods returns the pods that lack their groups, in the order of their names.
func (t *Tracker) Pods() []Pod {
	t.mu.Lock()
	defer t.mu.Unlock()
	byUID := map[types.UID]Pod{}
	for k, e := range t.entries {
		// If a pod has both problems, show the missing groups. The CNI does not use its ENI, so that ENI's groups do
		// not matter.
		if _, listed := byUID[k.UID]; e.state != "" && (!listed || k.Reason == events.GroupsMissing) {
			byUID[k.UID] = Pod{Ref: k.Ref, State: e.state, Problem: e.warning}
		}
	}
	return slices.SortedFunc(maps.Values(byUID), func(a, b Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

// Counts returns how many pods are in each state.
func (t *Tracker) Counts() map[State]int {
	counts := map[State]int{Changing: 0, Moving: 0, Stuck: 0}
	for _, pod := range t.Pods() {
		counts[pod.State]++
	}
	return counts
}
