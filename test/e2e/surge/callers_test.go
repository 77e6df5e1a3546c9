package surge_test

import (
	"errors"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/invariants/replacements"
	"github.com/berth-k8s/berth/internal/sandbox/karpenter"
	"github.com/berth-k8s/berth/test/internal/harness"
)

// withAndWithoutBudget runs a test on a single replica with no budget, and on one with minAvailable: 1.
func withAndWithoutBudget(test func(*app)) func(*harness.Cluster) {
	return func(c *harness.Cluster) {
		c.Together(harness.Tests{
			"no budget": func(c *harness.Cluster) { test(guarded(c, 1)) },
			"minAvailable 1": func(c *harness.Cluster) {
				a := guarded(c, 1)
				a.addBudget(policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1))})
				test(a)
			},
		})
	}
}

func callers() harness.Tests {
	return harness.Tests{
		"kubectl drain":            withAndWithoutBudget(kubectlDrains),
		"one bare eviction":        withAndWithoutBudget(evictedOnce),
		"as Karpenter retries":     withAndWithoutBudget(asKarpenter),
		"as the autoscaler does":   withAndWithoutBudget(asAutoscaler),
		"a deleted NodeClaim":      claimIsDeleted,
		"enough replicas are left": enoughAreLeft,
	}
}

func kubectlDrains(a *app) {
	a.holdBack(a.ownNewPod)
	letGo := a.holdBack(isStandIn)
	drained := a.startDrain()
	surge := a.surgeOf(a.old)
	a.waitFor(surge, v1alpha1.SurgeStarting, "readiness probe")
	table, err := a.kubectl("get", "surges", "--namespace", a.Namespace)
	a.Expect("kubectl get surges", errors.Join(err, says(table, "POD REQUESTER STAND-IN PHASE", a.old.Name+" ada "+surge.Status.StandIn+" Starting")))
	letGo()
	a.Expect("the drain", says(drained(), "will retry", "Berth starts the pod's successor first", surge.Name))
	a.endsWith(surge.Status.StandIn)
	for _, reason := range []string{"EvictionHeld", "Surged"} {
		a.WaitForEvent(a.old, reason, "for ada")
		a.WaitForEvent(a.deployment, reason, a.old.Name)
	}
}

func evictedOnce(a *app) {
	a.Must(isHeld(a.as("descheduler").evict(a.old, `"gracePeriodSeconds":17`)))
	a.settles()
	a.Eventually("Berth's eviction is in the audit log", func() error {
		return says(strings.Join(a.evictionsByBerth(a.old), ""), `"gracePeriodSeconds":17`, `"berth.dev/surge":"false"`)
	})
}

// Karpenter taints the node and does not cordon it, names the pod's UID, and backs off from 0.1 s to 10 s.
func asKarpenter(a *app) {
	a.Patch(a.NodeObject(sandbox.Node{Name: a.old.Spec.NodeName}), `{"spec":{"taints":[{"key":"karpenter.sh/disrupted","effect":"NoSchedule"}]}}`)
	c := a.as("a Karpenter")
	a.retry(func() error { return c.evict(a.old, fmt.Sprintf(`"preconditions":{"uid":%q}`, a.old.UID)) },
		func(tries int) time.Duration { return min(50*time.Millisecond<<min(tries, 8), 10*time.Second) })
	a.settles()
}

// cluster-autoscaler taints and cordons, sends policy/v1beta1 with a grace period, and tries at even intervals for two minutes.
func asAutoscaler(a *app) {
	a.Patch(a.NodeObject(sandbox.Node{Name: a.old.Spec.NodeName}),
		`{"spec":{"unschedulable":true,"taints":[{"key":"ToBeDeletedByClusterAutoscaler","value":"1","effect":"NoSchedule"}]}}`)
	c := a.as("system:serviceaccount:kube-system:cluster-autoscaler")
	c.version = "v1beta1"
	a.retry(func() error { return c.evict(a.old, `"gracePeriodSeconds":600`) }, func(tries int) time.Duration {
		if tries == 1 {
			surge := a.surgeOf(a.old)
			hold := surge.Spec.Eviction.HoldUntil.Sub(surge.CreationTimestamp.Time)
			a.Expect("the hold", harness.That(hold <= 110*time.Second, "it lasts %s, which leaves no last try", hold))
		}
		return 2 * time.Second
	})
	a.settles()
}

func claimIsDeleted(c *harness.Cluster) {
	pool := karpenter.NewPool(c.Namespace)
	c.Create(pool)
	// The test itself creates both claims.
	c.Excuse(replacements.ExtraLaunch, "Karpenter launched")
	old, next := karpenter.NewClaim(pool, c.Namespace+"-old", c.VPC.Subnets[0].Zone), karpenter.NewClaim(pool, c.Namespace+"-new", c.VPC.Subnets[0].Zone)
	a := &app{Cluster: c, deployment: c.Deployment(web, 1, harness.Selecting(karpenter.PoolLabel, c.Namespace))}
	c.Create(old, a.deployment)
	a.old = c.WaitForPods(web, 1)[0]
	a.noGap(1)
	a.catchUp()
	end := time.Now().Add(4 * time.Minute).Truncate(time.Second)
	c.Patch(old, fmt.Sprintf(`{"metadata":{"annotations":{"karpenter.sh/nodeclaim-termination-timestamp":%q}}}`, end.UTC().Format(time.RFC3339)))
	c.Delete(old)
	surge := a.surgeOf(a.old)
	a.Expect("the hold ends before the pod's grace period must begin", harness.Equal(end.Sub(surge.Spec.Eviction.HoldUntil.Time), 45*time.Second))
	a.waitFor(surge, v1alpha1.SurgeStarting, "to be scheduled")
	c.Create(next)
	a.settles()
	c.WaitGone(old)
}

