package ledger_test

import (
	"slices"
	"testing"
	"time"

	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
)

func TestBranchIsReusedOnlyAfterTheFullCooldown(t *testing.T) {
	n := newTrunk(t, 1, 0)
	n.bind(web, "old")
	first := n.got("old")
	n.end("old", true)
	n.bind(web, "new")
	n.wantReason("new", "cooling down")
	n.pass(cooldown - 1)
	equal(t, "branch during the cool-down", n.got("new").ID, "")
	n.pass(1)
	equal(t, "branch", n.got("new"), first)
	equal(t, "created", n.created, []string{first.ID})
}

func TestBranchCoolsAndIsDeletedWhenItCannotBeReused(t *testing.T) {
	for name, setUp := range map[string]func(*testing.T) *trunk{
		"its pod was force-deleted": func(t *testing.T) *trunk {
			n := newTrunk(t, 1, 0, foundBranch("eni-old", 7, web))
			n.claim("old", n.enis[0])
			n.end("old", false)
			return n
		},
		"one of two pods that named it was force-deleted": func(t *testing.T) *trunk {
			n := newTrunk(t, 1, 0, foundBranch("eni-old", 7, web))
			n.claim("old", n.enis[0])
			n.end("old", false)
			n.claim("copy", n.enis[0])
			n.end("copy", true)
			return n
		},
		"it was found unclaimed": func(t *testing.T) *trunk { return newTrunk(t, 1, 0, foundBranch("eni-old", 7, web)) },
		"it has other groups": func(t *testing.T) *trunk {
			n := newTrunk(t, 1, 0, foundBranch("eni-old", 7, db))
			n.claim("old", n.enis[0])
			n.end("old", true)
			return n
		},
		"it is not as a new one would be": func(t *testing.T) *trunk {
			found := foundBranch("eni-old", 7, web)
			found.UpToDate = false
			n := newTrunk(t, 1, 0, found)
			n.claim("old", found)
			n.end("old", true)
			return n
		},
		"spares are off": func(t *testing.T) *trunk {
			n := newTrunk(t, 1, 0, foundBranch("eni-old", 7, web))
			n.c.Warm.Enabled = false
			n.claim("old", n.enis[0])
			n.end("old", true)
			return n
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := setUp(t)
			n.bind(web, "new")
			n.pass(cooldown - 1)
			equal(t, "deleted during the cool-down", n.deleted, nil)
			n.pass(1)
			equal(t, "deleted", n.deleted, []string{"eni-old"})
			equal(t, "branch", n.got("new").ID, "eni-1")
		})
	}
}

func TestSparesFollowDemandForEachSetOfGroups(t *testing.T) {
	n := newTrunk(t, 30, 3)
	n.wantSpares(0)
	n.bind(web, "a")
	n.wantSpares(1)
	spare := n.created[1]
	n.bind(web, "b")
	equal(t, "the second pod's branch", n.got("b").ID, spare)
	n.bind(web, "c", "d", "e")
	n.wantSpares(3)
	n.bind(db, "f")
	n.wantSpares(4)
	equal(t, "the other pod's groups", n.enis[slices.Index(n.created, n.got("f").ID)].Groups, db)
}

func TestSparesWaitForTokensAndPodsDoNot(t *testing.T) {
	n := newTrunk(t, 9, 3)
	n.c.Headroom = 0
	n.bind(web, "a")
	equal(t, "created", n.created, []string{n.got("a").ID})
	n.c.Headroom = 1
	n.pass(time.Second)
	n.wantSpares(1)
}

func TestSpareGivesWayToAPodThatNeedsItsSlot(t *testing.T) {
	n := newTrunk(t, 2, 3)
	n.bind(web, "a")
	n.Wait(podNamed("b", db), n.now)
	equal(t, "urgent deletes", n.Plan(n.c, n.now).DeleteNow, []string{"eni-2"})
	n.Deleted("eni-2", n.now)
	n.work()
	equal(t, "branch", n.got("b").ID, "eni-3")
}

func TestHalfMadeSpareGivesWayToo(t *testing.T) {
	for name, deleted := range map[string][]string{"before its first call": nil, "once created": {"eni-half"}} {
		t.Run(name, func(t *testing.T) {
			n := newTrunk(t, 2, 3)
			n.sparesStall = true
			n.bind(web, "a")
			for _, id := range deleted {
				b, _ := n.Take("2")
				b.ID = id
				n.Advanced(b, n.now)
			}
			n.bind(db, "b")
			equal(t, "branch", n.got("b").ID, "eni-3")
			equal(t, "deleted", n.deleted, deleted)
		})
	}
}

func TestPodAdoptsASpareThatIsBeingMade(t *testing.T) {
	n := newTrunk(t, 9, 1)
	n.sparesStall = true
	n.bind(web, "a", "b")
	equal(t, "branch", n.got("b").ID, "eni-2")
}

func TestUnusedSparesLeaveTheLastTwoSlotsOnceDemandIsOld(t *testing.T) {
	n := newTrunk(t, 6, 3)
	n.bind(web, "a", "b", "c")
	n.pass(time.Minute - 1)
	n.wantSpares(3)
	n.pass(1)
	n.wantSpares(1)
	n.pass(5 * time.Minute)
	equal(t, "branches made", len(n.created), 6)
}

func TestIdleSparesExpire(t *testing.T) {
	n := newTrunk(t, 9, 3)
	n.bind(web, "a")
	n.end("a", true)
	n.pass(expiry - 1)
	n.wantSpares(2)
	n.pass(1)
	equal(t, "deleted once idle since it was made", n.deleted, []string{"eni-2"})
	n.pass(cooldown)
	equal(t, "deleted once idle since it cooled", n.deleted, []string{"eni-2", "eni-1"})
	equal(t, "empty", n.Empty(), true)
}

func TestSparesGoAtOnceWhenTheyAreOfNoUse(t *testing.T) {
	for name, change := range map[string]func(*ledger.BranchConditions){
		"the policy has gone":  func(c *ledger.BranchConditions) { c.Wanted = func([]string) bool { return false } },
		"they are turned off":  func(c *ledger.BranchConditions) { c.Warm.Enabled = false },
		"the subnet is full":   func(c *ledger.BranchConditions) { c.SubnetFull = true },
		"the node is retiring": func(c *ledger.BranchConditions) { c.Retiring, c.Usable = true, false },
	} {
		t.Run(name, func(t *testing.T) {
			n := newTrunk(t, 9, 3)
			n.bind(web, "a", "b")
			n.sparesStall = true
			n.bind(web, "c")
			equal(t, "slots before", n.Counts(), ledger.Counts{ledger.Assigned: 3, ledger.Spare: 1, ledger.Creating: 2})
			change(&n.c)
			n.work()
			equal(t, "slots", n.Counts(), ledger.Counts{ledger.Assigned: 3})
			equal(t, "ENIs", len(n.enis), 3)
		})
	}
}

func TestSparesMoveWithTheSubnet(t *testing.T) {
	n := newTrunk(t, 9, 1)
	n.bind(web, "a")
	n.c.Subnet = "subnet-b"
	n.work()
	equal(t, "deleted", n.deleted, []string{"eni-2"})
	equal(t, "the new spare's subnet", n.enis[1].Subnet, "subnet-b")
}
