package harness

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sandbox/invariants/replacements"
)

// GroupLabel is on every node of a Group, with the group's name.
const GroupLabel = "example.com/group"

// StartForReplacements is Start with a short boot time. At the end, every replacement must have finished and kept the invariants.
func StartForReplacements(t *testing.T, options Options) *Cluster {
	t.Helper()
	options.BootTime = cmp.Or(options.BootTime, 100*time.Millisecond)
	// One controller replaces nodes in dozens of groups at once here. All Auto
	// Scaling calls share one rate limit, which would slow every test down, so it
	// is raised.
	options.AWS.BucketScale = cmp.Or(options.AWS.BucketScale, 10)
	options.Flags = append([]string{"--auto-scaling-qps=100"}, options.Flags...)
	c := Start(t, options)
	t.Cleanup(func() { c.JudgeReplacements("") })
	return c
}

// Excuse declares that the test will break an invariant, for the pod, node or group that is named.
func (c *Cluster) Excuse(kind replacements.Kind, about string) {
	c.shared.excused.Store(replacements.Exception{Kind: kind, About: about}, true)
}

// JudgeReplacements fails the test for each violation of node replacement's
// invariants whose message contains about. An empty string matches all. It
// first waits for work in progress to finish, and it does nothing if the test
// has already failed.
func (c *Cluster) JudgeReplacements(about string) {
	c.T.Helper()
	if c.T.Failed() {
		return
	}
	var except []replacements.Exception
	for exception := range c.shared.excused.Range {
		except = append(except, exception.(replacements.Exception))
	}
	for deadline := time.Now().Add(Patience()); ; time.Sleep(slowestPoll) {
		found, err := c.ReplacementViolations(c.Context(), except...)
		c.Expect("check the invariants of node replacement", err)
		found = slices.DeleteFunc(found, func(v replacements.Violation) bool { return !strings.Contains(v.Message, about) })
		if len(found) == 0 || slices.ContainsFunc(found, replacements.Violation.Final) || time.Now().After(deadline) {
			for _, violation := range found {
				c.T.Errorf("an invariant does not hold: %s", violation)
			}
			return
		}
	}
}

// Group is an Auto Scaling group that belongs to one test.
type Group struct {
	Name string
	// Nodes are those that the test has added.
	Nodes []sandbox.Node
	c     *Cluster
}

// NewGroup adds a group with count nodes, in one zone unless subnets are given,
// and checks the invariants of its replacements when the test ends. It does not
// wait for the controller to advertise the nodes' capacity.
func (c *Cluster) NewGroup(count int, subnets ...string) *Group {
	c.T.Helper()
	return c.newGroup(false, count, subnets)
}

// NewSpotGroup is NewGroup with Spot instances, and Capacity Rebalancing off.
func (c *Cluster) NewSpotGroup(count int, subnets ...string) *Group {
	c.T.Helper()
	return c.newGroup(true, count, subnets)
}

func (c *Cluster) newGroup(spot bool, count int, subnets []string) *Group {
	c.T.Helper()
	if len(subnets) == 0 {
		subnets = []string{c.VPC.Subnets[0].ID}
	}
	g := &Group{Name: fmt.Sprintf("%s-g%dx", c.Namespace, c.shared.serial.Add(1)), c: c}
	c.Must(c.AddGroup(sandbox.GroupSpec{Name: g.Name, SubnetIDs: subnets, Spot: spot}))
	g.SetBoot(sandbox.Boot{})
	for i := range count {
		nodes, err := c.AddNodes(c.Context(), sandbox.NodeSpec{
			Name: fmt.Sprintf("%s-old%d", g.Name, i+1), Group: g.Name, SubnetID: subnets[i%len(subnets)], Labels: g.Labels(),
		})
		c.Must(err)
		g.Nodes = append(g.Nodes, nodes...)
	}
	c.T.Cleanup(func() { c.JudgeReplacements(c.Namespace) })
	return g
}

// Labels are those by which the group's nodes are selected.
func (g *Group) Labels() map[string]string { return map[string]string{GroupLabel: g.Name} }

