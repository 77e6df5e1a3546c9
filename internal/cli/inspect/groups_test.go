package inspect

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// policyFor selects the pods of an app in namespace shop.
func policyFor(app string, groups ...string) v1beta1.SecurityGroupPolicy {
	policy := policyOf(groups...)
	policy.Namespace, policy.Name, policy.Spec.PodSelector.MatchLabels = "shop", app, map[string]string{"app": app}
	return policy
}

// podOf has an ENI with the id eni-NAME, unless it is plain.
func podOf(app, name string, plain bool, edits ...edit) *corev1.Pod {
	if !plain {
		edits = append([]edit{asking(vpc.PodENI), annotated(vpc.PodENI, `[{"eniId":"eni-`+name+`"}]`)}, edits...)
	}
	pod := factsWith(edits...).pod
	pod.Name, pod.UID, pod.Labels = name, types.UID(name), map[string]string{"app": app}
	return pod
}

func vpcGroups(context.Context) ([]cloud.SecurityGroup, error) {
	team := map[string]string{"team": "a"}
	return []cloud.SecurityGroup{{ID: "sg-1", Name: "web", Tags: team}, {ID: "sg-2", Name: "db", Tags: team}}, nil
}

func TestAnENIIsMarkedOnlyOnEvidence(t *testing.T) {
	s := &survey{
		policies: newPolicies(nil, policyFor("web", "sg-1"), policyFor("named", "name:db"), policyFor("lost", "name:lost"), policyFor("new", "name:new")),
		source:   fromLedger, drifted: map[types.UID]bool{"orphan": true},
		groups: map[string][]string{},
	}
	s.policies.adopt([]sgpolicy.Summary{
		{Namespace: "shop", Name: "web", Groups: []string{"sg-9"}},
		{Namespace: "shop", Name: "named", Groups: []string{"sg-2"}},
		{Namespace: "shop", Name: "lost", Problem: cause.GroupNotFound.Because("no such group")},
	})
	inventory := Inventory{Source: s.source, options: InventoryOptions{Namespace: "shop"}}
	for name, app := range map[string]string{"right": "web", "wrong": "named", "held": "lost", "early": "new", "own": "none", "orphan": "none", "unlisted": "web"} {
		if name != "unlisted" {
			s.groups["eni-"+name] = []string{"sg-1"}
		}
		pod := podOf(app, name, false)
		inventory.ENIs = append(inventory.ENIs, s.compare(pod, s.expected(t.Context(), pod))...)
	}
	wantText(t, squeezed(inventory.Table()), "!NAMESPACE",
		"eni-right - sg-1 no", "eni-wrong - sg-1 YES: its policies give sg-2", "eni-own - sg-1 no", "eni-orphan - sg-1 YES: no policy selects it",
		"eni-held - sg-1 ?: SecurityGroupPolicy lost cannot be used: no such group", "eni-early - sg-1 ?: what its policies give is not known",
		"eni-unlisted - ? ?: the controller's ledger does not list it", "7 ENIs, 2 with other groups than expected, according to the controller's ledger")
	wantText(t, inventory.having([]string{"sg-2"}).Table(), "No pod in namespace shop has", "leaves out 1 ENI whose groups are not known")
}

func TestAGroupIsNamedAsPeopleTypeIt(t *testing.T) {
	s := &survey{source: fromEC2, ec2: &ec2View{groups: func() ([]cloud.SecurityGroup, error) { return vpcGroups(t.Context()) }}}
	for typed, want := range map[string]string{
		" SG-7\r\n": "[sg-7]", `"Web"`: "[sg-1]", "Name: db": "[sg-2]", "tag:team=a": "2 security groups", "tag": `no security group in the VPC has the name "tag"`,
	} {
		options, errClean := InventoryOptions{Groups: []string{typed}}.Clean()
		ids, err := s.groupIDs(t.Context(), options.Groups)
		wantText(t, fmt.Sprint(ids, errClean, err), want)
	}
}

