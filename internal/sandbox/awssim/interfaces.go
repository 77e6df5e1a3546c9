package awssim

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"
)

// This file holds EC2's rules for network interfaces, which apply both to API
// calls and to the Sim's Go methods. Each function needs the lock, and checks
// everything before it changes anything.

const maxDescriptionLength = 255

// ENISpec describes an interface to create.
type ENISpec struct {
	SubnetID string
	// Type defaults to TypeInterface.
	Type        string
	Description string
	// Groups defaults to the VPC's default group.
	Groups   []string
	Tags     map[string]string
	Tracking ConnectionTracking
	// SecondaryIPs and Prefixes are counts.
	SecondaryIPs, Prefixes int
	// IPv6 says whether the interface gets an IPv6 address. Nil leaves that to its subnet.
	IPv6 *bool
}

// findENI returns the interface that a call wants to change. With
// Options.StaleChanges, an API call does not find one that was created too
// recently.
func (s *Sim) findENI(id string) (*ENI, error) {
	e, err := s.enis.find(id)
	if err == nil && s.action != "" && time.Since(e.Created) < s.opts.StaleChanges {
		return nil, eniID.missing(id)
	}
	return e, err
}

func checkDescription(text string) error {
	if len(text) > maxDescriptionLength {
		return invalidValue("A description has at most %d characters.", maxDescriptionLength)
	}
	return nil
}

func (s *Sim) createENI(spec ENISpec) (*ENI, error) {
	kind := cmp.Or(spec.Type, TypeInterface)
	if kind != TypeInterface && kind != TypeTrunk && kind != TypeBranch {
		return nil, invalidValue("The interface type '%s' is not valid, or not simulated.", kind)
	}
	if spec.SecondaryIPs < 0 || spec.Prefixes < 0 {
		return nil, invalidValue("A count cannot be negative.")
	}
	subnet, err := s.subnets.find(spec.SubnetID)
	if err != nil {
		return nil, err
	}
	groups, err := s.resolveGroups(subnet.VPCID, spec.Groups)
	if err := cmp.Or(err, checkDescription(spec.Description), checkTags(spec.Tags)); err != nil {
		return nil, err
	}
	withIPv6 := *cmp.Or(spec.IPv6, &subnet.AssignIPv6)
	if withIPv6 && !subnet.IPv6CIDR.IsValid() {
		return nil, invalidValue("Subnet %s has no IPv6 CIDR block.", subnet.ID)
	}
	pool := s.pools[subnet.ID]
	addrs, prefixes, err := pool.take(1+spec.SecondaryIPs, spec.Prefixes)
	if err != nil {
		return nil, err
	}
	e := &ENI{
		ID: s.newID("eni"), VPCID: subnet.VPCID, SubnetID: subnet.ID, Zone: subnet.Zone,
		Type: kind, createdType: kind, Description: spec.Description, MAC: s.newMAC(),
		PrivateIP: addrs[0], SecondaryIPs: addrs[1:], Prefixes: prefixes,
		Groups: groups, Tags: copyTags(spec.Tags), Tracking: spec.Tracking,
		ViaAPI: s.action != "", Created: time.Now(),
	}
	if withIPv6 {
		e.IPv6 = pool.nextIPv6()
	}
	s.putENI(e.ID, e)
	return e, nil
}

func (s *Sim) newMAC() string {
	n := s.newNumber()
	return fmt.Sprintf("02:%02x:%02x:%02x:%02x:%02x", byte(n>>32), byte(n>>24), byte(n>>16), byte(n>>8), byte(n))
}

func errInUse(e *ENI) error {
	return apiError("InvalidNetworkInterface.InUse", "Interface: [%s] in use.", e.ID)
}

// deleteENI deletes an interface unless it is attached to an instance. A branch
// that is associated with a trunk can be deleted, which frees its VLAN.
func (s *Sim) deleteENI(e *ENI) error {
	if e.Attachment != nil {
		return errInUse(e)
	}
	s.removeENI(e)
	return nil
}

func (s *Sim) removeENI(e *ENI) {
	s.forgetAssociation(e.Association)
	s.pools[e.SubnetID].release(append([]netip.Addr{e.PrivateIP}, e.SecondaryIPs...), e.Prefixes)
	s.putENI(e.ID, nil)
}

func (s *Sim) attachedENIs(instance string) []*ENI {
	var enis []*ENI
	for _, r := range s.enis.index[indexKey{attachedTo, instance}] {
		if e := r.latest(); e != nil && e.Attachment != nil && e.Attachment.InstanceID == instance {
			enis = append(enis, e)
		}
	}
	return enis
}

