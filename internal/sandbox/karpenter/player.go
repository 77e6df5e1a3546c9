// Package karpenter simulates Karpenter 1.14. It launches, registers,
// initializes, drains and terminates NodeClaims, and disrupts those that have
// drifted or expired. It neither provisions for pending pods nor consolidates.
package karpenter

import (
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

const (
	tick                = 100 * time.Millisecond
	launchTimeout       = 5 * time.Minute
	registrationTimeout = 15 * time.Minute
)

// Options configures New.
type Options struct {
	Client client.Client
	// Claims and Pools, which are unstructured, and Nodes are the stores of informers that the caller runs.
	Claims, Pools, Nodes cache.Store
	AWS                  *awssim.Sim
	// Subnets, SecurityGroups and Tags stand for an EC2NodeClass.
	Subnets        []awssim.Subnet
	SecurityGroups []string
	Tags           map[string]string
	Log            logr.Logger
}

// Player acts as Karpenter's controllers for every NodeClaim in the cluster.
type Player struct {
	options Options
	// failures holds a *LaunchError by pool name.
	failures sync.Map
	// Only Run uses the fields below. instances maps a claim to its instance ID,
	// so that a failed status write does not cause a second launch.
	instances map[types.UID]string
	seen      map[types.UID]*claim
	// disruptions is by the UID of the claim that is to go.
	disruptions map[types.UID]*disruption
	nextSearch  time.Time
}

// New returns a player. The caller must call Run.
func New(options Options) *Player {
	return &Player{options: options, instances: map[types.UID]string{}, disruptions: map[types.UID]*disruption{}}
}

// Run takes a step for each claim, ten times a second, until ctx ends.
func (p *Player) Run(ctx context.Context) {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			p.round(ctx)
		}
	}
}

// round takes one step for each claim, using the informers' current contents,
// and then looks for a drifted claim to disrupt.
func (p *Player) round(ctx context.Context) {
	report := func(name string, err error) {
		// A conflict or NotFound means that the informer is behind. A later round
		// sees the change.
		if err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			p.options.Log.Error(err, "Will retry", "name", name)
		}
	}
	now := cluster{pools: map[string]*pool{}, nodes: map[string]*corev1.Node{}, claims: map[types.UID]*claim{}}
	for _, item := range p.options.Pools.List() {
		object := item.(*unstructured.Unstructured)
		if want := merged(object.GetAnnotations(), hashAnnotations(object)); !maps.Equal(want, object.GetAnnotations()) {
			object = object.DeepCopy()
			object.SetAnnotations(want)
			report(object.GetName(), p.options.Client.Update(ctx, object))
		}
		parsed, err := parse[pool](object)
		if report(object.GetName(), err); err == nil {
			parsed.whole, now.pools[parsed.Name] = object, parsed
		}
	}
	for _, item := range p.options.Nodes.List() {
		node := item.(*corev1.Node)
		now.nodes[path.Base(node.Spec.ProviderID)] = node
	}
	for _, item := range p.options.Claims.List() {
		object := item.(*unstructured.Unstructured)
		c := p.seen[object.GetUID()]
		var err error
		if c == nil || c.ResourceVersion != object.GetResourceVersion() {
			c, err = parse[claim](object)
		}
		if err == nil {
			now.claims[c.UID] = c
			err = p.step(ctx, c, now)
		}
		report(object.GetName(), err)
	}
	p.seen = now.claims
	maps.DeleteFunc(p.disruptions, func(uid types.UID, _ *disruption) bool { return now.claims[uid] == nil })
	report("disruption", p.disruptNext(ctx, now))
}

// cluster is the snapshot that one round works from. Pools are keyed by name,
// and nodes by instance ID.
type cluster struct {
	pools  map[string]*pool
	nodes  map[string]*corev1.Node
	claims map[types.UID]*claim
}

// nodeOf returns nil until the claim has registered.
func (now cluster) nodeOf(c *claim) *corev1.Node {
	if !c.is(registered) {
		return nil
	}
	return now.nodes[path.Base(c.Status.ProviderID)]
}

func parse[T claim | pool](object *unstructured.Unstructured) (*T, error) {
	parsed := new(T)
	data, err := object.MarshalJSON()
	if err != nil {
		return parsed, err
	}
	return parsed, json.Unmarshal(data, parsed)
}

// named returns the claim with this name, or an empty claim if it is missing or
// cannot be parsed.
func (p *Player) named(name string) *claim {
	item, _, _ := p.options.Claims.GetByKey(name) // An in-memory store cannot fail.
	if object, ok := item.(*unstructured.Unstructured); ok {
		if c, err := parse[claim](object); err == nil {
			return c
		}
	}
	return &claim{}
}

// StartupTaints returns the startup taints that a claim's kubelet must register
// with.
func (p *Player) StartupTaints(claim string) []corev1.Taint { return p.named(claim).Spec.StartupTaints }

// Initialized reports whether the named claim's Initialized condition is true.
func (p *Player) Initialized(claim string) bool { return p.named(claim).is(initialized) }

func (c *claim) is(condition string) bool {
	return meta.IsStatusConditionTrue(c.Status.Conditions, condition)
}

