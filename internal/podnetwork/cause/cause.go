// Package cause names the things that can delay a pod. The reasons of events are upstream's, and many causes share one,
// so each warning also carries a Code in an annotation. berth explain picks a remedy by that code. It may be a
// different version from the controller, so add codes but never rename them.
package cause

import "fmt"

// Annotation is the key, on an event, whose value is a Code.
const Annotation = "berth.dev/cause"

// Code is a cause in one word.
type Code string

// Causes in the pod or its policies.
const (
	TooManyRequested  Code = "TooManyRequested"
	NoServiceAccount  Code = "NoServiceAccount"
	AnnotationRefused Code = "AnnotationRefused"
	// NoRequest means that the pod was admitted without asking for what it needs.
	NoRequest Code = "NoRequest"
	// NoPolicy means that the policy which selected the pod when it was created no longer does.
	NoPolicy      Code = "NoPolicy"
	InvalidPolicy Code = "InvalidPolicy"
	// GroupNotFound and GroupAmbiguous mean that a name or tag in a policy matches no security group, or several.
	GroupNotFound  Code = "GroupNotFound"
	GroupAmbiguous Code = "GroupAmbiguous"
	// GroupLookUpPending and GroupLookUpFailed mean that EC2 has not said which group a name or tag stands for.
	GroupLookUpPending Code = "GroupLookUpPending"
	GroupLookUpFailed  Code = "GroupLookUpFailed"
	// NotFollowing means that the settings keep running pods from following their policies.
	NotFollowing Code = "NotFollowing"
	// CannotSurge means that only a new pod would have the right groups, and that Berth cannot start one first.
	CannotSurge Code = "CannotSurge"
)

// Causes in the node.
const (
	SlotsInUse       Code = "SlotsInUse"
	SlotsCooling     Code = "SlotsCooling"
	NodeGone         Code = "NodeGone"
	NoTrunkRequested Code = "NoTrunkRequested"
	NoDeviceIndex    Code = "NoDeviceIndex"
	WrongOS          Code = "WrongOS"
	WindowsIPAMOff   Code = "WindowsIPAMOff"
	InstanceType     Code = "InstanceType"
	ENIConfig        Code = "ENIConfig"
	TrunkDrift       Code = "TrunkDrift"
	SubnetNotInVPC   Code = "SubnetNotInVPC"
)

// Causes in EC2.
const (
	SubnetFull Code = "SubnetFull"
	NoPrefix   Code = "NoPrefix"
	// GroupsRejected means that EC2 will not put these security groups on any ENI.
	GroupsRejected Code = "GroupsRejected"
	Unauthorized   Code = "Unauthorized"
	Credentials    Code = "Credentials"
	Throttled      Code = "Throttled"
	Quota          Code = "Quota"
	// InvalidParameter is how EC2 refuses a trunk to an account that is not allow-listed.
	InvalidParameter Code = "InvalidParameter"
)

// Other is any cause that has no remedy of its own.
const Other Code = "Other"

// Problem is a cause with a message for the user. The zero value means that there is no problem.
type Problem struct {
	Code    Code   `json:"cause,omitempty"`
	Message string `json:"message,omitempty"`
}

// Because returns a Problem with this code.
func (c Code) Because(format string, args ...any) Problem {
	return Problem{Code: c, Message: fmt.Sprintf(format, args...)}
}

func (p Problem) Error() string { return p.Message }

// Exists reports whether there is a problem.
func (p Problem) Exists() bool { return p != Problem{} }

// Prefixed returns the problem with its message after the given words.
func (p Problem) Prefixed(words string) Problem {
	p.Message = words + p.Message
	return p
}
