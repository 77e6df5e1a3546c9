package ledger

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
)

// Build is the creation of one branch ENI. It takes three calls to EC2: CreateNetworkInterface,
// CreateNetworkInterfacePermission and AssociateTrunkInterface.
type Build struct {
	// Token names the build, and is the client token of its calls.
	Token string
	// Branch fills in as the calls succeed.
	Branch
	// Owner is the account that owns the ENI.
	Owner     string
	Permitted bool
	// WithIPv6 means that its subnet has an IPv6 range, from which it must get an address.
	WithIPv6 bool
	// For is the pod that waits for it, or "" for a spare.
	For   types.UID
	Began time.Time

	running bool
}

func (l *Branches) building(token string) *branchSlot {
	for _, s := range l.slots {
		if s.resource.build != nil && s.resource.build.Token == token {
			return s
		}
	}
	return nil
}

// isIdleSpareBuild reports whether a slot is a build that no pod waits for and no worker is running. Such a build may
// stay paused for a long time.
func isIdleSpareBuild(s *branchSlot) bool {
	b := s.resource.build
	return b != nil && b.For == "" && !b.running
}

// BuildsFor returns the tokens of the unfinished builds that were meant for a pod.
func (l *Branches) BuildsFor(uid types.UID) []string {
	var tokens []string
	for _, s := range l.slots {
		if s.resource.build != nil && s.resource.build.For == uid {
			tokens = append(tokens, s.resource.build.Token)
		}
	}
	return tokens
}

// Take gives a build to one caller at a time. The caller makes the build's next call to EC2, and must then call
// Advanced, Failed, Refused, VLANTaken or Paused.
func (l *Branches) Take(token string) (Build, bool) {
	s := l.building(token)
	if s == nil || s.resource.build.running {
		return Build{}, false
	}
	s.resource.build.running = true
	build := *s.resource.build
	build.Branch = s.resource.Branch
	return build, true
}

// Paused records that the caller of Take made no call, so the build can be taken again.
func (l *Branches) Paused(token string) {
	if s := l.building(token); s != nil {
		s.resource.build.running = false
	}
}

// Advanced records a call that succeeded, whose result the caller has put in build. After the last call, the branch
// becomes a spare.
func (l *Branches) Advanced(build Build, now time.Time) {
	s := l.building(build.Token)
	if s == nil {
		return
	}
	s.key, s.ours, s.madeAt = build.ID, true, now
	s.resource.Branch, s.resource.lastFailure = build.Branch, cause.Problem{}
	b := s.resource.build
	b.Owner, b.Permitted, b.running = build.Owner, build.Permitted, false
	if build.AssociationID != "" {
		s.resource.build, s.upToDate = nil, true
		s.enter(Spare, now)
		delete(l.backoffs, s.resource.class)
	}
}

// Failed records a call that should be retried with the same client token.
func (l *Branches) Failed(token string, problem cause.Problem) {
	if s := l.building(token); s != nil {
		s.resource.build.running, s.resource.lastFailure = false, problem
	}
}

// Refused ends a build that EC2 will not finish. New builds with the same subnet and groups back off.
func (l *Branches) Refused(token string, problem cause.Problem, now time.Time) {
	s := l.building(token)
	if s == nil {
		return
	}
	if l.backoffs[s.resource.class] == nil {
		l.backoffs[s.resource.class] = &Backoff{}
	}
	l.backoffs[s.resource.class].Record(problem, now)
	l.abandon(s, now)
}

// VLANTaken ends a build whose VLAN id is used by a branch that the listing missed. The next build picks another id.
func (l *Branches) VLANTaken(token string, now time.Time) {
	if s := l.building(token); s != nil {
		l.freeVLAN(s.resource.VLAN, now.Add(listingLag))
		l.Relist(now)
		l.Relist(now.Add(listingLag))
		l.abandon(s, now)
	}
}

func (l *Branches) abandon(s *branchSlot, now time.Time) {
	if s.resource.lastFailure.Exists() {
		// An earlier attempt may have made an ENI that we never heard of.
		l.Relist(now.Add(listingLag))
	}
	s.resource.build, s.resource.lastFailure = nil, cause.Problem{}
	if s.key == "" {
		l.remove(s)
	} else {
		s.enter(Deleting, now)
	}
}
