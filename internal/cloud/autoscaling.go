package cloud

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

var (
	describeGroups     = scaling("DescribeAutoScalingGroups", false)
	describeMembers    = scaling("DescribeAutoScalingInstances", false)
	describeRefreshes  = scaling("DescribeInstanceRefreshes", false)
	describeActivities = scaling("DescribeScalingActivities", false)
	describeHooks      = scaling("DescribeLifecycleHooks", false)
	describeWarmPool   = scaling("DescribeWarmPool", false)
	completeAction     = scaling("CompleteLifecycleAction", true)
	recordHeartbeat    = scaling("RecordLifecycleActionHeartbeat", true)
	detachMember       = scaling("DetachInstances", true)
	launchInstances    = scaling("LaunchInstances", true)
	setDesiredCapacity = scaling("SetDesiredCapacity", true)
	updateGroup        = scaling("UpdateAutoScalingGroup", true)
	terminateMember    = scaling("TerminateInstanceInAutoScalingGroup", true)
	protectMember      = scaling("SetInstanceProtection", true)
	suspendProcesses   = scaling("SuspendProcesses", true)
	resumeProcesses    = scaling("ResumeProcesses", true)
)

// DefaultScalingQPS is the default limit on Berth's calls to Auto Scaling. All
// Auto Scaling actions in an account and region share one token bucket, which
// cluster-autoscaler, Terraform and other clusters also use. AWS does not
// publish its size, so this is a conservative guess.
const DefaultScalingQPS = 10

// scalingBurst is how many seconds' worth of those calls can be made at once.
const scalingBurst = 4

// scaling defines an Auto Scaling action. It has no bucket size, because all of
// them share one bucket.
func scaling(name string, mutates bool) action {
	return action{service: serviceScaling, name: name, mutates: mutates}.withMetrics()
}

// memberBatch is the most instance ids that Auto Scaling takes at once.
const memberBatch = 50

