package preflight

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

// Interrupted is Run for a node that AWS is taking away, so that nothing can
// forbid its drain. It does not judge the pods. The only objections in the plan
// are reasons why the node's Auto Scaling group or NodePool would not launch a
// new node. The plan has no load-balancer delay.
func Interrupted(ctx context.Context, from Sources, nr *v1alpha1.NodeReplacement, node *corev1.Node) (NodePlan, error) {
	n := NodePlan{Name: node.Name, Node: node}
	// Many nodes are interrupted together, and few have a kept node for which other replacements would matter.
	if pods.KeptFor(node) != nil {
		holders, err := ListHolders(ctx, from.Client, nr.Name)
		if err == nil {
			err = n.findKept(ctx, from.Client, nr.Spec, holders)
		}
		if err != nil {
			return n, err
		}
	}
	n.moving, n.volumes = plan.New(from.State, time.Now(), from.DeadAfter).Moving(n.Name)
	err := from.inspectOwners(ctx, nr, Holders{}, []*NodePlan{&n})
	return n, err
}
