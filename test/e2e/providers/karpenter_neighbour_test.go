package providers_test

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/karpenter"
	"github.com/berth-k8s/berth/test/internal/harness"
)

// Merge patches for a NodePool.
const (
	leaveDriftToBerth = `{"spec":{"disruption":{"budgets":[{"nodes":"10%"},{"nodes":"0","reasons":["Drifted"]}]}}}`
	newTemplate       = `{"spec":{"template":{"metadata":{"labels":{"example.com/release":"2"}}}}}`
)

var unauthorized = karpenter.LaunchError{Reason: "Unauthorized", Message: "no policy lets Karpenter launch"}

func TestBesideKarpenter(t *testing.T) {
	c := start(t)
	runController(c, "--parts=replacement,workloads", "--policy-refresh-interval=1s")
	c.Together(harness.Tests{
		"custom requirements become the new claim's labels":       customRequirement,
		"forbidden zones are left":                                zoneIsLeft,
		"needed zones that are forbidden block":                   zoneIsNeeded,
		"launch errors are shown, and one that lasts is given up": lastingLaunchError,
		"born drifted is a failure":                               bornDrifted,
		"disrupted nodes are left to Karpenter":                   karpenterIsFirst,
		"zero budgets leave drift to a policy":                    policyIsFirst,
		"guarded nodes are not disrupted until they are free":     karpenterAlone,
		"movable pods need no new claim from Karpenter":           karpenterNeedsNoClaim,
		"expired claims go whatever guards them":                  expiry,
		"idle nodes with a Workload's pod are retired":            workloadAlone,
	})
}

// requiring is a patch that gives a pool of m5.large instances one more requirement.
func requiring(key string, values ...string) string {
	return fmt.Sprintf(`{"spec":{"template":{"spec":{"requirements":[
		{"key":"node.kubernetes.io/instance-type","operator":"In","values":["m5.large"]},
		{"key":%q,"operator":"In","values":["%s"]}]}}}}`, key, strings.Join(values, `","`))
}

func (p *pool) patch(patch string) {
	p.c.T.Helper()
	p.c.Patch(karpenter.Object(karpenter.PoolKind, p.name), patch)
}

func (p *pool) oldClaim() *unstructured.Unstructured {
	return karpenter.Object(karpenter.ClaimKind, p.name+"-old")
}

// conditionOf returns a claim's condition, which is empty if it has none of that type.
func conditionOf(claim *unstructured.Unstructured, kind string) (status, reason string) {
	conditions, _, _ := unstructured.NestedSlice(claim.Object, "status", "conditions")
	for _, entry := range conditions {
		if fields := entry.(map[string]any); fields["type"] == kind {
			return fmt.Sprint(fields["status"]), fmt.Sprint(fields["reason"])
		}
	}
	return "", ""
}

func (p *pool) waitDrifted(reason string) {
	p.c.T.Helper()
	claim := p.oldClaim()
	p.c.Eventually("the old claim has drifted", func() error {
		err := p.c.Get(claim)
		status, why := conditionOf(claim, "Drifted")
		return errors.Join(err, harness.Equal(status+" "+why, "True "+reason))
	})
}

func (p *pool) disrupted() bool {
	return slices.ContainsFunc(p.c.NodeObject(p.old).Spec.Taints, func(t corev1.Taint) bool { return t.Key == "karpenter.sh/disrupted" })
}

func (p *pool) addPolicy(spec v1alpha1.ReplacementPolicySpec) *v1alpha1.ReplacementPolicy {
	p.c.T.Helper()
	spec.NodeSelector.MatchLabels = map[string]string{karpenter.PoolLabel: p.name}
	policy := &v1alpha1.ReplacementPolicy{ObjectMeta: metav1.ObjectMeta{Name: p.name}, Spec: spec}
	p.c.Create(policy)
	return policy
}

