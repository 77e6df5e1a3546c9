package cloud

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
)

var (
	// ErrUnsupported is an ErrRefused from Launch because the group or the region does not have that call.
	ErrUnsupported = refusal("not supported")
	// ErrNoCapacity is an ErrRefused from Launch because EC2 has no capacity for
	// the instance now. AWS keeps giving that answer for the same client token,
	// so a retry needs a new one.
	ErrNoCapacity = refusal("no capacity")
)

var capacityCodes = []string{
	"InsufficientInstanceCapacity", "InsufficientCapacity", "InsufficientHostCapacity", "InsufficientReservedInstanceCapacity",
	"InsufficientCapacityOnOutpost", "UnfulfillableCapacity", "ReservationCapacityExceeded",
}

// AWS also returns ValidationError for a full group or a wrong zone, so these
// cases can be recognised only by the message.
var (
	saysUnsupported  = regexp.MustCompile(`(?i)(not (currently )?|n't |un)support`)
	saysUnauthorized = regexp.MustCompile(`(?i)not authorized`)
)

// Launch starts one instance of an Auto Scaling group in a zone. Repeating the
// call with the same client token returns the same instance.
func (c *Client) Launch(ctx context.Context, group, zone, token string) (instanceID string, err error) {
	out, err := call(ctx, c, launchInstances, c.scaling.LaunchInstances, &autoscaling.LaunchInstancesInput{
		AutoScalingGroupName: &group, ClientToken: &token, RequestedCapacity: aws.Int32(1),
		AvailabilityZones: []string{zone}, RetryStrategy: types.RetryStrategyNone,
	})
	if failure, ok := errors.AsType[*Error](err); ok {
		switch invalid := failure.Code == "ValidationError"; {
		case invalid && saysUnauthorized.MatchString(failure.Message):
			failure.kind = ErrDenied
		case invalid && saysUnsupported.MatchString(failure.Message),
			slices.Contains([]string{"UnsupportedOperation", "InvalidAction", "UnknownOperationException"}, failure.Code):
			failure.kind = ErrUnsupported
		}
	}
	if err != nil {
		return "", err
	}
	for _, launched := range out.Instances {
		if len(launched.InstanceIds) > 0 {
			return launched.InstanceIds[0], nil
		}
	}
	if len(out.Errors) == 0 {
		return "", incomplete(launchInstances, "an instance")
	}
	return "", launchFailure(out.Errors)
}

// launchFailure joins the errors of all the instance types that were tried. If
// any type only lacked capacity, the result is ErrNoCapacity, since a retry may
// then succeed.
func launchFailure(failures []types.LaunchInstancesError) error {
	joined := &Error{Action: launchInstances.name, kind: ErrRefused}
	var causes []string
	typesOf := map[string][]string{}
	for _, f := range failures {
		code := aws.ToString(f.ErrorCode)
		if slices.Contains(capacityCodes, code) {
			joined.kind = ErrNoCapacity
		} else if errors.Is(kinds[code], ErrDenied) && !joined.Is(ErrNoCapacity) {
			joined.kind = ErrDenied
		}
		cause := code + ": " + aws.ToString(f.ErrorMessage)
		if !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
		if name := aws.ToString(f.InstanceType); name != "" && !slices.Contains(typesOf[cause], name) {
			typesOf[cause] = append(typesOf[cause], name)
		}
	}
	for i, cause := range causes {
		if names := typesOf[cause]; len(names) > 0 {
			causes[i] = strings.Join(names, ", ") + ": " + cause
		}
	}
	joined.Message = strings.Join(causes, "; ")
	return joined
}

var namesAction = regexp.MustCompile(`perform:? ([a-z0-9-]+:[A-Za-z]+)`)

// DeniedAction returns the action that an ErrDenied names, as in "ec2:RunInstances", or "" if AWS did not say.
func DeniedAction(err error) string {
	if match := namesAction.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return ""
}
