package preflight

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// creationTime is how long a replacement waits for the others of its sequence
// to be created, before it treats a missing one as deleted.
const creationTime = time.Minute

// Turn says whether a replacement may start, given the others in its
// spec.sequence, which run one after another. The zero value means that it may.
type Turn struct {
	// Wait says why no node may start yet, and Stop why none ever will.
	Wait, Stop string
}

// TurnOf reads what a replacement's sequence makes it wait for. It reads nothing for one that has no sequence, or has started a node.
func TurnOf(ctx context.Context, reader client.Reader, nr *v1alpha1.NodeReplacement) (turn Turn, _ error) {
	at := slices.Index(nr.Spec.Sequence, nr.Name)
	if at < 0 || slices.ContainsFunc(nr.Status.Nodes, func(n v1alpha1.NodeProgress) bool { return n.StartedAt != nil }) {
		return Turn{}, nil
	}
	// The first replacement checks all the others, so that every node has passed
	// preflight before any is touched. Each later one checks only its
	// predecessor, so a stop passes from one to the next.
	others := nr.Spec.Sequence[1:]
	if at > 0 {
		others = nr.Spec.Sequence[at-1 : at]
	}
	for _, name := range others {
		other := &v1alpha1.NodeReplacement{}
		switch err := reader.Get(ctx, client.ObjectKey{Name: name}, other); {
		case apierrors.IsNotFound(err) && time.Since(nr.CreationTimestamp.Time) < creationTime:
			turn.Wait = "waiting for NodeReplacement " + name + " to be created"
		case apierrors.IsNotFound(err), other.DeletionTimestamp != nil:
			return Turn{Stop: "not started, because NodeReplacement " + name + " was deleted"}, nil
		case err != nil:
			return Turn{}, fmt.Errorf("reading NodeReplacement %s: %w", name, err)
		case failed(other):
			return Turn{Stop: "not started, because NodeReplacement " + name + " failed"}, nil
		case len(other.Status.Nodes) == 0:
			turn.Wait = "waiting for the preflight of NodeReplacement " + name
		case at > 0 && !other.Status.Phase.Finished():
			turn.Wait = "waiting for NodeReplacement " + name + " to end"
		}
	}
	return turn, nil
}

// failed reports whether a replacement has failed. It is true as soon as one
// node has, which is before the replacement's own phase says so.
func failed(nr *v1alpha1.NodeReplacement) bool {
	return nr.Status.Phase == v1alpha1.PhaseFailed && !OnlySkipped(nr) ||
		slices.ContainsFunc(nr.Status.Nodes, func(n v1alpha1.NodeProgress) bool { return n.Phase == v1alpha1.PhaseFailed })
}

// OnlySkipped reports whether a replacement has ended with nothing wrong but the nodes that skipBlocked left.
func OnlySkipped(nr *v1alpha1.NodeReplacement) bool {
	ended := meta.FindStatusCondition(nr.Status.Conditions, v1alpha1.ConditionSucceeded)
	return ended != nil && ended.Reason == v1alpha1.ReasonNodesSkipped
}
