package awssim_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
)

type bridged struct {
	Type   string `json:"detail-type"`
	Source string
	Time   time.Time
	Detail json.RawMessage
}

func parse[T any](body string) (value T) {
	check(json.Unmarshal([]byte(body), &value))
	return value
}

// spot adds a Spot instance to a group that has a termination hook, and empties the queue.
func (q *inbox) spot(rebalancing bool) string {
	q.edit(func(g *awssim.ScalingGroup) {
		g.Mixed, g.CapacityRebalance = &awssim.MixedPolicy{SpotPercent: 100}, rebalancing
		g.Hooks = []awssim.Hook{{Name: "drain", Transition: awssim.Terminating}}
	})
	id := must(q.AddMember(*q.name, q.subnet, "")).ID
	q.drain()
	return id
}

func TestASpotInstanceEndsAtItsDeadline(t *testing.T) {
	for name, c := range map[string]struct {
		rebalancing, protected bool
		during                 string
		instances              int
	}{
		"without Capacity Rebalancing": {during: "InService running", instances: 3},
		"with it":                      {rebalancing: true, during: "Terminating:Wait running", instances: 4},
		"with it, and protected":       {rebalancing: true, protected: true, during: "InService running", instances: 4},
	} {
		t.Run(name, func(t *testing.T) {
			withQueue(t, awssim.Queue{EventBridge: true}, func(t *testing.T, q *inbox) {
				id := q.spot(c.rebalancing)
				check(q.Protect(id, c.protected))
				deadline := must(q.Warn(id, awssim.Warning{Left: 30 * time.Second}))
				equal(t, time.Until(deadline), 30*time.Second)
				warning := parse[bridged](q.drain()[0])
				equal(t, warning, bridged{
					"EC2 Spot Instance Interruption Warning", "aws.ec2", deadline.Add(-2 * time.Minute),
					json.RawMessage(`{"instance-action":"terminate","instance-id":"` + id + `"}`),
				})
				time.Sleep(29 * time.Second)
				equal(t, q.states(id), c.during)
				equal(t, len(q.read().Instances), c.instances)
				time.Sleep(2 * time.Second)
				equal(t, q.ended(), map[string]awssim.Cause{id: awssim.CauseInterruption})
				settle()
				equal(t, []int{int(*q.read().DesiredCapacity), len(q.read().Instances), len(q.Instances())}, []int{3, 3, 4})
				if last := `{"instance-id":"` + id + `","state":"terminated"}`; !strings.Contains(strings.Join(q.drain(), ""), last) {
					t.Errorf("no message has %s", last)
				}
			})
		})
	}
}

func TestAHookActionArrivesInEveryShapeWithOneToken(t *testing.T) {
	for _, viaSNS := range []bool{false, true} {
		withQueue(t, awssim.Queue{EventBridge: true}, func(t *testing.T, q *inbox) {
			target, direct := q.queue.ARN, parse[map[string]string]
			if viaSNS {
				target = q.queue.TopicARN
				direct = func(body string) map[string]string {
					return parse[map[string]string](parse[map[string]string](body)["Message"])
				}
			}
			must(q.api.PutLifecycleHook(q.ctx, &autoscaling.PutLifecycleHookInput{
				AutoScalingGroupName: q.name, LifecycleHookName: aws.String("drain"), LifecycleTransition: aws.String(string(awssim.Terminating)),
				NotificationTargetARN: &target, RoleARN: aws.String("arn:aws:iam::111122223333:role/hooks"),
			}))
			equal(t, direct(q.drain()[0])["Event"], "autoscaling:TEST_NOTIFICATION")

			check(q.ScaleIn(q.a))
			bodies := q.drain()
			event, message := parse[bridged](bodies[0]), direct(bodies[1])
			token := parse[map[string]string](string(event.Detail))["LifecycleActionToken"]
			equal(t, []string{event.Type, message["Service"], message["EC2InstanceId"], message["LifecycleActionToken"]},
				[]string{"EC2 Instance-terminate Lifecycle Action", "AWS Auto Scaling", q.a, token})
			complete := func() error {
				return errOf(q.api.CompleteLifecycleAction(q.ctx, &autoscaling.CompleteLifecycleActionInput{
					AutoScalingGroupName: q.name, LifecycleHookName: aws.String("drain"), LifecycleActionToken: &token, LifecycleActionResult: aws.String("CONTINUE"),
				}))
			}
			check(complete())
			q.wantCode(complete(), "ValidationError")
			settle()
			equal(t, q.shape(), [3]int{1, 0, 1})
			equal(t, q.ended(), map[string]awssim.Cause{q.a: awssim.CauseAutoscaler})
		})
	}
}

