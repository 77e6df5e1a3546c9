package plan_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/clustertest"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

func ofCustom(kind string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: kind, Name: "custom", UID: "custom", Controller: new(true)}}
}

func TestBudgetsBesideFailingPodsAndOperators(t *testing.T) {
	type budget = policyv1.PodDisruptionBudget
	stateful := func(c *cluster, _ *budget) { ownedBy("StatefulSet")(c) }
	syncFailed := func(b *budget) {
		b.Spec = policyv1.PodDisruptionBudgetSpec{Selector: b.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(1))}
		b.Status.Conditions = []metav1.Condition{{Type: policyv1.DisruptionAllowedCondition, Reason: policyv1.SyncFailedReason, Message: "no scale"}}
	}
	ofJob := func(c *cluster, b *budget) {
		ownedBy("Job")(c)
		c.Pod.Spec.RestartPolicy = corev1.RestartPolicyNever
		syncFailed(b)
	}
	for name, tc := range map[string]struct {
		change func(*cluster, *budget)
		waits  bool
		want   string
	}{
		"a primary":                     {change: stateful, want: "--wait-for-budgets"},
		"a primary that is waited for":  {change: stateful, waits: true},
		"an operator's pod":             {change: func(c *cluster, _ *budget) { c.Pod.OwnerReferences = ofCustom("Cluster") }},
		"an operator's budget":          {change: func(c *cluster, b *budget) { stateful(c, b); b.OwnerReferences = ofCustom("Kafka") }},
		"every replica crashes":         {change: func(c *cluster, _ *budget) { clustertest.CrashLoop(c.Pod); clustertest.CrashLoop(c.AddReplica("old")) }, want: "unhealthyPodEvictionPolicy: AlwaysAllow"},
		"only this replica crashes":     {change: func(c *cluster, _ *budget) { clustertest.CrashLoop(c.Pod); c.AddReplica("old") }},
		"another crashes, with a surge": {change: func(c *cluster, _ *budget) { clustertest.CrashLoop(c.AddReplica("old")) }},
		"another crashes, without": {want: "pod web-1 keeps failing", change: func(c *cluster, b *budget) {
			stateful(c, b)
			clustertest.CrashLoop(c.AddReplica("old"))
		}},
		"another is still starting": {change: func(c *cluster, b *budget) {
			stateful(c, b)
			clustertest.SetReady(c.AddReplica("old"), false, 5*time.Minute)
		}},
		"unready with its dead node": {change: func(c *cluster, _ *budget) {
			c.Node.Status.Conditions = nil
			clustertest.SetReady(c.Pod, false, time.Hour)
		}},
		"an owner without a scale": {waits: true, want: "SyncFailed: no scale", change: func(c *cluster, b *budget) {
			c.Pod.OwnerReferences = ofCustom("Cluster")
			syncFailed(b)
		}},
		"a Job's pod, which may finish":    {want: "let the pod finish, set waitForBudgets", change: ofJob},
		"a Job's pod that is waited for":   {waits: true, change: ofJob},
		"a failure to sync that will pass": {change: func(_ *cluster, b *budget) { syncFailed(b) }},
	} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New()
			tc.change(c, c.AddBudget("keep", policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1))}))
			says(t, planner(c).NeverEvictable(podPlanOf(c), true, plan.Consent{WaitForBudgets: tc.waits}), tc.want)
		})
	}
}

func TestEvictionsThatWouldFailAJob(t *testing.T) {
	type rule = batchv1.PodFailurePolicyRule
	onDisruption := func(action batchv1.PodFailurePolicyAction) rule {
		return rule{Action: action, OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}}
	}
	failOn := func(operator batchv1.PodFailurePolicyOnExitCodesOperator, code int32) rule {
		return rule{Action: "FailJob", OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: operator, Values: []int32{code}}}
	}
	const last, policy = "last attempt", "podFailurePolicy"
	for name, tc := range map[string]struct {
		limit, failed int32
		// siblings names a node for each further pod.
		siblings []string
		rules    []rule
		perIndex *int32
		want     string
	}{
		"no retries":                   {want: last},
		"one retry":                    {limit: 1},
		"one retry, used":              {limit: 1, failed: 1, want: last},
		"one retry for two pods here":  {limit: 1, siblings: []string{"old"}, want: last},
		"a second pod elsewhere":       {limit: 1, siblings: []string{"other"}},
		"disruptions are ignored":      {rules: []rule{onDisruption("Ignore"), failOn("NotIn", 0)}},
		"disruptions are fatal":        {limit: 6, rules: []rule{onDisruption("FailJob")}, want: policy},
		"a signal is fatal first":      {limit: 6, rules: []rule{failOn("NotIn", 0), onDisruption("Ignore")}, want: policy},
		"another exit code is fatal":   {limit: 6, rules: []rule{failOn("In", 42)}},
		"no retries for an index":      {limit: 100, perIndex: new(int32(0)), want: last},
		"a retry is left for an index": {limit: 100, perIndex: new(int32(1))},
	} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New()
			job, pod := c.AddJob("backup", "old", tc.limit)
			job.Status.Failed, job.Spec.PodFailurePolicy, job.Spec.BackoffLimitPerIndex = tc.failed, &batchv1.PodFailurePolicy{Rules: tc.rules}, tc.perIndex
			for _, node := range tc.siblings {
				c.AddPod("backup-1", node, "").OwnerReferences = pod.OwnerReferences
			}
			says(t, planner(c).FailsJob(pod), tc.want)
		})
	}
}

