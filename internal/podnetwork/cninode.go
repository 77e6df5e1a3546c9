package podnetwork

import (
	"context"
	"fmt"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/metered"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/pkg/worker"
)

// cniNodeSyncer keeps one CNINode for each Node. It changes them by patch, never by update, so that fields that Berth
// does not know are kept.
type cniNodeSyncer struct {
	network  *Network
	registry *registry
	cluster  string
	syncs    *worker.Pool[cniNodeJob]

	mu sync.Mutex
	// specs holds each node's last known spec, so that a CNINode that is deleted while its Node exists can be recreated
	// with the same features. The CNI would not add them again until it restarts.
	specs map[string]cniSpec
}

type cniNodeJob struct{ Name string }

type cniSpec struct {
	typed v1alpha1.CNINodeSpec
	// whole, once read, also has the fields that Berth does not know.
	whole *unstructured.Unstructured
}

func newCNINodeSyncer(nw *Network, registry *registry, pools *metered.Group) *cniNodeSyncer {
	c := &cniNodeSyncer{network: nw, registry: registry, cluster: nw.config.Tagger.Cluster, specs: map[string]cniSpec{}}
	c.syncs = metered.Add(pools, "cninodes", metered.APIWorkers, c.sync)
	return c
}

// cached reads a node's two objects from the cache. One that is absent is nil.
func (c *cniNodeSyncer) cached(ctx context.Context, name string) (*corev1.Node, *v1alpha1.CNINode, error) {
	object, cniNode := &corev1.Node{}, &v1alpha1.CNINode{}
	if err := c.network.config.Client.Get(ctx, client.ObjectKey{Name: name}, object); apierrors.IsNotFound(err) {
		object = nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("reading node %s: %w", name, err)
	}
	if err := c.network.config.Client.Get(ctx, client.ObjectKey{Name: name}, cniNode); apierrors.IsNotFound(err) {
		cniNode = nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("reading CNINode %s: %w", name, err)
	}
	return object, cniNode, nil
}

// observe returns the cached Node, or nil, and the CNINode spec that applies to it. It also queues a sync if the
// CNINode needs one.
func (c *cniNodeSyncer) observe(ctx context.Context, name string) (*corev1.Node, v1alpha1.CNINodeSpec, error) {
	object, cniNode, err := c.cached(ctx, name)
	if err != nil {
		return nil, v1alpha1.CNINodeSpec{}, err
	}
	if cniNodeStep(object, cniNode, c.cluster) != leaveCNINode {
		c.syncs.Submit(cniNodeJob{name})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case object == nil:
		delete(c.specs, name)
	case cniNode != nil && cniNode.DeletionTimestamp != nil:
		c.specs[name] = cniSpec{typed: cniNode.Spec, whole: c.specs[name].whole}
	case cniNode != nil:
		c.specs[name] = cniSpec{typed: cniNode.Spec}
	}
	return object, c.specs[name].typed, nil
}

// resumeDeletions queues the CNINodes that were deleted while no controller held the lease.
func (c *cniNodeSyncer) resumeDeletions(ctx context.Context) error {
	var list v1alpha1.CNINodeList
	if err := c.network.config.Client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return fmt.Errorf("listing CNINodes: %w", err)
	}
	for i := range list.Items {
		if list.Items[i].DeletionTimestamp != nil {
			c.syncs.Submit(cniNodeJob{list.Items[i].Name})
		}
	}
	return nil
}