// Of four replicas a rollout keeps three, so one may go at once, and the next may not.
func enoughAreLeft(c *harness.Cluster) {
	a := deploy(c, 1)
	c.Patch(c.NodeObject(sandbox.Node{Name: a.old.Spec.NodeName}), `{"spec":{"unschedulable":true}}`)
	c.Eventually("the scheduler has seen the cordon", func() error {
		probe := c.AddPod("probe", harness.Selecting(corev1.LabelHostname, a.old.Spec.NodeName))
		c.Eventually("it has tried the pod", func() error {
			return errors.Join(c.Get(probe), harness.That(len(probe.Status.Conditions) > 0, "it has no condition"))
		})
		return harness.Equal(probe.Spec.NodeName, "")
	})
	c.Patch(a.deployment, `{"spec":{"replicas":4}}`)
	c.WaitAvailable(a.deployment)
	a.catchUp()
	others := a.siblings()
	c.Must(a.tryEvict(a.old))
	c.Expect("the Surges", harness.Equal(len(a.surges()), 0))
	a.hold(others[0])
	c.WaitGone(others[0])
	a.settles()
}

// siblings returns the pods other than the first.
func (a *app) siblings() (others []*corev1.Pod) {
	for _, pod := range a.Pods(web) {
		if pod.UID != a.old.UID {
			others = append(others, pod)
		}
	}
	return others
}

func theDoctor(c *harness.Cluster) {
	a := deploy(c, 1)
	budget := a.addBudget(policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1))})
	doctor := func() string {
		report, err := a.run(harness.Binary(c.T), "doctor", "--parts=surge-evictions")
		c.Must(err)
		return report
	}
	about := "Deployment " + c.Namespace + "/web, budget web: "
	c.Expect("the report", says(doctor(), "ok rbac", "ok eviction webhook", "warn budgets", about+"give the budget maxUnavailable: 1"))
	c.Patch(budget, `{"spec":{"minAvailable":null,"maxUnavailable":1}}`)
	c.Eventually("the advice has helped", func() error { return harness.That(!strings.Contains(doctor(), about), "the workload is still listed") })
}

// The standby goes on answering, and finishes the move once it leads.
func leaderKilled(c *harness.Cluster, leader harness.Controller) {
	a := guarded(c, 1)
	a.holdBack(a.ownNewPod)
	letGo := a.holdBack(isStandIn)
	drained := a.startDrain()
	surge := a.surgeOf(a.old)
	a.waitFor(surge, v1alpha1.SurgeStarting)
	leader.Kill()
	a.hold(a.old)
	// This stands for the 17 s in which the lease would run out.
	c.Patch(&coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "berth"}}, `{"spec":{"holderIdentity":""}}`)
	letGo()
	drained()
	a.endsWith(surge.Status.StandIn)
	c.WaitGone(surge)
}

// Berth never comes back, and the webhook fails open. Under a budget the drain still waits for the stand-in.
func allKilled(c *harness.Cluster, last harness.Controller) {
	var (
		apps    []*app
		finish  []func()
		plain   = deploy(c, 1)
		another = *c
	)
	another.Namespace += "-budget"
	c.Must(c.AddNamespace(c.Context(), another.Namespace))
	budgeted := guarded(&another, 1)
	budgeted.addBudget(policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1))})
	c.WaitAvailable(plain.deployment)
	plain.catchUp()
	for _, a := range []*app{plain, budgeted} {
		// On a real node the stand-in has a head start on the ReplicaSet's own pod.
		letGo, ownGo, drained := a.holdBack(isStandIn), a.holdBack(a.ownNewPod), a.startDrain()
		apps, finish = append(apps, a), append(finish, func() { letGo(); drained(); a.WaitGone(a.old) })
		defer ownGo()
	}
	for _, a := range apps {
		a.waitFor(a.surgeOf(a.old), v1alpha1.SurgeStarting)
	}
	last.Kill()
	c.Expect("an eviction with Berth down", isRefusedByBudget(budgeted.tryEvict(budgeted.old)))
	for i, a := range apps {
		finish[i]()
		a.settles()
		a.Eventually("the Surge has gone", func() error { return harness.Equal(len(a.surges()), 0) })
	}
	report, _ := plain.run(harness.Binary(c.T), "doctor", "--parts=surge-evictions", "--checks=webhooks") // It fails, as it says.
	c.Expect("the doctor", says(report, "FAIL eviction webhook the API server gets no answer"))
}

// A drain evicts without a Surge where a stand-in could break a topology spread. The webhook would hold such a pod.
func besideReplacement(c *harness.Cluster) {
	controller := c.StartController("--parts=replacement", "--surge-evictions")
	g := c.NewGroup(1)
	a := &app{Cluster: c, deployment: g.Deploy(web, 2, func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			LabelSelector: harness.Selector(web), TopologyKey: corev1.LabelTopologyZone, MaxSkew: 5,
			WhenUnsatisfiable: corev1.DoNotSchedule, NodeAffinityPolicy: new(corev1.NodeInclusionPolicyIgnore),
		}}
	})}
	a.old = c.Pods(web)[0]
	a.catchUp()
	c.WaitForPhase(c.Replace(g.Nodes[0]), v1alpha1.PhaseSucceeded)
	c.WaitForEvent(a.old, "EvictedWithoutSurge")
	c.Expect("held evictions", harness.Equal(controller.Metric("berth_eviction_requests_total", `decision="held"`), 0))

	a.old = a.settles()[0]
	a.catchUp()
	a.hold(a.old)
	a.settles()
}
