package interruption_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/replacement/interruption"
)

const (
	instance = "i-0123456789abcdef0"
	action   = `"LifecycleActionToken":"t","AutoScalingGroupName":"g","LifecycleHookName":"h","EC2InstanceId":"` + instance +
		`","LifecycleTransition":"autoscaling:EC2_INSTANCE_TERMINATING"`
	direct = `{"Service":"AWS Auto Scaling","Time":"2026-03-01T12:00:00.000Z","AccountId":"111122223333",` + action + `}`
	named  = `"instance-id":"` + instance + `"`
	change = `"service":"EC2","eventTypeCategory":"scheduledChange","startTime":"Wed, 31 Jan 2024 02:00:00 GMT","endTime":"",` +
		`"affectedEntities":[{"entityValue":"vol-1"},{"entityValue":"` + instance + `"}]`
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func from(source, detailType, detail string) string {
	return strings.Replace(event(detailType, "111122223333", "us-west-2", noon, detail), "aws.ec2", source, 1)
}

func throughSNS(body string) string {
	return fmt.Sprintf(`{"Type":"Notification","Timestamp":"2026-03-01T12:00:05.000Z","Message":%q}`, body)
}

func about(kind interruption.Kind, region string) interruption.Message {
	m := interruption.Message{Kind: kind, Account: "111122223333", Region: region, Time: noon, InstanceIDs: []string{instance}}
	if kind == interruption.TerminationHook {
		m.Group, m.Hook = "g", "h"
	}
	return m
}

var spot = from("aws.ec2", "EC2 Spot Instance Interruption Warning", named+`,"instance-action":"stop"`)

var readable = []struct {
	body string
	want interruption.Message
}{
	{spot, about(interruption.SpotWarning, "us-west-2")},
	{throughSNS(spot), about(interruption.SpotWarning, "us-west-2")},
	{strings.Replace(spot, `"stop"`, `"hibernate"`, 1), about(interruption.StateChange, "us-west-2")},
	{from("aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning", named), about(interruption.SpotWarning, "us-west-2")},
	{from("aws.ec2", "EC2 Instance Rebalance Recommendation", named), about(interruption.Rebalance, "us-west-2")},
	{from("aws.ec2", "EC2 Instance State-change Notification", named+`,"state":"stopping"`), about(interruption.StateChange, "us-west-2")},
	{from("aws.autoscaling", "EC2 Instance-terminate Lifecycle Action", action), about(interruption.TerminationHook, "us-west-2")},
	{direct, about(interruption.TerminationHook, "")},
	{throughSNS(direct), about(interruption.TerminationHook, "")},
	{from("aws.health", "AWS Health Event", change), about(interruption.HealthEvent, "us-west-2")},
	{from("aws.health", "AWS Health Event", change+`,"eventRegion":"eu-west-1"`), about(interruption.HealthEvent, "eu-west-1")},

	{body: from("aws.ec2", "EC2 Instance State-change Notification", named+`,"state":"running"`)},
	{body: from("aws.autoscaling", "EC2 Instance-launch Lifecycle Action", strings.Replace(action, "TERMINATING", "LAUNCHING", 1))},
	{body: strings.Replace(direct, "TERMINATING", "LAUNCHING", 1)},
	{body: `{"Service":"AWS Auto Scaling","Event":"autoscaling:TEST_NOTIFICATION"}`},
	{body: `{"LifecycleTransition":"autoscaling:TEST_NOTIFICATION"}`},
	{body: `{"Type":"SubscriptionConfirmation","Message":"Visit the URL."}`},
	{body: from("aws.health", "AWS Health Event", strings.Replace(change, "EC2", "RDS", 1))},
	{body: from("aws.health", "AWS Health Event", strings.Replace(change, "scheduledChange", "issue", 1))},
	{body: from("aws.health", "AWS Health Event", strings.Replace(change, instance, "UNKNOWN", 1))},
	// Anybody in the account may put events on the bus, but not from a source that begins with "aws.".
	{body: strings.Replace(spot, "aws.ec2", "my.app", 1)},
}

var unreadable = map[string]string{
	"":                              "not a JSON object",
	"[]":                            "not a JSON object",
	spot[:len(spot)-1]:              "not a JSON object",
	throughSNS("hello"):             "not a JSON object",
	"null":                          "neither EventBridge nor",
	throughSNS(throughSNS(direct)):  "neither EventBridge nor",
	spotWith(instance, "i-*"):       "no instance",
	spotWith(`"`+instance+`"`, "7"): "its detail",
	spotWith("T12:00:00Z", ""):      "no time",
	spotWith("111122223333", ""):    "no account",
	spotWith("us-west-2", ""):       "no region",

	strings.Replace(direct, `"h"`, `""`, 1): "no hook",
}

func spotWith(old, text string) string { return strings.Replace(spot, old, text, 1) }

func TestParse(t *testing.T) {
	for _, tc := range readable {
		got, err := interruption.Parse(tc.body)
		if diff := cmp.Diff(tc.want, got); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", tc.body, err, diff)
		}
	}
	for body, want := range unreadable {
		if _, err := interruption.Parse(body); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", body, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, tc := range readable {
		f.Add(tc.body)
	}
	// The seeds give every error that there is, so one that quotes a body is new.
	var known []string
	for body := range unreadable {
		f.Add(body)
		_, err := interruption.Parse(body)
		known = append(known, fmt.Sprint(err))
	}
	f.Fuzz(func(t *testing.T, body string) {
		m, err := interruption.Parse(body)
		if err != nil && !slices.Contains(known, err.Error()) {
			t.Errorf("the error may quote the body: %v", err)
		}
		if m.Kind == interruption.Irrelevant {
			return
		}
		single := len(m.InstanceIDs) == 1 || m.Kind == interruption.HealthEvent && len(m.InstanceIDs) > 1
		if err != nil || m.Account == "" || !single || slices.ContainsFunc(m.InstanceIDs, func(id string) bool { return !nodes.IsInstanceID(id) }) {
			t.Errorf("got %+v, %v", m, err)
		}
	})
}