func TestAThousandDriftedPodsHideNoCause(t *testing.T) {
	var s Status
	for i := range 1000 {
		s.DriftedPods = append(s.DriftedPods, drift.Pod{Ref: drift.Ref{Namespace: "a", Name: fmt.Sprint("web-", i)}, State: drift.Changing})
	}
	s.DriftedPods = append(s.DriftedPods, drift.Pod{Ref: drift.Ref{Namespace: "z", Name: "db"}, State: drift.Stuck, Problem: cause.CannotSurge.Because("no way")})
	table := s.Table(noon)
	wantText(t, squeezed(table), "WHY z/db stuck no way a/web-0 changing", "and 997 more changing", "1001 pods in all: 1 stuck, 0 moving, 1000 changing")
	if lines := strings.Count(table, "\n"); lines > shownRows {
		t.Errorf("got %d lines:\n%s", lines, table)
	}
	wantText(t, s.JSON(), `"name": "web-999"`, `"cause": "CannotSurge"`)
	s.DriftedPods = s.DriftedPods[:shownRows]
	wantText(t, s.Table(noon), "web-19", "!more")
}

func TestOnlyALeadersSilenceMeansThatNoPodHasDrifted(t *testing.T) {
	for want, routes := range map[string]map[string]string{
		"[] <nil>":          {"/overview": `{"inCharge":true}`, "/drift": "[]"},
		"not in charge":     {"/overview": `{"inCharge":false}`, "/drift": "[]"},
		"an older version":  {"/resources/summary": "{}"},
		"cannot be reached": {},
	} {
		mux := http.NewServeMux()
		for path, reply := range routes {
			mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(json.RawMessage(reply)) })
		}
		server := httptest.NewServer(mux)
		l := leader{transport: server.Client().Transport, base: server.URL, timeout: time.Minute}.withOverview(t.Context())
		wantText(t, fmt.Sprint(l.drifted(t.Context())), want)
		server.Close()
	}
}

func TestTheDeploymentsFlagsCountWhereTheControllerCannotBeAsked(t *testing.T) {
	wantText(t, fmt.Sprint(flagSettings(deploymentWith(0, "--enable-windows-prefix-delegation", "--branch-eni-cooldown", "90"))), "{1m30s true}")
	wantText(t, fmt.Sprint(flagSettings(deploymentWith(0, "--enable-windows-prefix-delegation=No"))), "{1m0s false}")
}

func factsOf(t *testing.T, s *survey, pods ...*corev1.Pod) networkFacts {
	f := networkFacts{survey: s, rejected: map[string]string{"sg-9": "security group sg-9 does not exist"}}
	for _, pod := range pods {
		expected := s.expected(t.Context(), pod)
		f.pods = append(f.pods, podFact{pod, expected, s.compare(pod, expected)})
	}
	return f
}

func TestPoliciesAreJudgedByWhatEC2Has(t *testing.T) {
	s := &survey{ec2: &ec2View{vpc: "vpc-1"}, policies: newPolicies(nil,
		policyFor("good", "sg-1", "name:db"), policyFor("invalid", "web"), policyFor("id", "sg-9"), policyFor("name", "name:lost"), policyFor("tag", "tag:team=a"),
		policyFor("five", "sg-1", "sg-2", "sg-3", "sg-4", "sg-5", "SG-5"), policyFor("six", "sg-1", "sg-2", "sg-3", "sg-4", "sg-5", "sg-6"))}
	blind := networkFacts{survey: s, noGroups: cloud.ErrNoCredentials}
	wantText(t, printed(blind.judgePolicies()...), "FAIL policies shop/invalid", "warn policies shop/six", "skip policies whether their groups exist is not known", "!shop/name", "!ok")

	if _, err := s.policies.store.Resolve(t.Context(), vpcGroups); err != nil {
		t.Fatal(err)
	}
	wantText(t, printed(factsOf(t, s).judgePolicies()...), "!shop/good", "!shop/five", "!skip",
		"FAIL policies shop/invalid: it is invalid", "FAIL policies shop/id: security group sg-9 does not exist", "FAIL policies shop/name: no security group",
		"FAIL policies shop/tag: 2 security groups", "warn policies shop/six: it has 6 groups")

	second := policyFor("web", "sg-4", "sg-5", "sg-6")
	second.Name = "second"
	s.policies = newPolicies(nil, policyFor("web", "sg-1", "sg-2", "sg-3"), second)
	wantText(t, printed(factsOf(t, s, podOf("web", "a", true)).judgePolicies()...), "warn policies several together give more than 5 groups", "shop/a")
}

