package inspect

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// mayLackGroups reports whether the pod might not have the security groups that
// it should. It is false if the pod is known to have them, or is still waiting
// for its ENI.
func (f podFacts) mayLackGroups() bool {
	switch {
	case !drift.Applies(f.pod):
		return false
	case len(f.enis) > 0:
		return slices.ContainsFunc(f.enis, func(eni podENI) bool { return eni.Differs == nil || *eni.Differs })
	case requested(f.pod) != "" || f.expected.unselected:
		return false
	}
	return f.expected.groups == nil || drift.Missing(f.pod, f.expected.groups).Exists()
}

// withGroups adds the groups that the pod's ENIs really have, and whether those are right.
func (f podFacts) withGroups(found finding) finding {
	differs, known := false, true
	for _, eni := range f.enis {
		subject := "Its security groups are "
		if len(f.enis) > 1 {
			subject = "The security groups of " + eni.ID + " are "
		}
		switch {
		case eni.SecurityGroups != nil:
			found = found.because(subject + strings.Join(eni.SecurityGroups, ", ") + ", according to " + f.source.String())
		case f.source == fromEC2:
			found = found.because("EC2 does not list " + eni.ID).remedy("unless it is only seconds old, the ENI has been deleted; " + recreate)
		default:
			found = found.because(subject + "not known")
		}
		differs, known = differs || eni.Differs != nil && *eni.Differs, known && eni.SecurityGroups != nil
	}
	switch problem := f.expected.problem; {
	case problem.Exists():
		return found.because("It keeps them for as long as " + problem.Message).remedy(remedyFor(problem.Code))
	case differs:
		return f.withRepairStatus(found.because("They are NOT what it should have: "+f.expected.String()),
			"wait: Berth follows a policy at once, gives a deleted one a cool-down to come back, and sees an edit in EC2 at its next sweep")
	case !f.mayLackGroups():
		return found
	}
	if told, said := f.withControllerReport(found); said {
		return told
	}
	if event, ok := f.latestOnGroups(); ok && !known {
		return found.because("The controller last said: " + event.Message)
	}
	return found
}

// withoutGroups diagnoses a Linux pod that requests no branch ENI, and so has
// its node's security groups.
func (f podFacts) withoutGroups() finding {
	switch problem := f.expected.problem; {
	case f.expected.unselected:
		return finding{state: "No policy matches it, so it needs nothing from Berth and has the node's security groups"}
	case problem.Exists():
		return finding{state: "It has the node's security groups, and may be meant to have others"}.
			because("Berth leaves it as it is for as long as " + problem.Message).remedy(remedyFor(problem.Code))
	case f.expected.groups == nil && !slices.ContainsFunc(f.verdicts, matches):
		found, _ := f.withControllerReport(finding{state: "It has not asked for a branch ENI, so it has the node's security groups"}.
			because("Whether a policy matches it cannot be told"))
		return found
	}
	found := finding{state: "It does NOT have the security groups of its policies, but the node's"}.
		because("It was admitted without an ENI: before a policy selected it, or while the webhook was down")
	return f.withRepairStatus(found, remedyFor(cause.NoRequest))
}

func (f podFacts) onFargate() finding {
	if len(f.nodes) == 1 && f.nodes[0].Name == f.pod.Spec.NodeName {
		if stray := drift.OffFargate(f.pod, &f.nodes[0], f.expected.groups); stray.Exists() {
			return finding{state: "It does NOT have the security groups of its policies, but the node's"}.because(stray.Prefixed("That is because ").Message)
		}
	}
	found := finding{state: "It is a Fargate pod, and was given security groups " + f.pod.Annotations[vpc.FargateGroupsAnnotation]}
	if drift.Missing(f.pod, f.expected.groups).Exists() {
		found = found.because("They are NOT what it should have, and only a new pod can have others: " + f.expected.String())
		return f.withRepairStatus(found, remedyFor(cause.NoRequest))
	}
	found, _ = f.withControllerReport(found)
	return found
}

// withRepairStatus adds what Berth is doing about a pod that lacks its security
// groups. usual is the remedy to give if nothing more specific is known.
func (f podFacts) withRepairStatus(found finding, usual string) finding {
	switch told, said := f.withControllerReport(found); {
	case f.pod.DeletionTimestamp != nil:
		return found.because("It is being deleted, so Berth leaves it as it is")
	case f.drifted == nil && (f.rival != "" || f.controller.State == stopped):
		return f.withControllerState(found)
	case said:
		return told
	case f.settings != nil && !f.settings.Follow:
		return found.because("Berth leaves it as it is, because " + drift.NotFollowing.Message).remedy(remedyFor(cause.NotFollowing))
	case f.controller.State == unknown:
		found = found.because("Only a running controller puts that right, and " + f.controller.Message)
	}
	return found.remedy(usual)
}

// withControllerReport adds what the leader reports about a pod that lacks its
// security groups or, failing that, the pod's latest warning event about them.
// said is false if there is neither.
func (f podFacts) withControllerReport(found finding) (_ finding, said bool) {
	switch d := f.drifted; {
	case d == nil:
	case d.State == drift.Changing:
		return found.because("Berth is about to change its ENI's groups, and the pod keeps running").remedy("nothing; the change waits its turn at EC2"), true
	case d.State == drift.Moving:
		return found.because("It is being moved. The controller says: " + d.Message).
			remedy("nothing; it keeps running until its stand-in is available, which kubectl get surges -n " + f.pod.Namespace + " shows"), true
	default:
		return found.because("It is stuck. The controller says: " + d.Message).remedy(remedyFor(d.Code)), true
	}
	if event, ok := f.latestOnGroups(); ok && (event.Reason == events.GroupsMissing || event.Reason == events.GroupsOutdated) {
		return found.because("The controller last said: " + event.Message).remedy(remedyFor(causeOf(event))), true
	}
	return found, false
}

func (f podFacts) latestOnGroups() (corev1.Event, bool) {
	return f.latest(func(e corev1.Event) bool {
		return slices.Contains([]string{events.Groups, events.GroupsMissing, events.GroupsOutdated, events.GroupsChanged}, e.Reason)
	})
}