func TestTheTemplatesRulesSendWhatIsReadAndNothingElse(t *testing.T) {
	var template struct {
		Resources map[string]struct {
			Type       string
			Properties struct {
				EventPattern struct {
					Source      []string
					DetailTypes []string `json:"detail-type"`
					Detail      map[string][]json.RawMessage
				}
				PolicyDocument json.RawMessage
			}
		}
	}
	check(yaml.Unmarshal(must(os.ReadFile("../../../charts/berth/cloudformation/interruptions.yaml")), &template))
	sent := map[interruption.EventType]interruption.Kind{}
	for name, resource := range template.Resources {
		if resource.Type != "AWS::Events::Rule" {
			continue
		}
		if !strings.Contains(string(template.Resources["QueuePolicy"].Properties.PolicyDocument), `["`+name+`","Arn"]`) {
			t.Errorf("the queue's policy does not admit %s", name)
		}
		pattern := resource.Properties.EventPattern
		// Each value that the rule lets through must be one that Berth acts on. Of two equal keys, JSON's decoder takes the last.
		whole := named + "," + action + "," + change + `,"state":"stopped"`
		details := []string{whole}
		for field, values := range pattern.Detail {
			if !strings.Contains(whole, `"`+field+`":`) {
				t.Errorf("%s selects by %s, which no event has", name, field)
			}
			for _, value := range values {
				details = append(details, fmt.Sprintf("%s,%q:%s", whole, field, strings.Replace(string(value), `{"Ref":"HookName"}`, `"berth"`, 1)))
			}
		}
		for _, detailType := range pattern.DetailTypes {
			for _, detail := range details {
				m, err := interruption.Parse(from(pattern.Source[0], detailType, detail))
				if sent[interruption.EventType{Source: pattern.Source[0], DetailType: detailType}] = m.Kind; m.Kind == interruption.Irrelevant {
					t.Errorf("%s sends %s {%s}, which Berth does not read: %v", name, detailType, detail, err)
				}
			}
		}
	}
	if !maps.Equal(sent, interruption.EventKinds) {
		t.Errorf("the rules send %v, and Berth reads %v", sent, interruption.EventKinds)
	}
}