func TestThePreviewSortsPodsByWhatWouldHappen(t *testing.T) {
	var objects []state.Object
	of := func(name string, strategy appsv1.DeploymentStrategyType) edit {
		owned := func(kind string) []metav1.OwnerReference {
			return []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
		}
		meta := metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(name)}
		set := &appsv1.ReplicaSet{ObjectMeta: meta}
		set.Spec.Template.Labels = map[string]string{"app": "web"}
		if objects = append(objects, set); strategy != "" {
			set.OwnerReferences = owned("Deployment")
			objects = append(objects, &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Strategy: appsv1.DeploymentStrategy{Type: strategy}}})
		}
		return func(f *podFacts) { f.pod.OwnerReferences = owned("ReplicaSet") }
	}
	rolling, recreated, windows := of("rolling", ""), of("recreated", appsv1.RecreateDeploymentStrategyType), newNode("w", corev1.Windows, 0)
	s := &survey{
		policies: newPolicies(nil, policyFor("web", "sg-1"), policyFor("other", "sg-2"), policyFor("broken", "web"), policyFor("absent", "sg-9"), policyFor("named", "name:db")),
		source:   fromEC2, nodeGroups: map[string][]string{"a": {"sg-5"}},
		groups: map[string][]string{"eni-right": {"sg-1"}, "eni-wrong": {"sg-1", "sg-2"}, "eni-orphan": {"sg-1"}, "eni-own": {"sg-5"}, "eni-held": {"sg-1"}, "eni-refused": {"sg-1"}},
	}
	p := factsOf(t, s,
		podOf("web", "right", false), podOf("none", "own", false), podOf("none", "plain", true), podOf("web", "waiting", true, asking(vpc.PodENI)),
		podOf("web", "windows", true, func(f *podFacts) { f.pod.Spec.NodeName = "w" }),
		podOf("web", "moved", true, rolling), podOf("web", "wrong", false), podOf("none", "orphan", false),
		podOf("web", "bare", true), podOf("web", "single", true, recreated), podOf("broken", "held", false), podOf("absent", "refused", false),
		podOf("named", "early", true, rolling), podOf("web", "gone", false), podOf("other", "relabelled", true, rolling), podOf("web", "tried", true, rolling),
	).preview(t.Context(), state.Of(append(objects, &windows)...), []drift.Pod{{Ref: drift.Ref{UID: "tried"}, Problem: cause.CannotSurge.Because("over quota")}})

	wantText(t, printed(p.results(true, shownRows, []string{"why"})...), "!shop/right", "!shop/own", "!shop/plain", "!shop/waiting", "!shop/windows",
		`1 pod would be moved by a Surge, to get an ENI. Remedy: to leave running pods as they are, first set follow-security-group-policies to "false"`,
		"shop/moved: its policies give sg-1 warn pods 2 pods would keep running",
		"shop/wrong: eni-wrong has sg-1, sg-2; its policies give sg-1 shop/orphan: eni-orphan has sg-1; no policy selects it, and its node has sg-5 warn pods 6 pods cannot be put right",
		"template has other labels", "shop/tried: over quota", "it has no controller", "strategy is Recreate", "shop/held: SecurityGroupPolicy broken cannot be used", "shop/refused: security group sg-9 does not exist",
		"skip pods shop/early, shop/gone cannot be judged; why")
	wantText(t, printed(p.results(false, 1, nil)...), "but for follow-security-group-policies being false", "and 5 more, which --checks pods lists")
	if _, err := report("", append(p.results(true, 1, nil), result{outcome: failed})); err == nil || err.Error() != "1 of 5 checks failed" {
		t.Errorf("got %v, want the lines of pods not to count as checks", err)
	}
	wantText(t, printed(networkFacts{survey: &survey{}, gaps: gaps{err: errors.New("no answer")}}.judgePolicies()...), "FAIL policies no answer")
}
