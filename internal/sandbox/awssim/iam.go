package awssim

import (
	"slices"
	"sync"
)

// A principal is an access key, or the ARN of a role, which stands for all of the role's sessions.
// Actions are named as in a policy, such as "ec2:CreateTags", without wildcards. Resources and
// conditions are not simulated.

type permission struct{ principal, action string }

// Allow limits a principal to the given actions, in place of any earlier limit. A principal that
// was never limited may do anything.
func (s *Sim) Allow(principal string, actions ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allowed[principal] = slices.Clone(actions)
}

// Deny takes one action away from a principal, limited or not, until restore is called.
func (s *Sim) Deny(principal, action string) (restore func()) {
	add := func(n int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.denied[permission{principal, action}] += n
	}
	add(1)
	return sync.OnceFunc(func() { add(-1) })
}

// LaunchDenial says whether LaunchInstances also needs ec2:RunInstances, iam:PassRole and ec2:CreateTags,
// and how it then reports their lack. AWS's list of the action's permissions leaves them out, but a
// managed policy of its own grants them with it.
type LaunchDenial int

const (
	// DenyNothing does not ask for them.
	DenyNothing LaunchDenial = iota
	// DenyCall refuses the call with AccessDenied.
	DenyCall
	// DenyEachType lets the call succeed, with an UnauthorizedOperation for each instance type.
	DenyEachType
)

var launchRights = []string{"ec2:RunInstances", "iam:PassRole", "ec2:CreateTags"}

// requiredActions returns what AWS's documents say that a call's principal must be allowed.
func (s *Sim) requiredActions(call *Call) []string {
	own := call.Service + ":" + call.Action
	switch {
	case own == "sts:GetCallerIdentity", own == "sts:AssumeRoleWithWebIdentity":
		return nil
	case own == "sqs:DeleteMessageBatch":
		return []string{"sqs:DeleteMessage"}
	case own == "autoscaling:LaunchInstances":
		actions := []string{own, "ec2:CreateFleet", "ec2:DescribeLaunchTemplateVersions"}
		if s.opts.LaunchDenial == DenyCall {
			actions = append(actions, launchRights...)
		}
		return actions
	case (&request{call: call}).hasUnder("TagSpecification"):
		return []string{own, "ec2:CreateTags"}
	}
	return []string{own}
}

// authorize returns the service's access-denied error unless the call's
// principal is allowed all the actions. The caller holds the Sim's lock.
func (s *Sim) authorize(svc *service, call *Call, actions []string) error {
	allowed, limited := s.allowed[call.Principal]
	for _, action := range actions {
		if s.denied[permission{call.Principal, action}] == 0 && (!limited || slices.Contains(allowed, action)) {
			continue
		}
		call.Denied = action
		const why = "User: %s is not authorized to perform: %s because no identity-based policy allows the %[2]s action"
		switch {
		case svc.name == "ec2":
			return apiError("UnauthorizedOperation", "You are not authorized to perform this operation. "+why, call.Caller, action)
		case svc.contentType != "":
			return apiError("AccessDeniedException", why, call.Caller, action)
		}
		return apiError("AccessDenied", why, call.Caller, action)
	}
	return nil
}

// authorizeInEC2 checks rights that EC2 asks for while it carries out a call.
func (s *Sim) authorizeInEC2(call *Call, actions ...string) error {
	return s.authorize(&service{name: "ec2"}, call, actions)
}
