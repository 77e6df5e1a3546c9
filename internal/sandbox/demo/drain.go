package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	blog      = "blog"
	blogStart = 2 * time.Second
	// retryInterval is that of kubectl drain.
	retryInterval = 5 * time.Second
	drained       = "the drain tries again, and is done"
)

// drainNode shows Berth keeping a Service up while its only pod is evicted. It
// makes the same requests as kubectl drain, so that the demo needs no kubectl.
func (s *show) drainNode(ctx context.Context) error {
	s.sandbox.SetPodStartTime(blogStart)
	defer s.sandbox.SetPodStartTime(0)
	seen, err := s.watch(ctx, blog)
	if err != nil {
		return err
	}
	defer seen.stop()

	s.say("   The Deployment %s has one replica, which takes %s to start, and a budget of minAvailable: 1.", blog, blogStart)
	app := deployment(blog, 1, corev1.Linux)
	objects := append(serviceAndBudget(app), app)
	for _, object := range objects {
		if err := s.sandbox.Client.Create(ctx, object); err != nil {
			return err
		}
	}
	for len(seen.ready()) == 0 || seen.move.old == "" {
		if _, err := seen.next(ctx); err != nil {
			return fmt.Errorf("wait for a ready endpoint: %w", err)
		}
	}
	pod, node := seen.move.live[seen.move.old], seen.ready()[0]
	s.say("   Without Berth, a drain of %s would hang on that budget, or with no budget take the Service down.", node)
	s.say("   The demo now does what kubectl drain does: it cordons the node, and tries the eviction every %s.\n", retryInterval)
	if err := s.cordon(ctx, node, true); err != nil {
		return err
	}
	fewest, err := s.narrateDrain(ctx, seen, pod)
	if err != nil {
		return err
	}
	s.say("")
	if err := s.checkMove(seen, fewest); err != nil {
		return err
	}
	s.say("   This part works on any cluster, whoever evicts, and makes no call to AWS.")

	err = s.cordon(ctx, node, false)
	for _, object := range objects {
		err = errors.Join(err, s.sandbox.Client.Delete(ctx, object))
	}
	return err
}

func (s *show) cordon(ctx context.Context, node string, unschedulable bool) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"unschedulable":%t}}`, unschedulable))
	return s.sandbox.Client.Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node}}, patch)
}

// narrateDrain evicts the pod, and prints a line for each answer and each change, until the pod
// has moved and the drain has ended. It returns the fewest endpoints that were ready.
func (s *show) narrateDrain(ctx context.Context, seen *appWatch, pod *corev1.Pod) (fewest int, err error) {
	var (
		evicting sync.WaitGroup
		answers  = make(chan string)
	)
	defer evicting.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	seen.answers = answers
	evicting.Go(func() {
		if err := s.evictUntilGone(ctx, pod, answers); err != nil {
			stop(err)
		}
	})

	line := func(after, endpoints, step string) {
		s.say("%s", strings.TrimRight(fmt.Sprintf("   %-7s  %-19s  %s", after, endpoints, step), " "))
	}
	line("AFTER", "READY ENDPOINTS", "WHAT HAPPENS")
	began, shown, ended := time.Now(), "", false
	fewest, seen.changes = len(seen.ready()), 0
	for !ended || !seen.move.done() {
		step, err := seen.next(ctx)
		if err != nil {
			return 0, fmt.Errorf("follow the drain: %w", err)
		}
		ready := seen.ready()
		fewest, ended = min(fewest, len(ready)), ended || step == drained
		if where := fmt.Sprintf("%d  %s", len(ready), strings.Join(ready, ", ")); step != "" || where != shown && shown != "" {
			shown = where
			line(duration(time.Since(began)), where, step)
		}
	}
	return fewest, nil
}

// evictUntilGone retries a pod's eviction as kubectl drain does, and sends a
// description of each response to answers.
func (s *show) evictUntilGone(ctx context.Context, pod *corev1.Pod, answers chan<- string) error {
	for {
		answer := drained
		switch err := s.sandbox.Client.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{}); {
		case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
			answer = "the budget answers the eviction with 429"
		case apierrors.IsTooManyRequests(err):
			answer = "Berth's webhook answers the eviction with 429"
		case client.IgnoreNotFound(err) != nil:
			return fmt.Errorf("evict pod %s: %w", pod.Name, err)
		}
		select {
		case answers <- answer:
		case <-ctx.Done():
			return nil
		}
		if answer == drained {
			return nil
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return nil
		}
	}
}
