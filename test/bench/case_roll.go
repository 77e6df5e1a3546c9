package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
)

const rollPercent = 10

var (
	rollNodes  = &row{label: "Nodes"}
	rollTime   = &row{label: "Total time", unit: seconds}
	rollAtOnce = &row{label: "Most replacements at once"}
	rollDown   = &row{label: "No ready endpoint, all Services together", unit: seconds}

	rollCase = &benchCase{name: "roll", participants: berthAlone, boot: bootTime, rows: []*row{rollNodes, rollTime, rollAtOnce, rollDown}, run: roll}
)

// roll gives a group's launch template a new version, and has a policy replace every node for drift.
func roll(ctx context.Context, l *testbed) error {
	nodes := l.options.rollNodes
	f, err := l.startFleet(ctx, securedApp, nodes, 1)
	if err != nil {
		return err
	}
	defer f.stop()
	if _, err := l.AddTemplateVersion(fleetGroup, "", sandbox.Boot{}); err != nil {
		return err
	}
	began := time.Now()
	if err := l.Client.Create(ctx, &v1alpha1.ReplacementPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "roll"},
		Spec: v1alpha1.ReplacementPolicySpec{
			Drift: true, Budget: new(intstr.FromString(fmt.Sprint(rollPercent, "%"))),
			ReplacementOptions: v1alpha1.ReplacementOptions{LoadBalancerDelay: &v1alpha1.Duration{}},
		},
	}); err != nil {
		return fmt.Errorf("create the policy: %w", err)
	}
	if err := f.awaitReplaced(ctx); err != nil {
		return err
	}
	down, _, err := f.awaitMoved(ctx)
	if err != nil {
		return err
	}
	var atOnce int
	f.locked(func() { atOnce = f.mostAtOnce })
	l.record(rollNodes, float64(nodes))
	l.record(rollTime, time.Since(began).Seconds())
	l.record(rollAtOnce, float64(atOnce))
	l.record(rollDown, down)
	if budget := (nodes*rollPercent + 99) / 100; atOnce > budget {
		return fmt.Errorf("%d replacements ran at once, and the budget is %d", atOnce, budget)
	}
	return f.checkReplacements(ctx, down)
}
