package sandbox

import (
	"slices"
	"strings"

	"github.com/berth-k8s/berth/internal/chart"
)

// allowActions limits an access key to the actions in the IAM policies of the
// scope's parts. If the controller assumes a role, the role gets those actions.
// The key then keeps only sts:AssumeRole and the trunk association actions,
// which the controller calls with its own credentials.
func (s *Sandbox) allowActions(accessKey string, sc scope) error {
	var actions []string
	parts := sc.parts
	if sc.interruptions.Hook != "" {
		parts = append(slices.Clip(parts), chart.Interruptions)
	}
	for _, part := range parts {
		more, err := chart.Actions(part)
		if err != nil {
			return err
		}
		actions = append(actions, more...)
	}
	if sc.role != "" {
		s.AWS.Allow(sc.role, actions...)
		actions = slices.DeleteFunc(actions, func(action string) bool { return !strings.HasSuffix(action, "TrunkInterface") })
		actions = append(actions, "sts:AssumeRole")
	}
	s.AWS.Allow(accessKey, actions...)
	return nil
}