func (g *group) statuses(name, value string) []types.InstanceStatus {
	return must(g.ec2.DescribeInstanceStatus(g.ctx, &ec2.DescribeInstanceStatusInput{Filters: []types.Filter{filter(name, value)}})).InstanceStatuses
}

func TestOnlyAScheduledEventThatFallsDueStopsItsInstance(t *testing.T) {
	withQueue(t, awssim.Queue{EventBridge: true}, func(t *testing.T, q *inbox) {
		soon := time.Now().Add(time.Hour)
		moved, canceled := must(q.ScheduleEvent(q.a, awssim.InstanceRetirement, soon)), must(q.ScheduleEvent(q.b, awssim.SystemReboot, soon))
		check(q.RescheduleEvent(q.a, moved, soon.Add(time.Hour)))
		check(q.EndEvent(q.b, canceled, awssim.Canceled))
		var updates []string
		for _, body := range q.drain() {
			d := parse[struct{ StatusCode, StartTime string }](string(parse[bridged](body).Detail))
			updates = append(updates, d.StatusCode+" "+d.StartTime)
		}
		const one, two = " Sat, 01 Jan 2000 01:00:00 GMT", " Sat, 01 Jan 2000 02:00:00 GMT"
		equal(t, updates, []string{"upcoming" + one, "upcoming" + one, "upcoming" + two, "closed" + one})

		time.Sleep(90 * time.Minute)
		equal(t, *q.statuses("event.code", "instance-retirement")[0].Events[0].NotBefore, soon.Add(time.Hour))
		equal(t, strings.Fields(*q.statuses("event.code", "system-reboot")[0].Events[0].Description)[0], "[Canceled]")
		time.Sleep(30*time.Minute + time.Millisecond)
		equal(t, []string{q.state(q.a), q.state(q.b)}, []string{"stopped", "running"})
		settle()
		equal(t, q.ended(), map[string]awssim.Cause{q.a: awssim.CauseUnhealthy})
		equal(t, q.shape(), [3]int{2, 1, 1})
	})
}

func TestAGroupReplacesAnInstanceThatStaysImpaired(t *testing.T) {
	withGroup(t, func(t *testing.T, g *group) {
		since := time.Now().Add(-time.Minute)
		check(g.FailStatusCheck(g.a, awssim.Impairment{Age: time.Minute}))
		check(g.FailStatusCheck(g.b, awssim.Impairment{Check: awssim.InstanceStatus}))
		impaired := g.statuses("system-status.status", "impaired")
		equal(t, len(impaired), 1)
		equal(t, *impaired[0].SystemStatus.Details[0].ImpairedSince, since)
		check(g.PassStatusChecks(g.b))
		time.Sleep(6 * time.Minute)
		equal(t, g.ended(), map[string]awssim.Cause{g.a: awssim.CauseUnhealthy})
	})
}

func TestADetachedInstanceRunsOnAndIsMadeUpForOnce(t *testing.T) {
	withQueue(t, awssim.Queue{}, func(t *testing.T, q *inbox) {
		id := q.spot(false)
		must(q.Warn(id, awssim.Warning{}))
		detach := func() error {
			return errOf(q.api.DetachInstances(q.ctx, &autoscaling.DetachInstancesInput{
				AutoScalingGroupName: q.name, InstanceIds: []string{id}, ShouldDecrementDesiredCapacity: new(false),
			}))
		}
		check(detach())
		q.wantCode(detach(), "ValidationError")
		settle()
		detached, _ := q.Instance(id)
		equal(t, []string{q.state(id), detached.Tags[awssim.TagScalingGroup]}, []string{"running", ""})
		equal(t, q.shape(), [3]int{3, 2, 1})
		time.Sleep(2 * time.Minute)
		equal(t, q.ended(), map[string]awssim.Cause{id: awssim.CauseInterruption})
		equal(t, len(q.Instances()), 4)
	})
}
