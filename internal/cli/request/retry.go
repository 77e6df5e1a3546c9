package request

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// Inherit gives a checked request the nodes that the replacement named by Retry has left, and that one's options.
// The request's own options win, but for those that are false and for its parallelism.
func (r *Request) Inherit(ctx context.Context, c client.Reader) error {
	t, err := ParseTarget(r.Retry)
	if err == nil && t.kind != "" && t.kind != kindReplacement {
		err = errors.New("name a NodeReplacement")
	}
	if err != nil {
		return fmt.Errorf("--retry: %w", err)
	}
	roll, err := Find(ctx, c, Target{kindReplacement, t.name})
	if err != nil {
		return err
	}
	if nr := roll.current(); nr != nil {
		return fmt.Errorf("%s has not ended; to see it end: berth follow %s", nameOf(nr), nr.Name)
	}
	var present corev1.NodeList
	if err := c.List(ctx, &present); err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	created := map[string]time.Time{}
	for _, node := range present.Items {
		created[node.Name] = node.CreationTimestamp.Time
	}
	r.Names = nil
	for _, n := range roll.nodes() {
		// Names are reused, so a node that was made since is not the one that was left.
		if born, found := created[n.Name]; found && n.Phase != v1alpha1.PhaseSucceeded && !born.After(roll[len(roll)-1].CreationTimestamp.Time) {
			r.Names = append(r.Names, n.Name)
		}
	}
	if len(r.Names) == 0 {
		return fmt.Errorf("%s has left no node that is still there", nameOf(roll[0]))
	}
	earlier := roll[0].Spec.DeepCopy()
	spec := v1alpha1.NodeReplacementSpec{
		NoReplacement: earlier.NoReplacement || r.Spec.NoReplacement, SkipBlocked: earlier.SkipBlocked || r.Spec.SkipBlocked,
		Parallelism: max(1, earlier.Parallelism), ReplacementOptions: earlier.ReplacementOptions,
	}
	// A retry of a policy's replacement keeps its checks for emptiness or drift. A notice from AWS is for Berth to pass on.
	if earlier.Reason != v1alpha1.ReasonInterruption {
		spec.Reason = earlier.Reason
	}
	// Decoding would merge these into the earlier ones, field by field.
	if len(r.Spec.HealthChecks) > 0 {
		spec.HealthChecks = nil
	}
	if r.Spec.PreTerminationCall != nil {
		spec.PreTerminationCall = nil
	}
	// JSON leaves out the options that are not set.
	own, err := json.Marshal(r.Spec.ReplacementOptions)
	if err == nil {
		err = json.Unmarshal(own, &spec.ReplacementOptions)
	}
	r.Spec = spec
	return err
}