// attach attaches an interface to an instance, if EC2 would allow it. It fills
// in the attachment's ID and times. The attachment stays "attaching" for the
// given duration.
func (s *Sim) attach(e *ENI, a Attachment, takes time.Duration) (*ENI, error) {
	instance, err := s.instances.find(a.InstanceID)
	if err != nil {
		return nil, err
	}
	t := s.types[instance.Type]
	switch {
	case instance.Terminated:
		return nil, apiError("IncorrectInstanceState", "The instance '%s' is not in a valid state for this operation.", instance.ID)
	case e.Status() != StatusAvailable:
		return nil, errInUse(e)
	case e.VPCID != instance.VPCID || e.Zone != instance.Zone:
		return nil, apiError("InvalidParameterCombination", "The interface and the instance are not in the same VPC and availability zone.")
	case a.Card >= len(t.Cards):
		return nil, invalidValue("Instance type %s has no network card %d.", t.Name, a.Card)
	case e.Type == TypeTrunk && t.Branches == 0:
		return nil, invalidValue("Instance type %s does not support trunk interfaces.", t.Name)
	}
	if err := t.checkAddresses(e.slots(), len(e.Prefixes)); err != nil {
		return nil, err
	}
	if err := t.checkAttachment(s.attachedENIs(instance.ID), e, a); err != nil {
		return nil, err
	}
	a.ID, a.Started = s.newID("eni-attach"), time.Now()
	a.Ready = a.Started.Add(takes)
	s.attachments[a.ID] = e.ID
	return s.updateENI(e.ID, func(e *ENI) { e.Attachment = &a }), nil
}

// checkAttachment returns an error unless an instance of this type, with the
// given interfaces attached, can take e at the card and device index in a.
func (t InstanceType) checkAttachment(attached []*ENI, e *ENI, a Attachment) error {
	onCard, indexTaken := 0, false
	for _, other := range attached {
		if other.Type == TypeTrunk && e.Type == TypeTrunk {
			return apiError("AttachmentLimitExceeded", "Instance '%s' already has a trunk interface.", a.InstanceID)
		}
		if other.Attachment.Card == a.Card {
			onCard++
			indexTaken = indexTaken || other.Attachment.DeviceIndex == a.DeviceIndex
		}
	}
	switch {
	case onCard >= t.Cards[a.Card]:
		return apiError("AttachmentLimitExceeded", "Interface count %d exceeds the limit for %s", onCard+1, t.Name)
	case indexTaken:
		return invalidValue("Instance '%s' already has an interface attached at device index '%d'.", a.InstanceID, a.DeviceIndex)
	case a.DeviceIndex >= t.Cards[a.Card]:
		return invalidValue("Device index %d is out of range for network card %d of %s.", a.DeviceIndex, a.Card, t.Name)
	}
	return nil
}

// checkAddresses returns an error unless one interface on this instance type
// can hold that many address slots and prefixes.
func (t InstanceType) checkAddresses(slots, prefixes int) error {
	if prefixes > 0 && !t.Nitro {
		return invalidValue("Instance type %s does not support prefixes.", t.Name)
	}
	if slots > t.IPv4PerInterface {
		return apiError("PrivateIpAddressLimitExceeded", "Number of private addresses will exceed limit.")
	}
	return nil
}

// detach detaches an interface from its instance. If it is a trunk, its
// branches are disassociated.
func (s *Sim) detach(e *ENI) *ENI {
	s.freeBranches(e.ID)
	delete(s.attachments, e.Attachment.ID)
	return s.updateENI(e.ID, func(e *ENI) { e.Attachment = nil })
}

func (s *Sim) assign(e *ENI, addresses, prefixes int) ([]netip.Addr, []netip.Prefix, error) {
	if addresses < 0 || prefixes < 0 {
		return nil, nil, invalidValue("A count cannot be negative.")
	}
	if e.Attachment != nil {
		t := s.types[s.instances.get(e.Attachment.InstanceID).Type]
		if err := t.checkAddresses(e.slots()+addresses+prefixes, prefixes); err != nil {
			return nil, nil, err
		}
	}
	addrs, cidrs, err := s.pools[e.SubnetID].take(addresses, prefixes)
	if err != nil {
		return nil, nil, err
	}
	s.updateENI(e.ID, func(e *ENI) {
		e.SecondaryIPs, e.Prefixes = append(e.SecondaryIPs, addrs...), append(e.Prefixes, cidrs...)
	})
	return addrs, cidrs, nil
}

func (s *Sim) unassign(e *ENI, addrs []netip.Addr, prefixes []netip.Prefix) error {
	keptAddrs, keptPrefixes := without(e.SecondaryIPs, addrs), without(e.Prefixes, prefixes)
	if len(keptAddrs)+len(addrs) != len(e.SecondaryIPs) || len(keptPrefixes)+len(prefixes) != len(e.Prefixes) {
		return invalidValue("Some of the specified addresses are not assigned to interface %s", e.ID)
	}
	s.pools[e.SubnetID].release(addrs, prefixes)
	s.updateENI(e.ID, func(e *ENI) { e.SecondaryIPs, e.Prefixes = keptAddrs, keptPrefixes })
	return nil
}

func without[T comparable](all, some []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(v T) bool { return slices.Contains(some, v) })
}