// SetBoot says what the group's new nodes are like. They have its labels unless others are given.
func (g *Group) SetBoot(boot sandbox.Boot) {
	if boot.Labels == nil {
		boot.Labels = g.Labels()
	}
	g.c.SetBoot(g.Name, boot)
}

// Pinned keeps a pod on the group's nodes.
func (g *Group) Pinned() PodOption { return Selecting(GroupLabel, g.Name) }

// State returns the group as AWS has it.
func (g *Group) State() awssim.ScalingGroup {
	state, _ := g.c.AWS.ScalingGroup(g.Name) // Groups are never removed.
	return state
}

// Launches returns the instances that were launched other than by the test.
func (g *Group) Launches() (ids []string) {
	for _, e := range g.c.AWS.History() {
		if e.Group == g.Name && e.Step == awssim.StepLaunched && e.Cause != awssim.CauseOutside {
			ids = append(ids, e.InstanceID)
		}
	}
	return ids
}

// Deploy creates a Deployment on the group's nodes, and waits until its pods are available.
func (g *Group) Deploy(app string, replicas int32, options ...PodOption) *appsv1.Deployment {
	g.c.T.Helper()
	deployment := g.c.Deployment(app, replicas, append(slices.Clip(options), g.Pinned())...)
	g.c.Create(deployment)
	g.c.WaitAvailable(deployment)
	return deployment
}

// WaitAvailable waits until a Deployment has its number of pods and no more, all current and available.
func (c *Cluster) WaitAvailable(d *appsv1.Deployment) {
	c.T.Helper()
	c.Eventually("Deployment "+d.Name+" is available", func() error {
		err := c.Get(d)
		s, want := d.Status, *d.Spec.Replicas
		return errors.Join(err, That(s.ObservedGeneration == d.Generation && s.Replicas == want && s.UpdatedReplicas == want && s.AvailableReplicas == want, "its status is %+v", s))
	})
}

// AddBudget creates a PodDisruptionBudget that is named after its app, and
// waits until the disruption controller has written its status.
func (c *Cluster) AddBudget(app string, minAvailable int32) *policyv1.PodDisruptionBudget {
	c.T.Helper()
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: c.named(app), Spec: policyv1.PodDisruptionBudgetSpec{Selector: Selector(app), MinAvailable: new(intstr.FromInt32(minAvailable))},
	}
	c.Create(budget)
	c.Eventually("budget "+app+" has been counted", func() error {
		return errors.Join(c.Get(budget), That(budget.Status.ObservedGeneration == budget.Generation, "its status is %+v", budget.Status))
	})
	return budget
}

// WatchEndpoints creates a Service for an app, and waits until it has the given
// number of ready endpoints. The returned function gives the lowest number of
// ready endpoints that the Service has had since.
func (c *Cluster) WatchEndpoints(app string, ready int) (least func() int) {
	c.T.Helper()
	c.Create(&corev1.Service{ObjectMeta: c.named(app), Spec: corev1.ServiceSpec{
		Selector: Selector(app).MatchLabels, ClusterIP: corev1.ClusterIPNone, Ports: []corev1.ServicePort{{Port: 80}},
	}})
	api, selector := c.Clientset.DiscoveryV1().EndpointSlices(c.Namespace), discoveryv1.LabelServiceName+"="+app
	var (
		mu      sync.Mutex
		lowest  = ready
		bySlice = map[string]int{}
		version string
	)
	note := func(slice *discoveryv1.EndpointSlice) (total int) {
		bySlice[slice.Name] = 0
		for _, endpoint := range slice.Endpoints {
			if endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready {
				bySlice[slice.Name]++
			}
		}
		for _, n := range bySlice {
			total += n
		}
		return total
	}
	c.Eventually(fmt.Sprintf("Service %s has %d ready endpoints", app, ready), func() error {
		list, err := api.List(c.T.Context(), metav1.ListOptions{LabelSelector: selector})
		if err != nil {
			return err
		}
		clear(bySlice)
		total := 0
		for i := range list.Items {
			total = note(&list.Items[i])
		}
		version = list.ResourceVersion
		return Equal(total, ready)
	})
	watcher, err := watchtools.NewRetryWatcherWithContext(c.T.Context(), version, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = selector
			return api.Watch(ctx, options)
		},
	})
	c.Must(err)
	var watching sync.WaitGroup
	c.T.Cleanup(watching.Wait)
	watching.Go(func() {
		for event := range watcher.ResultChan() {
			slice, ok := event.Object.(*discoveryv1.EndpointSlice)
			if !ok {
				c.T.Errorf("the watch on the endpoints of %s broke: %v", app, event.Object)
				return
			}
			if event.Type == watch.Deleted {
				slice.Endpoints = nil
			}
			mu.Lock()
			lowest = min(lowest, note(slice))
			mu.Unlock()
		}
	})
	return func() int {
		mu.Lock()
		defer mu.Unlock()
		return lowest
	}
}