// waitSucceeded waits until a policy's one replacement has.
func (p *pool) waitSucceeded() {
	p.c.T.Helper()
	p.c.Eventually("the policy's replacement has succeeded", func() error {
		var list v1alpha1.NodeReplacementList
		err := p.c.Client.List(p.c.T.Context(), &list)
		var got []string
		for _, nr := range list.Items {
			if nr.Labels[v1alpha1.PolicyLabel] == p.name {
				got = append(got, string(nr.Status.Phase))
			}
		}
		return errors.Join(err, harness.Equal(got, []string{"Succeeded"}))
	})
}

// doctorSays returns the lines of berth doctor that name the pool.
func (p *pool) doctorSays() string {
	c := p.c
	kubeconfig, err := c.Kubeconfig("operator-"+p.name, sandbox.Masters)
	c.Must(err)
	cmd := exec.CommandContext(c.Context(), harness.Binary(c.T), "doctor", "--parts=replacement", "--checks=karpenter")
	cmd.Env = append(c.AWSEnv(), "KUBECONFIG="+kubeconfig, "HOME="+c.T.TempDir())
	output, err := cmd.CombinedOutput()
	c.Must(harness.That(err == nil, "berth doctor: %v: %s", err, output))
	lines := slices.DeleteFunc(strings.Split(string(output), "\n"), func(line string) bool { return !strings.Contains(line, p.name) })
	return strings.Join(strings.Fields(strings.Join(lines, " ")), " ")
}

func says(text string, parts ...string) error {
	return harness.That(!slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) }), "%q lacks one of %q", text, parts)
}

func customRequirement(c *harness.Cluster) {
	const tier = "example.com/tier"
	p := newPool(c, c.VPC.Subnets[0].Zone, requiring(tier, "silver"))
	p.patch(requiring(tier, "gold", "silver"))
	p.replace()
	claim := p.want(1)
	drifted, _ := conditionOf(claim, "Drifted")
	c.Expect("the new claim's tier and drift", harness.Equal([]string{claim.GetLabels()[tier], drifted}, []string{"silver", ""}))
}

func zoneIsLeft(c *harness.Cluster) {
	p := newPool(c, c.VPC.Subnets[0].Zone, leaveDriftToBerth)
	p.zone = c.VPC.Subnets[1].Zone
	p.patch(requiring(corev1.LabelTopologyZone, p.zone))
	p.waitDrifted("RequirementsDrifted")
	p.replace()
}

func zoneIsNeeded(c *harness.Cluster) {
	p := newPool(c, c.VPC.Subnets[0].Zone, leaveDriftToBerth)
	size, modes := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	inZone := corev1.NodeSelectorRequirement{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{p.zone}}
	c.Create(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: p.name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "ebs.csi.aws.com", VolumeHandle: "vol-1"}},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
			NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{inZone}}},
		}},
	}}, &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "data", Annotations: map[string]string{"pv.kubernetes.io/bind-completed": "yes"}},
		Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: modes, VolumeName: p.name, Resources: corev1.VolumeResourceRequirements{Requests: size}},
	})
	db := c.Deployment("db", 1, harness.Selecting(karpenter.PoolLabel, p.name), func(pod *corev1.Pod) {
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	})
	cache := c.Deployment("cache", 1, harness.Selecting(karpenter.PoolLabel, p.name), harness.Selecting(corev1.LabelTopologyZone, p.zone))
	c.Create(db, cache)
	c.WaitAvailable(db)
	c.WaitAvailable(cache)

	p.patch(requiring(corev1.LabelTopologyZone, c.VPC.Subnets[1].Zone))
	nr := c.Replace(p.old)
	c.WaitForBlocker(nr, "NodePoolMismatch", "volume "+p.name, p.zone)
	c.WaitForBlocker(nr, "NodePoolMismatch", "pod "+c.Namespace+"/cache", p.zone)
	p.wantAsBefore(0)
}

// waitForLaunchError returns once a replacement shows why its claim does not launch.
func waitForLaunchError(c *harness.Cluster, nr *v1alpha1.NodeReplacement) {
	c.T.Helper()
	c.WaitForPhase(nr, v1alpha1.PhaseLaunching, unauthorized.Reason, unauthorized.Message)
}

