package awssim

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const maxGroupsPerENI = 5

// AddGroup adds a security group. Every field has a default. Within a VPC, names differ by more than case.
func (s *Sim) AddGroup(g Group) (Group, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g.ID, g.VPCID = cmp.Or(g.ID, s.newID("sg")), cmp.Or(g.VPCID, s.vpc)
	g.Name = cmp.Or(g.Name, g.ID)
	if err := cmp.Or(checkNewID(groupID, g.ID, s.groups.get(g.ID) != nil), checkTags(g.Tags)); err != nil {
		return Group{}, err
	}
	for _, r := range s.groups.rows {
		if other := r.latest(); other != nil && other.VPCID == g.VPCID && strings.EqualFold(other.Name, g.Name) {
			return Group{}, apiError("InvalidGroup.Duplicate", "The security group '%s' already exists for VPC '%s'", g.Name, g.VPCID)
		}
	}
	s.groups.put(g.ID, g.clone(), time.Now())
	return g, nil
}

// DeleteGroup deletes a security group, unless an interface has it or it is a VPC's default group.
func (s *Sim) DeleteGroup(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	g, err := s.groups.find(id)
	if err != nil {
		return err
	}
	if s.defaultGroups[g.VPCID] == id {
		return apiError("CannotDelete", "The default security group of a VPC cannot be deleted.")
	}
	for _, r := range s.enis.rows {
		if e := r.latest(); e != nil && slices.Contains(e.Groups, id) {
			return apiError("DependencyViolation", "resource %s has a dependent object", id)
		}
	}
	s.groups.put(id, nil, time.Now())
	return nil
}

// GroupState lists the security groups that existed from Since until the next
// state began.
type GroupState struct {
	Since  time.Time
	Groups []Group
}

// GroupHistory returns every state of the security groups, oldest first. The last is the present one.
func (s *Sim) GroupHistory() []GroupState {
	s.mu.Lock()
	defer s.mu.Unlock()
	var times []time.Time
	for _, r := range s.groups.rows {
		for _, v := range r.versions {
			times = append(times, v.since)
		}
	}
	slices.SortFunc(times, time.Time.Compare)
	var states []GroupState
	for _, since := range slices.CompactFunc(times, time.Time.Equal) {
		state := GroupState{Since: since}
		for _, r := range s.groups.rows {
			if g := r.at(since); g != nil {
				state.Groups = append(state.Groups, *g.clone())
			}
		}
		states = append(states, state)
	}
	return states
}

// SetGroups replaces an interface's security groups, as somebody at the console would.
func (s *Sim) SetGroups(eni string, groups ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, err := s.findENI(eni)
	if err != nil {
		return err
	}
	if groups, err = s.replacementGroups(e, groups); err != nil {
		return err
	}
	s.updateENI(eni, func(e *ENI) { e.Groups = groups })
	return nil
}

func (s *Sim) replacementGroups(e *ENI, ids []string) ([]string, error) {
	if len(ids) == 0 {
		return nil, invalidValue("An interface needs at least one security group.")
	}
	if e.Association != nil && s.opts.FixedBranchGroups {
		return nil, apiError("OperationNotPermitted", "The security groups of %s cannot be modified while it is associated with a trunk.", e.ID)
	}
	return s.resolveGroups(e.VPCID, ids)
}

func (s *Sim) defaultGroup(vpc string) string {
	if s.defaultGroups[vpc] == "" {
		g := &Group{ID: s.newID("sg"), VPCID: vpc, Name: "default"}
		s.groups.put(g.ID, g, time.Time{}) // it is as old as its VPC
		s.defaultGroups[vpc] = g.ID
	}
	return s.defaultGroups[vpc]
}

func (s *Sim) resolveGroups(vpc string, ids []string) ([]string, error) {
	if len(ids) == 0 {
		return []string{s.defaultGroup(vpc)}, nil
	}
	var groups []string
	for _, id := range ids {
		g, err := s.groups.find(id)
		if err != nil {
			return nil, err
		}
		if g.VPCID != vpc {
			return nil, apiError(groupID.notFound, "The security group '%s' does not exist in VPC '%s'", id, vpc)
		}
		if !slices.Contains(groups, id) {
			groups = append(groups, id)
		}
	}
	if len(groups) > maxGroupsPerENI {
		return nil, apiError("SecurityGroupsPerInterfaceLimitExceeded", "The maximum number of security groups per interface has been reached.")
	}
	return groups, nil
}

func (s *Sim) describeSecurityGroups(r *request) (reply, error) {
	l, err := readListing(s, s.groups, r, "GroupId")
	if err != nil {
		return nil, err
	}
	groups, next, err := page(s, s.groups, l)
	if err != nil {
		return nil, err
	}
	return func(w *xmlWriter) {
		writeSet(w, "securityGroupInfo", groups, func(g *Group) {
			w.text("ownerId", s.account)
			w.text("groupId", g.ID)
			w.text("groupName", g.Name)
			w.text("vpcId", g.VPCID)
			writeTags(w, g.Tags)
		})
		w.optional("nextToken", next)
	}, nil
}
