package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berth "github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sandbox/invariants/replacements"
	"github.com/berth-k8s/berth/internal/sleep"
	"github.com/berth-k8s/berth/test/internal/harness"
)

// spotPool is the nodes that AWS takes: one for each kind of notice, all in the same round.
var spotPool = pool{name: "spot", selector: harness.GroupLabel + "=spot", size: 3}

const (
	// lastStretch is how long before a Spot deadline Berth may give up waiting for a pod's successor.
	lastStretch = 45 * time.Second
	// takeOver is the longest that a strike leaves the cluster without a leader.
	takeOver = 40 * time.Second
)

func spotLabels() map[string]string { return map[string]string{harness.GroupLabel: spotPool.name} }

// addSpotPool makes the group, and a policy that lets a scheduled event's replacement evict the short-lived pods.
func (s *soak) addSpotPool(ctx context.Context) error {
	s.SetBoot(spotPool.name, sandbox.Boot{Labels: spotLabels()})
	err := errors.Join(
		s.AWS.EditQueue(sandbox.QueueName, func(q *awssim.Queue) { q.Duplicates, q.Reorders = true, true }),
		s.AddGroup(sandbox.GroupSpec{Name: spotPool.name, Spot: true, SubnetIDs: []string{s.VPC.Subnets[0].ID}}),
		s.Client.Create(ctx, &berth.ReplacementPolicy{
			ObjectMeta: metav1.ObjectMeta{Name: spotPool.name},
			Spec: berth.ReplacementPolicySpec{
				NodeSelector:       metav1.LabelSelector{MatchLabels: spotLabels()},
				MaxAge:             &berth.Duration{Duration: 365 * 24 * time.Hour}, // A policy needs a trigger.
				Budget:             new(intstr.FromInt(spotPool.size)),
				ReplacementOptions: berth.ReplacementOptions{AllowUnmanagedPods: true},
			},
		}))
	return cmp.Or(err, s.growSpotPool(ctx, spotPool.size))
}

func (s *soak) growSpotPool(ctx context.Context, count int) error {
	_, err := s.AddNodes(ctx, sandbox.NodeSpec{Count: count, Group: spotPool.name, Labels: spotLabels()})
	return err
}

// interruptNodes has AWS take every node of the pool, round after round.
func (s *soak) interruptNodes(ctx context.Context) error {
	random := newRandom(s.seed, spotPool.name)
	for round := 1; ; round++ {
		if err := s.interruptAll(ctx, random, round); err != nil {
			return err
		}
		// A run that outlasts its duration is waiting for other work, which a new round would only prolong.
		if !s.rest(ctx, between(random, 10*time.Second, 30*time.Second)) || time.Since(s.began) > s.duration {
			return nil
		}
	}
}

func (s *soak) interruptAll(ctx context.Context, random *rand.Rand, round int) error {
	names, err := s.nodesOf(ctx, spotPool)
	if err != nil {
		return err
	}
	rebalancing, twice := round%2 == 0, round%3 == 0
	if err := s.AWS.EditScalingGroup(spotPool.name, func(g *awssim.ScalingGroup) { g.CapacityRebalance = rebalancing }); err != nil {
		return err
	}
	notices, running := errgroup.WithContext(ctx)
	spread := s.scaled(time.Second, 10*time.Second)
	for i, kind := range []measure{spotWarnings, scaleIns, scheduledEvents} {
		node, _ := s.Node(names[i])
		after, again := between(random, 0, spread), between(random, 0, spread)
		if kind == scheduledEvents {
			// If somebody resizes a group while Berth has added to it, Berth leaves the size as they set it. So that
			// the right size is known, the launch comes only once no stale read can miss the scale-in.
			after += spread + coolDown
		}
		notices.Go(func() error {
			err := cmp.Or(sleep.For(running, after), s.giveNotice(node, kind))
			// The warning then finds a replacement under way, unless that has ended the instance.
			if err == nil && twice && kind == scheduledEvents && sleep.For(running, again) == nil && s.giveNotice(node, spotWarnings) == nil {
				s.tally.add(replacementsInterrupted, 1)
			}
			if err == nil {
				err = s.awaitTaken(running, node, kind == spotWarnings)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", kind, err)
			}
			if s.tally.add(kind, 1); s.warnings.unattended(node.Name) {
				s.tally.add(warningsUnattended, 1)
			}
			return nil
		})
	}
	if err := notices.Wait(); err != nil {
		return err
	}
	err = s.await(ctx, "the Spot pool's replacements have ended", func() error { return s.deleteAnswered(ctx, names) })
	if err != nil {
		return err
	}
	// The group owes no node for the scale-in.
	if err := s.growSpotPool(ctx, 1); err != nil {
		return err
	}
	return s.await(ctx, "the Spot pool has its size again", func() error {
		present, err := s.nodesOf(ctx, spotPool)
		return cmp.Or(err, harness.That(len(present) == spotPool.size, "it has %v", present))
	})
}

