package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
)

const (
	shop = "shop"
	// shopStart is how long the shop's pod takes to become Ready, and so how long a plain eviction would cost it.
	shopStart = time.Second
)

// replaceNode shows a NodeReplacement moving a Service's only pod to a new node
// with no loss of endpoints.
func (s *show) replaceNode(ctx context.Context) error {
	s.sandbox.SetPodStartTime(shopStart)
	defer s.sandbox.SetPodStartTime(0)
	seen, err := s.watch(ctx, shop)
	if err != nil {
		return err
	}
	defer seen.stop()

	s.say("   The Deployment %s has one replica, security groups, and a budget of minAvailable: 1.", shop)
	if err := s.createShop(ctx); err != nil {
		return err
	}
	for len(seen.ready()) == 0 {
		if _, err := seen.next(ctx); err != nil {
			return fmt.Errorf("wait for a ready endpoint: %w", err)
		}
	}
	old := seen.ready()[0]
	s.say("   Berth launches a node in the place of %s, and again starts a stand-in for the pod first.\n", old)
	nr := &v1alpha1.NodeReplacement{ObjectMeta: metav1.ObjectMeta{Name: old}, Spec: v1alpha1.NodeReplacementSpec{NodeNames: []string{old}}}
	if err := s.sandbox.Client.Create(ctx, nr); err != nil {
		return err
	}
	fewest, err := s.narrate(ctx, seen, old)
	if err != nil {
		return err
	}
	s.say("\n   %s.", seen.status.Message)
	if err := s.checkMove(seen, fewest); err != nil {
		return err
	}
	s.say("   The old pod kept its labels and its owner to the end. What the move cost:\n")
	s.table(seen.move.costs())
	return nil
}

// createShop creates the Deployment "shop" with its Service,
// PodDisruptionBudget and SecurityGroupPolicy, and waits for its pod to run.
func (s *show) createShop(ctx context.Context) error {
	app := deployment(shop, 1, corev1.Linux)
	policy := &v1beta1.SecurityGroupPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: shop}, Spec: v1beta1.SecurityGroupPolicySpec{
		PodSelector: app.Spec.Selector, SecurityGroups: v1beta1.SecurityGroups{GroupIDs: s.sandbox.VPC.Groups[2:3]},
	}}
	for _, object := range append(serviceAndBudget(app), policy) {
		if err := s.sandbox.Client.Create(ctx, object); err != nil {
			return err
		}
	}
	if err := s.awaitPolicy(ctx, app.Spec.Template); err != nil {
		return err
	}
	if err := s.sandbox.Client.Create(ctx, app); err != nil {
		return err
	}
	_, err := s.pods.awaitRunning(ctx, shop, 1)
	return err
}

// narrate prints a line for each change of phase, of endpoints or of pods, until the replacement has
// succeeded and the pod has moved. It returns the fewest endpoints that were ready.
func (s *show) narrate(ctx context.Context, seen *appWatch, old string) (fewest int, err error) {
	line := func(after, phase, endpoints, step string) {
		s.say("%s", strings.TrimRight(fmt.Sprintf("   %-7s  %-11s  %-19s  %s", after, phase, endpoints, step), " "))
	}
	line("AFTER", "REPLACEMENT", "READY ENDPOINTS", "PODS")
	began, shown := time.Now(), ""
	fewest, seen.changes = len(seen.ready()), 0
	for seen.status.Phase != v1alpha1.PhaseSucceeded || slices.Contains(seen.ready(), old) || !seen.move.done() {
		step, err := seen.next(ctx)
		if err != nil {
			return 0, fmt.Errorf("follow the replacement, last at %q: %w", seen.status.Message, err)
		}
		phase, ready := seen.status.Phase, seen.ready()
		if phase == v1alpha1.PhaseFailed {
			return 0, errors.New("the replacement failed: " + seen.status.Message)
		}
		fewest = min(fewest, len(ready))
		where := fmt.Sprintf("%d  %s", len(ready), strings.Join(ready, ", "))
		if state := string(phase) + where; step != "" || state != shown && phase != "" && phase != v1alpha1.PhasePending {
			shown = state
			line(duration(time.Since(began)), string(phase), where, step)
		}
	}
	return fewest, nil
}
