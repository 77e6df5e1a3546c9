package providers_test

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sandbox/karpenter"
	"github.com/berth-k8s/berth/test/internal/harness"
)

// pool is a NodePool of one test's own, with one node that runs app web.
type pool struct {
	c    *harness.Cluster
	name string
	old  sandbox.Node
	pod  client.Object
	// zone is where its node is expected.
	zone string
}

// newPool applies the merge patches to the NodePool before it has a claim.
func newPool(c *harness.Cluster, zone string, patches ...string) *pool {
	c.T.Helper()
	p, object := &pool{c: c, name: c.Namespace}, karpenter.NewPool(c.Namespace)
	c.Create(object)
	for _, patch := range patches {
		c.Patch(object, patch)
	}
	claim := karpenter.NewClaim(object, p.name+"-old", zone)
	c.Create(claim)
	web := c.Deployment("web", 1, harness.Selecting(karpenter.PoolLabel, p.name))
	c.Create(web)
	c.WaitAvailable(web)
	pod := c.Pods("web")[0]
	p.old, _ = c.Node(pod.Spec.NodeName)
	p.pod, p.zone = pod, zone
	return p
}

// neverInitializes has the pool's new nodes keep a start-up taint.
func (p *pool) neverInitializes() {
	p.c.SetBoot(p.name, sandbox.Boot{StartupTaints: neverUsable, StartupTime: sandbox.Never})
}

// want expects one claim, whose instance is the only one that runs, after so many launches by Berth.
func (p *pool) want(launches int) *unstructured.Unstructured {
	c := p.c
	c.T.Helper()
	claims := &unstructured.UnstructuredList{}
	claims.SetGroupVersionKind(karpenter.GroupVersion.WithKind(karpenter.ClaimKind + "List"))
	c.Must(c.Client.List(c.T.Context(), claims, client.MatchingLabels{karpenter.PoolLabel: p.name}))
	c.Must(harness.That(len(claims.Items) == 1, "the pool has %d claims, want 1", len(claims.Items)))
	var running []string
	launched := -1
	for _, instance := range c.AWS.Instances() {
		if instance.Tags[karpenter.PoolLabel] != p.name {
			continue
		}
		if launched++; !instance.Terminated {
			running = append(running, instance.Tags[karpenter.ClaimTag]+" in "+instance.Zone)
		}
	}
	c.Expect("launches", harness.Equal(launched, launches))
	c.Expect("running instances", harness.Equal(running, []string{claims.Items[0].GetName() + " in " + p.zone}))
	return &claims.Items[0]
}

func (p *pool) wantAsBefore(launches int) {
	p.c.T.Helper()
	p.c.Expect("the claim", harness.Equal(p.want(launches).GetName(), p.name+"-old"))
	p.c.Expect("the pod", errors.Join(p.c.Get(p.pod), harness.That(p.pod.GetDeletionTimestamp() == nil, "it is being deleted")))
}

// replace replaces the pool's node, with its pod always there to serve.
func (p *pool) replace() {
	c := p.c
	c.T.Helper()
	least := c.WatchEndpoints("web", 1)
	nr := c.Replace(p.old)
	c.WaitForPhase(nr, v1alpha1.PhaseSucceeded)
	c.WaitGone(nodeNamed(p.old.Name))
	c.Expect("the fewest ready endpoints", harness.Equal(least(), 1))
	node := nodeNamed(nr.Status.NewNodes[0])
	c.Must(c.Get(node))
	for _, object := range []client.Object{p.want(1), node} {
		c.Expect("the shield on "+object.GetName(), harness.Equal(object.GetAnnotations()["karpenter.sh/do-not-disrupt"], ""))
	}
}

func claimReplaced(c *harness.Cluster) { newPool(c, c.VPC.Subnets[1].Zone).replace() }

func claimRolledBack(c *harness.Cluster) {
	p := newPool(c, c.VPC.Subnets[0].Zone)
	p.neverInitializes()
	spec := v1alpha1.NodeReplacementSpec{ReplacementOptions: v1alpha1.ReplacementOptions{InitializationTimeout: &v1alpha1.Duration{Duration: 3 * time.Second}}}
	nr := c.ReplaceWith(spec, p.old)
	c.WaitForPhase(nr, v1alpha1.PhaseFailed, "timed out", "rolled back")
	// On a slow machine the claim may be deleted before Karpenter has launched it.
	launches := 0
	for _, instance := range c.AWS.Instances() {
		if instance.Tags[karpenter.ClaimTag] == nr.Status.Nodes[0].NewNodeClaim {
			launches = 1
		}
	}
	p.wantAsBefore(launches)
}

// claimLacksCapacity has the third zone to itself.
func claimLacksCapacity(c *harness.Cluster) {
	zone := c.VPC.Subnets[2].Zone
	p := newPool(c, zone)
	defer c.AWS.LackCapacity(awssim.Shortage{Zone: zone})()
	c.WaitForPhase(c.Replace(p.old), v1alpha1.PhaseFailed, "no capacity", "rolled back")
	p.wantAsBefore(0)
}
