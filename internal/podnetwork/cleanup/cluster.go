package cleanup

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	berthv1alpha1 "github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/api/vpcresources/v1alpha1"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/settings"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// cluster is what a clean-up reads from Kubernetes, without the Nodes and CNINodes that another controller manages.
type cluster struct {
	settings *settings.Snapshot
	nodes    []node.Spec
	cniNodes []*v1alpha1.CNINode
}

// list visits objects a page at a time, since a cluster's pods may not fit in memory. After a failure it starts over.
func list[T runtime.Object](ctx context.Context, c client.Client, kind client.ObjectList, visit func(T)) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		page := kind.DeepCopyObject().(client.ObjectList)
		return page, c.List(ctx, page, client.Limit(options.Limit), client.Continue(options.Continue))
	})
	pages.PageBufferSize = 1
	return retry(ctx, func(bool) error {
		err := pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
			visit(object.(T))
			return nil
		})
		if meta.IsNoMatchError(err) {
			return nil // The CRD has been deleted, and its objects with it.
		}
		return err
	})
}

func (r *run) readCluster(ctx context.Context) (cluster, error) {
	source := settings.NewSource(r.config.Client, settings.Options{BranchCooldown: r.config.BranchCooldown, AllowPrefixes: true})
	if err := retry(ctx, func(bool) error { return source.Reload(ctx) }); err != nil {
		return cluster{}, fmt.Errorf("reading the settings: %w", err)
	}
	c := cluster{settings: source.Current()}

	cniNodes := map[string]v1alpha1.CNINode{}
	err := list(ctx, r.config.Client, &v1alpha1.CNINodeList{}, func(cniNode *v1alpha1.CNINode) { cniNodes[cniNode.Name] = *cniNode })
	if err != nil {
		return cluster{}, fmt.Errorf("listing CNINodes: %w", err)
	}
	specs := map[string]node.Spec{}
	noENIConfig := func(string) (node.Placement, bool) { return node.Placement{}, false }
	err = list(ctx, r.config.Client, &corev1.NodeList{}, func(object *corev1.Node) {
		specs[object.Name] = node.SpecOf(object, cniNodes[object.Name].Spec, c.settings.WindowsIPAM, noENIConfig)
	})
	if err != nil {
		return cluster{}, fmt.Errorf("listing nodes: %w", err)
	}

	for _, spec := range specs {
		if !spec.Foreign {
			c.nodes = append(c.nodes, spec)
		}
	}
	for name, cniNode := range cniNodes {
		if specs[name].Foreign || node.IsForeign(nil, cniNode.Spec) {
			continue
		}
		// Stop if the kubeconfig is for another cluster. Its pods use none of these ENIs, so they would all look
		// unused.
		if tagged := cniNode.Spec.Tags[vpc.ClusterNameTag]; tagged != "" && tagged != r.config.Cluster {
			return cluster{}, fmt.Errorf("changed nothing, since CNINode %s says that this cluster is %q and not %q", name, tagged, r.config.Cluster)
		}
		c.cniNodes = append(c.cniNodes, &cniNode)
	}
	return c, nil
}

func (r *run) readClaims(ctx context.Context) (claims, error) {
	found := newClaims()
	if err := list(ctx, r.config.Client, &corev1.PodList{}, found.add); err != nil {
		return claims{}, fmt.Errorf("listing pods, without which no ENI or address is known to be unused: %w", err)
	}
	return found, nil
}

// removeCapacity removes the resource from each Node's capacity. It does not set it to zero, because a kubelet that
// restarts and finds a zero evicts running pods.
func (r *run) removeCapacity(ctx context.Context, c cluster) {
	each(c.nodes, func(spec node.Spec) {
		if spec.Advertised == node.NoCapacity || spec.Resource == node.Address && c.settings.LegacyIPAM {
			return
		}
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"capacity":{%q:null}}}`, spec.Resource.Name))
		r.report.record(Capacity, retry(ctx, func(bool) error {
			return client.IgnoreNotFound(r.config.Client.Status().Patch(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: spec.Ref.Name}}, patch))
		}), spec.Ref.Name)
	})
}

// removeFinalizers removes each CNINode's finalizer. Unlike the controller, it need not delete the node's ENIs first,
// because it finds them later by the cluster's tag.
func (r *run) removeFinalizers(ctx context.Context, c cluster) {
	each(c.cniNodes, func(cniNode *v1alpha1.CNINode) {
		if !controllerutil.ContainsFinalizer(cniNode, vpc.CNINodeFinalizer) {
			return
		}
		key := client.ObjectKeyFromObject(cniNode)
		r.report.record(Finalizer, retry(ctx, func(again bool) error {
			if again {
				cniNode = &v1alpha1.CNINode{}
				if err := r.config.Client.Get(ctx, key, cniNode); err != nil {
					return client.IgnoreNotFound(err)
				}
			}
			released := cniNode.DeepCopy()
			controllerutil.RemoveFinalizer(released, vpc.CNINodeFinalizer)
			return client.IgnoreNotFound(r.config.Client.Patch(ctx, released, client.MergeFromWithOptions(cniNode, client.MergeFromWithOptimisticLock{})))
		}), key.Name)
	})
}

// removeSurges deletes the Surges that pod network made, which nobody would finish. Their ReplicaSets then drop the extra pods.
func (r *run) removeSurges(ctx context.Context) {
	ours := map[client.ObjectKey]*berthv1alpha1.Surge{}
	err := list(ctx, r.config.Client, &berthv1alpha1.SurgeList{}, func(surge *berthv1alpha1.Surge) {
		if surge.Spec.Requester == drift.Requester {
			ours[client.ObjectKeyFromObject(surge)] = surge.DeepCopy()
		}
	})
	if err != nil {
		r.report.fail("list Surges", err, "all namespaces")
	}
	for key, surge := range ours {
		r.report.record(Surge, retry(ctx, func(bool) error { return client.IgnoreNotFound(r.config.Client.Delete(ctx, surge)) }), key.String())
	}
}
