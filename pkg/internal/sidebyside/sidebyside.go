// Package sidebyside benchmarks one of the libraries against a bare client-go queue.
package sidebyside

import (
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"
)

// jobsPerTurn makes each turn span several garbage collections. In a shorter turn, one
// collection more or less would decide the ratio.
const jobsPerTurn = 200_000

// Compare times two functions that each drain a backlog of that many jobs. They take turns, so
// that a change in the machine's load reaches both. It reports medians: the time of a job on
// each side, and their ratio by the clock (x-bare) and by processor time (x-bare-cpu).
func Compare(b *testing.B, backlog int, subject, bare func()) {
	var subjectTimes, bareTimes, ratios, cpuRatios []float64
	for b.Loop() {
		subjectTime, subjectCPU := turn(b, backlog, subject)
		bareTime, bareCPU := turn(b, backlog, bare)
		subjectTimes = append(subjectTimes, subjectTime)
		bareTimes = append(bareTimes, bareTime)
		ratios = append(ratios, subjectTime/bareTime)
		cpuRatios = append(cpuRatios, subjectCPU/bareCPU)
	}
	b.ReportMetric(0, "ns/op") // Zero hides it.
	b.ReportMetric(median(subjectTimes), "ns/job")
	b.ReportMetric(median(bareTimes), "bare-ns/job")
	b.ReportMetric(median(ratios), "x-bare")
	b.ReportMetric(median(cpuRatios), "x-bare-cpu")
}

// turn drains the backlog repeatedly, and returns the elapsed and processor time of one job in nanoseconds.
func turn(b *testing.B, backlog int, drain func()) (elapsed, cpu float64) {
	runtime.GC()
	drains := max(jobsPerTurn/backlog, 1)
	began, cpuBefore := time.Now(), cpuTime(b)
	for range drains {
		drain()
	}
	jobs := float64(drains * backlog)
	return float64(time.Since(began)) / jobs, float64(cpuTime(b)-cpuBefore) / jobs
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatalf("read processor time: %v", err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
