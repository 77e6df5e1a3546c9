package inspect

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/internal/replacement/clustertest"
	"github.com/berth-k8s/berth/internal/replacement/plan"
	"github.com/berth-k8s/berth/internal/replacement/preflight"
)

const hostile = "a\x1b[2J\u009b\n\u202eb"

// rolling is a policy with node a running, b blocked, c marked, and n-000 to n-999 waiting for the budget.
func rolling() *v1alpha1.ReplacementPolicy {
	p := &v1alpha1.ReplacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
	p.Spec.MaxAge, p.Spec.ScratchVolumes = &v1alpha1.Duration{Duration: 720 * time.Hour}, []string{"tmp*"}
	many := v1alpha1.DueNodeGroup{Reason: v1alpha1.ReasonDrift, Detail: "it has version 1", WaitingFor: "Budget", Message: "the budget is 1"}
	for i := range 1000 {
		many.Names = append(many.Names, fmt.Sprintf("n-%03d", i))
	}
	p.Status = v1alpha1.ReplacementPolicyStatus{
		Nodes: 1004, Budget: 1, Due: 1002, Message: "replacing a", Active: []v1alpha1.ActiveReplacement{{Name: "a-1", Node: "a"}},
		DueNodes: []v1alpha1.DueNode{
			{Name: "b", Reason: v1alpha1.ReasonDrift, WaitingFor: "RetryDelay", Since: new(metav1.NewTime(time.Now().Add(-72 * time.Hour)))},
			{Name: "c", Reason: v1alpha1.ReasonMaxAge, WaitingFor: "DoNotDisrupt", Message: "it has the annotation"},
		},
		MoreDueNodes: []v1alpha1.DueNodeGroup{many},
		Retries:      []v1alpha1.NodeRetry{{Node: "b", Attempts: 4, LastAt: metav1.Now(), Message: "not started: " + hostile}},
	}
	return p
}

func TestStatusOfALargeRollFitsAScreen(t *testing.T) {
	s := Status{ReplacementPolicies: []policyStatus{policyRow(rolling())}}
	for i := range 1000 {
		name := fmt.Sprintf("n-%03d", i)
		s.Nodes = append(s.Nodes, nodeStatus{Name: name, Ready: i != 700, Resource: vpc.PodENI, Capacity: 9, Used: new(2), Waiting: new(0)})
		s.Replacements = append(s.Replacements, replacementStatus{Name: "all", Node: name, Phase: v1alpha1.PhasePending})
	}
	s.Replacements[900].Phase = v1alpha1.PhaseDraining
	table := s.Table(noon)
	wantText(t, squeezed(table), "web 1004 1 1002 2 1 replacing a", "n-000 and 999 more web Drift Budget the budget is 1",
		"b web Drift not started: a [2J b", "c web MaxAge it has the annotation", "berth explain node b",
		"Nodes: 1000", "n-700 - False", "!n-701", "all n-900 - Draining", "all n-000 and 998 more - Pending")
	if lines := strings.Count(table, "\n"); lines > 40 {
		t.Errorf("it has %d lines:\n%s", lines, table)
	}
	wantText(t, s.JSON(), `"n-999"`, `"blocked": true`, "!\u009b", "!\u202e")
}

func TestStatusFindsABlockerBeforeTheWindowOpens(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		t.Fatal(err)
	}
	cluster := clustertest.New(func(c *clustertest.Cluster) { clustertest.MountEmptyDirs(c.Pod, "cache") })
	c := Cluster{Client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(cluster.Objects...).Build()}
	table := func(pods int, scratch ...string) string {
		p := &v1alpha1.ReplacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: "web"}}
		p.Spec.ScratchVolumes = scratch
		p.Status.Due, p.Status.DueNodes = 1, []v1alpha1.DueNode{{Name: cluster.Node.Name, Reason: v1alpha1.ReasonDrift, WaitingFor: "WindowClosed"}}
		s := Status{ReplacementPolicies: []policyStatus{policyRow(p)}}
		c.checkDueNodes(t.Context(), s.ReplacementPolicies, &usage{pods: pods})
		return squeezed(s.Table(noon))
	}
	wantText(t, table(1), "web 0 0 1 1 0", "would lose what is in volume cache", "berth explain node old", "!not checked")
	wantText(t, table(1, "ca*"), "web 0 0 1 0 0", "not checked against Auto Scaling groups", "berth replace --dry-run old --scratch-volumes 'ca*'")
	wantText(t, table(mostPodsChecked+1), "web 0 0 1 0 0", "1 due node not checked for blockers", "berth replace --dry-run old")
}

func factsOfNode(name string) nodeFacts {
	node := newNode(name, "linux", 0)
	node.CreationTimestamp = metav1.NewTime(time.Now().Add(-24 * time.Hour))
	return nodeFacts{name: name, node: &node, policies: []*v1alpha1.ReplacementPolicy{rolling()}, entries: []nodeEntry{}}
}