func lastingLaunchError(c *harness.Cluster) {
	p := newPool(c, c.VPC.Subnets[0].Zone)
	defer c.FailClaimLaunches(p.name, unauthorized)()
	nr := c.Replace(p.old)
	waitForLaunchError(c, nr)
	// Two minutes pass, which is less than Karpenter would wait.
	patch := fmt.Sprintf(`{"status":{"conditions":[{"type":"Launched","status":"Unknown","reason":%q,"message":%q,"lastTransitionTime":%q}]}}`,
		unauthorized.Reason, unauthorized.Message, time.Now().Add(-2*time.Minute).Format(time.RFC3339))
	c.Must(c.Client.Status().Patch(c.Context(), karpenter.Object(karpenter.ClaimKind, nr.Status.Nodes[0].NewNodeClaim), harness.MergePatch(patch)))
	c.WaitForPhase(nr, v1alpha1.PhaseFailed, unauthorized.Message, "rolled back")
	p.wantAsBefore(0)
}

func bornDrifted(c *harness.Cluster) {
	p := newPool(c, c.VPC.Subnets[0].Zone, leaveDriftToBerth)
	launch := c.FailClaimLaunches(p.name, unauthorized)
	defer launch()
	nr := c.Replace(p.old)
	waitForLaunchError(c, nr)
	p.patch(newTemplate)
	p.waitDrifted("NodePoolDrifted")
	launch()
	c.WaitForPhase(nr, v1alpha1.PhaseFailed, "born drifted", "NodePoolDrifted", "rolled back")
	p.wantAsBefore(1)
}

func karpenterIsFirst(c *harness.Cluster) {
	p := newPool(c, c.VPC.Subnets[0].Zone)
	p.neverInitializes()
	// Karpenter waits only for the start-up taints that the pool declares. Declaring one also makes the old claim drift.
	p.patch(fmt.Sprintf(`{"spec":{"template":{"spec":{"startupTaints":[{"key":%q,"effect":"NoSchedule"}]}}}}`, neverUsable[0].Key))
	c.Eventually("Karpenter disrupts the node", func() error { return harness.Equal(p.disrupted(), true) })

	policy := p.addPolicy(v1alpha1.ReplacementPolicySpec{Drift: true, MaxAge: &v1alpha1.Duration{Duration: 720 * time.Hour}})
	c.Eventually("the policy passes over the node, and names the settings", func() error {
		c.Must(c.Get(policy))
		due, conflict := policy.Status.DueNodes, meta.FindStatusCondition(policy.Status.Conditions, "KarpenterConflict")
		if len(due) != 1 || due[0].WaitingFor != "AlreadyDisrupting" || conflict == nil || conflict.Status != metav1.ConditionTrue {
			return fmt.Errorf("its status is %+v", policy.Status)
		}
		return errors.Join(says(conflict.Message, `nodes: "0"`, "expireAfter"), harness.Equal(len(policy.Status.Active)+len(policy.Status.Retries), 0))
	})
	c.Expect("berth doctor", says(p.doctorSays(), "warn karpenter", `nodes: "0"`, "expireAfter"))
	c.Delete(policy)
	nr := c.Replace(p.old)
	c.WaitForBlocker(nr, "AlreadyDisrupting", "Karpenter")
	c.Expect("Berth's claim", harness.Equal(nr.Status.Nodes[0].NewNodeClaim, ""))
}

func policyIsFirst(c *harness.Cluster) {
	p := newPool(c, c.VPC.Subnets[0].Zone, leaveDriftToBerth)
	least := c.WatchEndpoints("web", 1)
	policy := p.addPolicy(v1alpha1.ReplacementPolicySpec{Drift: true, MaxAge: &v1alpha1.Duration{Duration: 500 * time.Hour}})
	c.Eventually("the policy sees no conflict", func() error {
		return errors.Join(c.Get(policy), harness.That(meta.IsStatusConditionFalse(policy.Status.Conditions, "KarpenterConflict"), "its status is %+v", policy.Status))
	})
	c.Expect("berth doctor", says(p.doctorSays(), "ok karpenter"))
	p.patch(newTemplate)
	p.waitSucceeded()
	c.WaitGone(p.oldClaim())
	c.Expect("the new claim's release", harness.Equal(p.want(1).GetLabels()["example.com/release"], "2"))
	c.Expect("the fewest ready endpoints", harness.Equal(least(), 1))
}

