package awssim

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// paginate returns the page of items that a request's NextToken asks for, and
// the token of the next page.
func paginate[T any](s *Sim, r *request, items []T, size int) (page []T, nextToken string) {
	from := 0
	if token := r.get("NextToken"); token != "" {
		text, decodeErr := base64.StdEncoding.DecodeString(token)
		position, err := strconv.Atoi(string(text))
		if decodeErr != nil || err != nil || position < 0 {
			r.fail(apiError("InvalidNextToken", "The token is not valid."))
			return nil, ""
		}
		from = min(position, len(items))
	}
	if s.opts.MaxPageSize > 0 {
		size = min(size, s.opts.MaxPageSize)
	}
	if from+size >= len(items) {
		return items[from:], ""
	}
	return items[from : from+size], base64.StdEncoding.EncodeToString([]byte(strconv.Itoa(from + size)))
}

func (r *request) pageSize(usual, most int) int {
	return cmp.Or(r.number("MaxRecords", 1, most), usual)
}

// wanted reports whether a request's list of names or IDs selects value. A list
// that was not given selects everything.
func wanted(list []string, value string) bool { return list == nil || slices.Contains(list, value) }

func writeMembers[T any](w *xmlWriter, name string, items []T, item func(T)) {
	w.element(name, func() {
		for _, it := range items {
			w.element("member", func() { item(it) })
		}
	})
}

func writeTexts(w *xmlWriter, name string, values []string) {
	w.element(name, func() {
		for _, value := range values {
			w.text("member", value)
		}
	})
}

// visibleGroups returns the groups as a describe sees them.
func (s *Sim) visibleGroups() []ScalingGroup {
	groups := s.groupsAsOf(s.readTime())
	for i := range groups {
		groups[i].Members = slices.DeleteFunc(groups[i].Members, func(m Member) bool { return s.hidden[m.InstanceID] > 0 })
	}
	return slices.DeleteFunc(groups, func(g ScalingGroup) bool { return s.hidden[g.Name] > 0 })
}

// templateNames maps ids to names, for a reply to use without the lock.
type templateNames map[string]string

func (s *Sim) templateNames() templateNames {
	names := templateNames{}
	for _, t := range s.scaling.templates {
		names[t.ID] = t.Name
	}
	return names
}

func (names templateNames) write(w *xmlWriter, element string, ref TemplateRef) {
	if ref.ID != "" {
		w.element(element, func() {
			w.text("LaunchTemplateId", ref.ID)
			w.text("LaunchTemplateName", names[ref.ID])
			w.text("Version", cmp.Or(ref.Version, VersionDefault))
		})
	}
}

func (m Member) health() string {
	if m.Unhealthy {
		return "Unhealthy"
	}
	return "Healthy"
}

func writeMember(w *xmlWriter, m Member, health string, names templateNames) {
	w.text("InstanceId", m.InstanceID)
	w.text("InstanceType", m.InstanceType)
	w.text("AvailabilityZone", m.Zone)
	w.text("LifecycleState", m.State)
	w.text("HealthStatus", health)
	w.flag("ProtectedFromScaleIn", m.Protected)
	w.optional("LaunchConfigurationName", m.LaunchConfiguration)
	names.write(w, "LaunchTemplate", m.Template)
}

// tagFilters reads the filters of DescribeAutoScalingGroups, which have no
// wildcards, and returns a function that reports whether a group's tags match
// them all.
func (r *request) tagFilters() func(tags map[string]string) bool {
	var tests []func(key, value string) bool
	for i := 1; r.has(member("Filters.member", i) + ".Name"); i++ {
		name, values := r.get(member("Filters.member", i)+".Name"), r.list(member("Filters.member", i)+".Values.member")
		switch only, isPair := strings.CutPrefix(name, tagFilter); {
		case isPair:
			tests = append(tests, func(key, value string) bool { return key == only && wanted(values, value) })
		case name == tagKeyFilter:
			tests = append(tests, func(key, _ string) bool { return wanted(values, key) })
		case name == "tag-value":
			tests = append(tests, func(_, value string) bool { return wanted(values, value) })
		default:
			r.fail(invalid("The filter '%s' is not valid. Use tag-key, tag-value or tag:KEY.", name))
		}
	}
	return func(tags map[string]string) bool {
		keys := slices.Collect(maps.Keys(tags))
		for _, test := range tests {
			if !slices.ContainsFunc(keys, func(key string) bool { return test(key, tags[key]) }) {
				return false
			}
		}
		return true
	}
}

