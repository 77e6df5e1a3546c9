package awssim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

// AddSubnet adds a subnet of size /16 to /28. Only CIDR is required: the id is made up, and the VPC
// and zone default to [Sim.VPC] and the region's first. Naming another VPC creates it.
func (s *Sim) AddSubnet(n Subnet) (Subnet, error) {
	if c := n.CIDR; !c.Addr().Is4() || c != c.Masked() || c.Bits() < 16 || c.Bits() > 28 {
		return Subnet{}, apiError("InvalidSubnet.Range", "The CIDR '%s' is not an IPv4 network from /16 to /28.", c)
	}
	if c := n.IPv6CIDR; c.IsValid() && (!c.Addr().Is6() || c != c.Masked() || c.Bits() < 44 || c.Bits() > 64) {
		return Subnet{}, apiError("InvalidSubnet.Range", "The CIDR '%s' is not an IPv6 network from /44 to /64.", c)
	}
	if n.AssignIPv6 && !n.IPv6CIDR.IsValid() {
		return Subnet{}, invalidValue("A subnet without an IPv6 CIDR block cannot assign IPv6 addresses.")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addSubnet(n)
}

func (s *Sim) addSubnet(n Subnet) (Subnet, error) {
	n.ID, n.VPCID, n.Zone = cmp.Or(n.ID, s.newID("subnet")), cmp.Or(n.VPCID, s.vpc), cmp.Or(n.Zone, s.region+"a")
	if err := checkNewID(subnetID, n.ID, s.subnets.get(n.ID) != nil); err != nil {
		return Subnet{}, err
	}
	for _, r := range s.subnets.rows {
		if other := r.latest(); other.VPCID == n.VPCID && (other.CIDR.Overlaps(n.CIDR) || other.IPv6CIDR.Overlaps(n.IPv6CIDR)) {
			return Subnet{}, apiError("InvalidSubnet.Conflict", "The CIDR '%s' conflicts with subnet %s", n.CIDR, other.ID)
		}
	}
	s.subnets.put(n.ID, n.clone(), time.Now())
	s.pools[n.ID] = newAddressPool(&n)
	return n, nil
}

func checkNewID(kind idKind, id string, exists bool) error {
	if !strings.HasPrefix(id, kind.prefix) {
		return kind.missing(id)
	}
	if exists {
		return fmt.Errorf("%s exists", id)
	}
	return nil
}

// DefaultImage is the image of an instance that was given none.
const DefaultImage = "ami-0123456789abcdef0"

// InstanceSpec describes an instance to launch.
type InstanceSpec struct {
	// Type defaults to m5.large.
	Type     string
	SubnetID string
	// ImageID defaults to DefaultImage.
	ImageID       string
	Windows, Spot bool
	Tags          map[string]string
	// Groups and Tracking are those of the primary interface.
	Groups   []string
	Tracking ConnectionTracking
}

// AddInstance launches an instance, which is running at once.
func (s *Sim) AddInstance(spec InstanceSpec) (Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addInstance(spec, "", CauseOutside)
}

func (s *Sim) addInstance(spec InstanceSpec, group string, cause Cause) (Instance, error) {
	t, ok := s.types[cmp.Or(spec.Type, "m5.large")]
	if !ok {
		return Instance{}, invalidValue("The instance type '%s' does not exist.", spec.Type)
	}
	if err := checkTags(spec.Tags); err != nil {
		return Instance{}, err
	}
	e, err := s.createENI(ENISpec{SubnetID: spec.SubnetID, Groups: spec.Groups, Tracking: spec.Tracking})
	if err != nil {
		return Instance{}, err
	}
	i := &Instance{
		ID: s.newID("i"), Type: t.Name, VPCID: e.VPCID, SubnetID: e.SubnetID, Zone: e.Zone, Windows: spec.Windows,
		PrivateIP: e.PrivateIP, PrimaryENI: e.ID, Tags: copyTags(spec.Tags), Launched: time.Now(),
		ImageID: cmp.Or(spec.ImageID, DefaultImage), Spot: spec.Spot, Pending: cause != CauseOutside,
	}
	s.instances.put(i.ID, i, i.Launched)
	if _, err := s.attach(e, Attachment{InstanceID: i.ID, DeleteOnTermination: true}, 0); err != nil {
		return Instance{}, err
	}
	// A stale read must not find the instance without its primary interface.
	s.instances.byID[i.ID].versions[0].since = time.Now()
	s.launched(i, group, cause)
	return *i.clone(), nil
}

// Terminate ends an instance at once. Interfaces marked DeleteOnTermination are
// deleted. The others, and its trunk's branches, become available. Terminating
// twice is harmless. The instance's Auto Scaling group shrinks by one and
// launches no replacement; use [Sim.ShutDown] if it should launch one.
func (s *Sim) Terminate(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, err := s.instances.find(id)
	if err != nil {
		return err
	}
	s.withdraw(id)
	s.shutDown(id, CauseOutside)
	s.finishTermination(i)
	return nil
}

// finishTermination marks an instance terminated, removes it from its group,
// and detaches or deletes its interfaces.
func (s *Sim) finishTermination(i *Instance) {
	if i.Terminated {
		return
	}
	id := i.ID
	s.terminated(id)
	ended := &Instance{
		ID: id, Type: i.Type, ImageID: i.ImageID, Zone: i.Zone, Windows: i.Windows, Spot: i.Spot,
		Tags: i.Tags, Launched: i.Launched, Terminated: true, InterruptedAt: i.InterruptedAt,
	}
	s.instances.put(id, ended, time.Now())
	first := len(s.journal)
	for _, e := range s.attachedENIs(id) {
		if detached := s.detach(e); e.Attachment.DeleteOnTermination {
			s.removeENI(detached)
		}
	}
	for n := first; n < len(s.journal); n++ {
		s.journal[n].Termination = true
	}
}

// AddENI adds an available interface, as another tenant of the account would.
func (s *Sim) AddENI(spec ENISpec) (ENI, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return copyOf(s.createENI(spec))
}

// Attach attaches an interface to an instance's default card at once, to be deleted with it.
func (s *Sim) Attach(eni, instance string, deviceIndex int) (ENI, error) {
	if deviceIndex < 0 {
		return ENI{}, invalidValue("A device index cannot be negative.")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.findENI(eni)
	if err != nil {
		return ENI{}, err
	}
	return copyOf(s.attach(e, Attachment{InstanceID: instance, DeviceIndex: deviceIndex, DeleteOnTermination: true}, 0))
}

// Assign adds so many secondary addresses and /28 prefixes to an interface.
func (s *Sim) Assign(eni string, addresses, prefixes int) (ENI, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.findENI(eni)
	if err == nil {
		_, _, err = s.assign(e, addresses, prefixes)
	}
	return copyOf(s.enis.get(eni), err)
}

// DeleteENI deletes any interface but an instance's primary one, detaching it first.
func (s *Sim) DeleteENI(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.findENI(id)
	if err != nil {
		return err
	}
	if e.Attachment != nil && !e.IsPrimary() {
		e = s.detach(e)
	}
	return s.deleteENI(e)
}

// EditTags changes the tags of an interface, instance, subnet or security group. The function must not call the Sim.
func (s *Sim) EditTags(id string, edit func(tags map[string]string)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.retag([]string{id}, edit)
}

// Exhaust takes all but so many of a subnet's free addresses, until release is called.
func (s *Sim) Exhaust(subnet string, leave int) (release func(), err error) {
	return s.occupy(subnet, func(p *addressPool) ([]netip.Addr, error) {
		addrs, _, err := p.take(max(0, p.free-leave), 0)
		return addrs, err
	})
}

// Fragment takes one address from each of a subnet's free /28s, until release is called.
func (s *Sim) Fragment(subnet string) (release func(), err error) {
	return s.occupy(subnet, func(p *addressPool) ([]netip.Addr, error) {
		var addrs []netip.Addr
		for _, offset := range p.freeBlocks(len(p.taken)) {
			p.mark(offset, 1, true)
			addrs = append(addrs, p.address(offset))
		}
		return addrs, nil
	})
}

// occupy holds the addresses that take picks from a subnet, until release is
// called.
func (s *Sim) occupy(subnet string, take func(*addressPool) ([]netip.Addr, error)) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pool := s.pools[subnet]
	if pool == nil {
		return nil, subnetID.missing(subnet)
	}
	addrs, err := take(pool)
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		pool.release(addrs, nil)
	}), nil
}

