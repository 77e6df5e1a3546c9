package asg

import (
	"slices"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
)

// readLag is how long a read of a group may take to show a change. AWS publishes no figure.
const readLag = 10 * time.Second

type changeKind string

const (
	// instanceLaunched has no Subject while the instance is unknown.
	instanceLaunched    changeKind = "Launched"
	instanceTerminated  changeKind = "Terminated"
	instanceUnprotected changeKind = "Unprotected"
	processResumed      changeKind = "Resumed"
	desiredSet          changeKind = "Desired"
	maxSet              changeKind = "MaxSize"
)

// change is something that Berth has done to a group, or may have done. Reads
// of a group are eventually consistent, so until the time Until, a read that
// does not show the change is assumed to be stale.
type change struct {
	Kind changeKind `json:"kind"`
	// Subject is an instance or a process. From and To are sizes.
	Subject string    `json:"subject,omitempty"`
	From    int32     `json:"from,omitempty"`
	To      int32     `json:"to,omitempty"`
	Until   time.Time `json:"until"`
}

func (c change) same(other change) bool {
	c.Until, other.Until = time.Time{}, time.Time{}
	return c == other
}

// intend records changes before their call is made. They stay recent for twice
// as long as usual, to allow for the time that the call takes.
func (j *journal) intend(changes ...change) {
	for _, c := range changes {
		c.Until = time.Now().Add(2 * readLag)
		j.Recent = append(j.Recent, c)
	}
}

// retract takes back what intend recorded.
func (j *journal) retract(changes ...change) {
	for _, c := range changes {
		for at, recent := range slices.Backward(j.Recent) {
			if recent.same(c) {
				j.Recent = slices.Delete(j.Recent, at, at+1)
				break
			}
		}
	}
}

// record notes changes whose call has just ended.
func (j *journal) record(changes ...change) {
	j.retract(changes...)
	for _, c := range changes {
		c.Until = time.Now().Add(readLag)
		j.Recent = append(j.Recent, c)
	}
}

// recent returns the changes that a read may still miss.
func (j *journal) recent() []change {
	now := time.Now()
	return slices.DeleteFunc(slices.Clone(j.Recent), func(c change) bool { return !now.Before(c.Until) })
}

func (j *journal) recently(kind changeKind, subject string) bool {
	return slices.ContainsFunc(j.recent(), func(c change) bool { return c.Kind == kind && c.Subject == subject })
}

// shownIn reports whether a read shows every recent change to the group's sizes and members.
func (j *journal) shownIn(read cloud.Group) bool {
	expected := j.corrected(read)
	return j.listsLaunched(read) && expected.Desired == read.Desired && expected.Max == read.Max && slices.Equal(expected.Members, read.Members)
}

func (j *journal) listsLaunched(read cloud.Group) bool {
	return !slices.ContainsFunc(j.recent(), func(c change) bool {
		if c.Kind != instanceLaunched || c.Subject == "" {
			return false
		}
		_, listed := read.Member(c.Subject)
		return !listed && !j.recently(instanceTerminated, c.Subject)
	})
}

// corrected returns a copy of a read with Berth's recent terminations and size
// changes applied. A size is corrected only if it has a value that Berth has
// just replaced. Any other value was set by somebody else.
func (j *journal) corrected(read cloud.Group) cloud.Group {
	group := read
	group.Members = slices.Clone(read.Members)
	var oldDesired, oldMax []int32
	for _, c := range j.recent() {
		switch c.Kind {
		case desiredSet:
			if oldDesired = append(oldDesired, c.From); slices.Contains(oldDesired, read.Desired) {
				group.Desired = c.To
			}
		case maxSet:
			if oldMax = append(oldMax, c.From); slices.Contains(oldMax, read.Max) {
				group.Max = c.To
			}
		case instanceLaunched:
			// LaunchInstances may or may not raise desired capacity.
			group.Desired = read.Desired
		case instanceTerminated:
			if at := slices.IndexFunc(group.Members, func(m cloud.Member) bool { return m.ID == c.Subject && m.Counts() }); at >= 0 {
				group.Members[at].State = "Terminating"
			}
		}
	}
	return group
}

// ownerSuspends reports whether a process is suspended by somebody other than Berth.
func (j *journal) ownerSuspends(read cloud.Group, process string) bool {
	return slices.Contains(read.Suspended, process) && !slices.Contains(j.Suspended, process) && !j.recently(processResumed, process)
}

// ownerProtects reports whether an instance is protected from scale-in by somebody other than Berth.
func (j *journal) ownerProtects(member cloud.Member) bool {
	return member.Protected && !slices.Contains(j.Protected, member.ID) && !j.recently(instanceUnprotected, member.ID)
}