func (s *Sim) describeGroups(r *request) (reply, error) {
	size := r.pageSize(50, 100)
	asked := r.members("AutoScalingGroupNames", max(size, maxIDs))
	selects := r.tagFilters()
	groups, next := paginate(s, r, slices.DeleteFunc(s.visibleGroups(), func(g ScalingGroup) bool { return !wanted(asked, g.Name) || !selects(g.Tags) }), size)
	names, zones, created := s.templateNames(), map[string][]string{}, map[string]time.Time{}
	for _, g := range groups {
		created[g.Name] = s.scaling.groups[g.Name].created
		for _, id := range g.SubnetIDs {
			zones[g.Name] = union(zones[g.Name], []string{s.subnets.get(id).Zone})
		}
	}
	return func(w *xmlWriter) {
		writeMembers(w, "AutoScalingGroups", groups, func(g ScalingGroup) {
			w.text("AutoScalingGroupARN", s.groupARN(g.Name))
			w.time("CreatedTime", created[g.Name])
			writeTexts(w, "AvailabilityZones", zones[g.Name])
			writeScalingGroup(w, g, names)
			if r.get("IncludeInstances") != "false" {
				writeMembers(w, "Instances", g.Members, func(m Member) { writeMember(w, m, m.health(), names) })
			}
		})
		w.optional("NextToken", next)
	}, r.err
}

func writeScalingGroup(w *xmlWriter, g ScalingGroup, names templateNames) {
	w.text(groupParam, g.Name)
	w.number("MinSize", g.MinSize)
	w.number("MaxSize", g.MaxSize)
	w.number("DesiredCapacity", g.Desired)
	w.number("DefaultCooldown", 300)
	w.text("HealthCheckType", "EC2")
	w.text("VPCZoneIdentifier", strings.Join(g.SubnetIDs, ","))
	w.flag("NewInstancesProtectedFromScaleIn", g.ProtectNew)
	writeTexts(w, "TerminationPolicies", []string{"Default"})
	writeMembers(w, "SuspendedProcesses", g.Suspended, func(name string) {
		w.text("ProcessName", name)
		w.text("SuspensionReason", "User suspended")
	})
	writeMembers(w, "Tags", slices.Sorted(maps.Keys(g.Tags)), func(key string) {
		w.text("ResourceId", g.Name)
		w.text("ResourceType", "auto-scaling-group")
		w.text("Key", key)
		w.text("Value", g.Tags[key])
		w.flag("PropagateAtLaunch", true)
	})
	w.flag("CapacityRebalance", g.CapacityRebalance)
	if g.LaunchBeforeTerminating {
		w.element("InstanceMaintenancePolicy", func() {
			w.number("MinHealthyPercentage", 100)
			w.number("MaxHealthyPercentage", 110)
		})
	}
	if g.RetainOnAbandon {
		w.element("InstanceLifecyclePolicy", func() {
			w.element("RetentionTriggers", func() { w.text("TerminateHookAbandon", "retain") })
		})
	}
	if g.WarmPool {
		writePool(w, g.Pool)
		w.number("WarmPoolSize", len(g.Warmed))
	}
	switch {
	case g.LaunchConfiguration != "":
		w.text("LaunchConfigurationName", g.LaunchConfiguration)
	case g.Mixed == nil:
		names.write(w, "LaunchTemplate", g.Template)
	default:
		w.element("MixedInstancesPolicy", func() {
			w.element("LaunchTemplate", func() {
				names.write(w, "LaunchTemplateSpecification", g.Template)
				writeMembers(w, "Overrides", g.Mixed.Overrides, func(o Override) {
					w.optional("InstanceType", o.InstanceType)
					names.write(w, "LaunchTemplateSpecification", o.Template)
				})
			})
			w.element("InstancesDistribution", func() {
				w.text("OnDemandAllocationStrategy", "prioritized")
				w.number("OnDemandBaseCapacity", g.Mixed.OnDemandBase)
				w.number("OnDemandPercentageAboveBaseCapacity", 100-g.Mixed.SpotPercent)
			})
		})
	}
}

