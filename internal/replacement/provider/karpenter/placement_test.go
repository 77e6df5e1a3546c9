package karpenter_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/replacement/provider"
	"github.com/berth-k8s/berth/internal/replacement/provider/karpenter"
)

var longKeys = map[string]string{
	"zone": corev1.LabelTopologyZone, "zone-id": "topology.k8s.aws/zone-id", "ebs-zone": "topology.ebs.csi.aws.com/zone",
	"arch": corev1.LabelArchStable, "type": corev1.LabelInstanceTypeStable,
}

// expressions reads "key Operator a,b; key Operator", with short names for well-known keys.
func expressions(text string) (all []corev1.NodeSelectorRequirement) {
	for entry := range strings.SplitSeq(text, ";") {
		words := strings.Fields(strings.ReplaceAll(entry, ",", " "))
		if len(words) == 0 {
			continue
		}
		if long := longKeys[words[0]]; long != "" {
			words[0] = long
		}
		all = append(all, corev1.NodeSelectorRequirement{Key: words[0], Operator: corev1.NodeSelectorOperator(words[1]), Values: words[2:]})
	}
	return all
}

// selector reads alternatives with "|" between them.
func selector(text string) *corev1.NodeSelector {
	result := &corev1.NodeSelector{}
	for term := range strings.SplitSeq(text, "|") {
		result.NodeSelectorTerms = append(result.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: expressions(term)})
	}
	return result
}

func recode[T any](from any) (to T) {
	check(yaml.Unmarshal(must(yaml.Marshal(from)), &to))
	return to
}

func TestTheClaimFitsBothThePoolAndThePods(t *testing.T) {
	const asBefore = "arch In arm64; zone In us-west-2b"
	// The old claim is an m6g.large in us-west-2b (usw2-az2), with the labels team=before and tier=silver.
	for name, test := range map[string]struct {
		pool, pod, volume string
		// The claim gets these requirements beside the pool's, and this label tier. Or else it is refused.
		added, tier, refusal string
	}{
		"a custom key keeps its value":            {pool: "tier In gold,silver", added: asBefore, tier: "silver"},
		"a custom key that need only exist":       {pool: "tier Exists", added: asBefore, tier: "silver"},
		"a custom value that is no longer listed": {pool: "tier In gold,bronze", added: asBefore, tier: "gold"},
		"a pod chooses among the new values":      {pool: "tier In gold,bronze", pod: "tier In silver,bronze", added: asBefore, tier: "bronze"},
		"a custom key with bounds":                {pool: "tier Gt 6; tier Lt 9; tier Gte 2; tier NotIn 7", added: asBefore, tier: "8"},
		"a custom key that must be absent":        {pool: "tier DoesNotExist", added: asBefore},
		"a pod needs the old custom value":        {pool: "tier In gold", pod: "tier In silver", refusal: "pod apps/web needs tier In silver"},
		"a pod needs a label that has gone":       {pod: "tier Exists", refusal: "needs tier Exists"},
		"a pod needs the template's old label":    {pod: "team In before", refusal: "needs team In before"},
		"a pod needs a label of the kubelet's":    {pod: "disk In ssd; type In m6g.large", added: "arch In arm64; type In m6g.large; zone In us-west-2b"},

		"a zone that is no longer allowed":    {pool: "zone In us-west-2a", added: "arch In arm64"},
		"a zone that is ruled out by its id":  {pool: "zone-id NotIn usw2-az2", added: "arch In arm64"},
		"a pod needs that zone":               {pool: "zone In us-west-2a", pod: "zone In us-west-2b", refusal: "pod apps/web needs topology.kubernetes.io/zone In us-west-2b"},
		"a pod needs that zone by its id":     {pool: "zone In us-west-2a", pod: "zone-id In usw2-az2", refusal: "usw2-az2"},
		"a pod has another zone in its list":  {pool: "zone NotIn us-west-2b", pod: "zone In us-west-2b,us-west-2c", added: "arch In arm64; zone In us-west-2b,us-west-2c"},
		"a pod has another zone in a term":    {pool: "zone NotIn us-west-2b", pod: "zone In us-west-2b | zone In us-west-2c", added: "arch In arm64; zone In us-west-2c"},
		"a pod's other term is for elsewhere": {pool: "zone In us-west-2a", pod: "nodegroup In a | zone In us-west-2b", refusal: "us-west-2b"},
		"a volume needs that zone":            {pool: "zone In us-west-2a", volume: "ebs-zone In us-west-2b", refusal: "volume data needs topology.kubernetes.io/zone"},
		"a volume's zone is still allowed":    {pool: "zone In us-west-2a,us-west-2b", volume: "ebs-zone In us-west-2b", added: asBefore},

		"an architecture that is no longer allowed": {pool: "arch In amd64", added: "zone In us-west-2b"},
		"types of another architecture":             {pool: "type In m5.large,g4dn.xlarge", added: "zone In us-west-2b"},
		"a pod needs that architecture":             {pool: "type In m5.large", pod: "arch In arm64", refusal: "needs kubernetes.io/arch In arm64"},
		"a pod only avoids a type":                  {pool: "type In m7g.large", pod: "type NotIn t4g.nano", added: "arch In arm64; type NotIn t4g.nano; zone In us-west-2b"},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(c *cluster) {
				old, required := c.objects["old"], expressions(test.pool)
				old.SetLabels(labels.Merge(old.GetLabels(), labels.Set{"tier": "silver", longKeys["zone-id"]: "usw2-az2"}))
				check(unstructured.SetNestedSlice(c.objects["general"].Object, recode[[]any](required), "spec", "template", "spec", "requirements"))
				node := nodeOf("old")
				if test.pod != "" {
					affinity := &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: selector(test.pod)}}
					node.Pods = []*corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "apps", Name: "web"}, Spec: corev1.PodSpec{Affinity: affinity}}}
				}
				if test.volume != "" {
					node.Volumes = []*corev1.PersistentVolume{{
						ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeSpec{NodeAffinity: &corev1.VolumeNodeAffinity{Required: selector(test.volume)}},
					}}
				}
				found := must(c.karpenter.Inspect(t.Context(), provider.InspectRequest{Nodes: []provider.InspectedNode{node}}))[0]
				launch := must(c.karpenter.Launch(t.Context(), provider.LaunchRequest{Token: "token", Like: found.Machine, Pods: node.Pods, Volumes: node.Volumes}))
				if test.refusal != "" {
					equal(t, "the refusals", found.Refusals, []provider.Refusal{{Reason: "NodePoolMismatch", Message: launch.Message}})
					contains(t, "the launch's failure", launch.Message, test.refusal)
					equal(t, "claims created", len(c.created), 0)
					return
				}
				equal(t, "the refusals", found.Refusals, nil)
				equal(t, "whether the dry run says that the zone changes", found.Elsewhere, !strings.HasSuffix(test.added, "zone In us-west-2b"))
				entries, _, _ := unstructured.NestedSlice(c.created[0].Object, "spec", "requirements")
				equal(t, "the requirements", recode[[]corev1.NodeSelectorRequirement](entries), append(required, expressions(test.added)...))
				equal(t, "the tier", c.created[0].GetLabels()["tier"], test.tier)
			})
		})
	}
}

