package orchestration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/berth-k8s/berth/pkg/internal/panics"
)

// unseenGrace is how long a new replacement may be reported as gone, because the caller's cache may not show it yet.
const unseenGrace = 5 * time.Second

// outcome sums up the steps of a pass. The zero value means that all are done.
type outcome struct {
	// fatal starts a rollback; err is retried.
	fatal, err error
	// after is the shortest wait that a step asked for.
	after time.Duration
	// reasons holds the text of each wait and error.
	reasons []string
}

func (o *outcome) done() bool { return o.fatal == nil && o.err == nil && o.after == 0 }

func (o *outcome) wait(reason string, after time.Duration) {
	if after <= 0 {
		after = defaultWait
	}
	if o.after == 0 || after < o.after {
		o.after = after
	}
	if reason != "" {
		o.reasons = append(o.reasons, reason)
	}
}

func (o *outcome) retry(err error) {
	o.err = errors.Join(o.err, err)
	o.reasons = append(o.reasons, err.Error())
}

func (o *outcome) fail(err error) {
	if IsUnrecoverableError(err) {
		o.fatal = err
	} else {
		o.retry(err)
	}
}

// run makes one pass, and then finishes the command or schedules the next.
func (q *Queue) run(ctx context.Context, cmd *Command) {
	defer q.Done(cmd)
	// Unlike controller-runtime's logger, klog's default prints without being set up.
	logger := klog.FromContext(ctx).WithValues("command", cmd.id, "reason", cmd.Reason())
	ctx = klog.NewContext(ctx, logger)

	var out outcome
	cause := cmd.Checkpoint().Failure
	if cause == nil {
		out = q.advance(ctx, cmd)
		if out.done() {
			logger.Info("Command succeeded")
			countSuccess(cmd)
			q.finish(cmd, nil)
			return
		}
		if cause = q.failure(ctx, cmd, out); cause != nil {
			logger.Error(cause, "Rolling the command back")
			cmd.update(func(s *Checkpoint) { s.Failure = cause })
			q.Forget(cmd)
		}
	}
	if cause != nil {
		if out = q.rollBack(ctx, cmd, cause); out.done() {
			logger.Info("Command failed and was rolled back", "cause", cause.Error())
			countFailure(cmd)
			q.finish(cmd, cause)
			return
		}
	}
	if out.err != nil && ctx.Err() == nil {
		logger.Error(out.err, "A step failed and will be retried")
	}
	q.AddAfter(cmd, q.delay(cmd, out))
}

// failure returns why an unfinished command must be rolled back, if it must.
func (q *Queue) failure(ctx context.Context, cmd *Command, out outcome) error {
	// An interrupted pass may have skipped steps, so its outcome must not start a rollback.
	if interrupted(ctx, cmd) {
		return nil
	}
	if cause := cmp.Or(out.fatal, cmd.abortCause()); cause != nil {
		return cause
	}
	d, running := cmd.deadline()
	if !running || q.clock.Now().Before(d.at) {
		return nil
	}
	return NewUnrecoverableError(withDetail(fmt.Errorf("%w after %s %s", ErrTimedOut, d.timeout, d.activity), strings.Join(out.reasons, "; ")))
}

func (q *Queue) delay(cmd *Command, out outcome) time.Duration {
	delay := out.after
	if out.err != nil {
		delay = q.backOff.When(cmd)
	} else {
		q.Forget(cmd)
	}
	if q.noDelay.Load() {
		return 0
	}
	if d, running := cmd.deadline(); running {
		return min(delay, d.at.Sub(q.clock.Now()))
	}
	return delay
}

func interrupted(ctx context.Context, cmd *Command) bool { return ctx.Err() != nil || cmd.finished() }

// mustStop reports whether the pass must stop before its next Observe or Retire. If so, it also
// records a wait, so that the skipped steps are not mistaken for finished ones.
func (o *outcome) mustStop(ctx context.Context, cmd *Command) bool {
	if o.fatal == nil && !interrupted(ctx, cmd) && cmd.abortCause() == nil {
		return false
	}
	o.wait("", 0)
	return true
}

