package ledger_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

func TestBranchesHoldTheInvariantsThroughFaultsAndRestarts(t *testing.T) {
	explore(t, 600, func(w *world) cloud {
		m := &trunkModel{world: w, conditions: branchConditions(trunkLimit), byToken: map[string]*eni{}}
		m.conditions.Warm.Target = pick(w, 0, 1, 3)
		// Untagged branches, which no listing shows.
		for _, vlan := range []int{1, 3} {
			e := &eni{foreign: true}
			e.ID, e.VLAN, e.AssociationID = fmt.Sprint("eni-foreign", vlan), vlan, fmt.Sprint("foreign-", vlan)
			m.enis = append(m.enis, e)
		}
		return m
	})
}

const trunkLimit = 6

type eni struct {
	ledger.Branch
	foreign bool
}

type trunkModel struct {
	*world
	ledger     *ledger.Branches
	conditions ledger.BranchConditions
	tokens     int

	enis    []*eni
	byToken map[string]*eni
	history history[ledger.Found]
}

func (m *trunkModel) newLedger() book {
	m.ledger = ledger.NewBranches(func() string {
		m.tokens++
		return fmt.Sprint(m.tokens)
	})
	return m.ledger
}

func (m *trunkModel) find(match func(*eni) bool) *eni {
	if at := slices.IndexFunc(m.enis, match); at >= 0 {
		return m.enis[at]
	}
	return nil
}

func (m *trunkModel) byID(id string) *eni { return m.find(func(e *eni) bool { return e.ID == id }) }

func (m *trunkModel) changed(what string, e *eni) bool {
	m.log("%s %s, VLAN %d", what, e.ID, e.VLAN)
	var listing []ledger.Found
	for _, e := range m.enis {
		if !e.foreign {
			found := ledger.Found{Branch: e.Branch, UpToDate: e.AssociationID != ""}
			found.AssociationID = ""
			listing = append(listing, found)
		}
	}
	if len(listing) > trunkLimit && !m.misled {
		m.fail("%d branches exist, and the limit is %d", len(listing), trunkLimit)
	}
	m.history.record(m.now, listing)
	return true
}

func (m *trunkModel) list(age time.Duration) func(time.Time) {
	listing := m.history.at(m.now.Add(-age))
	return func(began time.Time) {
		m.log("listed %d branches, %s stale", len(listing), age)
		m.ledger.Observe(listing, began, m.now)
	}
}

func (m *trunkModel) shape(p *pod) bool {
	p.Groups, p.Count = pick(m.world, nil, web, web, web, db), pick(m.world, 1, 1, 1, 1, 2)
	used := p.Count
	for _, other := range m.live() {
		used += other.Count
	}
	if used > trunkLimit {
		return false
	}
	if e := m.enis[0]; m.owners[e.ID] == nil && m.fault(3) {
		p.Count, p.annotation = 1, vpc.FormatBranches([]vpc.Branch{e.Branch.Branch})
		p.resources, m.owners[e.ID] = []string{e.ID}, p
	}
	return true
}

func (m *trunkModel) changeSetting() {
	c := &m.conditions
	switch m.random.IntN(6) {
	case 0:
		m.cooldown = pick(m.world, cooldown, 2*cooldown)
	case 1:
		c.Warm = ledger.Warm{Enabled: m.random.IntN(4) > 0, Target: m.random.IntN(5), Expiry: pick(m.world, 10*time.Second, expiry)}
	case 2:
		c.Subnet = pick(m.world, "subnet-a", "subnet-b")
	case 3:
		gone := pick(m.world, nil, web, db)
		c.Wanted = func(groups []string) bool { return !slices.Equal(groups, gone) }
	default:
		// Each of these passes, so that in the end every pod can be served.
		pick(m.world, func() { c.Limit = 3 }, func() { c.Usable = false }, func() { c.SubnetFull = true }, func() { c.Headroom = 0 })()
		m.after(m.upTo(time.Minute), func() {
			c.Limit, c.Usable, c.SubnetFull, c.Headroom = trunkLimit, true, false, 10
			m.world.plan()
		})
	}
}

func (m *trunkModel) plan() ledger.Plan {
	m.conditions.Cooldown = m.cooldown
	tokens := m.tokens
	plan := m.ledger.Plan(m.conditions, m.now)
	if slots := total(m.ledger.Counts()); m.tokens > tokens && slots > m.conditions.Limit {
		m.fail("a build brought the slots to %d, and the limit is %d", slots, m.conditions.Limit)
	}
	builds := plan.BuildSpares
	for _, p := range plan.BuildFor {
		builds = append(builds, m.ledger.BuildsFor(p.UID)...)
	}
	for _, token := range builds {
		m.job(m.upTo(time.Second), func() { m.build(token) })
	}
	for _, id := range slices.Concat(plan.DeleteNow, plan.Delete) {
		m.job(m.upTo(3*time.Second), func() { m.delete(id) })
	}
	return plan.Plan
}