func TestATaintThatThePoolHasGainedBlocksOnlyALaunch(t *testing.T) {
	inCluster(t, func(c *cluster) {
		unstructured.RemoveNestedField(c.objects["old"].Object, "spec", "taints")
		intolerant, tolerant, reusing := nodeOf("old"), nodeOf("old"), nodeOf("old")
		intolerant.Pods = []*corev1.Pod{{}}
		tolerant.Pods = []*corev1.Pod{{Spec: corev1.PodSpec{Tolerations: []corev1.Toleration{{Key: "dedicated"}}}}}
		reusing.Pods, reusing.Reuses = intolerant.Pods, true
		request := provider.InspectRequest{Nodes: []provider.InspectedNode{intolerant, tolerant, reusing}}
		found := must(c.karpenter.Inspect(t.Context(), request))
		equal(t, "the refusals", []string{reasons(found[0]), reasons(found[1]), reasons(found[2])}, []string{"NodePoolMismatch", "", ""})
		request.Shrinks = true
		equal(t, "the refusals to retire", reasons(must(c.karpenter.Inspect(t.Context(), request))[0]), "")
	})
}

func TestALaunchErrorIsShownAndThenGivenUp(t *testing.T) {
	inCluster(t, func(c *cluster) {
		machine := must(c.karpenter.Launch(t.Context(), c.replace().request)).Machine
		after := func(wait time.Duration, reason string) provider.Status {
			launched := map[string]any{"type": "Launched", "status": "Unknown", "reason": reason, "message": "no such image", "lastTransitionTime": "2000-01-01T00:00:00Z"}
			c.objects[machine.NodeClaim].Object["status"] = map[string]any{"conditions": []any{launched}}
			time.Sleep(wait)
			return must(c.karpenter.Observe(t.Context(), machine))
		}
		early := after(50*time.Second, "AMINotFound")
		equal(t, "at first", early.Lifecycle, provider.Pending)
		contains(t, "the message", early.Message, "no such image (AMINotFound)")
		late := after(10*time.Second, "AMINotFound")
		equal(t, "after a minute", late.Lifecycle, provider.OutOfService)
		contains(t, "the message", late.Message, "no such image")
		equal(t, "a claim that Karpenter has yet to try", after(time.Minute, "AwaitingReconciliation").Lifecycle, provider.Pending)
	})
}

func TestWhenKarpenterComesBeforeAPolicy(t *testing.T) {
	policy := v1alpha1.ReplacementPolicySpec{Drift: true, MaxAge: &v1alpha1.Duration{Duration: 720 * time.Hour}}
	for _, test := range []struct{ budgets, expireAfter, want string }{
		{`[{nodes: 10%}]`, "720h", "budgets expireAfter"},
		{`[{nodes: 10%}, {nodes: "0", reasons: [Drifted]}]`, "721h", ""},
		{`[{nodes: 0%}]`, "Never", ""},
		{`[{nodes: "100"}, {nodes: "0", reasons: [Empty]}]`, "Never", "budgets"},
		{`[{nodes: "0", schedule: "@daily", duration: 8h}]`, "Never", "budgets"},
		{`[{nodes: "0"}]`, "24h", "expireAfter"},
	} {
		inCluster(t, func(c *cluster) {
			c.objects["general"] = parse(strings.Replace(poolYAML, "720h", test.expireAfter, 1) + "\n  disruption: {budgets: " + test.budgets + "}")
			disruption := must(karpenter.ReadDisruption(t.Context(), c, "general"))
			conflicts, want := disruption.Conflicts(policy), strings.Fields(test.want)
			if len(conflicts) != len(want) {
				t.Fatalf("%+v has the conflicts %q", test, conflicts)
			}
			for i, setting := range want {
				contains(t, fmt.Sprint("the remedy for ", test), conflicts[i].Remedy, setting)
			}
			equal(t, "conflicts with a policy for empty nodes", disruption.Conflicts(v1alpha1.ReplacementPolicySpec{}), nil)
		})
	}
}
