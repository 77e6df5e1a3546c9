package plan_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

func TestWhichServicesLoseEveryEndpoint(t *testing.T) {
	// An endpoint with no action is on a node that stays.
	type endpoint struct {
		node, owner string
		action      plan.Action
		unready     bool
	}
	evicted := func(node, owner string) endpoint { return endpoint{node: node, owner: owner, action: plan.Evict} }
	for name, tc := range map[string]struct {
		endpoints              []endpoint
		parallelism            int
		retires, budget, loses bool
	}{
		"a lone pod that is evicted":               {endpoints: []endpoint{evicted("a", "StatefulSet")}, loses: true},
		"a lone pod that surges":                   {endpoints: []endpoint{{node: "a", owner: "ReplicaSet", action: plan.Surge}}},
		"another pod stays":                        {endpoints: []endpoint{evicted("a", "StatefulSet"), {node: "b", owner: "Other"}}},
		"the other pod is not Ready":               {endpoints: []endpoint{evicted("a", "StatefulSet"), {node: "b", owner: "Other", unready: true}}, loses: true},
		"no pod is Ready anyway":                   {endpoints: []endpoint{{node: "a", owner: "StatefulSet", action: plan.Evict, unready: true}}},
		"an owner's pods go one at a time":         {endpoints: []endpoint{evicted("a", "StatefulSet"), evicted("a", "StatefulSet")}},
		"two owners on one node":                   {endpoints: []endpoint{evicted("a", "StatefulSet"), evicted("a", "Other")}, loses: true},
		"two owners under one budget":              {endpoints: []endpoint{evicted("a", "StatefulSet"), evicted("a", "Other")}, budget: true},
		"two owners on nodes that go in turn":      {endpoints: []endpoint{evicted("a", "StatefulSet"), evicted("b", "Other")}},
		"two owners on nodes that go together":     {endpoints: []endpoint{evicted("a", "StatefulSet"), evicted("b", "Other")}, parallelism: 2, loses: true},
		"pods that nothing recreates":              {endpoints: []endpoint{evicted("a", ""), evicted("b", "")}, loses: true},
		"a DaemonSet that gets a new node":         {endpoints: []endpoint{{node: "a", owner: "DaemonSet", action: plan.Stay}}},
		"a DaemonSet whose last nodes are retired": {endpoints: []endpoint{{node: "a", owner: "DaemonSet", action: plan.Stay}, {node: "b", owner: "DaemonSet", action: plan.Stay}}, retires: true, loses: true},
	} {
		t.Run(name, func(t *testing.T) {
			app := map[string]string{"app": "db"}
			objects := []state.Object{
				&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: corev1.ServiceSpec{Selector: app}},
				&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "no-selector"}},
				&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "narrower"}, Spec: corev1.ServiceSpec{Selector: map[string]string{"app": "db", "role": "x"}}},
				&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "elsewhere", Name: "db"}, Spec: corev1.ServiceSpec{Selector: app}},
			}
			if tc.budget {
				objects = append(objects, &policyv1.PodDisruptionBudget{
					ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: app}},
					Status: policyv1.PodDisruptionBudgetStatus{ExpectedPods: 2, DesiredHealthy: 1},
				})
			}
			var podPlans []plan.PodPlan
			for i, e := range tc.endpoints {
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint("db-", i), Labels: app}, Spec: corev1.PodSpec{NodeName: e.node}}
				if e.owner != "" {
					pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: e.owner, UID: types.UID(e.owner), Controller: new(true)}}
				}
				if !e.unready {
					pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
				}
				if objects = append(objects, pod); e.action != "" {
					podPlans = append(podPlans, plan.PodPlan{Pod: pod, Action: e.action})
				}
			}
			got := plan.New(state.Of(objects...), time.Now(), time.Minute).Outages(podPlans, !tc.retires, max(1, tc.parallelism))
			if len(got) > 1 || len(got) == 1 != tc.loses {
				t.Errorf("%d Services lose every endpoint, and that db does should be %t", len(got), tc.loses)
			}
		})
	}
}

func TestEveryBlockerInTheManualHasARemedy(t *testing.T) {
	page, err := os.ReadFile("../../../docs/troubleshooting.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Blockers\n")
	section, _, _ = strings.Cut(section, "\n## ")
	cells := regexp.MustCompile("(?m)^\\| (`[^|]+)").FindAllString(section, -1)
	if len(cells) == 0 {
		t.Fatal("the manual lists no blockers")
	}
	for _, reason := range regexp.MustCompile(`\w+`).FindAllString(strings.Join(cells, " "), -1) {
		if plan.RemedyFor(v1alpha1.Blocker{Reason: reason}).Text == "" {
			t.Errorf("%s has no remedy", reason)
		}
	}
}
