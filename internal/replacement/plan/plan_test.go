package plan_test

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/clustertest"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

const zone, host = corev1.LabelTopologyZone, corev1.LabelHostname

type cluster = clustertest.Cluster

func planner(c *cluster) *plan.Planner { return plan.New(c.State(), time.Now(), time.Minute) }

func onOld(c *cluster) []*corev1.Pod { return c.State().PodsOn(c.Node.Name) }

// podPlanOf returns the plan for the cluster's first pod, when a node like the old one is to be launched.
func podPlanOf(c *cluster) plan.PodPlan {
	return planner(c).Forecast(plan.Move{Node: c.Node, Launches: true}, []*corev1.Pod{c.Pod})[0]
}

func ownedBy(kind string) func(*cluster) {
	return func(c *cluster) { c.Pod.OwnerReferences = clustertest.OwnedBy(kind, strings.ToLower(kind)) }
}

func bare(c *cluster) { c.Pod.OwnerReferences = nil }

func ofWorkload(c *cluster) { c.Deployment.OwnerReferences = clustertest.OwnedBy("Workload", "agent") }

func all(changes ...func(*cluster)) func(*cluster) {
	return func(c *cluster) {
		for _, change := range changes {
			change(c)
		}
	}
}

// says checks that a reason has the wanted words in it, or is absent if none are wanted.
func says(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("the reason is %q, want %q", got, want)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// brief gives each blocker's reason and pod.
func brief(blockers []v1alpha1.Blocker) string {
	var items []string
	for _, b := range blockers {
		items = append(items, strings.TrimSpace(b.Reason+" "+strings.TrimPrefix(b.Pod, "shop/")))
	}
	return strings.Join(items, ", ")
}

func TestExplainNamesTheFirstBlockerAndCountsTheRest(t *testing.T) {
	ofPod, ofNode := plan.Block("old", clustertest.New().Pod, "Reason", "it waits"), plan.Block("old", nil, "Reason", "it is marked")
	equal(t, plan.Explain(nil), "")
	equal(t, plan.Explain([]v1alpha1.Blocker{ofNode}), "it is marked")
	equal(t, plan.Explain([]v1alpha1.Blocker{ofPod, ofNode, ofNode}), "pod shop/web-0: it waits (and 2 more)")
}