// step takes the next action in a claim's lifecycle. It writes to the API
// server, and never modifies the cached claim or nodes that it is given.
func (p *Player) step(ctx context.Context, c *claim, now cluster) error {
	instance, exists := p.options.AWS.Instance(p.instances[c.UID])
	var node *corev1.Node
	if exists {
		node = now.nodes[instance.ID]
	}
	drift := driftOf(c, now.pools[c.Labels[PoolLabel]])
	switch {
	case c.DeletionTimestamp != nil:
		return p.finalize(ctx, c, node)
	case !slices.Contains(c.Finalizers, finalizer):
		return p.patchMetadata(ctx, c, map[string]any{"finalizers": append(slices.Clip(c.Finalizers), finalizer)})
	case !c.is(launched):
		return p.launch(ctx, c)
	case instance.Terminated, c.expired(), node != nil && node.DeletionTimestamp != nil,
		!c.is(registered) && time.Since(c.CreationTimestamp.Time) > registrationTimeout:
		return p.deleteClaim(ctx, c)
	case drift != "" && !c.is(drifted):
		return p.setCondition(ctx, c, metav1.Condition{Type: drifted, Status: metav1.ConditionTrue, Reason: drift, Message: drift})
	case drift == "" && c.is(drifted):
		return p.clearCondition(ctx, c, drifted)
	case node == nil:
		return nil
	case !c.is(registered):
		return p.register(ctx, c, node)
	case p.disruptions[c.UID] != nil:
		return p.disrupt(ctx, c, node)
	case c.is(disruptionReason):
		return p.clearCondition(ctx, c, disruptionReason)
	case hasTaint(node, disrupted):
		// Karpenter takes its taint off any node that it is not disrupting.
		return p.editNode(ctx, node, func(node *corev1.Node) { removeTaint(node, disrupted) })
	case !c.is(initialized) && canInitialize(c, node):
		if err := p.editNode(ctx, node, func(node *corev1.Node) { node.Labels[initializedLabel] = "true" }); err != nil {
			return err
		}
		return p.advance(ctx, c, c.Status, initialized, ready)
	}
	return nil
}

// register copies a claim's labels, annotations and taints to its new Node,
// removes the unregistered taint, and sets the claim's Registered condition.
func (p *Player) register(ctx context.Context, c *claim, node *corev1.Node) error {
	if node.Labels[registeredLabel] == "" {
		err := p.editNode(ctx, node, func(node *corev1.Node) {
			node.Labels = merged(node.Labels, c.Labels, map[string]string{registeredLabel: "true"})
			node.Annotations = merged(node.Annotations, c.Annotations)
			node.OwnerReferences = append(node.OwnerReferences, owner(ClaimKind, c))
			node.Finalizers = append(node.Finalizers, finalizer)
			for _, taint := range c.Spec.Taints {
				addTaint(node, taint)
			}
			removeTaint(node, Unregistered())
		})
		if err != nil {
			return err
		}
	}
	status := c.Status
	status.NodeName = node.Name
	return p.advance(ctx, c, status, registered)
}

// canInitialize reports whether a node is Ready, has lost its startup taints,
// and advertises every resource that the claim requests.
func canInitialize(c *claim, node *corev1.Node) bool {
	for name, quantity := range c.Spec.Resources.Requests {
		if allocatable := node.Status.Allocatable[name]; !quantity.IsZero() && allocatable.IsZero() {
			return false
		}
	}
	return isReady(node) &&
		!slices.ContainsFunc(c.Spec.StartupTaints, func(t corev1.Taint) bool { return hasTaint(node, t) }) &&
		!slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
			return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable || t.Key == Unregistered().Key
		})
}

func isReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func hasTaint(node *corev1.Node, taint corev1.Taint) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

func addTaint(node *corev1.Node, taint corev1.Taint) {
	if !hasTaint(node, taint) {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}

func removeTaint(node *corev1.Node, taint corev1.Taint) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) })
}

func (p *Player) editNode(ctx context.Context, node *corev1.Node, edit func(*corev1.Node)) error {
	node = node.DeepCopy()
	edit(node)
	return p.options.Client.Update(ctx, node)
}

// advance writes a status in which the given conditions are true, and those not yet reached unknown.
func (p *Player) advance(ctx context.Context, c *claim, status claimStatus, reached ...string) error {
	status.Conditions = slices.Clone(status.Conditions)
	for _, kind := range []string{launched, registered, initialized, ready} {
		condition := metav1.Condition{Type: kind, Status: metav1.ConditionUnknown, Reason: "AwaitingReconciliation"}
		if c.is(kind) || slices.Contains(reached, kind) {
			condition.Status, condition.Reason = metav1.ConditionTrue, kind
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	return p.writeStatus(ctx, c, status)
}

func (p *Player) setCondition(ctx context.Context, c *claim, condition metav1.Condition) error {
	status := c.Status
	if status.Conditions = slices.Clone(status.Conditions); !meta.SetStatusCondition(&status.Conditions, condition) {
		return nil
	}
	return p.writeStatus(ctx, c, status)
}

func (p *Player) clearCondition(ctx context.Context, c *claim, kind string) error {
	status := c.Status
	meta.RemoveStatusCondition(&status.Conditions, kind)
	return p.writeStatus(ctx, c, status)
}

func (p *Player) writeStatus(ctx context.Context, c *claim, status claimStatus) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]string{"resourceVersion": c.ResourceVersion}, "status": status})
	if err != nil {
		return err
	}
	return p.options.Client.Status().Patch(ctx, Object(ClaimKind, c.Name), client.RawPatch(types.MergePatchType, patch))
}

func (p *Player) patchMetadata(ctx context.Context, c *claim, fields map[string]any) error {
	fields["resourceVersion"] = c.ResourceVersion
	patch, err := json.Marshal(map[string]any{"metadata": fields})
	if err != nil {
		return err
	}
	return p.options.Client.Patch(ctx, Object(ClaimKind, c.Name), client.RawPatch(types.MergePatchType, patch))
}

func (p *Player) deleteClaim(ctx context.Context, c *claim) error {
	return p.options.Client.Delete(ctx, Object(ClaimKind, c.Name), client.Preconditions{UID: &c.UID})
}
