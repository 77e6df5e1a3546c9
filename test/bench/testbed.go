package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sleep"
)

const (
	// coolDown is both controllers' default.
	coolDown = time.Minute
	// foreignENIs is how many unrelated ENIs fill the VPC's other subnets. They
	// make a listing without a subnet filter as expensive as it is in a large
	// VPC.
	foreignENIs = 50_000
	// quietTime without a call to EC2 means that a controller has finished.
	quietTime = 5 * time.Second

	// fullRefill is the longest that any of EC2's token buckets takes to fill,
	// and tokenTime the longest that any takes to gain one token.
	fullRefill, tokenTime = 20 * time.Second, 200 * time.Millisecond
)

// testbed is the sandbox that one trial runs in, with the figures that it has
// recorded. It starts with one SecurityGroupPolicy and a watch on pods, but no
// nodes or controller.
type testbed struct {
	*sandbox.Sandbox
	options     options
	subject     subject
	pods        *podLog
	controllers []controller
	figures     map[*row]float64
}

func newTestbed(ctx context.Context, o options, s subject, setUp sandbox.Options) (*testbed, error) {
	box, err := sandbox.Start(ctx, setUp)
	if err != nil {
		return nil, err
	}
	l := &testbed{Sandbox: box, options: o, subject: s, figures: map[*row]float64{}}
	err = errors.Join(
		l.AWS.AddForeignENIs(foreignENIs),
		l.Client.Create(ctx, &v1beta1.SecurityGroupPolicy{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: securedApp},
			Spec: v1beta1.SecurityGroupPolicySpec{
				PodSelector:    &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: securedApp}},
				SecurityGroups: v1beta1.SecurityGroups{GroupIDs: l.groups()},
			},
		}))
	if err == nil {
		l.pods, err = watchPods(ctx, l.Clientset)
	}
	if err != nil {
		box.Stop()
		return nil, err
	}
	return l, nil
}

func (l *testbed) close() {
	for _, c := range l.controllers {
		c.Kill()
	}
	l.pods.stop()
	l.Stop()
}

// groups are those that the policy gives.
func (l *testbed) groups() []string { return l.VPC.Groups[:2] }

func (l *testbed) record(r *row, value float64) {
	l.figures[r] = value
	say("  %s: %s", r.label, r.unit.format(value))
}

// crash reports a controller, or a part of the sandbox, that has ended by itself.
func (l *testbed) crash() error {
	err := l.Err()
	for _, c := range l.controllers {
		err = errors.Join(err, c.Err())
	}
	return err
}

// await polls until done returns true, and fails if a controller or the sandbox
// crashes. It is too coarse for measurements, which take their times from the
// pod log.
func (l *testbed) await(ctx context.Context, what string, done func() bool) error {
	for !done() {
		err := l.crash()
		if err == nil {
			err = sleep.For(ctx, 50*time.Millisecond)
		}
		if err != nil {
			return fmt.Errorf("wait for %s: %w", what, err)
		}
	}
	return nil
}

func (l *testbed) awaitQuiet(ctx context.Context) error {
	calls, since := -1, time.Time{}
	return l.await(ctx, "calls to EC2 to stop", func() bool {
		if now := l.AWS.Count().Calls; now != calls {
			calls, since = now, time.Now()
		}
		return time.Since(since) >= quietTime
	})
}

// awaitDeferred waits for work that a controller has postponed by a cool-down,
// so that a count of calls includes it.
func (l *testbed) awaitDeferred(ctx context.Context) error {
	if err := l.awaitQuiet(ctx); err != nil {
		return err
	}
	if err := sleep.For(ctx, coolDown-quietTime); err != nil {
		return err
	}
	return l.awaitQuiet(ctx)
}

// refill waits until EC2's token buckets, and the controller's own rate
// limiters, have recovered from the calls made during setup.
func (l *testbed) refill(ctx context.Context) error {
	if err := l.awaitQuiet(ctx); err != nil {
		return err
	}
	calls, most := map[string]int{}, 0
	for _, call := range l.AWS.Calls(0) {
		calls[call.Action]++
		most = max(most, calls[call.Action])
	}
	return sleep.For(ctx, min(fullRefill, time.Duration(most)*tokenTime)-quietTime)
}

// inParallel calls do with 0 to n-1, several at a time.
func inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return do(groupCtx, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}
