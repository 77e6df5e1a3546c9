package interruption

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/berth-k8s/berth/internal/kube/nodes"
)

// Kind is what a message announces.
type Kind string

// The kinds of message. Irrelevant is for one that is well formed and asks nothing of Berth.
const (
	Irrelevant      Kind = ""
	SpotWarning     Kind = "SpotWarning"
	Rebalance       Kind = "RebalanceRecommendation"
	StateChange     Kind = "StateChange"
	TerminationHook Kind = "TerminationHook"
	HealthEvent     Kind = "HealthEvent"
)

// Message is the part of a queue's message that Berth acts on.
type Message struct {
	Kind Kind
	// Region is empty in a message that a hook has sent directly.
	Account, Region string
	Time            time.Time
	// InstanceIDs holds exactly one, except in a HealthEvent.
	InstanceIDs []string
	// Group and Hook are set in a TerminationHook.
	Group, Hook string
}

// eventType holds the fields by which an EventBridge rule selects an event.
type eventType struct{ Source, DetailType string }

var eventKinds = map[eventType]Kind{
	{"aws.ec2", "EC2 Spot Instance Interruption Warning"}:                 SpotWarning,
	{"aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"}: SpotWarning,
	{"aws.ec2", "EC2 Instance Rebalance Recommendation"}:                  Rebalance,
	{"aws.ec2", "EC2 Instance State-change Notification"}:                 StateChange,
	{"aws.autoscaling", "EC2 Instance-terminate Lifecycle Action"}:        TerminationHook,
	{"aws.health", "AWS Health Event"}:                                    HealthEvent,
}

var endingStates = []string{"stopping", "stopped", "shutting-down", "terminated"}

const terminating = "autoscaling:EC2_INSTANCE_TERMINATING"

// envelope has the fields of all three message formats: an EventBridge event,
// an SNS notification, and a lifecycle hook's own message.
type envelope struct {
	// EventBridge's fields. A hook's own message has Time too, and JSON's decoder ignores the case.
	Source     string          `json:"source"`
	DetailType string          `json:"detail-type"`
	Account    string          `json:"account"`
	Region     string          `json:"region"`
	Time       string          `json:"time"`
	Detail     json.RawMessage `json:"detail"`
	// SNS's fields.
	Type, Message string
	// The fields of a lifecycle hook's own message, which has no nested detail.
	Service   string
	AccountID string `json:"AccountId"`
	lifecycleAction
}

type lifecycleAction struct {
	AutoScalingGroupName, LifecycleHookName, LifecycleTransition string

	InstanceID string `json:"EC2InstanceId"`
}

// detail holds the fields of all the events in eventKinds.
type detail struct {
	InstanceID string `json:"instance-id"`
	Action     string `json:"instance-action"`
	State      string `json:"state"`
	lifecycleAction
	Service     string `json:"service"`
	Category    string `json:"eventTypeCategory"`
	EventRegion string `json:"eventRegion"`
	Entities    []struct {
		Value string `json:"entityValue"`
	} `json:"affectedEntities"`
}

// Parse reads an EventBridge event or a lifecycle hook's message, either of
// which SNS may have wrapped. The body is untrusted, so errors never quote it.
func Parse(body string) (Message, error) {
	var e envelope
	err := json.Unmarshal([]byte(body), &e)
	if err == nil && e.Type == "Notification" {
		inner := e.Message
		e = envelope{}
		err = json.Unmarshal([]byte(inner), &e)
	}
	var m Message
	switch {
	case err != nil:
		return Message{}, errors.New("it is not a JSON object of a known shape")
	case e.DetailType != "":
		if m, err = e.event(); err != nil {
			return Message{}, err
		}
	case e.Service == "AWS Auto Scaling", e.LifecycleTransition != "":
		m = e.message()
		m.Account = e.AccountID
	case e.Type == "SubscriptionConfirmation", e.Type == "UnsubscribeConfirmation":
	default:
		return Message{}, errors.New("it is from neither EventBridge nor a lifecycle hook")
	}
	if m.Kind == Irrelevant {
		return Message{}, nil
	}
	m.Time, err = time.Parse(time.RFC3339, e.Time)
	switch {
	case err != nil:
		return Message{}, errors.New("it has no time in the form of RFC 3339")
	case m.Account == "", m.Region == "" && e.DetailType != "":
		return Message{}, errors.New("it names no account or no region")
	case !nodes.IsInstanceID(m.InstanceIDs[0]):
		return Message{}, errors.New("it names no instance")
	case m.Kind == TerminationHook && (m.Group == "" || m.Hook == ""):
		return Message{}, errors.New("it names no group or no hook")
	}
	return m, nil
}

func (e envelope) event() (Message, error) {
	kind := eventKinds[eventType{e.Source, e.DetailType}]
	if kind == Irrelevant {
		return Message{}, nil
	}
	var d detail
	if json.Unmarshal(e.Detail, &d) != nil {
		return Message{}, errors.New("its detail is not a JSON object of a known shape")
	}
	m := Message{Kind: kind, InstanceIDs: []string{d.InstanceID}}
	switch {
	case kind == SpotWarning && d.Action == "hibernate":
		// Hibernation begins at once, with no two-minute warning.
		m.Kind = StateChange
	case kind == StateChange && !slices.Contains(endingStates, d.State):
		m.Kind = Irrelevant
	case kind == TerminationHook:
		m = d.message()
	case kind == HealthEvent:
		m = d.healthEvent()
	}
	m.Account = e.Account
	if m.Region == "" {
		m.Region = e.Region
	}
	return m, nil
}

// message converts a lifecycle action to a Message. Its kind is Irrelevant for
// a launch hook, and for the test notification that Auto Scaling sends when a
// hook is added.
func (a lifecycleAction) message() Message {
	if a.LifecycleTransition != terminating {
		return Message{}
	}
	return Message{Kind: TerminationHook, InstanceIDs: []string{a.InstanceID}, Group: a.AutoScalingGroupName, Hook: a.LifecycleHookName}
}

// healthEvent converts an AWS Health event about scheduled EC2 maintenance. It
// ignores the event's times and status, which Berth takes from
// DescribeInstanceStatus instead.
func (d detail) healthEvent() Message {
	m := Message{Kind: HealthEvent, Region: d.EventRegion}
	for _, entity := range d.Entities {
		if nodes.IsInstanceID(entity.Value) {
			m.InstanceIDs = append(m.InstanceIDs, entity.Value)
		}
	}
	if d.Service != "EC2" || d.Category != "scheduledChange" || len(m.InstanceIDs) == 0 {
		return Message{}
	}
	return m
}
