package awssim

import (
	"maps"
	"slices"
	"time"
)

const maxVLAN = 4094

// checkBranchRoom returns an error unless a trunk can take one more branch on
// the given VLAN.
func (s *Sim) checkBranchRoom(trunk *ENI, vlan int) error {
	switch {
	case trunk.Type != TypeTrunk:
		return invalidValue("Interface %s is not a trunk.", trunk.ID)
	case trunk.Attachment == nil || time.Now().Before(trunk.Attachment.Ready):
		return apiError("IncorrectState", "Trunk %s is not attached to an instance.", trunk.ID)
	case vlan < 1 || vlan > maxVLAN:
		return invalidValue("A VLAN id is from 1 to %d.", maxVLAN)
	case s.vlans[trunk.ID][vlan] != "":
		return apiError("InvalidVlanId.Duplicate", "VlanId '%d' is in use.", vlan)
	}
	if t := s.types[s.instances.get(trunk.Attachment.InstanceID).Type]; len(s.vlans[trunk.ID]) >= t.Branches {
		return apiError("AttachmentLimitExceeded", "Branch interface count %d exceeds the limit for %s", t.Branches+1, t.Name)
	}
	return nil
}

func (s *Sim) associate(trunk, branch *ENI, vlan int) (*ENI, error) {
	for _, e := range []*ENI{trunk, branch} {
		if e.AttachPermission != s.account {
			return nil, apiError("UnauthorizedOperation", "Account %s lacks the INSTANCE-ATTACH permission on %s.", s.account, e.ID)
		}
	}
	switch {
	case branch.Type == TypeTrunk:
		return nil, invalidValue("Trunk %s cannot be a branch.", branch.ID)
	case branch.Status() != StatusAvailable:
		return nil, errInUse(branch)
	case branch.VPCID != trunk.VPCID || branch.Zone != trunk.Zone:
		return nil, apiError("InvalidParameterCombination", "The branch and the trunk are not in the same VPC and availability zone.")
	}
	if err := s.checkBranchRoom(trunk, vlan); err != nil {
		return nil, err
	}
	a := &Association{ID: s.newID("trunk-assoc"), TrunkID: trunk.ID, InstanceID: trunk.Attachment.InstanceID, VLAN: vlan}
	if s.vlans[trunk.ID] == nil {
		s.vlans[trunk.ID] = map[int]string{}
	}
	s.vlans[trunk.ID][vlan], s.associations[a.ID] = branch.ID, branch.ID
	return s.updateENI(branch.ID, func(e *ENI) { e.Type, e.Association = TypeBranch, a }), nil
}

func (s *Sim) disassociate(branch string) {
	s.updateENI(branch, func(e *ENI) {
		s.forgetAssociation(e.Association)
		e.Type, e.Association = e.createdType, nil
	})
}

func (s *Sim) forgetAssociation(a *Association) {
	if a != nil {
		delete(s.vlans[a.TrunkID], a.VLAN)
		delete(s.associations, a.ID)
	}
}

func (s *Sim) branchIDs(trunk string) []string {
	var ids []string
	for _, vlan := range slices.Sorted(maps.Keys(s.vlans[trunk])) {
		ids = append(ids, s.vlans[trunk][vlan])
	}
	return ids
}

func (s *Sim) freeBranches(trunk string) {
	for _, id := range s.branchIDs(trunk) {
		s.disassociate(id)
	}
}

func (s *Sim) associateTrunkInterface(r *request) (reply, error) {
	trunkID, branchID := r.required("TrunkInterfaceId"), r.required("BranchInterfaceId")
	r.required("VlanId")
	vlan := r.number("VlanId", 1, maxVLAN)
	trunk, err := s.findENI(trunkID)
	r.fail(err)
	branch, err := s.findENI(branchID)
	r.fail(err)
	if r.err != nil {
		return nil, r.err
	}
	if branch, err = s.associate(trunk, branch, vlan); err != nil {
		return nil, err
	}
	r.call.Created = branch.Association.ID
	return func(w *xmlWriter) {
		w.element("interfaceAssociation", func() {
			w.text("associationId", branch.Association.ID)
			w.text("branchInterfaceId", branchID)
			w.text("trunkInterfaceId", trunkID)
			w.text("interfaceProtocol", "VLAN")
			w.number("vlanId", vlan)
		})
		w.optional("clientToken", r.get("ClientToken"))
	}, nil
}

func (s *Sim) disassociateTrunkInterface(r *request) (reply, error) {
	id := r.required("AssociationId")
	if s.associations[id] == "" {
		r.fail(associationID.missing(id))
		return nil, r.err
	}
	s.disassociate(s.associations[id])
	return func(w *xmlWriter) {
		done(w)
		w.optional("clientToken", r.get("ClientToken"))
	}, nil
}