func TestAnyNodeOfAPolicyIsExplained(t *testing.T) {
	for name, want := range map[string][]string{
		"n-999": {"due under policy web, for Drift: it has version 1.", "It waits for Budget: the budget is 1.", "No earlier attempt"},
		"b":     {"has been for 3d", "berth.dev/resume=", "Last time, at", "not started: a [2J   b", "4 attempts in a row"},
		"young": {"not due under policy web", "maxAge of 30d", "(in 28d)"},
	} {
		wantText(t, factsOfNode(name).text(nil), want...)
	}
	f := factsOfNode("young")
	f.policies[0].Status.Due++
	wantText(t, f.text(nil), "may have it due", "!not due")
	f.policies[0].Generation++
	wantText(t, f.text(nil), notObserved, "!not due")
}

func TestANodesReplacementsAreExplained(t *testing.T) {
	f := factsOfNode("a")
	nr := v1alpha1.NodeReplacement{ObjectMeta: metav1.ObjectMeta{Name: "a-1"}, Spec: v1alpha1.NodeReplacementSpec{NodeNames: []string{"a"}}}
	text := func() string {
		f.entries = append([]nodeEntry{}, f.entriesIn(&v1alpha1.NodeReplacementList{Items: []v1alpha1.NodeReplacement{nr}})...)
		return f.text(nil)
	}
	soon := new(metav1.NewTime(time.Now().Add(20*time.Minute + 30*time.Second)))
	nr.Spec.Interruption = &v1alpha1.Interruption{Cause: v1alpha1.CauseScheduledEvent, Deadline: soon}
	wantText(t, text(), "AWS has given notice: ScheduledEvent", "(in 20m)", "It is Pending in NodeReplacement a-1", "not due under policy web")

	nr.Status.Nodes = []v1alpha1.NodeProgress{{Name: "a", Phase: v1alpha1.PhaseDraining, NewNode: "z", TimesOutAt: soon, Message: hostile}}
	nr.Status.Blockers = []v1alpha1.Blocker{{Node: "a", Pod: "shop/db-0", Reason: "VolumeAttached", Message: "pv-1"}, {Node: "other", Reason: "NoRoom"}}
	wantText(t, text(), "It is Draining", "times out at", "VolumeAttached: pod shop/db-0: pv-1", "Check the CSI driver", "berth follow a-1", "!NoRoom", "!due", "!\x1b")
	nr.Annotations = map[string]string{v1alpha1.PausedAnnotation: "true"}
	wantText(t, text(), "berth resume a-1")

	nr.Status.Nodes[0] = v1alpha1.NodeProgress{Name: "a", Phase: v1alpha1.PhaseFailed, NewNode: "z", NewNodeKept: true, Message: "timed out", FinishedAt: new(metav1.Now())}
	wantText(t, text(), "NodeReplacement a-1 ended as Failed", "timed out", "z was kept")
	f.node.CreationTimestamp = metav1.NewTime(time.Now().Add(time.Minute))
	wantText(t, text(), "No earlier attempt")
}

func TestAConsentIsGivenAsACommandForThePolicy(t *testing.T) {
	f := factsOfNode("b")
	f.plan, f.optionsOf = &preflight.NodePlan{}, f.policies[0]
	for i := range 50 {
		volume := []string{"cache", "logs"}[i%2]
		f.plan.Objections = append(f.plan.Objections, plan.Objection{
			Blocker: v1alpha1.Blocker{Reason: "LocalData", Pod: fmt.Sprint("shop/web-", i)}, Volumes: []string{volume},
			Remedy: plan.Remedy{Text: "Consent with " + scratchFlag + volume + ".", Flag: scratchFlag + volume},
		})
	}
	wantText(t, f.text(nil), "and 47 more", "Consent with the policy's scratchVolumes.", `web --type=merge -p '{"spec":{"scratchVolumes":["cache","logs","tmp*"]}}'`)
	f.optionsOf = nil
	wantText(t, f.text(nil), "defaults of berth replace", "Consent with --scratch-volumes cache,logs.", "!kubectl patch")

	for _, reason := range []string{"NoController", "ControlPlane", "AtMaxSize"} {
		field, _ := consentIn(rolling(), plan.RemedyFor(v1alpha1.Blocker{Reason: reason}).Flag)
		found, _ := reflect.TypeFor[v1alpha1.ReplacementOptions]().FieldByNameFunc(func(name string) bool { return strings.EqualFold(name, field) })
		if found.Tag.Get("json") != field+",omitempty" {
			t.Errorf("%s: a policy has no field %s", reason, field)
		}
	}
}

func TestDoctorMentionsAClosedHealthGate(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	well := &v1alpha1.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: "well", Name: "dns"}}
	ill := &v1alpha1.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: "ill", Name: "dns"}}
	ill.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionWorkloadDegraded, Status: metav1.ConditionTrue}}
	c := Cluster{Client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(well, ill).Build()}
	for namespace, want := range map[string]string{
		"well": "ok the health gate of ReplacementPolicy web is open",
		"ill":  "warn the health gate of ReplacementPolicy web is closed: it selects 1 Degraded Workload in namespace ill: dns",
		"typo": "warn the health gate of ReplacementPolicy web is closed: it selects no Workload",
	} {
		r := c.checkGate(t.Context(), "web", v1alpha1.HealthGate{Namespace: namespace})
		wantText(t, r.outcome+" "+r.text, want)
	}
}