// GroupsOf returns the name of each instance's Auto Scaling group. An instance that has none is left out.
func (c *Client) GroupsOf(ctx context.Context, instanceIDs []string) (map[string]string, error) {
	groups := map[string]string{}
	for ids := range slices.Chunk(instanceIDs, memberBatch) {
		err := inBatches(ids, func(batch []string, token *string) (*string, error) {
			out, err := call(ctx, c, describeMembers, c.scaling.DescribeAutoScalingInstances,
				&autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: batch, NextToken: token})
			if err != nil {
				return nil, err
			}
			for _, member := range out.AutoScalingInstances {
				groups[aws.ToString(member.InstanceId)] = aws.ToString(member.AutoScalingGroupName)
			}
			return out.NextToken, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return groups, nil
}

// Group describes an Auto Scaling group. It fails with ErrNotFound if there is none of that name.
func (c *Client) Group(ctx context.Context, name string) (Group, error) {
	out, err := call(ctx, c, describeGroups, c.scaling.DescribeAutoScalingGroups,
		&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	if err != nil {
		return Group{}, err
	}
	if len(out.AutoScalingGroups) == 0 {
		return Group{}, &Error{Action: describeGroups.name, Message: "there is no group " + name, kind: ErrNotFound}
	}
	return toGroup(out.AutoScalingGroups[0]), nil
}

// Groups describes Auto Scaling groups by name. One that does not exist is left out.
func (c *Client) Groups(ctx context.Context, names []string) (groups []Group, _ error) {
	for some := range slices.Chunk(names, memberBatch) {
		err := inBatches(some, func(batch []string, token *string) (*string, error) {
			out, err := call(ctx, c, describeGroups, c.scaling.DescribeAutoScalingGroups,
				&autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: batch, NextToken: token})
			if err != nil {
				return nil, err
			}
			for _, group := range out.AutoScalingGroups {
				groups = append(groups, toGroup(group))
			}
			return out.NextToken, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return groups, nil
}

// WarmPool lists the instances of a group's warm pool that a scale-out could take.
func (c *Client) WarmPool(ctx context.Context, group string) (pooled []Member, _ error) {
	for token := (*string)(nil); ; {
		out, err := call(ctx, c, describeWarmPool, c.scaling.DescribeWarmPool, &autoscaling.DescribeWarmPoolInput{AutoScalingGroupName: &group, NextToken: token})
		if err != nil {
			return nil, err
		}
		for _, instance := range out.Instances {
			if m := toMember(instance); !strings.Contains(m.State, "Terminat") && !m.Retained() {
				pooled = append(pooled, m)
			}
		}
		if token = out.NextToken; aws.ToString(token) == "" {
			return pooled, nil
		}
	}
}

var refreshUnderWay = []types.InstanceRefreshStatus{
	types.InstanceRefreshStatusPending, types.InstanceRefreshStatusInProgress, types.InstanceRefreshStatusCancelling,
	types.InstanceRefreshStatusRollbackInProgress, types.InstanceRefreshStatusBaking,
}

// Refreshing reports whether an instance refresh is under way. AWS lists the newest first.
func (c *Client) Refreshing(ctx context.Context, group string) (bool, error) {
	out, err := call(ctx, c, describeRefreshes, c.scaling.DescribeInstanceRefreshes,
		&autoscaling.DescribeInstanceRefreshesInput{AutoScalingGroupName: &group})
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(out.InstanceRefreshes, func(r types.InstanceRefresh) bool { return slices.Contains(refreshUnderWay, r.Status) }), nil
}

// FailedActivity returns the message of the group's newest failed activity since the given time, or "".
func (c *Client) FailedActivity(ctx context.Context, group string, since time.Time) (string, error) {
	out, err := call(ctx, c, describeActivities, c.scaling.DescribeScalingActivities,
		&autoscaling.DescribeScalingActivitiesInput{AutoScalingGroupName: &group})
	if err != nil {
		return "", err
	}
	for _, activity := range out.Activities {
		if activity.StatusCode == types.ScalingActivityStatusCodeFailed && !aws.ToTime(activity.StartTime).Before(since) {
			return aws.ToString(activity.StatusMessage), nil
		}
	}
	return "", nil
}

// SetDesired sets a group's desired capacity.
func (c *Client) SetDesired(ctx context.Context, group string, desired int32) error {
	_, err := call(ctx, c, setDesiredCapacity, c.scaling.SetDesiredCapacity,
		&autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &group, DesiredCapacity: &desired})
	return err
}

// SetMax sets a group's MaxSize. If that is below desired capacity, AWS lowers
// desired capacity too, and chooses which instances to terminate.
func (c *Client) SetMax(ctx context.Context, group string, size int32) error {
	_, err := call(ctx, c, updateGroup, c.scaling.UpdateAutoScalingGroup,
		&autoscaling.UpdateAutoScalingGroupInput{AutoScalingGroupName: &group, MaxSize: &size})
	return err
}

// TerminateMember terminates an instance through its Auto Scaling group, and
// lowers desired capacity if decrement is set. The call has no client token, so
// read the group before repeating it.
func (c *Client) TerminateMember(ctx context.Context, instanceID string, decrement bool) error {
	_, err := call(ctx, c, terminateMember, c.scaling.TerminateInstanceInAutoScalingGroup,
		&autoscaling.TerminateInstanceInAutoScalingGroupInput{InstanceId: &instanceID, ShouldDecrementDesiredCapacity: &decrement})
	return err
}

// DetachMember takes an instance out of its group and leaves it running. Desired capacity stays as it is, so the group launches another.
func (c *Client) DetachMember(ctx context.Context, group, instanceID string) error {
	_, err := call(ctx, c, detachMember, c.scaling.DetachInstances, &autoscaling.DetachInstancesInput{
		AutoScalingGroupName: &group, InstanceIds: []string{instanceID}, ShouldDecrementDesiredCapacity: new(false),
	})
	return err
}

// Protect sets or clears an instance's protection from scale-in.
func (c *Client) Protect(ctx context.Context, group, instanceID string, protected bool) error {
	_, err := call(ctx, c, protectMember, c.scaling.SetInstanceProtection, &autoscaling.SetInstanceProtectionInput{
		AutoScalingGroupName: &group, InstanceIds: []string{instanceID}, ProtectedFromScaleIn: &protected,
	})
	return err
}

// Suspend suspends the named scaling processes. With an empty list it makes no
// call, because AWS would suspend all of them.
func (c *Client) Suspend(ctx context.Context, group string, processes []string) (err error) {
	if len(processes) > 0 {
		_, err = call(ctx, c, suspendProcesses, c.scaling.SuspendProcesses,
			&autoscaling.SuspendProcessesInput{AutoScalingGroupName: &group, ScalingProcesses: processes})
	}
	return err
}

// Resume undoes Suspend.
func (c *Client) Resume(ctx context.Context, group string, processes []string) (err error) {
	if len(processes) > 0 {
		_, err = call(ctx, c, resumeProcesses, c.scaling.ResumeProcesses,
			&autoscaling.ResumeProcessesInput{AutoScalingGroupName: &group, ScalingProcesses: processes})
	}
	return err
}
