package plan_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/clustertest"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

type podPlanCases map[string]struct {
	change func(*cluster)
	action plan.Action
	why    string
}

func (cases podPlanCases) run(t *testing.T) {
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			podPlan := podPlanOf(clustertest.New(tc.change))
			equal(t, podPlan.Action, tc.action)
			says(t, podPlan.Why, tc.why)
		})
	}
}

func TestActionFollowsFromAPodsOwners(t *testing.T) {
	tolerant := func(c *cluster) { clustertest.TolerateAll(c.Pod) }
	recreated := func(c *cluster) { c.Deployment.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType }
	podPlanCases{
		"a Deployment's":            {nil, plan.Surge, ""},
		"a bare ReplicaSet's":       {func(c *cluster) { c.Set.OwnerReferences = nil }, plan.Surge, ""},
		"no controller":             {bare, plan.Evict, "it has no controller"},
		"a StatefulSet's":           {ownedBy("StatefulSet"), plan.Evict, "it belongs to a StatefulSet"},
		"Recreate":                  {recreated, plan.Evict, "strategy is Recreate"},
		"a DaemonSet's":             {ownedBy("DaemonSet"), plan.Stay, "DaemonSet"},
		"a static one":              {func(c *cluster) { clustertest.MakeStatic(c.Pod) }, plan.Stay, "static"},
		"a stand-in":                {ownedBy("Surge"), plan.Stay, "it is a stand-in"},
		"a Workload's":              {ofWorkload, plan.Follow, "Workload agent"},
		"a copied Workload label":   {func(c *cluster) { c.Pod.Labels[v1alpha1.WorkloadLabel] = "agent" }, plan.Surge, ""},
		"tolerant, and can surge":   {tolerant, plan.Surge, ""},
		"tolerant, and cannot":      {all(tolerant, recreated), plan.EvictLast, "Recreate, and it tolerates the taint berth.dev/replacing"},
		"with a ReadWriteOnce disk": {func(c *cluster) { withVolume(c) }, plan.Evict, "its claim data is ReadWriteOnce"},
	}.run(t)
}

func withVolume(c *cluster) *corev1.PersistentVolume {
	volume, claim := c.AddVolume("data")
	clustertest.MountClaim(c.Pod, claim.Name)
	return volume
}

func unreadyFor(d time.Duration) func(*cluster) {
	return func(c *cluster) { clustertest.SetReady(c.Pod, false, d) }
}

func TestOnlyAPodThatIsDownGoesWithoutAStandIn(t *testing.T) {
	budgeted := func(c *cluster) { c.AddBudget("web", policyv1.PodDisruptionBudgetSpec{}) }
	podPlanCases{
		"unready for a moment":    {unreadyFor(4 * time.Second), plan.Surge, ""},
		"unready for long":        {unreadyFor(time.Minute), plan.Evict, "it is not Ready"},
		"the same, with a budget": {all(unreadyFor(time.Hour), budgeted), plan.Surge, ""},
		"pending, with a budget":  {all(budgeted, func(c *cluster) { c.Pod.Status = corev1.PodStatus{Phase: corev1.PodPending} }), plan.Evict, "it is not Ready"},
	}.run(t)
}

func TestForecastExpectsAFullQuotaToRefuseAStandIn(t *testing.T) {
	quota := func(hard string) func(*cluster) {
		return func(c *cluster) {
			c.Add(&corev1.ResourceQuota{
				ObjectMeta: clustertest.Named("cap"),
				Spec:       corev1.ResourceQuotaSpec{Hard: clustertest.Amounts(hard)}, Status: corev1.ResourceQuotaStatus{Used: clustertest.Amounts("pods=1")},
			})
		}
	}
	surge := func(phase v1alpha1.SurgePhase) func(*cluster) {
		return func(c *cluster) {
			c.Add(&v1alpha1.Surge{ObjectMeta: clustertest.Named("other"), Status: v1alpha1.SurgeStatus{Phase: phase}})
		}
	}
	const full = "ResourceQuota cap has no room in pods"
	podPlanCases{
		"room for one":           {quota("pods=2"), plan.Surge, ""},
		"full":                   {quota("pods=1"), plan.Evict, full},
		"full during a Surge":    {all(quota("pods=1"), surge(v1alpha1.SurgeStarting)), plan.Surge, ""},
		"full after one is over": {all(quota("pods=1"), surge(v1alpha1.SurgeSucceeded)), plan.Evict, full},
	}.run(t)

	// In a drain, admission decides.
	c := clustertest.New(quota("pods=1"))
	equal(t, planner(c).PodPlans(plan.Move{Node: c.Node, Launches: true}, onOld(c))[0].Action, plan.Surge)
}

