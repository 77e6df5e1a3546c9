package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sandbox/invariants"
	"github.com/berth-k8s/berth/internal/sandbox/kubelet"
	"github.com/berth-k8s/berth/internal/sleep"
)

// timeInCharge is how long each controller is left running. It covers a
// cool-down and two runs of upstream's delete queue, which runs every 30 s.
const timeInCharge = coolDown + 65*time.Second

var (
	switchForth  = &row{label: "Upstream's SIGTERM to waiting pods served by Berth", unit: seconds}
	switchBack   = &row{label: "Berth's SIGTERM to waiting pods served by upstream", unit: seconds}
	switchSpares = &row{label: "Spares handed to upstream, which deleted them"}
	switchEarly  = &row{label: "Cool-downs that upstream cut short on its return"}
	switchKept   = &row{label: "Running pods at the end, each with its own resource"}

	switchCase = &benchCase{name: "switch", participants: bothTogether, rows: []*row{switchForth, switchBack, switchSpares, switchEarly, switchKept}, run: switchBothWays}
)

// switcher switches from upstream's controller to Berth and back, with leader
// election on and pods coming and going.
type switcher struct {
	*testbed
	linux, windows []sandbox.Node
	// waves holds the running pods' names, by when they were made.
	waves [][]string
	// early counts the cool-downs that upstream has cut short since it came back.
	early int
	back  bool
}

func switchBothWays(ctx context.Context, l *testbed) error {
	s := &switcher{testbed: l}
	first, err := s.setUp(ctx)
	if err != nil {
		return err
	}
	if err := s.live(ctx); err != nil {
		return fmt.Errorf("under upstream: %w", err)
	}

	second, err := s.handOver(ctx, first, berth, switchForth)
	if err == nil {
		err = s.live(ctx)
	}
	if err != nil {
		return fmt.Errorf("under Berth: %w", err)
	}
	spares, err := s.unusedBranches(ctx)
	if err != nil {
		return err
	}
	if len(spares) == 0 {
		return errors.New("there are no spares to hand to upstream")
	}

	s.back = true
	if _, err = s.handOver(ctx, second, upstream, switchBack); err == nil {
		err = s.live(ctx)
	}
	if err != nil {
		return fmt.Errorf("under upstream again: %w", err)
	}
	for _, id := range spares {
		if _, exists := l.AWS.ENI(id); exists {
			return fmt.Errorf("upstream has not deleted Berth's spare %s", id)
		}
	}
	l.record(switchSpares, float64(len(spares)))
	l.record(switchEarly, float64(s.early))
	l.record(switchKept, float64(len(slices.Concat(s.waves...))))
	return nil
}

// setUp leaves pods with secondary addresses on both Windows nodes, and then turns
// prefixes on. The node that is not a Nitro one goes on using secondary addresses.
func (s *switcher) setUp(ctx context.Context) (controller, error) {
	if err := s.Configure(ctx, map[string]string{windowsIPAMKey: "true"}); err != nil {
		return nil, err
	}
	c, err := s.start(ctx, upstream, leaderElect)
	if err != nil {
		return nil, err
	}
	if s.linux, err = s.join(ctx, sandbox.NodeSpec{Count: 2, InstanceType: instanceType}); err != nil {
		return nil, err
	}
	const xen = "m4.4xlarge"
	if err := s.AWS.AddInstanceType(awssim.InstanceType{Name: xen, VCPUs: 16, MemoryMiB: 64 << 10, Cards: []int{8}, IPv4PerInterface: 30}); err != nil {
		return nil, err
	}
	for _, kind := range []string{instanceType, xen} {
		nodes, err := s.join(ctx, sandbox.NodeSpec{OS: corev1.Windows, InstanceType: kind})
		if err != nil {
			return nil, err
		}
		s.windows = append(s.windows, nodes...)
	}
	if _, err := s.wave(ctx); err != nil {
		return nil, err
	}
	if err := s.Configure(ctx, map[string]string{windowsPrefixKey: "true"}); err != nil {
		return nil, err
	}
	return c, s.await(ctx, "the first prefix", func() bool {
		eni, _ := s.AWS.ENI(s.windows[0].Instance.PrimaryENI)
		return len(eni.Prefixes) > 0
	})
}

