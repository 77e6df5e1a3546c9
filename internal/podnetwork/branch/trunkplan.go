package branch

import (
	"slices"
	"time"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/limits"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
)

// consistencyLimit is how long AWS says that a change may take to show.
const consistencyLimit = 5 * time.Minute

// trunkSetUp is the progress of creating and attaching a trunk. An attach is never rolled back. If its outcome is
// unknown, the instance is read again, and whichever trunk it has is used.
type trunkSetUp struct {
	spec      cloud.InterfaceSpec
	eni       cloud.Interface
	permitted bool
	// advancedAt is when a call last succeeded. A set-up that is stuck for long starts again.
	advancedAt time.Time
	// attachment is set once EC2 has accepted the attach.
	attachment string
	// deleteOnTerminationSetFor is the attachment on which DeleteOnTermination has been set. Listings may not show that
	// yet.
	deleteOnTerminationSetFor string
	// readAfter means that the next step needs a read of EC2 that began no earlier than this.
	readAfter time.Time
	backoff   ledger.Backoff
}

type trunkStep int

const (
	trunkIdle trunkStep = iota
	trunkReady
	// trunkRead waits for a view begun at readAfter; trunkPoll waits for an attachment to show or settle.
	trunkRead
	trunkPoll
	trunkNoIndex
	// Each step from here on is one call to EC2. advanceTrunk relies on their order.
	trunkCreate
	trunkPermit
	trunkAttach
	trunkSetDeleteOnTermination
	trunkDelete
)

// next decides the next step. wanted means that the node should have a trunk, placed as given.
func (s trunkSetUp) next(v node.View, wanted bool, place node.Placement, now time.Time) trunkStep {
	trunk, attached := v.Instance.Trunk()
	made := s.eni.ID != ""
	switch {
	case v.ReadAt.Before(s.readAfter):
		return trunkRead
	case made && (v.Instance.Gone || attached && trunk.ID != s.eni.ID):
		return trunkDelete
	case v.Instance.Gone, attached && !made && !wanted:
		return trunkIdle
	case attached && !trunk.DeleteOnTermination && s.deleteOnTerminationSetFor != trunk.AttachmentID:
		return trunkSetDeleteOnTermination
	case attached && !trunk.Settled:
		return trunkPoll
	case attached:
		return trunkReady
	case made && now.Sub(s.advancedAt) > consistencyLimit:
		return trunkDelete
	case s.attachment != "" && s.deleteOnTerminationSetFor != s.attachment:
		return trunkSetDeleteOnTermination
	case s.attachment != "":
		return trunkPoll
	case made && (!wanted || !s.placed(place)):
		return trunkDelete
	case !wanted:
		return trunkIdle
	}
	if _, _, free := freeIndex(v.Instance); !free {
		return trunkNoIndex
	}
	switch {
	case !made:
		return trunkCreate
	case !s.permitted:
		return trunkPermit
	}
	return trunkAttach
}

func (s trunkSetUp) placed(p node.Placement) bool {
	return p.Equal(node.Placement{Subnet: s.spec.Subnet, Groups: s.spec.Groups})
}

// freeIndex picks a device index on the default network card. It takes the highest free one, because the CNI takes the
// lowest. For an instance type that is not in the table it takes the lowest, because a higher one may not exist.
func freeIndex(instance cloud.Instance) (card, index int, ok bool) {
	known, listed := limits.Lookup(instance.Type)
	free := func(index int) bool {
		return !slices.ContainsFunc(instance.Interfaces, func(a cloud.Attached) bool { return a.Card == known.DefaultCard && a.Index == index })
	}
	if !listed {
		for index = 1; !free(index); {
			index++
		}
		return 0, index, true
	}
	for index = known.Interfaces - 1; index > 0; index-- {
		if free(index) {
			return known.DefaultCard, index, true
		}
	}
	return 0, 0, false
}
