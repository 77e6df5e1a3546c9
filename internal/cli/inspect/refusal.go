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

// refusal returns the leader's word that it leaves the shared lease because its annotations would be refused, or "".
func (c Cluster) refusal(ctx context.Context, l leases) (string, error) {
	if _, inCharge := lease.HostOf(l.holder(l.shared)); inCharge || l.leader() == "" {
		return "", nil
	}
	var events corev1.EventList
	err := c.Client.List(ctx, &events, client.InNamespace(vpc.Namespace), client.MatchingFields{"involvedObject.name": vpc.LeaseName})
	return activeRefusal(events.Items, l.readAt), err
}

// activeRefusal passes over a refusal that has been withdrawn, or that the leader has stopped repeating.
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