// karpenterAlone shows that the sandbox's Karpenter heeds each guard, and what it costs a single replica.
func karpenterAlone(c *harness.Cluster) {
	const guarded, unguarded = `{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"true"}}}`, `{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":null}}}`
	p := newPool(c, c.VPC.Subnets[0].Zone, leaveDriftToBerth)
	least := c.WatchEndpoints("web", 1)
	stays := func(guard string) {
		c.T.Helper()
		c.Consistently(guard+" keeps Karpenter off", 1500*time.Millisecond, func() error { return harness.Equal(p.disrupted(), false) })
	}
	p.patch(newTemplate)
	p.waitDrifted("NodePoolDrifted")
	stays("the pool's budget")

	budget := c.AddBudget("web", 1)
	p.patch(`{"spec":{"disruption":{"budgets":[{"nodes":"0","reasons":["Empty"]},{"nodes":"10%"}]}}}`)
	stays("a PodDisruptionBudget")

	c.Patch(p.pod, guarded)
	c.Delete(budget)
	stays("the pod's annotation")

	c.Patch(nodeNamed(p.old.Name), guarded)
	stays("both annotations")
	c.Patch(p.pod, unguarded)
	stays("the node's annotation")

	c.Patch(nodeNamed(p.old.Name), unguarded)
	c.WaitGone(p.oldClaim())
	c.WaitForPods("web", 1)
	c.Expect("the new claim's release", harness.Equal(p.want(1).GetLabels()["example.com/release"], "2"))
	c.Expect("the fewest ready endpoints", harness.Equal(least(), 0))
}

func karpenterNeedsNoClaim(c *harness.Cluster) {
	p := newPool(c, c.VPC.Subnets[0].Zone, leaveDriftToBerth)
	p.patch(newTemplate)
	pool := karpenter.Object(karpenter.PoolKind, p.name)
	c.Must(c.Get(pool))
	spare := karpenter.NewClaim(pool, p.name+"-spare", p.zone)
	c.Create(spare)
	c.Eventually("the spare claim is initialized", func() error {
		err := c.Get(spare)
		status, _ := conditionOf(spare, "Initialized")
		return errors.Join(err, harness.Equal(status, "True"))
	})
	p.patch(`{"spec":{"disruption":{"budgets":[{"nodes":"1"}]}}}`)
	c.WaitGone(p.oldClaim())
	c.Expect("the claim that is left", harness.Equal(p.want(1).GetName(), spare.GetName()))
}

func expiry(c *harness.Cluster) {
	object := karpenter.NewPool(c.Namespace)
	c.Create(object)
	c.Patch(object, `{"spec":{"disruption":{"budgets":[{"nodes":"0"}]},
		"template":{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"true"}},"spec":{"expireAfter":"3s"}}}}`)
	claim := karpenter.NewClaim(object, c.Namespace, c.VPC.Subnets[0].Zone)
	c.Create(claim)
	born := claim.GetCreationTimestamp().Time
	c.WaitGone(claim)
	c.Expect("the claim's life", harness.That(time.Since(born) >= 3*time.Second, "it went early"))
}

// To Karpenter such a node is never empty.
func workloadAlone(c *harness.Cluster) {
	p := newPool(c, c.VPC.Subnets[0].Zone)
	c.Create(&v1alpha1.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "agent"}, Spec: v1alpha1.WorkloadSpec{
		Template: c.Deployment("agent", 0).Spec.Template, NodeSelector: map[string]string{karpenter.PoolLabel: p.name},
	}})
	c.WaitForPods("agent", 1)
	c.Patch(c.Deployment("web", 0), `{"spec":{"replicas":0}}`)
	p.addPolicy(v1alpha1.ReplacementPolicySpec{EmptyFor: &v1alpha1.Duration{Duration: time.Second}})
	p.waitSucceeded()
	c.WaitGone(p.oldClaim())
	c.Eventually("no pod is left Pending for Karpenter to provision for", func() error { return harness.Equal(len(c.Pods("agent")), 0) })
}
