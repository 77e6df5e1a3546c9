package replacement

import (
	"sync"

	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/replacement/machine"
)

// notices holds the interruption notices that force a drain, so that commands
// learn which of their instances AWS is taking. It is rebuilt from the
// NodeReplacements after a restart, and a command that has adopted a notice
// also stores it. The zero value is ready for use.
type notices struct {
	mu sync.Mutex
	// byReplacement is keyed by the name of the NodeReplacement that records the
	// notice.
	byReplacement map[string]notice
}

type notice struct {
	instance string
	mode     machine.Mode
}

func (n *notices) put(replacement, instance string, mode machine.Mode) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.byReplacement == nil {
		n.byReplacement = map[string]notice{}
	}
	n.byReplacement[replacement] = notice{instance, mode}
}

func (n *notices) remove(replacement string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byReplacement, replacement)
}

// addTo adds to the facts, for each of a command's machines, the notice about
// it with the earliest deadline that has not passed.
func (n *notices) addTo(facts machine.Facts, s *machine.State) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, ref := range s.Refs() {
		f, instance := facts.Nodes[ref], nodes.InstanceOf(s.Node(ref).Machine.ProviderID)
		f.Notice = machine.Mode{}
		for _, given := range n.byReplacement {
			if given.instance == instance && given.mode.Deadline.After(facts.Now) {
				f.Notice = f.Notice.Sooner(given.mode)
			}
		}
		facts.Nodes[ref] = f
	}
}