func TestANewNodeNeedsTheDaemonSetsThatBelongOnIt(t *testing.T) {
	type world struct {
		*cluster
		set    *appsv1.DaemonSet
		target *corev1.Node
	}
	arrives := func(w world, ready bool) {
		pod := w.AddPod("agent-new", "new", "")
		pod.OwnerReferences = w.Pod.OwnerReferences
		clustertest.SetReady(pod, ready, 0)
	}
	const missing = "DaemonSet shop/daemonset has no Ready pod on the new node new"
	for name, tc := range map[string]struct {
		change func(world)
		want   string
	}{
		"it has no pod there yet":         {change: func(world) {}, want: missing},
		"its pod is starting":             {change: func(w world) { arrives(w, false) }, want: missing},
		"its pod is Ready":                {change: func(w world) { arrives(w, true) }},
		"it was not Ready on the old one": {change: func(w world) { clustertest.CrashLoop(w.Pod) }},
		"it selects other nodes":          {change: func(w world) { w.set.Spec.Template.Spec.NodeSelector = map[string]string{host: "old"} }},
		"it does not tolerate the new one": {change: func(w world) {
			w.target.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoSchedule}}
		}},
		"it opts out":                     {change: func(w world) { arrives(w, false); w.set.Annotations[v1alpha1.WaitForDaemonSetAnnotation] = " False" }},
		"it has been deleted":             {change: func(w world) { w.Remove(w.set) }},
		"another kind's pod is starting":  {change: func(w world) { w.Pod.OwnerReferences = ofCustom("DaemonSet"); arrives(w, false) }, want: "DaemonSet shop/custom"},
		"another kind has long made none": {change: func(w world) { w.Pod.OwnerReferences = ofCustom("DaemonSet") }},
	} {
		t.Run(name, func(t *testing.T) {
			w := world{cluster: clustertest.New(ownedBy("DaemonSet")), set: &appsv1.DaemonSet{ObjectMeta: clustertest.Named("daemonset")}}
			w.target = w.AddNode("new", "a")
			w.Add(w.set)
			tc.change(w)
			says(t, planner(w.cluster).MissingDaemon(plan.Move{Node: w.Node, Target: w.target}), tc.want)
		})
	}
}

func TestPerNodePodsOfOtherKindsStay(t *testing.T) {
	annotated := func(c *cluster) { c.Pod.Annotations["cluster-autoscaler.kubernetes.io/daemonset-pod"] = "true" }
	for name, tc := range map[string]struct {
		change func(*cluster)
		want   plan.Action
	}{
		"by the kind's name":        {func(c *cluster) { c.Pod.OwnerReferences = ofCustom("DaemonSet") }, plan.Stay},
		"by the annotation":         {all(annotated, func(c *cluster) { c.Pod.OwnerReferences = ofCustom("ExtendedDaemonSetReplicaSet") }), plan.Stay},
		"not on a ReplicaSet's pod": {annotated, plan.Surge},
		"not without an owner":      {all(annotated, bare), plan.Evict},
		"nor a Workload's pods":     {all(annotated, ofWorkload), plan.Follow},
	} {
		t.Run(name, func(t *testing.T) { equal(t, podPlanOf(clustertest.New(tc.change)).Action, tc.want) })
	}
}

func TestAStatefulSetThatWouldNotCreateThePodAgainBlocks(t *testing.T) {
	for policy, want := range map[appsv1.PodManagementPolicyType]string{appsv1.OrderedReadyPodManagement: "while pod db-9 keeps failing", appsv1.ParallelPodManagement: ""} {
		c := clustertest.New()
		c.Add(&appsv1.StatefulSet{ObjectMeta: clustertest.Named("statefulset"), Spec: appsv1.StatefulSetSpec{PodManagementPolicy: policy}})
		c.AddNode("other", "a")
		clustertest.CrashLoop(c.AddPod("db-9", "old", "StatefulSet"))
		before, beside, elsewhere := c.AddPod("db-8", "old", "StatefulSet"), c.AddPod("db-10", "old", "StatefulSet"), c.AddPod("db-11", "other", "StatefulSet")
		waits := plan.Consent{WaitForBudgets: true}
		says(t, planner(c).FailingPredecessor(before, plan.Consent{}), "")
		says(t, planner(c).FailingPredecessor(beside, plan.Consent{}), want)
		says(t, planner(c).FailingPredecessor(beside, waits), "")
		says(t, planner(c).FailingPredecessor(elsewhere, waits), want)
	}
}

func TestAPodThatNeverRestartsIsWaitedForUnlessItsOperatorHasABudget(t *testing.T) {
	c := clustertest.New()
	c.Pod.OwnerReferences, c.Pod.Spec.RestartPolicy = ofCustom("VirtualMachineInstance"), corev1.RestartPolicyNever
	equal(t, podPlanOf(c).Action, plan.Wait)
	c.AddBudget("keep", policyv1.PodDisruptionBudgetSpec{})
	equal(t, podPlanOf(c).Action, plan.Evict)
}

func TestAJobThatIsPinnedToItsNodeIsLeftToFinish(t *testing.T) {
	c := clustertest.New()
	_, c.Pod = c.AddJob("clean", "old", 6)
	c.Pod.Spec.NodeSelector = map[string]string{host: "old"}
	_, why := planner(c).Impossible(c.Node, c.Pod)
	says(t, why, "")
	says(t, planner(c).FailsJob(c.Pod), "no other node")
	equal(t, len(plan.Movers([]plan.PodPlan{podPlanOf(c)})), 0)
}
