package preflight

import (
	"cmp"
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/replacement/provider"
)

// ReasonTaken is that of the blocker for a node which another replacement has.
const ReasonTaken = "AlreadyReplacing"

// Holders says which of the other unfinished NodeReplacements has a node, as its old or its new one.
type Holders struct {
	others []*v1alpha1.NodeReplacement
	// A new node is known by its instance before it is known by name.
	byName, byInstance map[string]string
}

// ListHolders reads every NodeReplacement but the named one.
func ListHolders(ctx context.Context, reader client.Reader, self string) (Holders, error) {
	var all v1alpha1.NodeReplacementList
	if err := reader.List(ctx, &all); err != nil {
		return Holders{}, fmt.Errorf("listing NodeReplacements: %w", err)
	}
	h := Holders{byName: map[string]string{}, byInstance: map[string]string{}}
	for i := range all.Items {
		other := &all.Items[i]
		if other.Name == self || other.Status.Phase.Finished() {
			continue
		}
		h.others = append(h.others, other)
		for _, n := range other.Status.Nodes {
			// A notice may wait for weeks, and whoever replaces the node meanwhile has answered it.
			if n.Phase.Finished() || n.Phase == v1alpha1.PhasePending && other.Spec.Interruption != nil {
				continue
			}
			if h.byName[n.Name] = other.Name; nodes.InstanceOf(n.NewProviderID) != "" {
				h.byInstance[nodes.InstanceOf(n.NewProviderID)] = other.Name
			}
		}
	}
	return h, nil
}

// Conflict names the replacement that has a node, or returns "".
func (h Holders) Conflict(name, providerID string) string {
	if holder := cmp.Or(h.byName[name], h.byInstance[nodes.InstanceOf(providerID)]); holder != "" {
		return "the node is part of NodeReplacement " + holder
	}
	return ""
}

func (h Holders) retiring(s *state.State) (machines []provider.Machine) {
	for _, other := range h.others {
		machines = append(machines, retiring(s, other, func(phase v1alpha1.ReplacementPhase) bool { return phase == v1alpha1.PhasePending || running(phase) })...)
	}
	return machines
}

func running(phase v1alpha1.ReplacementPhase) bool {
	return phase == v1alpha1.PhaseDraining || phase == v1alpha1.PhaseTerminating
}

// retiring returns a replacement's machines in these phases, if nothing is to take their place.
func retiring(s *state.State, nr *v1alpha1.NodeReplacement, in func(v1alpha1.ReplacementPhase) bool) (machines []provider.Machine) {
	for _, n := range nr.Status.Nodes {
		if node := s.Nodes.Get("", n.Name); nr.Spec.NoReplacement && in(n.Phase) && node != nil {
			machines = append(machines, provider.Machine{Kind: provider.Kind(n.Provider), Group: n.Group, Zone: nodes.Zone(node), ProviderID: node.Spec.ProviderID})
		}
	}
	return machines
}
