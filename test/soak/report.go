package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/berth-k8s/berth/test/internal/harness"
)

// A measure is something that the run counts. Each faultKind is one too.
type measure string

const (
	branchesServed          measure = "short-lived pods given a branch ENI"
	addressesServed         measure = "short-lived pods given a Windows address"
	linuxReplaced           measure = "Linux nodes of a group replaced"
	windowsReplaced         measure = "Windows nodes of a group replaced"
	karpenterReplaced       measure = "Karpenter nodes replaced"
	spotWarnings            measure = "Spot warnings"
	scaleIns                measure = "scale-ins through the hook"
	scheduledEvents         measure = "scheduled events"
	replacementsInterrupted measure = "Spot warnings on top of a scheduled event"
	warningsUnattended      measure = "Spot warnings excused, since several leaders were struck"
	workloadRollouts        measure = "Workload rollouts"
	callsFailed             measure = "AWS calls failed"
	repliesLost             measure = "AWS replies lost"
	readsStale              measure = "AWS reads while stale"
	leasesLost              measure = "exits for a lost lease"
	audits                  measure = "checks of the invariants"
	replacementsCancelled   measure = "replacements cancelled"
	replacementsFailed      measure = "replacements failed, and tried again"
)

// required returns the measures that must be above zero. A run without one of
// them has not tested what it claims to.
func required() []measure {
	all := []measure{branchesServed, addressesServed, linuxReplaced, windowsReplaced, karpenterReplaced, spotWarnings, scaleIns, scheduledEvents, workloadRollouts}
	for _, l := range lanes {
		for _, kind := range l.kinds {
			all = append(all, measure(kind))
		}
	}
	return append(all, callsFailed, repliesLost, readsStale, leasesLost, audits)
}

type tally struct {
	mu     sync.Mutex
	counts map[measure]int
}

func (t *tally) add(m measure, n int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[measure]int{}
	}
	t.counts[m] += n
}

func (t *tally) count(m measure) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[m]
}

// shortfall returns an error for each required measure that is zero.
func (t *tally) shortfall() (err error) {
	for _, m := range required() {
		err = errors.Join(err, harness.That(t.count(m) > 0, "the run had no %s", m))
	}
	return err
}

func (s *soak) report(out io.Writer, violations error) {
	result := "passed"
	if violations != nil {
		result = "FAILED"
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	line("Seed %d for %s on Kubernetes %s: %s after %s\n", s.seed, s.duration, s.Version, result, time.Since(s.began).Round(time.Second))
	for _, m := range slices.Concat(required(), []measure{replacementsCancelled, replacementsFailed, replacementsInterrupted, warningsUnattended}) {
		line("%d\t%s", s.tally.count(m), m)
	}
	line("")
	for _, leading := range []bool{true, false} {
		if t := s.stints.longest(leading); t != nil {
			early, late := t.at(least)
			usualEarly, usualLate := t.at(median)
			note := ""
			if t.length() < minStint {
				note = ", too short to judge"
			}
			line("Longest %s (%s%s): goroutines %.0f to %.0f (median %.0f to %.0f), heap %.1f to %.1f MiB",
				t.role(), t.length().Round(time.Second), note, early.goroutines, late.goroutines, usualEarly.goroutines, usualLate.goroutines, early.heap, late.heap)
		}
	}
	_ = table.Flush()
}
