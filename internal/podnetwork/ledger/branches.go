package ledger

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// Branch is a branch ENI with its subnet, security groups and pod tags.
type Branch struct {
	vpc.Branch
	Subnet string
	// Groups is sorted. It is empty while they are not known.
	Groups []string
	// TaggedFor is the pod that its tags name, if any.
	TaggedFor types.NamespacedName
}

// class is a subnet and a set of security groups. A pod can use any spare of its class.
type class string

func classOf(subnet string, groups []string) class {
	return class(subnet + " " + strings.Join(groups, ","))
}

type branch struct {
	Branch
	class class
	build *Build
	// lastFailure is why the last attempt to make or delete it failed.
	lastFailure cause.Problem
	// deleteRequested and urgentDeleteRequested record that a plan has already had the branch in Delete or DeleteNow.
	deleteRequested, urgentDeleteRequested bool
	// groupsSetAt and taggedAt are when a call last changed its groups or its pod tags, or may have.
	groupsSetAt, taggedAt time.Time
	// tagging means that a change of its pod tags has been asked for.
	tagging bool
}

type branchSlot = slot[branch]

// Branches is the ledger of one trunk.
type Branches struct {
	slotTable[branch]
	newToken func() string
	// freed is when each VLAN id last became free. A time in the future keeps the id out of use until then.
	freed    map[int]time.Time
	backoffs map[class]*Backoff
	// demand holds, for each set of policy groups, when pods last asked for it.
	demand []*demand
}

// NewBranches returns an empty ledger. newToken must never repeat, even across restarts.
func NewBranches(newToken func() string) *Branches {
	return &Branches{slotTable: newSlotTable[branch](), newToken: newToken, freed: map[int]time.Time{}, backoffs: map[class]*Backoff{}}
}

// Claim records a live pod's annotation, and assigns the pod every known branch that it names. Unknown branches may be
// forged, so they are added only up to the number that the pod requested. If one that is left out does exist, a listing
// finds it, and Verified keeps it from being deleted for as long as the pod names it.
func (l *Branches) Claim(pod Pod, annotation string, now time.Time) {
	entries, _ := vpc.ParseBranches(annotation)
	var named []*branchSlot
	if h := l.pods[pod.UID]; h != nil && h.pendingAnnotation == "" {
		named = slices.Clone(h.slots)
	}
	for _, entry := range entries {
		if s := l.find(entry.ID); s != nil && !slices.Contains(named, s) {
			s.resource.build, s.resource.deleteRequested, s.resource.urgentDeleteRequested = nil, false, false
			named = append(named, s)
		}
	}
	for _, entry := range entries {
		if len(named) >= min(max(pod.Count, 1), vpc.MaxVLAN) || l.find(entry.ID) != nil {
			continue
		}
		// Ignore the annotation's association id. No listing can confirm it, and disassociating a wrong one would
		// disconnect another pod.
		entry.AssociationID = ""
		named = append(named, l.add(entry.ID, branch{Branch: Branch{Branch: entry}}, Assigned, now))
		if l.Listed() {
			l.Relist(now)
		}
	}
	l.claim(pod, named, now)
}

// Release records that a pod has finished or gone. Its branches are reused
// only if clean says that the kubelet has torn its sandbox down.
func (l *Branches) Release(uid types.UID, clean bool, now time.Time) { l.release(uid, clean, now) }

// Found is a branch in an EC2 listing.
type Found struct {
	Branch
	// UpToDate means that it is associated with the trunk, and has the tags and addresses that a new branch would get.
	UpToDate bool
}

