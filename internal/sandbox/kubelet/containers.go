package kubelet

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// minimumGrace is the least that a kubelet leaves between SIGTERM and SIGKILL.
	minimumGrace = 2 * time.Second
	// A process that a signal ends has the exit code 128 plus the signal's number.
	exitSIGKILL, exitSIGTERM = 137, 143
)

// podTimes holds the exact times in a pod's life. They cannot be read back from
// the pod's status, because the API's timestamps are whole seconds.
type podTimes struct {
	// readyAt is the end of the pod start time.
	readyAt time.Time
	starts  map[containerRun]time.Time
	// deleted is when the kubelet learned of the deletion, and graceEnds when the grace period runs out.
	deleted, graceEnds time.Time
}

type containerRun struct {
	name     string
	restarts int32
}

// podSync works out the status, at one moment, of a pod whose network is set up.
type podSync struct {
	pod   *corev1.Pod
	times *podTimes
	now   time.Time
	has   func(corev1.Container, Ailment) bool
	// next is when the status changes by itself, or zero if it does not.
	next time.Time
}

// container is one container of the pod, with the status that is being brought up to date.
type container struct {
	corev1.Container
	status  *corev1.ContainerStatus
	program program
	restart corev1.RestartPolicy
	// init containers run to their end one after another. A sidecar starts among them, and runs beside the rest.
	init, sidecar bool
}

func isSidecar(c corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// advance returns the status that follows from current.
func (s *podSync) advance(current corev1.PodStatus) corev1.PodStatus {
	status := *current.DeepCopy()
	all := s.containers(&status)
	if s.pod.DeletionTimestamp != nil {
		s.stop(all)
	} else {
		for _, c := range all {
			s.run(c)
			if c.init && !succeeded(c.status) {
				break
			}
		}
	}
	status.Phase = s.phase(all)
	if terminal(status.Phase) {
		for _, c := range all {
			if c.status.State.Running != nil {
				s.exit(c, exitSIGTERM) // A sidecar does not outlive the rest.
			}
		}
	}
	return withConditions(s.pod, status)
}

// containers lists the init containers and then the others.
func (s *podSync) containers(status *corev1.PodStatus) []container {
	spec := s.pod.Spec
	if len(status.InitContainerStatuses) != len(spec.InitContainers) || len(status.ContainerStatuses) != len(spec.Containers) {
		setContainers(s.pod, status, creating(), creating())
	}
	var all []container
	for i, c := range spec.InitContainers {
		next := container{Container: c, status: &status.InitContainerStatuses[i], restart: corev1.RestartPolicyOnFailure, init: !isSidecar(c), sidecar: isSidecar(c)}
		if next.sidecar {
			next.restart = corev1.RestartPolicyAlways
		} else if spec.RestartPolicy == corev1.RestartPolicyNever {
			next.restart = corev1.RestartPolicyNever
		}
		all = append(all, next)
	}
	for i, c := range spec.Containers {
		all = append(all, container{Container: c, status: &status.ContainerStatuses[i], restart: spec.RestartPolicy})
	}
	for i := range all {
		c, unknown := &all[i], Never
		if c.init {
			unknown = 0
		}
		c.status.Image, c.program = c.Image, parseCommand(slices.Concat(c.Command, c.Args), unknown)
		if s.has(c.Container, CrashLoop) {
			c.program = program{exitCode: 1}
		}
	}
	return all
}

// run starts a container, ends it when its program does, and restarts it as its policy says.
func (s *podSync) run(c container) {
	for status := c.status; status.State.Terminated == nil; {
		if status.State.Running == nil {
			if last := status.LastTerminationState.Terminated; last != nil {
				// A container whose CrashLoop ailment was removed restarts without
				// waiting for its back-off.
				if c.program.runs != Never && !s.reached(last.FinishedAt.Add(backOff(status.RestartCount))) {
					return
				}
				status.RestartCount++
			}
			status.State, status.Started = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(s.now)}}, new(true)
		}
		if !s.ended(c) {
			s.probe(c)
			return
		}
		s.exit(c, c.program.exitCode)
		if c.restart == corev1.RestartPolicyNever || c.restart == corev1.RestartPolicyOnFailure && c.program.exitCode == 0 {
			return
		}
		status.LastTerminationState, status.State = status.State, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{
			Reason:  "CrashLoopBackOff",
			Message: fmt.Sprintf("back-off %s restarting failed container=%s pod=%s_%s(%s)", backOff(status.RestartCount), c.Name, s.pod.Name, s.pod.Namespace, s.pod.UID),
		}}
	}
}

