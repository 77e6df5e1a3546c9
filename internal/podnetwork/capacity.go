package podnetwork

import (
	"context"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/metered"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/pkg/worker"
)

// capacityToShow returns the capacity that the Node should show, and whether that differs from what it shows now. A
// capacity of zero is shown by removing the entry, because a kubelet that restarts and finds a zero evicts running
// pods.
func capacityToShow(n *node.Node) (capacity int, differs bool) {
	switch {
	case !n.Spec.Present, n.Spec.Managed && n.Capacity == node.NoCapacity:
		return n.Spec.Advertised, false
	case !n.Spec.Managed, n.Capacity == 0:
		capacity = node.NoCapacity
	default:
		capacity = n.Capacity
	}
	return capacity, capacity != n.Spec.Advertised
}

// advertiser keeps the extended resource in each Node's status.capacity up to date.
type advertiser struct {
	network *Network
	patches *worker.Pool[nodeJob]
}

func newAdvertiser(nw *Network, pools *metered.Group) *advertiser {
	a := &advertiser{network: nw}
	a.patches = metered.Add(pools, "capacity", metered.APIWorkers, func(ctx context.Context, job nodeJob) error {
		if err := a.advertise(ctx, job.entry.node); err != nil {
			return err
		}
		job.entry.node.Update(func() { job.entry.advertising = false })
		return nil
	})
	return a
}

// request queues a patch of the node's capacity if it needs one. The node's lock is held.
func (a *advertiser) request(e *entry) {
	if _, differs := capacityToShow(e.node); differs && !e.advertising {
		e.advertising = true
		a.patches.Submit(e.job())
	}
}

func (a *advertiser) advertise(ctx context.Context, n *node.Node) error {
	var (
		capacity int
		differs  bool
		spec     node.Spec
	)
	n.Read(func() {
		capacity, differs = capacityToShow(n)
		spec = n.Spec
	})
	if !differs {
		return nil
	}
	value := []byte("null")
	if capacity != node.NoCapacity {
		value = jsonOf(strconv.Itoa(capacity))
	}
	// The UID keeps the patch off a later node of the same name.
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%s},"status":{"capacity":{%s:%s}}}`, jsonOf(string(spec.Ref.UID)), jsonOf(n.Resource.Name), value)
	object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: spec.Ref.Name}}
	err := a.network.config.Client.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, patch))
	if err == nil && spec.Advertised == node.NoCapacity {
		a.network.events.Normal(spec.Ref, events.Version, "The node is managed by Berth "+a.network.config.Version)
	}
	if !apierrors.IsNotFound(err) {
		n.Provider.Advertised(spec, capacity, err)
		if err != nil {
			return fmt.Errorf("setting the capacity of node %s: %w", spec.Ref.Name, err)
		}
	}
	n.Read(func() {
		if n.Spec.Ref == spec.Ref {
			n.Spec.Advertised = capacity
		}
	})
	return nil
}
