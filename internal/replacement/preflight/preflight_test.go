package preflight_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/replacement/clustertest"
	"github.com/berth-k8s/berth/internal/replacement/marks"
	"github.com/berth-k8s/berth/internal/replacement/plan"
	"github.com/berth-k8s/berth/internal/replacement/preflight"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

type cluster = clustertest.Cluster

// owner answers for any node, and refuses those that have the annotation refusal.
type owner struct {
	kind  provider.Kind
	asked provider.InspectRequest
	err   error
}

func (o *owner) Inspect(_ context.Context, request provider.InspectRequest) (found []provider.Inspection, _ error) {
	o.asked = request
	for _, n := range request.Nodes {
		inspection := provider.Inspection{Machine: provider.Machine{Kind: o.kind, ProviderID: n.Node.Spec.ProviderID}}
		if reason := n.Node.Annotations["refusal"]; reason != "" {
			inspection.Refusals = []provider.Refusal{{Reason: reason, Message: "the owner refuses"}}
		}
		found = append(found, inspection)
	}
	return found, o.err
}

func sources(t *testing.T, c *cluster) preflight.Sources {
	scheme := runtime.NewScheme()
	must(t, errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)))
	return preflight.Sources{
		Client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(c.Objects...).Build(), State: c.State(),
		Groups: &owner{kind: provider.AutoScalingGroup}, Claims: &owner{kind: "claims"}, DeadAfter: time.Minute,
	}
}

func replacing(names ...string) *v1alpha1.NodeReplacement {
	return &v1alpha1.NodeReplacement{ObjectMeta: metav1.ObjectMeta{Name: "mine"}, Spec: v1alpha1.NodeReplacementSpec{NodeNames: names}}
}

func retiring(names ...string) *v1alpha1.NodeReplacement {
	nr := replacing(names...)
	nr.Spec.NoReplacement = true
	return nr
}

// another adds a NodeReplacement that has one node.
func another(c *cluster, node string, phase v1alpha1.ReplacementPhase) *v1alpha1.NodeReplacement {
	nr := replacing(node)
	nr.Name, nr.Status.Nodes = "of-"+node, []v1alpha1.NodeProgress{{Name: node, Phase: phase}}
	c.Add(nr)
	return nr
}

func run(t *testing.T, from preflight.Sources, nr *v1alpha1.NodeReplacement) []preflight.NodePlan {
	t.Helper()
	plans, err := preflight.Run(t.Context(), from, nr, nr.Spec.NodeNames)
	must(t, err)
	return plans
}

// blockers gives each one's node, reason and pod.
func blockers(plans []preflight.NodePlan) string {
	var items []string
	for _, p := range plans {
		for _, b := range p.Blockers() {
			items = append(items, strings.TrimSpace(b.Node+" "+b.Reason+" "+b.Pod))
		}
	}
	return strings.Join(items, ", ")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWhatBlocksOneNodeBlocksNoOther(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*cluster)
		want   string
	}{
		"nothing":           {nil, ""},
		"no such node":      {func(c *cluster) { c.Remove(c.Node) }, "old NodeNotFound"},
		"its owner refuses": {func(c *cluster) { c.Node.Annotations["refusal"] = "AtMaxSize" }, "old AtMaxSize"},
		"the control plane": {func(c *cluster) { c.Node.Labels["node-role.kubernetes.io/control-plane"] = "" }, "old ControlPlane"},
		"a volume with no pod": {func(c *cluster) {
			volume, _ := c.AddVolume("data")
			clustertest.ReachableFrom(volume, corev1.LabelHostname, "old")
		}, "old LocalData"},
		"a spread that the emptied node skews": {func(c *cluster) {
			for _, pod := range []*corev1.Pod{c.AddPod("cache-0", "old", "StatefulSet"), c.AddPod("cache-1", "old", "StatefulSet")} {
				pod.Labels, pod.Spec.NodeSelector = map[string]string{"app": "cache"}, map[string]string{"pool": "cache"}
				pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
					{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: clustertest.App("cache")},
				}
			}
			c.Node.Labels["pool"] = "cache"
		}, "old NoRoom shop/cache-1"},
		"a claim that cannot exist":    {func(c *cluster) { clustertest.MountClaim(c.Pod, "a/b") }, "old ClaimNotFound shop/web-0"},
		"a pinned pod":                 {func(c *cluster) { c.Pod.Spec.NodeSelector = c.Node.Labels }, "old PinnedToNode shop/web-0"},
		"a mark that lapses in time":   {func(c *cluster) { c.Pod.Annotations[pods.KarpenterDoNotDisrupt] = "29m" }, ""},
		"a mark that outlasts a drain": {func(c *cluster) { c.Pod.Annotations[pods.KarpenterDoNotDisrupt] = "31m" }, "old DoNotDisrupt shop/web-0"},
		"a budget that never gives": {func(c *cluster) {
			c.AddBudget("keep", policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(2))})
		}, "old DisruptionBudget shop/web-0"},
		"another replacement has it": {func(c *cluster) { another(c, "old", v1alpha1.PhasePending) }, "old AlreadyReplacing"},
		"another has launched it": {func(c *cluster) {
			another(c, "third", v1alpha1.PhaseLaunching).Status.Nodes[0].NewProviderID = "aws:////i-old"
		}, "old AlreadyReplacing"},
		"another is done with it":     {func(c *cluster) { another(c, "old", v1alpha1.PhaseFailed) }, ""},
		"this replacement has it":     {func(c *cluster) { another(c, "old", v1alpha1.PhasePending).Name = "mine" }, ""},
		"another has no new node yet": {func(c *cluster) { another(c, "third", v1alpha1.PhaseLaunching); c.Node.Spec.ProviderID = "" }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New(tc.change)
			c.AddPod("db-0", c.AddNode("second", "a").Name, "StatefulSet")
			plans := run(t, sources(t, c), replacing("old", "second"))
			equal(t, blockers(plans), tc.want)
			equal(t, plans[1].Machine.ProviderID, "aws:///a/i-second")
			equal(t, plans[1].PodPlans[0].Action, plan.Evict)
		})
	}
}

