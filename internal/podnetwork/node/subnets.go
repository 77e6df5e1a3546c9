package node

import (
	"sync"
	"time"
)

// subnetFullTTL is how long a subnet has no spare ENIs after EC2 has reported that it has no free address.
const subnetFullTTL = time.Minute

// FullSubnets tracks the subnets that have run out of addresses, so that spare ENIs on one node do not keep a pod on
// another from starting. Only IsFull may be called with a node's lock held.
type FullSubnets struct {
	nodes func() []*Node

	mu    sync.Mutex
	until map[string]time.Time
}

// NewFullSubnets takes a function that returns every node.
func NewFullSubnets(nodes func() []*Node) *FullSubnets {
	return &FullSubnets{nodes: nodes, until: map[string]time.Time{}}
}

// IsFull reports whether MarkFull was called for the subnet within subnetFullTTL.
func (s *FullSubnets) IsFull(id string, now time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return now.Before(s.until[id])
}

// MarkFull records that EC2 has no free address in a subnet. It plans every node there again, which deletes their spare
// ENIs.
func (s *FullSubnets) MarkFull(id string) {
	now := time.Now()
	s.mu.Lock()
	already := now.Before(s.until[id])
	s.until[id] = now.Add(subnetFullTTL)
	s.mu.Unlock()
	if !already {
		s.updateAll(id, func(*Node) {})
	}
}

// Freed is called when an address has been released. If the subnet was full, its nodes retry at once.
func (s *FullSubnets) Freed(id string) {
	if s.IsFull(id, time.Now()) {
		s.updateAll(id, func(n *Node) { n.Provider.RetryNow() })
	}
}

func (s *FullSubnets) updateAll(id string, change func(*Node)) {
	for _, n := range s.nodes() {
		var inside bool
		n.Read(func() { inside = n.View.Subnet.ID == id })
		if inside {
			n.Update(func() { change(n) })
		}
	}
}
