package inspect

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/kube/lease"
	"github.com/berth-k8s/berth/internal/podnetwork/dryrun"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// refusal returns the leader's message if it is not taking the shared Lease
// because the API server would refuse its pod annotations. Otherwise it returns
// "".
func (c Cluster) refusal(ctx context.Context, l leases) (string, error) {
	if _, inCharge := lease.HostOf(l.holder(l.shared)); inCharge || l.leader() == "" {
		return "", nil
	}
	var events corev1.EventList
	err := c.Client.List(ctx, &events, client.InNamespace(vpc.Namespace), client.MatchingFields{"involvedObject.name": vpc.LeaseName})
	return activeRefusal(events.Items, l.readAt), err
}

// activeRefusal returns the message of the latest refusal event, unless a later
// event withdrew it or the leader has stopped repeating it.
func activeRefusal(events []corev1.Event, now time.Time) string {
	var latest corev1.Event
	for _, event := range events {
		if slices.Contains([]string{dryrun.Refused, dryrun.Accepted}, event.Reason) && !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = event
		}
	}
	if latest.Reason != dryrun.Refused || now.Sub(latest.LastTimestamp.Time) > dryrun.RepeatInterval+time.Minute {
		return ""
	}
	return latest.Message
}