func TestNodeIsReadFromTheAPIServer(t *testing.T) {
	c := clustertest.New()
	behind := c.State()
	c.Node.Annotations[v1alpha1.DoNotDisruptAnnotation] = "true"
	from := sources(t, c)
	from.State = behind
	equal(t, blockers(run(t, from, replacing("old"))), "old DoNotDisrupt")
}

func TestRetiredNodesShareTheRoomThatIsLeft(t *testing.T) {
	c := clustertest.New()
	c.AddReplica(c.AddNode("second", "a").Name)
	c.AddNode("small", "a").Status.Allocatable = clustertest.Amounts("cpu=1", "pods=9")
	from := sources(t, c)
	equal(t, blockers(run(t, from, retiring("second"))), "")
	equal(t, blockers(run(t, from, retiring("old", "second"))), "second NoRoom shop/web-1")
	equal(t, blockers(run(t, from, replacing("old", "second"))), "")
}

func TestOwnersHearOfTheirNodesAndOfOtherRetirements(t *testing.T) {
	c := clustertest.New()
	c.AddNode("claimed", "a").OwnerReferences = []metav1.OwnerReference{{APIVersion: "karpenter.sh/v1", Kind: "NodeClaim", Name: "claim"}}
	for node, phase := range map[string]v1alpha1.ReplacementPhase{"planned": v1alpha1.PhasePending, "running": v1alpha1.PhaseDraining, "failed": v1alpha1.PhaseFailed} {
		another(c, c.AddNode(node, "a").Name, phase).Spec.NoReplacement = true
	}
	another(c, c.AddNode("replaced", "a").Name, v1alpha1.PhaseDraining)
	from, nr := sources(t, c), retiring("claimed", "old")
	nr.Status.Nodes = []v1alpha1.NodeProgress{{Name: "old", Phase: v1alpha1.PhasePending}}
	plans := run(t, from, nr)
	equal(t, []provider.Kind{plans[0].Machine.Kind, plans[1].Machine.Kind}, []provider.Kind{"claims", provider.AutoScalingGroup})
	asked := from.Groups.(*owner).asked
	equal(t, asked.Shrinks, true)
	equal(t, asked.Retiring, []provider.Machine{{Zone: "a", ProviderID: "aws:///a/i-planned"}, {Zone: "a", ProviderID: "aws:///a/i-running"}})
}

