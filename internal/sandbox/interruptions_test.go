package sandbox_test

import (
	"context"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

func TestAnotherProcessCanInterruptANode(t *testing.T) {
	s, err := sandbox.Start(t.Context(), sandbox.Options{Nodes: 2, CloudController: true, Interruptions: true})
	check(t, err)
	t.Cleanup(s.Stop)
	address := strings.TrimPrefix(s.AWSEndpoint, "http://")
	interrupt := func(node string, cause sandbox.Cause, in time.Duration) error {
		_, err := sandbox.InterruptAt(t.Context(), address, sandbox.Interruption{Node: node, Cause: cause, In: in})
		return err
	}
	wantError(t, interrupt("linux-9", sandbox.Spot, 0), `no running node "linux-9"`)

	for _, cause := range []sandbox.Cause{sandbox.Rebalance, sandbox.StatusCheck, sandbox.Scheduled, sandbox.ScaleIn} {
		check(t, interrupt("linux-2", cause, 0))
	}
	wantError(t, interrupt("linux-2", sandbox.ScaleIn, 0), "is "+awssim.StateTerminatingWait)
	if held, _ := s.AWS.Instance(s.Nodes()[1].Instance.ID); len(held.Impaired) != 1 || len(held.Events) != 1 {
		t.Errorf("the instance is %+v", held)
	}

	// The instance ends, the cloud controller removes its Node, and the group makes up for it.
	check(t, interrupt("linux-1", sandbox.Spot, time.Second))
	f, successor := fleet{Sandbox: s, t: t}, nodeNamed("linux-3")
	eventually(t, "the Node has gone", func() bool { return f.gone(nodeNamed("linux-1")) })
	f.until(successor, "is Ready", func() bool { return readiness(successor) == corev1.ConditionTrue })
	var bodies strings.Builder
	for _, m := range s.AWS.Messages(sandbox.QueueName) {
		bodies.WriteString(m.Body)
	}
	for _, part := range []string{"Rebalance Recommendation", "AWS Health Event", `"LifecycleHookName":"berth"`, "Spot Instance Interruption Warning"} {
		if !strings.Contains(bodies.String(), part) {
			t.Errorf("no message has %s", part)
		}
	}
	check(t, s.CheckReplacements(t.Context()))
	check(t, s.KillNode(successor.Name))
	f.until(successor, "is dead", func() bool { return readiness(successor) == corev1.ConditionUnknown })
}

func TestInterruptingNeedsTheAddressOfASandbox(t *testing.T) {
	// With a context that has ended, nothing is dialled whatever the outcome.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, address := range []string{"", "localhost", "http://127.0.0.1:1"} {
		_, err := sandbox.InterruptAt(ctx, address, sandbox.Interruption{})
		wantError(t, err, "source DIR/env")
	}
}
