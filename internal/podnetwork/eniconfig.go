package podnetwork

import (
	"slices"
	"sync"

	cniv1alpha1 "github.com/berth-k8s/berth/api/cni/v1alpha1"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// ENIConfigs holds the cluster's ENIConfigs. It is safe for concurrent use.
type ENIConfigs struct {
	synced, changed chan struct{}

	mu     sync.Mutex
	byName map[string]node.Placement
}

func newENIConfigs() *ENIConfigs {
	return &ENIConfigs{synced: make(chan struct{}), changed: make(chan struct{}, 1), byName: map[string]node.Placement{}}
}

// Set adds or updates an ENIConfig.
func (c *ENIConfigs) Set(config *cniv1alpha1.ENIConfig) {
	p := node.Placement{Subnet: vpc.CleanID(config.Spec.Subnet)}
	for _, group := range config.Spec.SecurityGroups {
		p.Groups = append(p.Groups, vpc.CleanID(group))
	}
	slices.Sort(p.Groups)
	p.Groups = slices.Compact(p.Groups)
	c.edit(func() { c.byName[config.Name] = p })
}

// Delete removes an ENIConfig.
func (c *ENIConfigs) Delete(_, name string) { c.edit(func() { delete(c.byName, name) }) }

// MarkSynced must be called once, after Set has been called for every existing ENIConfig.
func (c *ENIConfigs) MarkSynced() { close(c.synced) }

func (c *ENIConfigs) edit(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *ENIConfigs) exist() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.byName) > 0
}

func (c *ENIConfigs) get(name string) (node.Placement, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, ok := c.byName[name]
	return p, ok
}