func TestKeptNodeIsUsedOnlyIfItIsStillThereAndFree(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*cluster, *corev1.Node)
		nr     *v1alpha1.NodeReplacement
		used   bool
	}{
		"as it was left":        {func(*cluster, *corev1.Node) {}, replacing("old"), true},
		"gone":                  {func(c *cluster, n *corev1.Node) { c.Remove(n) }, replacing("old"), false},
		"not Ready":             {func(_ *cluster, n *corev1.Node) { n.Status.Conditions = nil }, replacing("old"), false},
		"cordoned":              {func(_ *cluster, n *corev1.Node) { n.Spec.Unschedulable = true }, replacing("old"), true},
		"another instance":      {func(_ *cluster, n *corev1.Node) { n.Spec.ProviderID += "2" }, replacing("old"), false},
		"in another command":    {func(c *cluster, n *corev1.Node) { another(c, n.Name, v1alpha1.PhasePending) }, replacing("old"), false},
		"to be replaced itself": {func(*cluster, *corev1.Node) {}, replacing("old", "kept"), false},
		"none is wanted":        {func(*cluster, *corev1.Node) {}, retiring("old"), false},
	} {
		t.Run(name, func(t *testing.T) {
			c := clustertest.New()
			kept := c.AddNode("kept", "a")
			marks.SetKept(c.Node, &pods.Kept{Node: kept.Name, ProviderID: kept.Spec.ProviderID})
			tc.change(c, kept)
			from := sources(t, c)
			equal(t, run(t, from, tc.nr)[0].Kept != nil, tc.used)
			equal(t, from.Groups.(*owner).asked.Nodes[0].Reuses, tc.used)
		})
	}
}

func TestLoadBalancerDelayIsTheSpecsOrElseTheClusters(t *testing.T) {
	c, nr := clustertest.New(), replacing("old")
	delay := func() time.Duration { return run(t, sources(t, c), nr)[0].LoadBalancerDelay.Duration }
	equal(t, delay(), 0)
	service := &corev1.Service{
		ObjectMeta: clustertest.Named("front"), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{NodePort: 30000}}},
	}
	service.Annotations["service.beta.kubernetes.io/aws-load-balancer-type"] = "nlb"
	c.Add(service)
	equal(t, delay(), 300*time.Second)
	nr.Spec.LoadBalancerDelay = &v1alpha1.Duration{}
	equal(t, delay(), 0)
}

func TestATargetGroupBindingThatSendsToNodesHasTheDefaultDelay(t *testing.T) {
	for fields, want := range map[string]time.Duration{
		`"spec":{"targetType":"instance"}`: 300 * time.Second,
		`"spec":{}`:                        300 * time.Second,
		`"spec":{"targetType":"ip"}`:       0,
		`"spec":{"targetType":"instance"},"metadata":{"labels":{"ingress.k8s.aws/stack":"shop"}}`: 0,
	} {
		c, binding := clustertest.New(), &unstructured.Unstructured{}
		c.Add(&corev1.Service{ObjectMeta: clustertest.Named("front"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{NodePort: 30000}}}})
		must(t, binding.UnmarshalJSON([]byte(`{"apiVersion":"elbv2.k8s.aws/v1beta1","kind":"TargetGroupBinding",`+fields+`}`)))
		binding.SetName("front")
		from := sources(t, c)
		must(t, from.Client.(client.Client).Create(t.Context(), binding))
		equal(t, run(t, from, replacing("old"))[0].LoadBalancerDelay.Duration, want)
	}
}

func TestNoPlanIsMadeAfterAFailedRead(t *testing.T) {
	c, outage := clustertest.New(), errors.New("no answer")
	marks.SetKept(c.Node, &pods.Kept{Node: "kept", ProviderID: "aws:///a/i-kept"})
	// These are NodeReplacements, Services, Ingresses, the node, the kept node, and the owner's.
	const reads = 6
	for failing := range reads {
		from, made := sources(t, c), 0
		read := func(err error) error {
			if made++; made-1 == failing {
				return outage
			}
			return err
		}
		from.Client = interceptor.NewClient(from.Client.(client.WithWatch), interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
				return read(c.Get(ctx, key, object))
			},
			List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, _ ...client.ListOption) error {
				return read(c.List(ctx, list))
			},
		})
		if failing == reads-1 {
			from.Groups.(*owner).err = outage
		}
		if plans, err := preflight.Run(t.Context(), from, replacing("old"), []string{"old"}); !errors.Is(err, outage) || plans != nil {
			t.Errorf("with read %d failing, got %d plans and the error %v", failing, len(plans), err)
		}
	}
}
