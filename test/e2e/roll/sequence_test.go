package roll_test

import (
	"fmt"
	"strings"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/test/internal/harness"
)

// rollInSequence fills the first replacement with names of no node, so that two real nodes fall in different ones.
func rollInSequence(c *harness.Cluster) {
	g, o := c.NewGroup(2), newOperator(c)
	names := []string{g.Nodes[0].Name}
	for i := range 499 {
		names = append(names, fmt.Sprint("gone-", i))
	}
	created := matches(`nodereplacement/(\S+) created`, o.run(0, "berth replace --skip-blocked --wait=false "+strings.Join(append(names, g.Nodes[1].Name), " ")))
	c.Must(harness.Equal(len(created), 2))
	var first, second v1alpha1.NodeReplacement
	first.Name, second.Name = created[0], created[1]
	c.WaitForPhase(&second, v1alpha1.PhaseSucceeded)
	c.Must(c.Get(&first))
	c.Expect("the order", harness.That(first.Status.FinishedAt != nil && !second.Status.Nodes[0].StartedAt.Before(first.Status.FinishedAt), "the second began before the first had ended"))
	c.Expect("the result", contains(o.run(3, "berth follow "+second.Name), "Ended: 2/501 done, 499 skipped"))
}
