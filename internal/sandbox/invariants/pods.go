package invariants

import (
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// pod is what has been observed of one UID. Its slices are only appended to, so a copy is a snapshot.
type pod struct {
	uid                   types.UID
	namespace, name, node string
	revision              uint64
	created               time.Time
	// liveAt is the latest time at which the pod is proved not to have ended.
	liveAt time.Time
	ended  bool
	// subjectToPolicies is the result of isSubjectToPolicies for the latest
	// version.
	subjectToPolicies bool
	// versions has an entry for each change of labels. waiting is how many of
	// them the pod had before it got its branch ENI.
	versions          []version
	waiting           int
	branches, address annotation
	claims            []claim
	problems          []Violation
}

type version struct {
	obj       *corev1.Pod
	notBefore time.Time
}

type annotation struct {
	written bool
	value   string
}

func (p *pod) String() string {
	return "pod " + p.namespace + "/" + p.name + " (" + string(p.uid) + ")"
}

// Observe takes a pod from an add or update event. The pod must not be changed afterwards. It needs
// its UID, annotations, node, status and timestamps, and whatever the policies select on.
func (c *Checker) Observe(obj *corev1.Pod) { c.observe(obj, false) }

// ObserveDeleted takes the last state of a pod from a delete event.
func (c *Checker) ObserveDeleted(obj *corev1.Pod) { c.observe(obj, true) }

func (c *Checker) observe(obj *corev1.Pod, deleted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	p, known := c.pods[obj.UID]
	if !known {
		p = &pod{uid: obj.UID, namespace: obj.Namespace, name: obj.Name, created: earlier(obj.CreationTimestamp.Time, now)}
		if p.created.IsZero() && c.opts.Prompt {
			p.created = now
		}
		p.liveAt = p.created
		c.pods[obj.UID] = p
	}

	if revision, err := strconv.ParseUint(obj.ResourceVersion, 10, 64); err != nil || revision >= p.revision {
		p.revision = revision
		// An annotation that is new in this version was written after the version before.
		notBefore := p.liveAt
		if c.opts.Prompt && known {
			notBefore = now
		}
		p.read(obj, claim{notBefore: notBefore, seen: now, used: !p.ended && !finished(obj)})
		if !p.ended {
			p.liveAt = later(p.liveAt, earlier(provedLiveAt(obj), now))
		}
	}
	if c.opts.Prompt && !p.ended && (known || !finished(obj)) {
		p.liveAt = now
	}
	p.ended = p.ended || deleted || finished(obj)
	if deleted && len(p.claims) == 0 && len(p.problems) == 0 {
		delete(c.pods, obj.UID)
	}
}

// read records a new version of the pod, and checks that its annotations have
// not been rewritten. New claims copy their timing from when.
func (p *pod) read(obj *corev1.Pod, when claim) {
	p.node, p.subjectToPolicies = obj.Spec.NodeName, isSubjectToPolicies(obj)
	if n := len(p.versions); n == 0 || !maps.Equal(p.versions[n-1].obj.Labels, obj.Labels) {
		p.versions = append(p.versions, version{obj, when.notBefore})
	}
	if !p.branches.written {
		p.waiting = len(p.versions)
	}
	follow := func(key string, last *annotation, parse func(string, claim) ([]claim, error)) {
		value, present := obj.Annotations[key]
		switch {
		case last.written && value != last.value:
			p.problems = append(p.problems, violation(Rewritten, "%s went from %q to %q", key, last.value, value))
			last.value = value
		case !last.written && present:
			*last = annotation{written: true, value: value}
			claims, err := parse(value, when)
			if err != nil {
				p.problems = append(p.problems, violation(BadAnnotation, "%s is %q: %v", key, value, err))
			}
			p.claims = append(p.claims, claims...)
		}
	}
	follow(branchAnnotation, &p.branches, parseBranches)
	follow(addressAnnotation, &p.address, parseAddress)
}

func finished(obj *corev1.Pod) bool {
	return obj.Status.Phase == corev1.PodSucceeded || obj.Status.Phase == corev1.PodFailed
}

// provedLiveAt returns the latest time at which this version shows that the pod had not ended.
func provedLiveAt(obj *corev1.Pod) time.Time {
	at := obj.CreationTimestamp.Time
	for _, status := range slices.Concat(obj.Status.InitContainerStatuses, obj.Status.ContainerStatuses) {
		if end := status.State.Terminated; end != nil {
			at = later(at, end.FinishedAt.Time)
		}
	}
	if finished(obj) {
		// A watch that had to list again skips versions, so the other times may be from after the end.
		return at
	}
	if obj.DeletionTimestamp != nil && obj.DeletionGracePeriodSeconds != nil {
		at = later(at, obj.DeletionTimestamp.Add(-time.Duration(*obj.DeletionGracePeriodSeconds)*time.Second))
	}
	for _, condition := range obj.Status.Conditions {
		at = later(at, condition.LastTransitionTime.Time)
	}
	for _, write := range obj.ManagedFields {
		if write.Time != nil {
			at = later(at, write.Time.Time)
		}
	}
	return at
}
