package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
)

// settingsStatus is pod network's settings in effect.
type settingsStatus struct {
	// Source is fromController, or fromConfigMap if the values are those that a
	// controller starting now would use.
	Source   string           `json:"source"`
	Values   []settings.Entry `json:"values"`
	Problems []string         `json:"problems"`
}

const fromController, fromConfigMap = "controller", "configMap"

// follows reports whether Berth may correct the security groups of running
// pods, which is the default.
func (s *settingsStatus) follows() bool {
	return s == nil || !slices.Contains(s.Values, settings.Entry{Key: settings.FollowKey, Value: "false"})
}

// settings returns the settings that the controller reports. Failing that, it
// works them out from the ConfigMap and the flags of the Deployment, which may
// be nil.
func (c Cluster) settings(ctx context.Context, l leader, deployment func() *appsv1.Deployment) (*settingsStatus, error) {
	if o := l.overview; o != nil && o.Settings != nil {
		return &settingsStatus{fromController, o.Settings, append([]string{}, o.SettingProblems...)}, nil
	}
	source := settings.NewSource(c.Client, flagSettings(deployment()))
	if err := source.Reload(ctx); err != nil {
		return nil, err
	}
	current := source.Current()
	return &settingsStatus{fromConfigMap, current.List(), append([]string{}, current.Problems...)}, nil
}

func flagSettings(deployment *appsv1.Deployment) settings.Options {
	if deployment == nil {
		return settings.Options{BranchCooldown: settings.DefaultBranchCooldown, AllowPrefixes: true}
	}
	options := optionsOf(&deployment.Spec.Template.Spec)
	return settings.Options{BranchCooldown: options.BranchCooldown, AllowPrefixes: options.Prefixes}
}

// addPodNetwork fills in the settings, the unusable policies and the drifted pods.
func (c Cluster) addPodNetwork(ctx context.Context, g *gaps, s *Status, l leader) {
	var err error
	s.Settings, err = c.settings(ctx, l, func() *appsv1.Deployment {
		deployment, _ := c.deployment(ctx) // The flags then have their defaults.
		return deployment
	})
	g.read("the settings in kube-system", err)
	if s.DriftedPods, err = l.drifted(ctx); err != nil {
		g.notes = append(g.notes, "which pods lack their security groups is not known, though berth doctor can work it out: "+err.Error())
	}

	if l.overview != nil {
		s.UnusablePolicies = slices.DeleteFunc(append([]sgpolicy.Summary{}, l.overview.Policies...), func(p sgpolicy.Summary) bool {
			return !p.Exists() || p.Code == cause.GroupLookUpPending
		})
		return
	}
	s.UnusablePolicies = nil
	if written := c.policies(ctx, g, "", c.Client); written != nil {
		if s.UnusablePolicies = written.unusable(); len(written.unresolved()) > 0 {
			g.notes = append(g.notes, "whether the names and tags in policies stand for groups is not known; berth doctor asks EC2")
		}
	}
}

func (p *page) unusablePolicies(all []sgpolicy.Summary) {
	p.longSection("POLICY THAT HOLDS PODS BACK,WHY", cells(all, func(s sgpolicy.Summary) []string {
		return []string{keyOf(s).String(), s.Message}
	}))
}

// driftStates is the order in which pods are listed, starting with those that
// need a person's attention.
var driftStates = []drift.State{drift.Stuck, drift.Moving, drift.Changing}

// shownPerCause is how many of the pods that share a state and a cause are shown once there are too many for the screen.
const shownPerCause = 3

// driftedPods prints the pods that lack their security groups. A long list is
// shortened for each cause separately, so that a thousand pods with one cause
// never hide a pod with another.
func (p *page) driftedPods(all []drift.Pod) {
	byKind := func(a, b drift.Pod) int {
		return cmp.Or(cmp.Compare(slices.Index(driftStates, a.State), slices.Index(driftStates, b.State)), cmp.Compare(a.Code, b.Code))
	}
	var rows [][]string
	for rest := slices.SortedStableFunc(slices.Values(all), byKind); len(rest) > 0; {
		first, alike := rest[0], 1
		for alike < len(rest) && byKind(first, rest[alike]) == 0 {
			alike++
		}
		shown := alike
		if len(all) > shownRows && alike > shownPerCause+1 {
			shown = shownPerCause
		}
		for _, pod := range rest[:shown] {
			rows = append(rows, []string{pod.Namespace + "/" + pod.Name, string(pod.State), cmp.Or(pod.Message, "Its ENI is about to be given the groups")})
		}
		if shown < alike {
			rows = append(rows, []string{fmt.Sprintf("and %d more", alike-shown), string(first.State), "For the same cause"})
		}
		rest = rest[alike:]
	}
	p.section("POD WITHOUT ITS GROUPS,STATE,WHY", rows)
	if len(all) > shownRows {
		p.line(fmt.Sprintf("%d pods in all: %s. -o json lists each.", len(all), tally(all)))
	}
}

func tally(all []drift.Pod) string {
	counts := map[drift.State]int{}
	for _, pod := range all {
		counts[pod.State]++
	}
	var parts []string
	for _, state := range driftStates {
		parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
	}
	return strings.Join(parts, ", ")
}

func (p *page) settings(s *settingsStatus) {
	if s == nil {
		return
	}
	header := "SETTING,IN EFFECT"
	if s.Source == fromConfigMap {
		header = "SETTING,GOING BY THE CONFIGMAP"
	}
	p.section(header, cells(s.Values, func(e settings.Entry) []string { return []string{e.Key, e.Value} }))
	for _, problem := range s.Problems {
		p.line("Not in effect: " + sentence(problem))
	}
}