func copyOf(e *ENI, err error) (ENI, error) {
	if err != nil {
		return ENI{}, err
	}
	return *e.clone(), nil
}

func lookup[T any](s *Sim, t *table[T], id string, clone func(*T) *T) (record T, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := t.get(id); found != nil {
		return *clone(found), true
	}
	return record, false
}

// ENI returns a copy of an interface as it is now.
func (s *Sim) ENI(id string) (ENI, bool) { return lookup(s, s.enis, id, (*ENI).clone) }

// Instance returns a copy of an instance, terminated or not.
func (s *Sim) Instance(id string) (Instance, bool) {
	return lookup(s, s.instances, id, (*Instance).clone)
}

// Subnet returns a copy of a subnet.
func (s *Sim) Subnet(id string) (Subnet, bool) { return lookup(s, s.subnets, id, (*Subnet).clone) }

// ENIs returns copies of all interfaces, oldest first.
func (s *Sim) ENIs() []ENI {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.enis.current((*ENI).clone)
}

// Instances returns copies of all instances, terminated ones too, oldest first.
func (s *Sim) Instances() []Instance {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.instances.current((*Instance).clone)
}

// Trunk returns the trunk that is attached, or attaching, to an instance.
func (s *Sim) Trunk(instance string) (ENI, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	enis := s.attachedENIs(instance)
	if i := slices.IndexFunc(enis, func(e *ENI) bool { return e.Type == TypeTrunk }); i >= 0 {
		return *enis[i].clone(), true
	}
	return ENI{}, false
}

// Branches returns the branches that are associated with a trunk, by VLAN.
func (s *Sim) Branches(trunk string) []ENI {
	s.mu.Lock()
	defer s.mu.Unlock()
	var branches []ENI
	for _, id := range s.branchIDs(trunk) {
		branches = append(branches, *s.enis.get(id).clone())
	}
	return branches
}

// FreeAddresses returns how many IPv4 addresses a subnet has left, or 0 if there is no such subnet.
func (s *Sim) FreeAddresses(subnet string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if pool := s.pools[subnet]; pool != nil {
		return pool.free
	}
	return 0
}
