package awssim

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"
)

// EventCode is the kind of a scheduled event.
type EventCode string

// The codes.
const (
	InstanceReboot     EventCode = "instance-reboot"
	SystemReboot       EventCode = "system-reboot"
	SystemMaintenance  EventCode = "system-maintenance"
	InstanceRetirement EventCode = "instance-retirement"
	InstanceStop       EventCode = "instance-stop"
)

// healthCodes holds AWS Health's name for each kind of event.
var healthCodes = map[EventCode]string{
	InstanceReboot:     "AWS_EC2_INSTANCE_REBOOT_MAINTENANCE_SCHEDULED",
	SystemReboot:       "AWS_EC2_SYSTEM_REBOOT_MAINTENANCE_SCHEDULED",
	SystemMaintenance:  "AWS_EC2_MAINTENANCE_SCHEDULED",
	InstanceRetirement: "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED",
	InstanceStop:       "AWS_EC2_INSTANCE_STOP_SCHEDULED",
}

// Outcome is how a scheduled event ended. EC2 shows it only as the start of the event's description.
type Outcome string

// The outcomes.
const (
	Completed Outcome = "[Completed]"
	Canceled  Outcome = "[Canceled]"
)

const maxStatusIDs = 100

// ScheduledEvent is maintenance that EC2 has planned for an instance.
type ScheduledEvent struct {
	ID        string
	Code      EventCode
	NotBefore time.Time
	// Outcome is empty while the event is still to come.
	Outcome Outcome
}

func (e ScheduledEvent) description() string {
	return strings.TrimSpace(string(e.Outcome) + " The instance is running on degraded hardware")
}

// ScheduleEvent schedules maintenance for an instance at notBefore, truncated
// to whole seconds, and returns the event's ID. DescribeInstanceStatus shows
// the event, and AWS Health announces it and each change to it. When it is due,
// the instance stops, whatever the code, and its group replaces it as
// unhealthy.
func (s *Sim) ScheduleEvent(instance string, code EventCode, notBefore time.Time) (id string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.runningInstance(instance); err != nil {
		return "", err
	}
	if healthCodes[code] == "" {
		return "", invalidValue("The event code '%s' is not valid.", code)
	}
	id = s.newID("instance-event")
	s.putEvent(instance, ScheduledEvent{ID: id, Code: code, NotBefore: notBefore})
	return id, nil
}

// RescheduleEvent moves an event that is still to come.
func (s *Sim) RescheduleEvent(instance, id string, notBefore time.Time) error {
	return s.editEvent(instance, id, func(e *ScheduledEvent) { e.NotBefore = notBefore })
}

// EndEvent completes or cancels an event that is still to come, and leaves the instance running. The event stays listed.
func (s *Sim) EndEvent(instance, id string, outcome Outcome) error {
	if outcome != Completed && outcome != Canceled {
		return invalidValue("The outcome '%s' is not valid.", outcome)
	}
	return s.editEvent(instance, id, func(e *ScheduledEvent) { e.Outcome = outcome })
}

func (s *Sim) editEvent(instance, id string, edit func(*ScheduledEvent)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	i, err := s.instances.find(instance)
	if err != nil {
		return err
	}
	for _, e := range i.Events {
		if e.ID == id && e.Outcome == "" {
			edit(&e)
			s.putEvent(instance, e)
			return nil
		}
	}
	return invalidValue("The instance %s has no event %s that is still to come.", instance, id)
}

// putEvent stores a new or changed scheduled event and announces it. Unless the
// event has ended, it sets a timer to stop the instance.
func (s *Sim) putEvent(instance string, e ScheduledEvent) {
	e.NotBefore = e.NotBefore.Truncate(time.Second)
	s.updateInstance(instance, func(i *Instance) {
		i.Events = append(slices.DeleteFunc(i.Events, func(old ScheduledEvent) bool { return old.ID == e.ID }), e)
	})
	s.publishHealth(instance, e)
	for _, n := range s.scaling.notices {
		if n.event == e.ID && n.Ended.IsZero() {
			n.Ended = time.Now()
		}
	}
	if e.Outcome != "" {
		return
	}
	s.giveNotice(Notice{InstanceID: instance, Cause: CauseScheduledEvent, Deadline: e.NotBefore, event: e.ID})
	s.at(e.NotBefore, func() {
		// An event that has changed since, or whose instance is terminated, is no longer there.
		if slices.Contains(s.instances.get(instance).Events, e) {
			s.halt(instance, CauseScheduledEvent)
			e.Outcome = Completed
			s.putEvent(instance, e)
		}
	})
}

func (s *Sim) publishHealth(instance string, e ScheduledEvent) {
	type health struct {
		ARN           string              `json:"eventArn"`
		Service       string              `json:"service"`
		Code          string              `json:"eventTypeCode"`
		Category      string              `json:"eventTypeCategory"`
		Scope         string              `json:"eventScopeCode"`
		Communication string              `json:"communicationId"`
		Start         string              `json:"startTime"`
		End           string              `json:"endTime"`
		Status        string              `json:"statusCode"`
		Region        string              `json:"eventRegion"`
		Description   []map[string]string `json:"eventDescription"`
		Entities      []map[string]string `json:"affectedEntities"`
		Page          string              `json:"page"`
		Pages         string              `json:"totalPages"`
	}
	code := healthCodes[e.Code]
	detail := health{
		ARN: "arn:aws:health:" + s.region + "::event/EC2/" + code + "/" + code + "_" + e.ID, Service: "EC2", Code: code,
		Category: "scheduledChange", Scope: "ACCOUNT_SPECIFIC", Communication: s.newUUID(),
		Start: e.NotBefore.UTC().Format(http.TimeFormat), Status: "upcoming", Region: s.region, Page: "1", Pages: "1",
		Description: []map[string]string{{"language": "en_US", "latestDescription": "EC2 has scheduled maintenance for your instance."}},
		Entities:    []map[string]string{{"entityValue": instance}},
	}
	if e.Outcome != "" {
		detail.Status, detail.End = "closed", time.Now().UTC().Format(http.TimeFormat)
	}
	publish(s, "aws.health", "AWS Health Event", time.Now(), instance, detail)
}

