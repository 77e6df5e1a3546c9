package policy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/kube/pods"
)

const (
	// At most samplesPerSecond nodes have their pods listed, in bursts of sampleBurst.
	samplesPerSecond = 10
	sampleBurst      = 50
	// A node's pods are listed samplesPerEmptyFor times within the policy's
	// emptyFor, but at most once a second.
	samplesPerEmptyFor = 4
)

// emptyFacts says, by node name, since when a node has been empty, or why that is not known.
type emptyFacts struct {
	since map[string]time.Time
	errs  map[string]error
}

// emptyTracker finds empty nodes by listing their pods from time to time. Its
// state is lost in a restart, which can only delay a retirement.
type emptyTracker struct {
	samples map[types.UID]podSample
	owners  owners
	limit   *rate.Limiter
	next    time.Time
}

// podSample is the result of the last listing of a node's pods. emptySince is
// zero unless the node was empty.
type podSample struct {
	at, emptySince time.Time
	err            error
}

// findEmptyNodes lists the pods of the nodes whose sample is out of date, the
// oldest first and within the rate limit. It returns since when each empty node
// has been empty.
func (c *Controller) findEmptyNodes(ctx context.Context, snap *snapshot) emptyFacts {
	tracker, now := &c.emptyTracker, c.now()
	if tracker.limit == nil {
		tracker.limit, tracker.owners = rate.NewLimiter(samplesPerSecond, sampleBurst), owners{}
	}
	tracker.owners.forgetOld(now)
	var watched []*corev1.Node
	samples, every := map[types.UID]podSample{}, map[types.UID]time.Duration{}
	for _, node := range snap.nodes {
		if interval := sampleInterval(snap, node, c.refresh()); interval > 0 {
			watched, samples[node.UID], every[node.UID] = append(watched, node), tracker.samples[node.UID], interval
		}
	}
	slices.SortStableFunc(watched, func(a, b *corev1.Node) int { return samples[a.UID].at.Compare(samples[b.UID].at) })

	facts := emptyFacts{since: map[string]time.Time{}, errs: map[string]error{}}
	next := wakeTime{now: now}
	for _, node := range watched {
		l := samples[node.UID]
		if !now.Before(l.at.Add(every[node.UID])) {
			if tracker.limit.AllowN(now, 1) {
				// Read from the API server's watch cache, which is indexed by node.
				// That can lag, so stillEmpty checks again before a node is retired.
				l = c.samplePods(ctx, node, l, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
				samples[node.UID] = l
			} else {
				next.set(now.Add(sampleBurst / samplesPerSecond * time.Second))
			}
		}
		next.set(l.at.Add(every[node.UID]))
		if facts.errs[node.Name] = l.err; !l.emptySince.IsZero() {
			facts.since[node.Name] = l.emptySince
		}
	}
	tracker.samples, tracker.next = samples, next.at
	return facts
}

// sampleInterval returns how often to list the node's pods, or 0 if no policy cares.
func sampleInterval(snap *snapshot, node *corev1.Node, longest time.Duration) time.Duration {
	var interval time.Duration
	for _, p := range snap.policies {
		if p.Spec.EmptyFor != nil && snap.free(node) && p.selects(node) {
			interval = min(longest, max(p.Spec.EmptyFor.Duration/samplesPerEmptyFor, time.Second))
			longest = interval
		}
	}
	return interval
}

// stillEmpty confirms, by consistent reads of the pods and their owners, that nothing has run on the node since the given time.
func (c *Controller) stillEmpty(ctx context.Context, node *corev1.Node, since time.Time) (bool, error) {
	clear(c.emptyTracker.owners)
	l := c.samplePods(ctx, node, c.emptyTracker.samples[node.UID], &client.ListOptions{})
	c.emptyTracker.samples[node.UID] = l
	return l.emptySince.Equal(since), l.err
}

// samplePods lists a node's pods and works out since when the node has been
// empty. The list needs no paging, since a node holds few pods.
func (c *Controller) samplePods(ctx context.Context, node *corev1.Node, last podSample, opts *client.ListOptions) podSample {
	var list corev1.PodList
	if err := c.Live.List(ctx, &list, opts, client.MatchingFields{"spec.nodeName": node.Name}); err != nil {
		return podSample{at: c.now(), err: fmt.Errorf("listing the pods of node %s: %w", node.Name, err)}
	}
	now := c.now()
	var counted []*corev1.Pod
	for i := range list.Items {
		pod := &list.Items[i]
		ofWorkload, err := c.emptyTracker.owners.ofWorkload(ctx, c.Live, pod, now)
		if err != nil {
			return podSample{at: now, err: err}
		}
		if !ofWorkload && !pods.BelongsToNode(pod) {
			counted = append(counted, pod)
		}
	}
	return podSample{at: now, emptySince: emptySince(counted, last.emptySince, now)}
}

// emptySince returns since when a node has been empty, or zero if it is not.
// counted holds its pods other than DaemonSet, Workload and static pods, and
// since is the previous answer. A pod that started and finished between two
// samples restarts the clock.
func emptySince(counted []*corev1.Pod, since, now time.Time) time.Time {
	if since.IsZero() {
		since = now
	}
	for _, pod := range counted {
		if !pods.Finished(pod) {
			return time.Time{}
		}
		if lastActive(pod).After(since) && !lastActive(pod).After(now) {
			since = lastActive(pod)
		}
	}
	return since
}

func lastActive(pod *corev1.Pod) time.Time {
	last := pod.CreationTimestamp.Time
	for _, status := range pod.Status.ContainerStatuses {
		if ended := status.State.Terminated; ended != nil && ended.FinishedAt.After(last) {
			last = ended.FinishedAt.Time
		}
	}
	return last
}