func (m *trunkModel) build(token string) {
	b, ok := m.ledger.Take(token)
	if !ok {
		return
	}
	again := func() { m.job(m.upTo(10*time.Second), func() { m.build(token) }) }
	if b.For == "" && m.fault(20) {
		m.ledger.Paused(token)
		again()
		return
	}
	var duplicate bool
	m.call(func() bool {
		if b.ID == "" {
			b.ID = m.create(b).ID
			return true
		}
		if !b.Permitted {
			b.Permitted = true
			return true
		}
		b.AssociationID, duplicate = m.associate(b)
		return b.AssociationID != ""
	}, func(result outcome) {
		switch {
		case result == done:
			m.ledger.Advanced(b, m.now)
			m.build(token)
		case result == unknown:
			m.ledger.Failed(token, cause.Other.Because("no reply"))
			again()
		case duplicate:
			m.ledger.VLANTaken(token, m.now)
		default:
			m.ledger.Refused(token, cause.Other.Because("refused"), m.now)
			if b.Permitted {
				m.ledger.Relist(m.now)
			}
		}
	})
}

func (m *trunkModel) create(b ledger.Build) *eni {
	if m.byToken[b.Token] == nil {
		e := &eni{Branch: b.Branch}
		e.ID = "eni-" + b.Token
		m.byToken[b.Token], m.enis = e, append(m.enis, e)
		m.changed("create", e)
	}
	return m.byToken[b.Token]
}

func (m *trunkModel) associate(b ledger.Build) (association string, duplicate bool) {
	e, associated := m.byID(b.ID), 0
	if e == nil {
		m.fail("%s was deleted while it was being built", b.ID)
	}
	if e.AssociationID != "" {
		return e.AssociationID, false
	}
	for _, other := range m.enis {
		if other.AssociationID != "" && other.VLAN == b.VLAN {
			return "", true
		}
		if other.AssociationID != "" && !other.foreign {
			associated++
		}
	}
	if associated < trunkLimit {
		e.AssociationID = "assoc-" + b.Token
		m.changed("associate", e)
	}
	return e.AssociationID, false
}

func (m *trunkModel) delete(id string) {
	b, doomed := m.ledger.Deleting(id)
	if !doomed {
		return
	}
	m.call(func() bool {
		e := m.byID(id)
		if e == nil {
			return true
		}
		if e.foreign {
			m.fail("%s is not ours, and was touched", id)
		}
		m.mustBeFree(id, "deleted")
		if b.AssociationID != "" {
			e.AssociationID = ""
			return m.changed("disassociate", e)
		}
		m.enis = slices.DeleteFunc(m.enis, func(other *eni) bool { return other == e })
		return m.changed("delete", e)
	}, func(result outcome) {
		switch {
		case result != done:
			m.ledger.DeleteFailed(id, cause.Other.Because("failed"))
			m.job(m.upTo(10*time.Second), func() { m.delete(id) })
		case b.AssociationID != "":
			m.ledger.Disassociated(id)
			m.delete(id)
		default:
			m.ledger.Deleted(id, m.now)
		}
	})
}

func (m *trunkModel) resolve(p *pod, annotation string) (resources []string) {
	var entries []struct {
		ID   string `json:"eniId"`
		VLAN int    `json:"vlanId"`
	}
	if err := json.Unmarshal([]byte(annotation), &entries); err != nil || len(entries) != p.Count {
		m.fail("%s wants %d branches, and got %s", p.UID, p.Count, annotation)
	}
	groups := p.Groups
	if groups == nil {
		groups = nodeGroups
	}
	for _, entry := range entries {
		e := m.byID(entry.ID)
		if e == nil || e.foreign || e.AssociationID == "" || e.VLAN != entry.VLAN || e.VLAN < 1 || e.VLAN > 120 || !slices.Equal(e.Groups, groups) {
			m.fail("%s wants groups %v, and got %+v, which EC2 has as %+v", p.UID, groups, entry, e)
		}
		if last := m.owners[e.ID]; last != nil && !last.live() && !last.clean {
			m.fail("%s was reused, though the sandbox of %s may live on", e.ID, last.UID)
		}
		resources = append(resources, e.ID, fmt.Sprint("VLAN ", e.VLAN))
	}
	return resources
}

// checkQuiet runs long after the last pod came, so every spare must have expired too.
func (m *trunkModel) checkQuiet() {
	for _, p := range m.live() {
		if p.annotation == "" {
			m.fail("%s was never served", p.UID)
		}
	}
	for _, e := range m.enis {
		if owner := m.owners[e.ID]; !e.foreign && (owner == nil || !owner.live()) {
			m.fail("%s leaked", e.ID)
		}
	}
}