// handOver starts the next controller beside the last, so that a webhook answers throughout.
// Pods are deleted and made while neither holds the lease.
func (s *switcher) handOver(ctx context.Context, from controller, to subject, took *row) (controller, error) {
	say("  Switching to %s", to)
	next, err := s.start(ctx, to, leaderElect)
	if err != nil {
		return nil, err
	}
	before := s.AWS.Count().Changes
	if err := sleep.For(ctx, 2*quietTime); err != nil {
		return nil, err
	}
	if changes := s.AWS.Count().Changes - before; changes > 0 {
		return nil, fmt.Errorf("EC2 had %d changes while %s should have been standing by", changes, to)
	}
	began := time.Now()
	if err := from.Stop(ctx); err != nil {
		return nil, err
	}
	if err := s.thin(ctx); err != nil {
		return nil, err
	}
	served, err := s.wave(ctx)
	if err != nil {
		return nil, err
	}
	s.record(took, served.lastServed().Sub(began).Seconds())
	return next, nil
}

// live creates and deletes pods under the current controller, and checks the
// invariants. The last wave of pods uses up whatever the controller believes is
// free, which exposes any resource that it has wrongly freed.
func (s *switcher) live(ctx context.Context) error {
	if _, err := s.wave(ctx); err != nil {
		return err
	}
	if err := s.thin(ctx); err != nil {
		return err
	}
	if err := sleep.For(ctx, timeInCharge); err != nil {
		return err
	}
	if _, err := s.wave(ctx); err != nil {
		return err
	}
	// Upstream trims its Windows pools on a timer.
	if err := s.awaitDeferred(ctx); err != nil {
		return err
	}
	return s.check(ctx)
}

// wave adds three pods to each node.
func (s *switcher) wave(ctx context.Context) (timings, error) {
	linux, windows := series(fmt.Sprint("linux-wave-", len(s.waves)), 3*len(s.linux)), series(fmt.Sprint("windows-wave-", len(s.waves)), 3*len(s.windows))
	err := errors.Join(
		s.create(ctx, spreadOver(s.linux, linux, securedPod), linux...),
		s.create(ctx, spreadOver(s.windows, windows, windowsPod), windows...))
	if err != nil {
		return nil, err
	}
	names := slices.Concat(linux, windows)
	s.waves = append(s.waves, names)
	return s.awaitRunning(ctx, names...)
}

// thin deletes a pod on each node from the latest wave, and a Linux and a Windows pod from the one before.
func (s *switcher) thin(ctx context.Context) error {
	var doomed []string
	for age, nodes := range []int{2, 1} {
		wave := &s.waves[len(s.waves)-1-age]
		firstWindows := slices.IndexFunc(*wave, func(name string) bool { return strings.HasPrefix(name, "windows") })
		doomed = slices.Concat(doomed, (*wave)[:nodes], (*wave)[firstWindows:firstWindows+nodes])
		*wave = slices.DeleteFunc(*wave, func(name string) bool { return slices.Contains(doomed, name) })
	}
	return s.delete(ctx, doomed...)
}

// check judges the whole history by the invariants, and makes sure that every kind of resource is in use.
func (s *switcher) check(ctx context.Context) error {
	violations, err := s.Violations(ctx)
	for _, v := range violations {
		// On taking over, upstream counts every Windows address that no pod has as free. That harms no running pod.
		if s.back && v.Kind == invariants.CoolDown {
			s.early++
			say("  Upstream cut short a %s", v)
		} else {
			err = errors.Join(err, errors.New(v.String()))
		}
	}
	if err != nil {
		return err
	}
	kinds := map[string]int{"branches": 0, "secondary addresses": 0, "prefix addresses": 0}
	for _, name := range slices.Concat(s.waves...) {
		pod, err := s.Clientset.CoreV1().Pods(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		address, _ := netip.ParsePrefix(pod.Annotations[sandbox.WindowsAddress])
		switch {
		case pod.Status.Phase != corev1.PodRunning:
			return fmt.Errorf("pod %s is %s", name, pod.Status.Phase)
		case !address.IsValid():
			kinds["branches"]++
		case address.IsSingleIP():
			kinds["prefix addresses"]++
		default:
			kinds["secondary addresses"]++
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(kinds)) {
		if kinds[kind] == 0 {
			return fmt.Errorf("no running pods have %s", kind)
		}
		say("  %d running pods have %s", kinds[kind], kind)
	}
	return nil
}

// unusedBranches returns the ids of the branches that no pod names.
func (s *switcher) unusedBranches(ctx context.Context) ([]string, error) {
	pods, err := s.Clientset.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	used := map[string]bool{}
	for _, pod := range pods.Items {
		if branch, err := kubelet.ParseBranch(pod.Annotations[sandbox.PodENI]); err == nil {
			used[branch.ID] = true
		}
	}
	var unused []string
	for _, eni := range s.AWS.ENIs() {
		if eni.Type == awssim.TypeBranch && !used[eni.ID] {
			unused = append(unused, eni.ID)
		}
	}
	return unused, nil
}