// backOff is the kubelet's: none before the first restart, then 10 s, doubling up to five minutes.
func backOff(restarts int32) time.Duration {
	if restarts == 0 {
		return 0
	}
	return min(10*time.Second<<min(restarts-1, 5), 5*time.Minute)
}

// stop ends the containers of a deleted pod. Each runs its preStop hook, gets SIGTERM and, when the grace
// period is over, SIGKILL. Sidecars get their SIGTERM only once the others have ended.
func (s *podSync) stop(all []container) {
	grace := minimumGrace
	if given := s.pod.DeletionGracePeriodSeconds; given != nil {
		grace = seconds(*given)
	}
	t := s.times
	if t.deleted.IsZero() {
		t.deleted, t.graceEnds = s.now, s.now.Add(grace)
	}
	// A second deletion can shorten the period, which then counts from that deletion.
	t.graceEnds = earlier(t.graceEnds, s.now.Add(grace))

	othersRun := false
	for _, c := range slices.Backward(all) {
		if c.status.State.Running == nil {
			continue
		}
		sigterm := earlier(t.deleted.Add(preStopTime(c.Container)), t.graceEnds)
		if c.sidecar && othersRun {
			sigterm = t.graceEnds
		}
		switch {
		case s.ended(c):
			s.exit(c, c.program.exitCode)
		case !c.program.ignoresSIGTERM && s.reached(sigterm):
			s.exit(c, exitSIGTERM)
		case c.program.ignoresSIGTERM && s.reached(t.graceEnds) && s.reached(sigterm.Add(minimumGrace)):
			s.exit(c, exitSIGKILL)
		default:
			othersRun = true
			s.probe(c)
		}
	}
}

// phase derives the pod's phase from its containers' states. A sidecar's exit
// code does not count.
func (s *podSync) phase(all []container) corev1.PodPhase {
	var running, waiting, unstarted, failed bool
	for _, c := range all {
		state := c.status.State
		if c.sidecar {
			running = running || state.Running != nil && s.pod.DeletionTimestamp != nil
			continue
		}
		if c.init && state.Terminated != nil && !succeeded(c.status) && s.pod.DeletionTimestamp == nil {
			return corev1.PodFailed
		}
		running, waiting = running || state.Running != nil, waiting || state.Waiting != nil
		unstarted = unstarted || !c.init && state.Waiting != nil && c.status.LastTerminationState.Terminated == nil
		failed = failed || !succeeded(c.status)
	}
	switch over := !running && (!waiting || s.pod.DeletionTimestamp != nil); {
	case over && failed:
		return corev1.PodFailed
	case over:
		return corev1.PodSucceeded
	case unstarted:
		return corev1.PodPending
	}
	return corev1.PodRunning
}

// probe sets a running container's Ready field, as its readiness probe would.
func (s *podSync) probe(c container) {
	c.status.Ready = !c.init && s.reached(s.times.readyAt) && s.reached(s.started(c).Add(probeDelay(c.Container))) && !s.has(c.Container, NeverReady)
}

// started returns when the container's present run began.
func (s *podSync) started(c container) time.Time {
	run := containerRun{c.Name, c.status.RestartCount}
	if _, known := s.times.starts[run]; !known {
		s.times.starts[run] = s.now
	}
	return s.times.starts[run]
}

func (s *podSync) ended(c container) bool {
	return c.program.runs != Never && s.reached(s.started(c).Add(c.program.runs))
}

func (s *podSync) exit(c container, code int32) {
	end := exited(code)
	end.Terminated.StartedAt, end.Terminated.FinishedAt = c.status.State.Running.StartedAt, metav1.NewTime(s.now)
	c.status.State, c.status.Started, c.status.Ready = end, new(false), c.init && code == 0
}

// reached reports whether a time has come, and otherwise notes that the pod is due then.
func (s *podSync) reached(at time.Time) bool {
	if !at.After(s.now) {
		return true
	}
	if s.next.IsZero() || at.Before(s.next) {
		s.next = at
	}
	return false
}

func succeeded(status *corev1.ContainerStatus) bool {
	return status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