// Replacement builds a NodeReplacement of the nodes, named after the test.
func (c *Cluster) Replacement(spec v1alpha1.NodeReplacementSpec, nodes ...sandbox.Node) *v1alpha1.NodeReplacement {
	for _, node := range nodes {
		spec.NodeNames = append(spec.NodeNames, node.Name)
	}
	return &v1alpha1.NodeReplacement{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-r%d", c.Namespace, c.shared.serial.Add(1))}, Spec: spec}
}

// Replace creates a NodeReplacement of the nodes, with the default spec.
func (c *Cluster) Replace(nodes ...sandbox.Node) *v1alpha1.NodeReplacement {
	c.T.Helper()
	return c.ReplaceWith(v1alpha1.NodeReplacementSpec{}, nodes...)
}

// ReplaceWith creates a NodeReplacement of the nodes.
func (c *Cluster) ReplaceWith(spec v1alpha1.NodeReplacementSpec, nodes ...sandbox.Node) *v1alpha1.NodeReplacement {
	c.T.Helper()
	nr := c.Replacement(spec, nodes...)
	c.Create(nr)
	return nr
}

// WaitForStatus waits until holds is true of a replacement's status, and leaves
// the latest version in nr. It ends the test at once if the replacement
// finishes before that.
func (c *Cluster) WaitForStatus(nr *v1alpha1.NodeReplacement, what string, holds func(v1alpha1.NodeReplacementStatus) bool) {
	c.T.Helper()
	c.Eventually(nr.Name+" "+what, func() error {
		c.T.Helper()
		if err := c.Get(nr); err != nil || holds(nr.Status) {
			return err
		}
		err := fmt.Errorf("it is %s: %s; its blockers are %+v", nr.Status.Phase, nr.Status.Message, nr.Status.Blockers)
		if nr.Status.Phase.Finished() {
			c.T.Fatalf("waiting until %s %s: %v", nr.Name, what, err)
		}
		return err
	})
}

// WaitForPhase waits until a replacement is in a phase, with a message that has all the parts.
func (c *Cluster) WaitForPhase(nr *v1alpha1.NodeReplacement, phase v1alpha1.ReplacementPhase, parts ...string) {
	c.T.Helper()
	c.WaitForStatus(nr, fmt.Sprintf("is %s with %q", phase, parts), func(s v1alpha1.NodeReplacementStatus) bool {
		return s.Phase == phase && hasAll(s.Message, parts)
	})
}

// WaitForBlocker waits until a replacement has a blocker with a reason, whose pod and message between them have all the parts.
func (c *Cluster) WaitForBlocker(nr *v1alpha1.NodeReplacement, reason string, parts ...string) {
	c.T.Helper()
	c.WaitForStatus(nr, fmt.Sprintf("has a %s blocker with %q", reason, parts), func(s v1alpha1.NodeReplacementStatus) bool {
		return slices.ContainsFunc(s.Blockers, func(b v1alpha1.Blocker) bool { return b.Reason == reason && hasAll(b.Pod+" "+b.Message, parts) })
	})
}
