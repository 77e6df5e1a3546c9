package eks

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sleep"
)

// joinTimeout is how long new nodes have to become Ready.
const joinTimeout = 15 * time.Minute

var (
	errNodeCreation = &awssim.Error{Code: "NodeCreationFailure", Message: "New nodes did not become Ready in every zone in time."}
	errPodEviction  = &awssim.Error{Code: "PodEvictionFailure", Message: "Pods did not leave a node in time."}
)

// update carries out one node group update, in the scale-up, upgrade and
// scale-down phases that the EKS User Guide describes.
type update struct {
	Player
	nodegroup awssim.Nodegroup
	force     bool
}

func (u update) run(ctx context.Context) {
	err := u.roll(ctx)
	if ctx.Err() != nil {
		return
	}
	failure, known := errors.AsType[*awssim.Error](err)
	if err != nil && !known {
		failure = &awssim.Error{Code: "Unknown", Message: err.Error()}
	}
	if err := u.AWS.FinishUpdate(u.nodegroup.Name, failure); err != nil {
		u.Log.Error(err, "Cannot finish an update", "nodegroup", u.nodegroup.Name)
	}
}

func (u update) group() awssim.ScalingGroup {
	g, _ := u.AWS.ScalingGroup(u.nodegroup.Group) // Groups are never deleted.
	return g
}

// members splits the instances that are not leaving by whether they have the group's template version.
func (u update) members() (outdated, current []awssim.Member) {
	g := u.group()
	for _, m := range g.Members {
		switch {
		case m.Leaving():
		case m.Template == g.Template:
			current = append(current, m)
		default:
			outdated = append(outdated, m)
		}
	}
	return outdated, current
}

// roll grows the group, replaces its outdated instances, and shrinks it again.
func (u update) roll(ctx context.Context) error {
	if outdated, _ := u.members(); len(outdated) == 0 {
		return nil
	}
	zones := map[string]bool{}
	for _, id := range u.group().SubnetIDs {
		subnet, _ := u.AWS.Subnet(id)
		zones[subnet.Zone] = true
	}
	extra := max(2*len(zones), u.nodegroup.MaxUnavailable)
	if err := u.AWS.ResizeForUpdate(u.nodegroup.Name, extra); err != nil {
		return err
	}
	// AWS does not say what becomes of the sizes when an update fails. Here they stay raised.
	if err := u.upgrade(ctx); err != nil {
		return err
	}
	return u.scaleDown(ctx, extra)
}

// await repeats a check until it passes, and returns late if the time runs out. An error from the check is
// logged and does not end the wait.
func (u update) await(ctx context.Context, timeout time.Duration, late error, check func() (bool, error)) error {
	for deadline := time.Now().Add(timeout); ; {
		done, err := check()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			u.Log.Error(err, "An update will try again", "nodegroup", u.nodegroup.Name)
		case done:
			return nil
		}
		if !time.Now().Before(deadline) {
			return late
		}
		if err := sleep.For(ctx, pollInterval); err != nil {
			return err
		}
	}
}

func isReady(node *corev1.Node) bool {
	return node != nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// awaitNewNodes waits until every new node is Ready, and each zone with an old node has a new one.
func (u update) awaitNewNodes(ctx context.Context) (nodes map[string]*corev1.Node, _ error) {
	err := u.await(ctx, joinTimeout, errNodeCreation, func() (_ bool, err error) {
		if nodes, err = u.nodesOf(ctx, u.nodegroup.Name); err != nil {
			return false, err
		}
		outdated, current := u.members()
		unready := func(m awssim.Member) bool { return m.State != awssim.StateInService || !isReady(nodes[m.InstanceID]) }
		alone := func(old awssim.Member) bool {
			return !slices.ContainsFunc(current, func(m awssim.Member) bool { return m.Zone == old.Zone })
		}
		whole := len(outdated)+len(current) >= u.group().Desired
		return whole && !slices.ContainsFunc(current, unready) && !slices.ContainsFunc(outdated, alone), nil
	})
	return nodes, err
}

// upgrade cordons every old node, and then replaces them in batches. If it fails, it uncordons them.
func (u update) upgrade(ctx context.Context) (err error) {
	cordoned := map[string]bool{}
	defer func() {
		for name := range cordoned {
			if err != nil {
				err = errors.Join(err, u.uncordon(ctx, name))
			}
		}
	}()
	for {
		nodes, err := u.awaitNewNodes(ctx)
		outdated, _ := u.members()
		if err != nil || len(outdated) == 0 {
			return err
		}
		for _, m := range outdated {
			if node := nodes[m.InstanceID]; node != nil {
				cordoned[node.Name] = true
				if err := u.cordon(ctx, node); err != nil {
					return err
				}
			}
		}
		var batch errgroup.Group
		for _, m := range outdated[:min(len(outdated), u.nodegroup.MaxUnavailable)] {
			batch.Go(func() error { return u.replace(ctx, m.InstanceID, nodes[m.InstanceID]) })
		}
		if err := batch.Wait(); err != nil {
			return err
		}
	}
}

func (u update) replace(ctx context.Context, instanceID string, node *corev1.Node) error {
	if node != nil {
		if err := u.drain(ctx, node.Name); err != nil {
			return err
		}
	}
	if err := sleep.For(ctx, u.TerminationDelay); err != nil {
		return err
	}
	u.AWS.TerminateForUpdate(instanceID)
	return nil
}

// drain evicts a node's pods until none is left or the drain times out. A
// forced update then deletes the remaining pods, and any other update fails.
func (u update) drain(ctx context.Context, node string) error {
	var left []corev1.Pod
	err := u.await(ctx, u.nodegroup.DrainTimeout, errPodEviction, func() (_ bool, err error) {
		left, err = u.evictPods(ctx, node)
		return len(left) == 0, err
	})
	if !u.force || !errors.Is(err, errPodEviction) {
		return err
	}
	for _, pod := range left {
		if err := u.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// scaleDown lowers the sizes one at a time. The group picks the instances, and the termination hook drains them.
func (u update) scaleDown(ctx context.Context, by int) error {
	for range by {
		if err := u.AWS.ResizeForUpdate(u.nodegroup.Name, -1); err != nil {
			return err
		}
		// A group that cannot scale in, such as one whose instances are protected, does not fail the update.
		err := u.await(ctx, u.nodegroup.DrainTimeout, nil, func() (bool, error) {
			g := u.group()
			staying := slices.DeleteFunc(g.Members, func(m awssim.Member) bool { return m.Leaving() && m.State != awssim.StateTerminatingWait })
			return len(staying) <= g.Desired, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