func (c *cniNodeSyncer) sync(ctx context.Context, job cniNodeJob) error {
	object, cniNode, err := c.cached(ctx, job.Name)
	if err != nil {
		return err
	}
	step := cniNodeStep(object, cniNode, c.cluster)
	awaitsCleanUp := step != leaveCNINode && step != createCNINode && c.adoptDeparted(object, cniNode)
	switch {
	case step == createCNINode:
		if err = c.create(ctx, object); err != nil {
			c.network.events.Warn(object, events.CNINodeCreate, events.ProblemOf(err))
		}
	case step == correctCNINode:
		err = c.patch(ctx, cniNode, corrected(cniNode, object, c.cluster))
	case step == recreateCNINode:
		if err = c.saveWholeSpec(ctx, cniNode); err == nil {
			err = c.release(ctx, cniNode)
		}
	case step == finalizeCNINode && !awaitsCleanUp:
		err = c.release(ctx, cniNode)
	}
	// A conflict means that the cache is behind. When it catches up, that event queues this job again.
	if apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// adoptDeparted starts the clean-up of the instance in a CNINode's tags, if the Node is gone or is now another
// instance. The CNINode is the only record of an instance that left while no controller held the lease. It reports
// whether that clean-up will remove the CNINode's finalizer.
func (c *cniNodeSyncer) adoptDeparted(object *corev1.Node, cniNode *v1alpha1.CNINode) bool {
	id := cniNode.Spec.Tags[vpc.InstanceTag]
	if !nodes.IsInstanceID(id) || object != nil && nodes.InstanceID(object) == id {
		return false
	}
	return c.registry.adoptDeparted(cniNode.Name, id, node.ResourceOf(corev1.OSName(cniNode.Labels[corev1.LabelOSStable])))
}

// finalize removes the finalizer from the CNINodes that were waiting for an instance's clean-up. If the clean-up
// failed, it sends them a warning instead.
func (c *cniNodeSyncer) finalize(ctx context.Context, instanceID string, names []string, failure error) error {
	for _, name := range names {
		object, cniNode, err := c.cached(ctx, name)
		if err != nil {
			return err
		}
		if cniNodeStep(object, cniNode, c.cluster) != finalizeCNINode || cniNode.Spec.Tags[vpc.InstanceTag] != instanceID {
			continue
		}
		if failure != nil {
			c.network.events.Warn(cniNode, events.CNINodeDelete, events.ProblemOf(failure))
		} else if err := c.release(ctx, cniNode); err != nil {
			return err
		}
	}
	return nil
}

func untypedCNINode() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("CNINode"))
	return object
}

func (c *cniNodeSyncer) saveWholeSpec(ctx context.Context, cniNode *v1alpha1.CNINode) error {
	whole := untypedCNINode()
	if err := c.network.config.Live.Get(ctx, client.ObjectKeyFromObject(cniNode), whole); err != nil {
		return client.IgnoreNotFound(fmt.Errorf("reading CNINode %s: %w", cniNode.Name, err))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.specs[cniNode.Name] = cniSpec{typed: cniNode.Spec, whole: whole}
	return nil
}

func (c *cniNodeSyncer) create(ctx context.Context, owner *corev1.Node) error {
	c.mu.Lock()
	saved := c.specs[owner.Name]
	c.mu.Unlock()
	if node.IsForeign(owner, saved.typed) {
		return nil
	}
	typed := corrected(&v1alpha1.CNINode{ObjectMeta: metav1.ObjectMeta{Name: owner.Name}, Spec: saved.typed}, owner, c.cluster)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return fmt.Errorf("encoding CNINode %s: %w", owner.Name, err)
	}
	object := untypedCNINode()
	maps.Copy(object.Object, fields)
	if saved.whole != nil {
		spec, _, _ := unstructured.NestedMap(saved.whole.Object, "spec")
		if object.Object["spec"] = spec; spec == nil {
			delete(object.Object, "spec")
		}
		if err := unstructured.SetNestedStringMap(object.Object, typed.Spec.Tags, "spec", "tags"); err != nil {
			return fmt.Errorf("encoding CNINode %s: %w", owner.Name, err)
		}
	}
	if err := c.network.config.Client.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("creating CNINode %s: %w", owner.Name, err)
	}
	return nil
}

func (c *cniNodeSyncer) patch(ctx context.Context, from, to *v1alpha1.CNINode) error {
	err := c.network.config.Client.Patch(ctx, to, client.MergeFromWithOptions(from, client.MergeFromWithOptimisticLock{}))
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("updating CNINode %s: %w", from.Name, err)
	}
	return nil
}

func (c *cniNodeSyncer) release(ctx context.Context, cniNode *v1alpha1.CNINode) error {
	released := cniNode.DeepCopy()
	controllerutil.RemoveFinalizer(released, vpc.CNINodeFinalizer)
	err := c.patch(ctx, cniNode, released)
	if err != nil && !apierrors.IsConflict(err) {
		c.network.events.Warn(cniNode, events.CNINodeDelete, events.ProblemOf(err))
	}
	return err
}
