package awssim

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"
)

// This file builds the messages that EventBridge, lifecycle hooks and SNS put
// on SQS queues. Each function needs the lock.

const (
	millisecondTime = "2006-01-02T15:04:05.000Z"
	sourceEC2       = "aws.ec2"
)

func encode[T any](value T) string {
	text, _ := json.Marshal(value) // Plain data always encodes.
	return string(text)
}

// envelope is an event as EventBridge delivers it.
type envelope struct {
	Version    string          `json:"version"`
	ID         string          `json:"id"`
	DetailType string          `json:"detail-type"`
	Source     string          `json:"source"`
	Account    string          `json:"account"`
	Time       string          `json:"time"`
	Region     string          `json:"region"`
	Resources  []string        `json:"resources"`
	Detail     json.RawMessage `json:"detail"`
}

// publish sends an event to the queues that are EventBridge's targets.
func publish[T any](s *Sim, source, detailType string, at time.Time, resource string, detail T) {
	var body string
	for _, name := range slices.Sorted(maps.Keys(s.queues)) {
		if !s.queues[name].EventBridge {
			continue
		}
		if body == "" {
			body = encode(envelope{
				Version: "0", ID: s.newUUID(), DetailType: detailType, Source: source, Account: s.account,
				Time: at.UTC().Format(time.RFC3339), Region: s.region, Resources: []string{resource}, Detail: json.RawMessage(encode(detail)),
			})
		}
		s.enqueue(s.queues[name], body)
	}
}

// publishRisk sends a Spot warning or a rebalance recommendation. In AWS's samples of these, the resource
// has a zone where the region belongs, and no account.
func (s *Sim) publishRisk(detailType string, i *Instance, at time.Time, action InstanceAction) {
	detail := map[string]string{"instance-id": i.ID}
	if action != "" {
		detail["instance-action"] = string(action)
	}
	publish(s, sourceEC2, detailType, at, fmt.Sprintf("arn:aws:ec2:%s:instance/%s", i.Zone, i.ID), detail)
}

// publishStep sends the EC2 state-change notifications for a step in an
// instance's life.
func (s *Sim) publishStep(e Event) {
	states := []string{string(e.Step)}
	switch e.Step {
	case StepLaunched, StepStarted:
		states = []string{"pending"}
	case StepStopped:
		states = []string{"stopping", "stopped"}
	}
	for _, state := range states {
		detail := map[string]string{"instance-id": e.InstanceID, "state": state}
		publish(s, sourceEC2, "EC2 Instance State-change Notification", e.Time, s.arn("ec2", "instance/"+e.InstanceID), detail)
	}
}

func (s *Sim) groupARN(name string) string {
	return s.arn("autoscaling", "autoScalingGroup:00000000-0000-4000-8000-000000000000:autoScalingGroupName/"+name)
}

// publishAction tells EventBridge, and the hook's own target if it has one, that a hook holds an instance.
func (s *Sim) publishAction(g *scalingGroup, a *lifecycleAction) {
	detail := map[string]string{
		"LifecycleActionToken": a.token, groupParam: g.Name, hookParam: a.hook.Name,
		"EC2InstanceId": a.instance, "LifecycleTransition": string(a.hook.Transition),
		"Origin": "AutoScalingGroup", "Destination": "EC2",
	}
	detailType := "EC2 Instance-terminate Lifecycle Action"
	switch {
	case a.hook.Transition == Launching:
		detailType, detail["Origin"], detail["Destination"] = "EC2 Instance-launch Lifecycle Action", "EC2", "AutoScalingGroup"
		if s.wasPooled(a.instance) {
			detail["Origin"] = "WarmPool"
		}
	case g.inWarmPool(a.instance):
		detail["Destination"] = "WarmPool"
	}
	if a.hook.Metadata != "" {
		detail["NotificationMetadata"] = a.hook.Metadata
	}
	publish(s, "aws.autoscaling", detailType, a.started, s.groupARN(g.Name), detail)
	s.notifyTarget(a.hook, detail)
}

func (s *Sim) wasPooled(id string) bool {
	return slices.ContainsFunc(s.scaling.history, func(e Event) bool { return e.InstanceID == id && e.Step == StepStarted })
}

// testTargets sends the test notification for each of a group's hooks whose target is not what it was before.
func (s *Sim) testTargets(g *scalingGroup, before []Hook) {
	for _, h := range g.Hooks {
		if !slices.ContainsFunc(before, func(old Hook) bool { return old.Name == h.Name && old.TargetARN == h.TargetARN }) {
			s.notifyTarget(h, map[string]string{
				groupParam: g.Name, "AutoScalingGroupARN": s.groupARN(g.Name), "Event": "autoscaling:TEST_NOTIFICATION",
			})
		}
	}
}

// hookTarget returns the queue behind a queue's or a topic's ARN, or nil.
func (s *Sim) hookTarget(arn string) *queue {
	for _, q := range s.queues {
		if q.ARN == arn || q.TopicARN == arn {
			return q
		}
	}
	return nil
}

func (s *Sim) checkTarget(h Hook) error {
	if h.TargetARN != "" && s.hookTarget(h.TargetARN) == nil {
		return invalid("Unable to publish test message to notification target %s. Please check your target and role configuration.", h.TargetARN)
	}
	return nil
}

// notifyTarget sends a message to a hook's notification target, if it has one.
// The message is bare JSON for a queue, and wrapped in SNS's envelope for a
// topic. It adds the common fields to the map that it is given.
func (s *Sim) notifyTarget(h Hook, fields map[string]string) {
	q := s.hookTarget(h.TargetARN)
	if q == nil {
		return
	}
	now := time.Now().UTC().Format(millisecondTime)
	maps.Copy(fields, map[string]string{"Service": "AWS Auto Scaling", "Time": now, "RequestId": s.newUUID(), "AccountId": s.account})
	body := encode(fields)
	if h.TargetARN == q.TopicARN {
		body = encode(map[string]string{"Type": "Notification", "MessageId": s.newUUID(), "TopicArn": q.TopicARN, "Message": body, "Timestamp": now})
	}
	s.enqueue(q, body)
}
