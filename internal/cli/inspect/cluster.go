// Package inspect implements the read-only commands: berth status, get, explain
// and doctor.
//
// Each command gathers facts, judges them in pure functions, and prints the
// result as plain text. What the user may not read is left out, and the output
// says so.
//
// Some facts come from the controller's introspection endpoint. There, the
// "ledger" is the leader's in-memory record of each node's ENIs and addresses.
package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// Cluster is a connection to a cluster with the user's credentials.
type Cluster struct {
	Client client.Client
	// Config is the configuration that Client was made from. Its Timeout also
	// limits each call to the controller and to AWS.
	Config *rest.Config
	// ControllerURL, if set, is where the controller's introspection is reached without a port-forward.
	ControllerURL string
}

const pageSize = 500

// eachPage lists a kind a page at a time, so that a large cluster is never in memory whole.
func eachPage[L any, P interface {
	*L
	client.ObjectList
}](ctx context.Context, c client.Reader, visit func(P), options ...client.ListOption) error {
	for token := ""; ; {
		page := P(new(L))
		if err := c.List(ctx, page, append(slices.Clip(options), client.Limit(pageSize), client.Continue(token))...); err != nil {
			return err
		}
		visit(page)
		if token = page.GetContinue(); token == "" {
			return nil
		}
	}
}

// gaps collects what a command could not read. A Forbidden error becomes a note
// in the output. The first other error is kept in err, and fails the command.
type gaps struct {
	notes []string
	err   error
}

// read records the error of reading what, and reports whether the result can be
// relied on. A missing object or CRD counts as a valid result.
func (g *gaps) read(what string, err error) bool {
	switch {
	case err == nil, absent(err):
		return true
	case apierrors.IsForbidden(err):
		if note := "you may not read " + what; !slices.Contains(g.notes, note) {
			g.notes = append(g.notes, note)
		}
	case g.err == nil:
		g.err = fmt.Errorf("reading %s: %w", what, err)
	}
	return false
}

func absent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

// reach returns an error unless the API server answers and authenticates the
// user. Commands call it first, so that an unreachable server costs one timeout
// instead of many.
func (c Cluster) reach(ctx context.Context) error {
	err := c.Client.List(ctx, &corev1.NodeList{}, client.Limit(1))
	if err == nil || apierrors.IsForbidden(err) {
		return nil
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return fmt.Errorf("cannot use the API server at %s: %w", c.Config.Host, err)
}

func (c Cluster) nodes(ctx context.Context, options ...client.ListOption) (nodes []corev1.Node, err error) {
	err = eachPage(ctx, c.Client, func(page *corev1.NodeList) {
		for _, node := range page.Items {
			node.ManagedFields, node.Status.Images = nil, nil
			nodes = append(nodes, node)
		}
	}, options...)
	return nodes, err
}

// warnings returns pod network's latest warning about each object of a kind.
func (c Cluster) warnings(ctx context.Context, kind string) (map[types.UID]corev1.Event, error) {
	latest := map[types.UID]corev1.Event{}
	err := eachPage(ctx, c.Client, func(page *corev1.EventList) {
		for _, event := range page.Items {
			if uid := event.InvolvedObject.UID; isObstacle(event) && !lastSeen(event).Before(lastSeen(latest[uid])) {
				latest[uid] = event
			}
		}
	}, client.MatchingFields{"involvedObject.kind": kind, "type": corev1.EventTypeWarning, "source": vpc.ControllerName})
	return latest, err
}

// isObstacle reports whether an event is a warning from pod network about
// something that blocks a pod or a node.
func isObstacle(event corev1.Event) bool {
	return event.Source.Component == vpc.ControllerName && event.Type == corev1.EventTypeWarning &&
		!slices.Contains([]string{events.Groups, events.TrunkDrift, events.TaggingFailed}, event.Reason)
}

func lastSeen(event corev1.Event) time.Time {
	if event.LastTimestamp.IsZero() {
		return event.EventTime.Time
	}
	return event.LastTimestamp.Time
}

// resourceOf returns the extended resource that pod network provides on a node:
// IPv4 addresses on Windows, and otherwise branch ENIs.
func resourceOf(node *corev1.Node) corev1.ResourceName {
	if vpc.NodeOS(node) == corev1.Windows {
		return vpc.IPv4Address
	}
	return vpc.PodENI
}

func capacityOf(node *corev1.Node) int {
	quantity := node.Status.Capacity[resourceOf(node)]
	return int(quantity.Value())
}

func noun(resource corev1.ResourceName) string {
	if resource == vpc.IPv4Address {
		return "address"
	}
	return "branch ENI"
}

var resources = []corev1.ResourceName{vpc.PodENI, vpc.IPv4Address}

// schedulerSays returns why the scheduler has not placed a pod, or "" if it has not said.
func schedulerSays(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return withoutPreemption(condition.Message)
		}
	}
	return ""
}