func (s *soak) giveNotice(node sandbox.Node, kind measure) (err error) {
	s.say("%s: %s", kind, node.Name)
	switch id := node.Instance.ID; kind {
	case spotWarnings:
		var deadline time.Time
		if deadline, err = s.AWS.Warn(id, awssim.Warning{}); err == nil {
			s.warnings.put(node.Name, deadline)
		}
	case scaleIns:
		err = s.AWS.ScaleIn(id)
	default:
		_, err = s.AWS.ScheduleEvent(id, awssim.InstanceRetirement, time.Now().Add(14*24*time.Hour))
	}
	return err
}

// awaitTaken waits until a node has gone. A short run has no two minutes for a Spot warning, so if hasten is
// set, it ends the instance soon after Berth has done its part.
func (s *soak) awaitTaken(ctx context.Context, node sandbox.Node, hasten bool) error {
	id, early := node.Instance.ID, awssim.WarningTime-s.scaled(0, awssim.WarningTime)
	return s.await(ctx, "node "+node.Name+" has gone", func() error {
		object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
		present := s.gone(ctx, object)
		instance, _ := s.AWS.Instance(id)
		switch {
		case present == nil:
		case instance.Terminated && s.warnings.unattended(node.Name):
			// Berth may never have seen the instance, and then leaves its Node to the cloud controller.
			return client.IgnoreNotFound(s.Client.Delete(ctx, object))
		case hasten && time.Until(instance.InterruptedAt) < early && object.Spec.Unschedulable && s.pods.isEmpty(node.Name) && s.isSeenTo(id):
			return cmp.Or(s.AWS.ShutDown(id, awssim.CauseInterruption), present)
		}
		return present
	})
}

// isSeenTo reports whether a warned instance has been taken out of service, or protected from its group.
func (s *soak) isSeenTo(id string) bool {
	g, _ := s.AWS.ScalingGroup(spotPool.name)
	return !slices.ContainsFunc(g.Members, func(m awssim.Member) bool {
		return m.InstanceID == id && m.State == awssim.StateInService && (!m.Protected || !g.CapacityRebalance)
	})
}

// deleteAnswered deletes the NodeReplacements that Berth made for nodes, once they have all finished.
func (s *soak) deleteAnswered(ctx context.Context, nodes []string) error {
	var list berth.NodeReplacementList
	if err := s.Client.List(ctx, &list); err != nil {
		return err
	}
	answers := slices.DeleteFunc(list.Items, func(r berth.NodeReplacement) bool { return !slices.Contains(nodes, r.Spec.NodeNames[0]) })
	for _, r := range answers {
		if !r.Status.Phase.Finished() {
			return fmt.Errorf("%s is %s: %s", r.Name, r.Status.Phase, r.Status.Message)
		}
	}
	for _, r := range answers {
		s.say("%s is deleted when %s: %s", r.Name, r.Status.Phase, r.Status.Message)
		if err := s.Client.Delete(ctx, &r); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// warnings knows which Spot warnings came while no leader could answer them. Unlike the soak's own waits, their deadlines do not move.
type warnings struct {
	mu        sync.Mutex
	deadlines map[string]time.Time
	strikes   []time.Time
}

func (w *warnings) put(node string, deadline time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.deadlines == nil {
		w.deadlines = map[string]time.Time{}
	}
	w.deadlines[node] = deadline
}

func (w *warnings) leaderStruck() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.strikes = append(w.strikes, time.Now())
}

// unattended reports whether a node's time is nearly up, and strikes may have taken most of it. One strike cannot.
func (w *warnings) unattended(node string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	deadline, warned := w.deadlines[node]
	from, strikes := deadline.Add(-awssim.WarningTime-takeOver), 0
	for _, at := range w.strikes {
		if at.After(from) && at.Before(deadline) {
			strikes++
		}
	}
	return warned && time.Until(deadline) < lastStretch && strikes > 1
}

// exceptions excuses the pods that AWS took with such nodes.
func (w *warnings) exceptions() (except []replacements.Exception) {
	w.mu.Lock()
	nodes := slices.Collect(maps.Keys(w.deadlines))
	w.mu.Unlock()
	for _, node := range slices.DeleteFunc(nodes, func(node string) bool { return !w.unattended(node) }) {
		except = append(except, replacements.Exception{Kind: replacements.PodStranded, About: "node " + node + " "})
	}
	return except
}
