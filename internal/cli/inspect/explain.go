package inspect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// podFacts holds everything that berth explain pod reads about a pod. What
// could not be read is nil.
type podFacts struct {
	pod      *corev1.Pod
	verdicts []sgpolicy.Verdict
	expected expectation
	// enis holds the pod's branch ENIs, and source says where their security
	// groups were read from.
	enis   []podENI
	source groupSource
	// drifted is the leader's report on the pod, if it finds that the pod lacks
	// its security groups.
	drifted *drift.Pod
	// events are the pod's own, oldest first.
	events []corev1.Event
	// nodes holds the pod's node if that exists, or every node if the pod has none and has asked for something.
	nodes        []corev1.Node
	cniNodes     map[string]v1alpha1.CNINodeSpec
	nodeWarnings map[types.UID]corev1.Event
	settings     *settings.Snapshot
	controller   presence
	rival        string
}

// ExplainPod says which policies match a pod, and what it was given or waits for. The region may be empty.
func (c Cluster) ExplainPod(ctx context.Context, key types.NamespacedName, region string) (string, error) {
	f := podFacts{pod: &corev1.Pod{}}
	switch err := c.Client.Get(ctx, key, f.pod); {
	case apierrors.IsNotFound(err):
		return "", fmt.Errorf("there is no pod %q in namespace %q; name another namespace with -n", key.Name, key.Namespace)
	case err != nil:
		return "", fmt.Errorf("reading pod %s: %w", key, err)
	}
	var g gaps
	leader := c.lazyLeader(ctx)
	c.readGroups(ctx, &g, &f, region, leader)
	c.readEvents(ctx, &g, &f)
	// Read nodes and leases only if they matter. Most developers may not read
	// them, and a pod that runs with the right groups does not depend on them.
	lacks := f.mayLackGroups()
	if (f.pod.Status.Phase == corev1.PodPending || lacks || vpc.KindOf(f.pod) == vpc.FargatePod) && g.err == nil {
		c.readNodes(ctx, &g, &f)
		c.readController(ctx, &g, &f)
	}
	if lacks && g.err == nil {
		// If the controller cannot be reached, the pod's events are used instead.
		all, _ := leader().drifted(ctx)
		if at := slices.IndexFunc(all, func(d drift.Pod) bool { return d.UID == f.pod.UID }); at >= 0 {
			f.drifted = &all[at]
		}
	}
	return f.text(g.notes), g.err
}

func (c Cluster) readGroups(ctx context.Context, g *gaps, f *podFacts, region string, leader func() leader) {
	s := c.newSurvey(ctx, g, f.pod.Namespace, c.Client, leader)
	s.read(ctx, g, []*corev1.Pod{f.pod}, cloud.Options{Region: region})
	f.verdicts, f.expected = s.policies.explain(ctx, f.pod), s.expected(ctx, f.pod)
	f.enis, f.source = s.compare(f.pod, f.expected), s.source
	g.notes = append(g.notes, s.notes()...)
}

func (c Cluster) readEvents(ctx context.Context, g *gaps, f *podFacts) {
	within := client.InNamespace(f.pod.Namespace)
	var events corev1.EventList
	g.read("the pod's events", c.Client.List(ctx, &events, within, client.MatchingFields{"involvedObject.uid": string(f.pod.UID)}))
	f.events = events.Items
	slices.SortStableFunc(f.events, func(a, b corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
}

func (c Cluster) readNodes(ctx context.Context, g *gaps, f *podFacts) {
	var which []client.ListOption
	if name := f.pod.Spec.NodeName; name != "" {
		which = append(which, client.MatchingFields{"metadata.name": name})
	} else if requested(f.pod) == "" {
		return
	}
	nodes, err := c.nodes(ctx, which...)
	if !g.read("nodes", err) {
		return
	}
	f.nodes = append([]corev1.Node{}, nodes...)
	f.cniNodes = c.cniNodes(ctx, g, which...)
	f.nodeWarnings, err = c.warnings(ctx, "Node")
	g.read("the nodes' events", err)
}

func (c Cluster) readController(ctx context.Context, g *gaps, f *podFacts) {
	source := settings.NewSource(c.Client, settings.Options{AllowPrefixes: true})
	g.read("the settings in kube-system", source.Reload(ctx))
	l, err := c.leases(ctx)
	g.read("leases in kube-system", err)
	f.settings, f.controller, f.rival = source.Current(), c.presence(ctx, l), l.rival()
}

// requested returns the resource that a pod has asked for, or "".
func requested(pod *corev1.Pod) corev1.ResourceName {
	for _, resource := range resources {
		if vpc.Requested(pod, resource) > 0 {
			return resource
		}
	}
	return ""
}

func (f podFacts) text(notes []string) string {
	var p page
	where := "on no node yet"
	if f.pod.Spec.NodeName != "" {
		where = "on node " + f.pod.Spec.NodeName
	}
	p.line(fmt.Sprintf("Pod %s/%s is %s, %s.", f.pod.Namespace, f.pod.Name, f.pod.Status.Phase, where))
	p.section("POLICY,MATCHES,GROUPS,WHY", cells(f.verdicts, func(v sgpolicy.Verdict) []string {
		matches := "no"
		if v.Matches {
			matches = "yes"
		} else if v.Undecided {
			matches = "?"
		}
		if v.Problem.Exists() {
			return []string{v.Policy, matches, "?", v.Why}
		}
		return []string{v.Policy, matches, strings.Join(v.Groups, ","), v.Why}
	}))
	if f.verdicts != nil && len(f.verdicts) == 0 {
		p.line("Its namespace has no SecurityGroupPolicy.")
	}
	p.gap()
	found := f.diagnose()
	p.line(sentence(found.state))
	for _, detail := range found.details {
		p.line("  " + sentence(detail))
	}
	for _, remedy := range found.remedies {
		p.line("What to do: " + sentence(remedy))
	}
	p.notes(notes)
	return p.String()
}