// StatusCheck is one of EC2's checks, under its name in filters.
type StatusCheck string

// The checks.
const (
	SystemStatus   StatusCheck = "system-status"
	InstanceStatus StatusCheck = "instance-status"
	EBSStatus      StatusCheck = "attached-ebs-status"
)

var statusElements = map[StatusCheck]string{SystemStatus: "systemStatus", InstanceStatus: "instanceStatus", EBSStatus: "attachedEbsStatus"}

// Impairment describes a failed status check.
type Impairment struct {
	// Check is SystemStatus if empty.
	Check StatusCheck
	// Age is how long the check has been failing already.
	Age time.Duration
	// UnhealthyIn is how long from now the instance's group takes to find it unhealthy: 5 minutes if zero.
	// A group ignores EBSStatus.
	UnhealthyIn time.Duration
}

// FailStatusCheck makes DescribeInstanceStatus show a check as impaired. No event is sent, and the instance runs on.
func (s *Sim) FailStatusCheck(id string, how Impairment) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.runningInstance(id); err != nil {
		return err
	}
	check, since := cmp.Or(how.Check, SystemStatus), time.Now().Add(-how.Age)
	if statusElements[check] == "" {
		return invalidValue("The status check '%s' is not valid.", check)
	}
	s.updateInstance(id, func(i *Instance) {
		if i.Impaired == nil {
			i.Impaired = map[StatusCheck]time.Time{}
		}
		i.Impaired[check] = since
	})
	s.at(time.Now().Add(cmp.Or(how.UnhealthyIn, 5*time.Minute)), func() {
		if check != EBSStatus && s.instances.get(id).Impaired[check].Equal(since) {
			_ = s.setHealth(id, false) // An instance in no group, or one that is leaving, has no health to set.
		}
	})
	return nil
}

// PassStatusChecks ends an instance's impairments. A group that has found it unhealthy still replaces it.
func (s *Sim) PassStatusChecks(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.instances.find(id)
	if err == nil {
		s.updateInstance(id, func(i *Instance) { i.Impaired = nil })
	}
	return err
}

// status returns a check's summary, and that of its one detail.
func (i *Instance) status(check StatusCheck) (summary, reachability string) {
	switch _, state := i.state(); {
	case state != "running":
		return "not-applicable", ""
	case i.Impaired[check].IsZero():
		return "ok", "passed"
	}
	return "impaired", "failed"
}

func (s *Sim) describeInstanceStatus(r *request) (reply, error) {
	switch ids := r.list("InstanceId"); {
	case len(ids) > maxStatusIDs:
		return nil, invalidValue("%d instance ids were given, and at most %d are allowed.", len(ids), maxStatusIDs)
	case len(ids) > 0 && r.has("MaxResults"):
		return nil, apiError("InvalidParameterCombination", "The parameter InstanceId cannot be used with the parameter MaxResults")
	}
	var entries []entry
	asOf := s.readTime()
	for _, row := range s.instances.rows {
		i := visible(s, row, asOf)
		if i == nil {
			continue
		}
		_, state := i.state()
		e := entry{id: i.ID, fields: map[string]string{"availability-zone": i.Zone, "instance-state-name": state}}
		for check := range statusElements {
			e.fields[string(check)+".status"], e.fields[string(check)+".reachability"] = i.status(check)
		}
		for _, event := range i.Events {
			e.fields["event.code"] += string(event.Code) + " "
		}
		if state == "running" || r.get("IncludeAllInstances") == "true" {
			e.write = func(w *xmlWriter) { writeStatus(w, i) }
		}
		entries = append(entries, e)
	}
	filters := []string{
		"availability-zone", "instance-state-name", "event.code", "attached-ebs-status.status",
		"system-status.status", "system-status.reachability", "instance-status.status", "instance-status.reachability",
	}
	return catalog{"InstanceId", "instanceStatusSet", filters, instanceID.missing}.list(s, r, entries)
}

func writeStatus(w *xmlWriter, i *Instance) {
	w.text("instanceId", i.ID)
	w.text("availabilityZone", i.Zone)
	writeState(w, "instanceState", i)
	if len(i.Events) > 0 {
		writeSet(w, "eventsSet", i.Events, func(e ScheduledEvent) {
			w.text("instanceEventId", e.ID)
			w.text("code", string(e.Code))
			w.text("description", e.description())
			w.time("notBefore", e.NotBefore)
		})
	}
	for _, check := range []StatusCheck{SystemStatus, InstanceStatus, EBSStatus} {
		summary, reachability := i.status(check)
		w.element(statusElements[check], func() {
			if w.text("status", summary); reachability == "" {
				return
			}
			writeSet(w, "details", []string{reachability}, func(status string) {
				w.text("name", "reachability")
				w.text("status", status)
				if since, failed := i.Impaired[check]; failed {
					w.time("impairedSince", since)
				}
			})
		})
	}
}
