package awssim

import (
	"net/netip"
	"time"
)

// AddForeignENIs fills the VPC with interfaces that have nothing to do with any cluster, in new /16 subnets
// from 100.127.0.0 downwards. Their creation is left out of [Sim.Changes], so that they cost its readers
// nothing. A later change to one is recorded like any other.
func (s *Sim) AddForeignENIs(count int) error {
	if count < 0 {
		return invalidValue("A count cannot be negative.")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Stored interfaces are immutable, so they can share these.
	groups, now := []string{s.defaultGroup(s.vpc)}, time.Now()
	for second := byte(127); count > 0; second-- {
		if second < 64 {
			return apiError("SubnetLimitExceeded", "100.64.0.0/10 has no room for another subnet.")
		}
		subnet, err := s.addSubnet(Subnet{CIDR: netip.PrefixFrom(netip.AddrFrom4([4]byte{100, second, 0, 0}), 16)})
		if err != nil {
			continue // the range is taken
		}
		pool := s.pools[subnet.ID]
		addrs, _, err := pool.take(min(count, pool.free), 0)
		if err != nil {
			return err
		}
		for _, addr := range addrs {
			e := &ENI{
				ID: s.newID("eni"), VPCID: subnet.VPCID, SubnetID: subnet.ID, Zone: subnet.Zone,
				Type: TypeInterface, createdType: TypeInterface, MAC: s.newMAC(), PrivateIP: addr, Groups: groups, Created: now,
			}
			s.enis.put(e.ID, e, now)
		}
		count -= len(addrs)
	}
	return nil
}