func (s *Sim) describeMembers(r *request) (reply, error) {
	type entry struct {
		Member
		group string
	}
	asked := r.members("InstanceIds", maxIDs)
	var entries []entry
	for _, g := range s.visibleGroups() {
		for _, m := range slices.Concat(g.Members, g.Warmed) {
			if wanted(asked, m.InstanceID) {
				entries = append(entries, entry{m, g.Name})
			}
		}
	}
	entries, next := paginate(s, r, entries, r.pageSize(50, 50))
	names := s.templateNames()
	return func(w *xmlWriter) {
		writeMembers(w, "AutoScalingInstances", entries, func(e entry) {
			w.text(groupParam, e.group)
			writeMember(w, e.Member, strings.ToUpper(e.health()), names) // This call alone has it in capitals.
		})
		w.optional("NextToken", next)
	}, r.err
}

func (s *Sim) describeActivities(r *request) (reply, error) {
	asked, group := r.members("ActivityIds", maxIDs), r.get(groupParam)
	if _, err := s.scalingGroup(group); group != "" {
		r.fail(err)
	}
	var open, ended []activity
	for _, a := range slices.Backward(s.scaling.activities) {
		switch {
		case !wanted(asked, a.id) || group != "" && a.group != group:
		case a.ended.IsZero():
			open = append(open, *a)
		default:
			ended = append(ended, *a)
		}
	}
	found, next := paginate(s, r, slices.Concat(open, ended), r.pageSize(100, 100))
	return func(w *xmlWriter) {
		writeMembers(w, "Activities", found, func(a activity) { writeActivity(w, a) })
		w.optional("NextToken", next)
	}, r.err
}

func writeActivity(w *xmlWriter, a activity) {
	reason := "in response to a user request"
	switch a.cause {
	case CauseScaleOut, CauseScaleIn, CauseNodegroup:
		reason = "in response to a difference between desired and actual capacity"
	case CauseRebalance:
		reason = "to balance the group's zones"
	case CauseAbandoned:
		reason = "in response to a launch failure"
	case CauseUnhealthy:
		reason = "in response to a failed health check"
	case CauseRefresh:
		reason = "in response to an instance refresh"
	case CauseCapacityRebalance:
		reason = "in response to an EC2 instance rebalance recommendation"
	case CauseInterruption:
		reason = "in response to an EC2 health check indicating it has been terminated or stopped"
	case CauseWarmPool:
		reason = "in response to a difference between the warm pool's desired and actual capacity"
	}
	w.text("ActivityId", a.id)
	w.text(groupParam, a.group)
	w.text("Description", a.description)
	w.text("Cause", fmt.Sprintf("At %s an activity was started %s.", a.started.UTC().Format(time.RFC3339), reason))
	w.text("Details", fmt.Sprintf(`{"Subnet ID":%q,"Availability Zone":%q}`, a.subnet, a.zone))
	w.text("StatusCode", a.status)
	w.optional("StatusMessage", a.message)
	w.time("StartTime", a.started)
	if a.ended.IsZero() {
		w.number("Progress", 30)
	} else {
		w.number("Progress", 100)
		w.time("EndTime", a.ended)
	}
}
