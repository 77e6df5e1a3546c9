package cloud

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
)

// Hook is a lifecycle hook of an Auto Scaling group.
type Hook struct {
	Name string
	// AtLaunch is true for a launch hook and false for a termination hook.
	AtLaunch bool
	// Timeout is how long it holds an instance after the last heartbeat.
	Timeout time.Duration
}

// Hooks lists a group's lifecycle hooks.
func (c *Client) Hooks(ctx context.Context, group string) ([]Hook, error) {
	out, err := call(ctx, c, describeHooks, c.scaling.DescribeLifecycleHooks, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &group})
	if err != nil {
		return nil, err
	}
	hooks := make([]Hook, len(out.LifecycleHooks))
	for i, h := range out.LifecycleHooks {
		hooks[i] = Hook{
			Name: aws.ToString(h.LifecycleHookName), AtLaunch: aws.ToString(h.LifecycleTransition) == "autoscaling:EC2_INSTANCE_LAUNCHING",
			Timeout: time.Duration(aws.ToInt32(h.HeartbeatTimeout)) * time.Second,
		}
	}
	return hooks, nil
}

// AbandonLaunch has a group terminate an instance that a launch hook holds. Desired capacity
// stays as it is. AWS refuses the call if that hook does not hold the instance.
func (c *Client) AbandonLaunch(ctx context.Context, group, hook, instanceID string) error {
	_, err := call(ctx, c, completeAction, c.scaling.CompleteLifecycleAction, &autoscaling.CompleteLifecycleActionInput{
		AutoScalingGroupName: &group, LifecycleHookName: &hook, InstanceId: &instanceID, LifecycleActionResult: aws.String("ABANDON"),
	})
	return err
}

// Heartbeat restarts the time-out of the hook that holds an instance. AWS refuses the call if that hook does not hold it.
func (c *Client) Heartbeat(ctx context.Context, group, hook, instanceID string) error {
	_, err := call(ctx, c, recordHeartbeat, c.scaling.RecordLifecycleActionHeartbeat, &autoscaling.RecordLifecycleActionHeartbeatInput{
		AutoScalingGroupName: &group, LifecycleHookName: &hook, InstanceId: &instanceID,
	})
	return err
}

// CompleteTermination completes one termination hook with CONTINUE, so any
// other hooks still run. AWS refuses the call if that hook does not hold the
// instance.
func (c *Client) CompleteTermination(ctx context.Context, group, hook, instanceID string) error {
	_, err := call(ctx, c, completeAction, c.scaling.CompleteLifecycleAction, &autoscaling.CompleteLifecycleActionInput{
		AutoScalingGroupName: &group, LifecycleHookName: &hook, InstanceId: &instanceID, LifecycleActionResult: aws.String("CONTINUE"),
	})
	return err
}

// NotHeld reports whether Auto Scaling has answered a heartbeat or a completion
// by saying that the hook has no action for the instance.
func NotHeld(err error) bool {
	failure, answered := errors.AsType[*Error](err)
	return errors.Is(err, ErrNotFound) || answered && failure.Code == "ValidationError"
}
