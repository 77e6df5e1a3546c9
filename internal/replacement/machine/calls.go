package machine

import (
	"slices"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// healthy reports whether a new node passes all of the user's checks at once.
func (d *decision) healthy(ref Ref) bool {
	answers := d.of(ref).Health
	if !d.limits.HealthChecks {
		return true
	}
	if !d.need(answers != nil, Action{Verb: CheckHealth, Node: ref}) {
		return false
	}
	n := d.s.Node(ref)
	n.Answers = answers
	if at := slices.IndexFunc(answers, func(a v1alpha1.NodeAnswer) bool { return !a.Passed }); at >= 0 {
		return d.waitFor(ForNode, "the new node %s fails the health check %s: %s", n.Name, answers[at].Request, answers[at].Answer)
	}
	return true
}

// callOld makes the user's pre-termination call to a drained old node, and then
// the check that follows it. It reports whether both have passed. A call that
// has passed is not made again, unless Berth crashes before storing the answer.
func (d *decision) callOld(ref Ref) bool {
	n, f := d.s.Node(ref), d.of(ref)
	steps := []struct {
		wanted bool
		verb   Verb
		answer *v1alpha1.NodeAnswer
	}{{d.limits.PreTerminationCall, CallBeforeTermination, f.Call}, {d.limits.CheckAfterCall, CheckAfterCall, f.AfterCall}}
	for i, step := range steps {
		if !step.wanted || i < len(n.Answers) && n.Answers[i].Passed {
			continue
		}
		if ending(f.Instance) && !f.Instance.InHook || d.dead(f.Node) {
			d.note("the pre-termination call to " + n.Name + " did not pass, and was not waited for, since the node was dead or ending")
			return true
		}
		if !d.need(step.answer != nil, Action{Verb: step.verb, Node: ref}) {
			return false
		}
		if n.Answers = append(slices.Clip(n.Answers[:i]), *step.answer); !step.answer.Passed {
			return d.waitFor(ForNode, "the pre-termination call has not passed: %s: %s", step.answer.Request, step.answer.Answer)
		}
	}
	return true
}
