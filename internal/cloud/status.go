package cloud

import (
	"context"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

var describeStatus = read("DescribeInstanceStatus")

// InstanceStatus holds a running instance's scheduled events and failed status
// checks.
type InstanceStatus struct {
	// Events includes those that have finished, which EC2 lists for up to a week.
	Events []ScheduledEvent
	// Impaired means that it fails the system's or the instance's status check. ImpairedSince is zero if EC2 gives no time.
	Impaired      bool
	ImpairedSince time.Time
}

// ScheduledEvent is maintenance that will reboot, stop or retire an instance.
type ScheduledEvent struct {
	// NotAfter is zero if the event has no end.
	NotBefore, NotAfter time.Time
	// Finished means completed or cancelled.
	Finished bool
}

// TroubledInstances returns, by id, the account's running instances that have a
// scheduled event or fail a status check. It makes three filtered listings,
// because EC2 combines the filters of one call with AND. Asking by id would
// instead take a call for every hundred instances.
func (c *Client) TroubledInstances(ctx context.Context) (map[string]InstanceStatus, error) {
	impaired := string(types.SummaryStatusImpaired)
	found := map[string]InstanceStatus{}
	for _, f := range []types.Filter{
		filter("event.code", "instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"),
		filter("system-status.status", impaired), filter("instance-status.status", impaired),
	} {
		for token := (*string)(nil); ; {
			out, err := call(ctx, c, describeStatus, c.user.DescribeInstanceStatus,
				&ec2.DescribeInstanceStatusInput{Filters: []types.Filter{f}, MaxResults: aws.Int32(pageSize), NextToken: token})
			if err != nil {
				return nil, err
			}
			for _, status := range out.InstanceStatuses {
				found[aws.ToString(status.InstanceId)] = toStatus(status)
			}
			if token = out.NextToken; aws.ToString(token) == "" {
				break
			}
		}
	}
	return found, nil
}

func toStatus(in types.InstanceStatus) (out InstanceStatus) {
	for _, event := range in.Events {
		// EC2 shows that an event has finished only by a prefix on its description.
		description := aws.ToString(event.Description)
		out.Events = append(out.Events, ScheduledEvent{
			NotBefore: aws.ToTime(event.NotBefore), NotAfter: aws.ToTime(event.NotAfter),
			Finished: strings.HasPrefix(description, "[Completed]") || strings.HasPrefix(description, "[Cancel"),
		})
	}
	for _, check := range []*types.InstanceStatusSummary{in.SystemStatus, in.InstanceStatus} {
		if check == nil || check.Status != types.SummaryStatusImpaired {
			continue
		}
		out.Impaired = true
		for _, detail := range check.Details {
			if since := detail.ImpairedSince; since != nil && (out.ImpairedSince.IsZero() || since.Before(out.ImpairedSince)) {
				out.ImpairedSince = *since
			}
		}
	}
	return out
}