// Observe records a listing of the trunk's branches that began at the given time.
func (l *Branches) Observe(listing []Found, began, now time.Time) {
	listed := make(map[*branchSlot]bool, len(listing))
	for _, found := range listing {
		s := l.find(found.ID)
		if s == nil {
			if l.accountedFor(found, now) {
				continue
			}
			s = l.add(found.ID, branch{}, Cooling, now)
			s.unverified = true
		}
		listed[s] = true
		if s.mustShowIn(began) {
			found.AssociationID = s.resource.AssociationID
			if began.Sub(s.resource.groupsSetAt) < listingLag {
				found.Groups = s.resource.Groups
			}
			if began.Sub(s.resource.taggedAt) < listingLag {
				found.TaggedFor = s.resource.TaggedFor
			}
			s.resource.Branch, s.resource.class = found.Branch, classOf(found.Subnet, found.Groups)
			s.ours, s.upToDate = true, found.UpToDate && validVLAN(found.VLAN)
		}
	}
	for _, s := range l.slots {
		if !listed[s] && s.mustShowIn(began) {
			s.upToDate = false
		}
	}
	l.listed(began)
}

// accountedFor reports whether a listed branch that the ledger lacks can be ignored for now: it has just been deleted,
// or it may come from a create call that has not returned yet.
func (l *Branches) accountedFor(found Found, now time.Time) bool {
	if at, deleted := l.tombstones[found.ID]; deleted && now.Sub(at) < listingLag {
		l.Relist(at.Add(listingLag))
		return true
	}
	if slices.ContainsFunc(l.slots, func(s *branchSlot) bool { return s.key == "" && s.resource.VLAN == found.VLAN }) {
		l.Relist(now.Add(listingLag))
		return true
	}
	return false
}

// HasUnlisted reports whether an annotation names a branch that no listing has shown.
func (l *Branches) HasUnlisted() bool {
	return slices.ContainsFunc(l.slots, func(s *branchSlot) bool { return s.key != "" && !s.ours })
}

// Deleting returns the branch if it is still to be deleted.
func (l *Branches) Deleting(id string) (Branch, bool) {
	if s := l.find(id); s != nil && s.state == Deleting {
		return s.resource.Branch, true
	}
	return Branch{}, false
}

// Disassociated records that a branch which is being deleted is off its trunk.
func (l *Branches) Disassociated(id string) {
	if s := l.find(id); s != nil {
		s.resource.AssociationID, s.upToDate = "", false
	}
}

// DeleteFailed records why a branch which is being deleted is still there.
func (l *Branches) DeleteFailed(id string, problem cause.Problem) {
	if s := l.find(id); s != nil {
		s.resource.lastFailure = problem
	}
}

// Deleted records that a branch which is being deleted is gone.
func (l *Branches) Deleted(id string, now time.Time) {
	if s := l.find(id); s != nil && s.state == Deleting {
		l.removeDeleted(s, now)
		l.freeVLAN(s.resource.VLAN, now)
	}
}

// RetryNow ends the wait after refusals, because their cause may have gone.
func (l *Branches) RetryNow() { clear(l.backoffs) }

// Entries shows every slot.
func (l *Branches) Entries() []Entry[Branch] {
	var entries []Entry[Branch]
	for _, e := range l.entries() {
		entries = append(entries, Entry[Branch]{e.Resource.Branch, e.State, e.Since, e.Pod})
	}
	return entries
}

func validVLAN(vlan int) bool { return vlan >= 1 && vlan <= vpc.MaxVLAN }

func (l *Branches) freeVLAN(vlan int, at time.Time) {
	if validVLAN(vlan) && at.After(l.freed[vlan]) {
		l.freed[vlan] = at
	}
}

// pickVLAN returns the id that has been free longest, which gives a node the
// most time to remove the link of its last user. It returns 0 if none is free.
func (l *Branches) pickVLAN(p *Plan) int {
	var taken [vpc.MaxVLAN + 1]bool
	for _, s := range l.slots {
		if validVLAN(s.resource.VLAN) {
			taken[s.resource.VLAN] = true
		}
	}
	best := 0
	for vlan := 1; vlan <= vpc.MaxVLAN; vlan++ {
		if !taken[vlan] && (best == 0 || l.freed[vlan].Before(l.freed[best])) {
			best = vlan
		}
	}
	if !p.reached(l.freed[best]) {
		return 0
	}
	return best
}
