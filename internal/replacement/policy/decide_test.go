package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

func TestBlockedAttemptsChangeNoNode(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes(tenNodes)
		versions := func() (all []string) {
			for name := range strings.FieldsSeq(tenNodes) {
				all = append(all, r.node(name).ResourceVersion)
			}
			return all
		}
		before := versions()
		r.addPolicy("p", spec{MaxAge: duration(day), Budget: budget("2")})
		attempts := 0
		for range 60 {
			r.wait(10 * time.Second)
			for _, name := range r.running() {
				r.block(name)
				attempts++
			}
		}
		if attempts < 20 {
			r.t.Fatalf("only %d attempts were made", attempts)
		}
		r.equal("the nodes' versions", versions(), before)
	})
}

func TestANodeThatWasBlockedIsNotTaintedWhileOthersGo(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a b c")
		r.addPolicy("p", spec{MaxAge: duration(day)})
		r.pass()
		r.block("a")
		r.pass()
		r.passPreflight("b")
		r.wait(time.Hour)
		r.wantTainted("c")
	})
}

func keeping(kept string) nodeOption {
	return func(n *corev1.Node) {
		n.Annotations = map[string]string{"berth.dev/kept-replacement": fmt.Sprintf(`{"node":%q,"providerID":"aws:///us-west-2a/i-%s"}`, kept, kept)}
	}
}

func TestANodeAndItsKeptNodeNeverGoTogether(t *testing.T) {
	// Nodes of the same age go in order of name, so a is first whichever of the two it is.
	for old, kept := range map[string]string{"a": "b", "b": "a"} {
		t.Run("the old node is "+old, func(t *testing.T) {
			simulate(t, func(r *rig) {
				r.addNodes(old, keeping(kept))
				r.addNodes(kept + " c")
				r.addPolicy("p", spec{MaxAge: duration(day), Budget: budget("100%")})
				r.pass()
				r.passPreflight("c")
				r.wait(time.Hour)
				r.wantRunning("a c")
				r.wantTainted("")
				r.equal("what b waits for", r.policy("p").Status.DueNodes[0].WaitingFor, "KeptNode")
				r.succeed("a", "")
				r.pass()
				r.wantRunning("b c")
			})
		})
	}
}

func TestAKeptNodeThatTheCacheDoesNotShowYetIsNoticed(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a b")
		r.addPolicy("p", spec{MaxAge: duration(day), Budget: budget("100%")})
		r.freezeCache()
		old := r.node("a")
		keeping("b")(old)
		check(r.Update(r.ctx, old))
		r.pass()
		r.wantRunning("b")
	})
}

func TestAWindowAboveTheLimitStartsNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		r.addNodes("a")
		r.addPolicy("p", spec{MaxAge: duration(day), Windows: []v1alpha1.Window{{Schedule: "@daily", Duration: *duration(367 * day)}}})
		r.pass()
		r.wantRunning("")
		r.wantHeld("InvalidSpec", "spec.windows[0]: duration 367d is above the limit of 366d")
	})
}
