package ledger_test

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
)

func TestAddressesHoldTheInvariantsThroughFaultsAndRestarts(t *testing.T) {
	explore(t, 600, func(w *world) cloud {
		m := &eniModel{world: w, conditions: addressConditions(pick(w, 2, 4, 9), ledger.Targets{})}
		m.changeSetting()
		return m
	})
}

type eniModel struct {
	*world
	ledger     *ledger.Addresses
	conditions ledger.AddressConditions

	blocks  []netip.Prefix
	history history[netip.Prefix]
}

func (m *eniModel) newLedger() book {
	m.ledger = ledger.NewAddresses()
	return m.ledger
}

func (m *eniModel) list(age time.Duration) func(time.Time) {
	blocks := m.history.at(m.now.Add(-age))
	// A ledger takes an ENI that it has only ever seen bare for one that no controller has used.
	if !m.hasListed && len(blocks) == 0 {
		blocks = m.history.at(m.now)
	}
	return func(began time.Time) {
		m.log("listed %v", blocks)
		m.ledger.Observe(blocks, began, m.now)
	}
}

func (m *eniModel) shape(*pod) bool {
	return len(m.live()) < m.conditions.Targets.Capacity(m.conditions.Limit)
}

func (m *eniModel) changeSetting() {
	m.conditions.Targets = pick(m.world,
		ledger.Targets{Warm: 3, Minimum: 3}, ledger.Targets{Warm: 1}, ledger.Targets{Minimum: 2},
		ledger.Targets{Prefixes: true, Warm: 1, Minimum: 3}, ledger.Targets{Prefixes: true, Warm: 14, Minimum: 3},
		ledger.Targets{Prefixes: true, WarmPrefixes: 1})
	m.log("targets %+v", m.conditions.Targets)
}

func (m *eniModel) plan() ledger.Plan {
	plan := m.ledger.Plan(m.conditions, m.now)
	if plan.Change != nil {
		m.job(m.upTo(time.Second), m.change)
	}
	return plan.Plan
}

func (m *eniModel) change() {
	change, ok := m.ledger.TakeChange()
	if !ok {
		return
	}
	var assigned []netip.Prefix
	m.call(func() bool {
		if change.Assign > 0 {
			assigned = m.assign(change)
			return assigned != nil
		}
		return m.unassign(change.Unassign)
	}, func(result outcome) {
		if result == done {
			m.ledger.Changed(assigned, m.now)
		} else {
			m.log("%+v failed, uncertain %v", change, result == unknown)
			m.ledger.ChangeFailed(cause.Other.Because("failed"), result == unknown, m.now)
		}
	})
}

func (m *eniModel) assign(change ledger.Change) []netip.Prefix {
	if len(m.blocks)+change.Assign > m.conditions.Limit {
		if !m.misled {
			m.fail("asked for %d blocks beside %d, and the limit is %d", change.Assign, len(m.blocks), m.conditions.Limit)
		}
		return nil
	}
	assigned := lowestFree(m.blocks, change)
	m.log("assign %v", assigned)
	m.blocks = slices.Concat(m.blocks, assigned)
	m.history.record(m.now, m.blocks)
	return assigned
}

func (m *eniModel) unassign(blocks []netip.Prefix) bool {
	kept := slices.DeleteFunc(slices.Clone(m.blocks), func(b netip.Prefix) bool { return slices.Contains(blocks, b) })
	if len(kept)+len(blocks) != len(m.blocks) {
		return false
	}
	m.log("unassign %v", blocks)
	for _, block := range blocks {
		for addr := block.Addr(); block.Contains(addr); addr = addr.Next() {
			m.mustBeFree(addr.String(), "unassigned")
		}
	}
	m.blocks = kept
	m.history.record(m.now, m.blocks)
	return true
}

func (m *eniModel) resolve(p *pod, annotation string) []string {
	given := netip.MustParsePrefix(annotation)
	at := slices.IndexFunc(m.blocks, func(b netip.Prefix) bool { return b.Contains(given.Addr()) })
	if at < 0 {
		m.fail("%s got %s, and the ENI has %v", p.UID, given, m.blocks)
	}
	if want := map[bool]int{true: subnetBits, false: 32}[m.blocks[at].IsSingleIP()]; given.Bits() != want {
		m.fail("%s got %s from block %s", p.UID, given, m.blocks[at])
	}
	return []string{given.Addr().String()}
}

func (m *eniModel) checkQuiet() {
	targets, size := m.conditions.Targets, m.conditions.Targets.Capacity(1)
	var held, used, whollyFree int
	for _, block := range m.blocks {
		pods := 0
		for addr := block.Addr(); block.Contains(addr); addr = addr.Next() {
			if owner := m.owners[addr.String()]; owner != nil && owner.live() {
				pods++
			}
		}
		switch current := block.IsSingleIP() != targets.Prefixes; {
		case !current && pods == 0:
			m.fail("%s never drained", block)
		case current && pods == 0:
			held, whollyFree = held+1, whollyFree+1
		case current:
			held, used = held+1, used+pods
		}
	}
	full := len(m.blocks) == m.conditions.Limit
	for _, p := range m.live() {
		if p.annotation == "" && (!full || used < held*size) {
			m.fail("%s was never served, with blocks %v", p.UID, m.blocks)
		}
	}
	enough := func(blocks, free int) bool {
		return free >= targets.WarmPrefixes && blocks*size >= max(used+targets.Warm, targets.Minimum)
	}
	if !full && !enough(held, whollyFree) || whollyFree > 0 && enough(held-1, whollyFree-1) {
		m.fail("blocks %v with %d addresses in use miss the targets %+v", m.blocks, used, targets)
	}
}