func shun(pod *corev1.Pod, key, app string) {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: key, LabelSelector: clustertest.App(app)}},
	}}
}

func TestPodThatStandsInItsStandInsWayIsEvicted(t *testing.T) {
	const noPlace = "a stand-in has no place while the pod runs"
	shuns := func(key, app string) func(*cluster) { return func(c *cluster) { shun(c.Pod, key, app) } }
	otherZone := func(change func(*cluster, *corev1.Node)) func(*cluster) {
		return func(c *cluster) { shun(c.Pod, zone, "web"); change(c, c.AddNode("far", "b")) }
	}
	podPlanCases{
		"one a host":                {shuns(host, "web"), plan.Surge, ""},
		"by a label no node has":    {shuns("rack", "web"), plan.Surge, ""},
		"away from other pods":      {shuns(zone, "db"), plan.Surge, ""},
		"one a zone, in one zone":   {shuns(zone, "web"), plan.Evict, noPlace},
		"a free zone has room":      {otherZone(func(*cluster, *corev1.Node) {}), plan.Surge, ""},
		"the other zone is taken":   {otherZone(func(c *cluster, n *corev1.Node) { c.AddReplica(n.Name) }), plan.Evict, noPlace},
		"the free zone is full":     {otherZone(func(_ *cluster, n *corev1.Node) { n.Status.Allocatable = clustertest.Amounts("pods=9") }), plan.Evict, noPlace},
		"the free zone is cordoned": {otherZone(func(_ *cluster, n *corev1.Node) { n.Spec.Unschedulable = true }), plan.Evict, noPlace},
		// Evicting the pod would make no room, and leave nothing running.
		"too large for any node": {all(shuns(zone, "web"), requests("cpu=5")), plan.Surge, ""},
	}.run(t)
}

func requests(pair string) func(*cluster) {
	return func(c *cluster) { c.Pod.Spec.Containers[0].Resources.Requests = clustertest.Amounts(pair) }
}

func TestHardSpreadAllowsAStandInUnlessItCountsTheOldPod(t *testing.T) {
	spread := func(key string, policy corev1.NodeInclusionPolicy) func(*cluster) {
		return func(c *cluster) {
			c.AddReplica(c.AddNode("second", "b").Name)
			c.Pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
				TopologyKey: key, MaxSkew: 1, LabelSelector: clustertest.App("web"), WhenUnsatisfiable: corev1.DoNotSchedule, NodeAffinityPolicy: &policy,
			}}
		}
	}
	podPlanCases{
		"zones":                    {spread(zone, corev1.NodeInclusionPolicyHonor), plan.Surge, ""},
		"hosts":                    {spread(host, corev1.NodeInclusionPolicyHonor), plan.Surge, ""},
		"zones, counting the node": {spread(zone, corev1.NodeInclusionPolicyIgnore), plan.Evict, "could break its topology spread over " + zone},
		"hosts, counting the node": {spread(host, corev1.NodeInclusionPolicyIgnore), plan.Surge, ""},
	}.run(t)
}

func TestPodIsPinnedOnlyByItsNodesIdentity(t *testing.T) {
	const byVolume, driverKey = "a persistent volume that only this node can reach", "topology.example.com/node"
	selects := func(key, value string) func(*cluster) {
		return func(c *cluster) { c.Pod.Spec.NodeSelector = map[string]string{key: value} }
	}
	volume := func(key, value string) func(*cluster) {
		return func(c *cluster) { c.Node.Labels[key] = value; clustertest.ReachableFrom(withVolume(c), key, value) }
	}
	for name, tc := range map[string]struct {
		change func(*cluster)
		want   string
	}{
		"free":                   {nil, ""},
		"a zone selector":        {selects(zone, "a"), ""},
		"a host selector":        {selects(host, "old"), "selector or affinity names this very node"},
		"the same, on a daemon":  {all(selects(host, "old"), ownedBy("DaemonSet")), ""},
		"a template's nodeName":  {func(c *cluster) { c.Set.Spec.Template.Spec.NodeName = "old" }, "Deployment shop/web names this very node"},
		"a zonal volume":         {volume(zone, "a"), ""},
		"a local volume":         {volume(host, "old"), byVolume},
		"a driver's label":       {volume(driverKey, "old"), byVolume},
		"a label with the id":    {volume(driverKey, "i-old"), byVolume},
		"a claim that cannot be": {func(c *cluster) { clustertest.MountClaim(c.Pod, "a/b") }, "its PersistentVolumeClaim a/b does not exist"},
	} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New(tc.change)
			_, why := planner(c).Impossible(c.Node, c.Pod)
			says(t, why, tc.want)
		})
	}
}