func (q *Queue) advance(ctx context.Context, cmd *Command) outcome {
	var out outcome
	if !cmd.Checkpoint().Committed {
		for i := range cmd.Replacements {
			if out.mustStop(ctx, cmd) {
				break
			}
			q.observe(ctx, cmd, &cmd.Replacements[i], &out)
		}
		if !out.done() {
			return out
		}
	}
	for i := range cmd.candidates {
		if c := &cmd.candidates[i]; !c.retired && !out.mustStop(ctx, cmd) {
			q.retire(ctx, cmd, c, &out)
		}
	}
	return out
}

func (q *Queue) observe(ctx context.Context, cmd *Command, r *Replacement, out *outcome) {
	state, err := guard(ctx, func() (Readiness, error) { return q.provisioner.Observe(ctx, cmd, r.name) })
	if err != nil {
		out.fail(err)
		return
	}
	age := q.clock.Since(cmd.Checkpoint().Started)
	if state.Gone {
		gone := withDetail(ErrGone, cmp.Or(state.Reason, r.name))
		if r.seen || r.Initialized || age > unseenGrace {
			out.fail(NewUnrecoverableError(gone))
		} else {
			out.wait(gone.Error(), 0)
		}
		return
	}
	r.seen = true
	if !r.Initialized && !r.launchPublished {
		r.launchPublished = true
		q.publish(ctx, Event{Command: cmd, Replacement: r.name, Reason: EventLaunching, Message: "Launching a replacement for " + cmd.Reason()})
	}
	if state.Initialized && !r.Initialized {
		r.Initialized = true
		initializedSeconds.Observe(age.Seconds())
	}
	if r.Initialized && state.Ready {
		r.waitingFor = ""
		return
	}
	reason := cmp.Or(state.Reason, r.name+" is not ready")
	if reason != r.waitingFor {
		r.waitingFor = reason
		q.publish(ctx, Event{Command: cmd, Replacement: r.name, Reason: EventWaitingReadiness, Message: "Waiting for the replacement: " + reason})
	}
	out.wait(reason, state.After)
}

func (q *Queue) retire(ctx context.Context, cmd *Command, c *candidate, out *outcome) {
	if now := q.clock.Now(); cmd.Checkpoint().RetireStarted.IsZero() {
		cmd.update(func(s *Checkpoint) { s.RetireStarted = now })
	}
	if !c.retiring {
		c.retiring = true
		q.publish(ctx, Event{Command: cmd, Candidate: c.Candidate, Reason: EventTerminating, Message: "Retiring the node for " + cmd.Reason()})
	}
	progress, err := guard(ctx, func() (Progress, error) { return q.cluster.Retire(ctx, cmd, c.Candidate) })
	c.retired = progress.Done && err == nil
	if c.retired || progress.Committed {
		cmd.update(func(s *Checkpoint) { s.Committed = true })
	}
	switch {
	case err != nil:
		out.fail(err)
	case c.retired:
		countRetired(cmd)
	default:
		out.wait(progress.Reason, progress.After)
	}
}

func (q *Queue) publish(ctx context.Context, event Event) {
	if q.recorder == nil {
		return
	}
	event.Type = cmp.Or(event.Type, corev1.EventTypeNormal)
	// The only possible error is a panic, which guard has logged. A lost event is no reason to repeat a step.
	_, _ = guard(ctx, func() (struct{}, error) {
		q.recorder.Publish(event)
		return struct{}{}, nil
	})
}

// guard turns a panic in the caller's code into an error.
func guard[T any](ctx context.Context, step func() (T, error)) (result T, err error) {
	defer panics.Recover(klog.FromContext(ctx), &err)
	return step()
}

func withDetail(err error, detail string) error {
	if detail == "" {
		return err
	}
	return fmt.Errorf("%w: %s", err, detail)
}
