package invariants

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A timeline is the history of a setting.
type timeline[T any] []period[T]

// A period began at some time from earliest to latest, and lasted until the next began.
type period[T any] struct {
	value            T
	earliest, latest time.Time
}

// with returns the timeline with a new period added. It does not change the
// receiver, which an audit may still be reading.
func (t timeline[T]) with(value T, since time.Time) timeline[T] {
	return append(slices.Clip(t), period[T]{value: value, earliest: since, latest: time.Now()})
}

// during returns every value that may have been in force at some time in an interval.
func (t timeline[T]) during(from, to time.Time) []T {
	var values []T
	for i, p := range t {
		if !p.earliest.After(to) && (i == len(t)-1 || !t[i+1].latest.Before(from)) {
			values = append(values, p.value)
		}
	}
	return values
}

// facts are what the caller has said about the cluster.
type facts struct {
	nodes      map[string]timeline[string] // name to instance ids
	removed    map[string]bool             // instances whose Node has gone
	coolDowns  timeline[CoolDowns]
	policies   timeline[func(*corev1.Pod) []string]
	nodeGroups timeline[func(node string) []string]
}

func (f facts) snapshot() facts {
	f.nodes, f.removed = maps.Clone(f.nodes), maps.Clone(f.removed)
	return f
}

// instancesOf returns the instances that may have been behind a node's name
// between two times. For times before the first SetNode, it returns the name's
// first instance.
func (f facts) instancesOf(node string, from, to time.Time) []string {
	history := f.nodes[node]
	if ids := history.during(from, to); len(ids) > 0 || len(history) == 0 {
		return ids
	}
	return []string{history[0].value}
}

// coolDown returns the shortest cool-down, for Windows addresses or for branch
// ENIs, that applied between two times.
func (f facts) coolDown(windows bool, one, other time.Time) time.Duration {
	var all []time.Duration
	for _, d := range f.coolDowns.during(earlier(one, other), later(one, other)) {
		if windows {
			all = append(all, d.Windows)
		} else {
			all = append(all, d.Branch)
		}
	}
	return slices.Min(all)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
