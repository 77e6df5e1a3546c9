package drift

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/internal/sleep"
)

// Applies reports whether policies apply to a pod, as far as its spec shows.
func Applies(pod *corev1.Pod) bool {
	kind := vpc.KindOf(pod)
	return pods.Live(pod) && !pods.Static(pod) && (kind == vpc.LinuxPod || kind == vpc.FargatePod)
}

// Missing returns why a pod cannot have these groups without being recreated, or no problem if it can.
func Missing(pod *corev1.Pod, groups []string) cause.Problem {
	switch {
	case len(groups) == 0:
	case vpc.KindOf(pod) == vpc.FargatePod:
		if given := strings.Split(pod.Annotations[vpc.FargateGroupsAnnotation], ","); !slices.Equal(slices.Sorted(slices.Values(given)), groups) {
			return cause.NoRequest.Because("a Fargate pod is given its groups only when it is created")
		}
	default:
		return missingRequest(pod)
	}
	return cause.Problem{}
}

// OffFargate returns a problem for a pod that has the Fargate label but runs on an EC2 instance. The webhook put its
// groups in the Fargate annotation, which nothing on an instance reads.
func OffFargate(pod *corev1.Pod, node *corev1.Node, groups []string) cause.Problem {
	if len(groups) == 0 || vpc.KindOf(pod) != vpc.FargatePod || nodes.InstanceID(node) == "" {
		return cause.Problem{}
	}
	return cause.NoRequest.Because("it has the label %s, and so was given no ENI, but it runs on EC2. Remove that label, and recreate the pod", vpc.FargateProfileLabel)
}

func missingRequest(pod *corev1.Pod) cause.Problem {
	switch {
	case vpc.BranchMisplaced(pod):
		return cause.NoRequest.Because("the VPC CNI ignores a request for an ENI that is not in the first container")
	case vpc.Requested(pod, vpc.PodENI) == 0:
		return cause.NoRequest.Because("it was admitted without an ENI, before a policy selected it or while the webhook was down")
	}
	return cause.Problem{}
}

// Check uses the caches to see whether a pod from the watch lacks its groups. If it seems to, it is queued, and is read
// from the API server before anything is done.
func (t *Tracker) Check(ctx context.Context, pod *corev1.Pod) {
	k := key{RefOf(pod), events.GroupsMissing}
	if !pods.Live(pod) {
		t.Resolved(RefOf(pod))
		t.mu.Lock()
		delete(t.inherited, pod.UID)
		t.mu.Unlock()
		t.resolve(k)
	} else if !t.reportIfMissingGroups(ctx, pod) {
		t.clearMissingGroups(k)
	}
}

// reportIfMissingGroups queues a pod, and returns true, if the caches suggest that a policy selects it but it has no
// ENI.
func (t *Tracker) reportIfMissingGroups(ctx context.Context, pod *corev1.Pod) bool {
	if !Applies(pod) || vpc.KindOf(pod) == vpc.LinuxPod && !missingRequest(pod).Exists() {
		return false
	}
	// Other errors are ignored. If the ServiceAccount cannot be read, there is no reason to think that the pod lacks
	// anything.
	groups, err := t.config.Policies.Match(ctx, pod)
	unusable, _ := errors.AsType[*sgpolicy.UnusableError](err)
	// Most pods have no policy, and need no look at their node.
	if unusable == nil && len(groups) == 0 {
		return false
	}
	switch node := t.nodeOf(ctx, pod); {
	case vpc.NodeOS(node) == corev1.Windows, unusable != nil && unusable.Problem.Code == cause.GroupLookUpPending:
		return false
	case unusable == nil && !Missing(pod, groups).Exists() && !OffFargate(pod, node, groups).Exists():
		return false
	}
	t.report(key{RefOf(pod), events.GroupsMissing}, true, cause.Problem{})
	return true
}

// nodeOf returns an empty Node for a pod whose own is not in the cache.
func (t *Tracker) nodeOf(ctx context.Context, pod *corev1.Pod) *corev1.Node {
	node := &corev1.Node{}
	if pod.Spec.NodeName == "" || t.config.Cache.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, node, client.UnsafeDisableDeepCopy) != nil {
		return &corev1.Node{}
	}
	return node
}

const (
	pageSize = 500
	// After a scan, the next waits at least scanGap, and restRatio times as long as this one took.
	scanGap   = time.Second
	restRatio = 4
)

// Scan lists the pods of each namespace whose policies change, until ctx ends. A new policy may select any pod, and to
// save memory Berth keeps no copy of the pods that requested no ENI.
func (t *Tracker) Scan(ctx context.Context, changes *sgpolicy.Changes) {
	for due := sets.New[string](); ; {
		if len(due) == 0 {
			select {
			case <-ctx.Done():
				return
			case <-changes.Signal():
			}
		}
		began, changed := time.Now(), changes.Take()
		t.Recheck(changed.Has)
		due = due.Union(changed)
		for namespace := range due {
			if err := t.scan(ctx, namespace); err == nil {
				due.Delete(namespace)
			} else if ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Looking for pods that a policy has come to select")
			}
		}
		if sleep.For(ctx, max(scanGap, restRatio*time.Since(began))) != nil {
			return
		}
	}
}

func (t *Tracker) scan(ctx context.Context, namespace string) error {
	for next := ""; t.config.Policies.Covers(namespace); {
		var page corev1.PodList
		if err := t.config.Live.List(ctx, &page, client.InNamespace(namespace), client.Limit(pageSize), client.Continue(next)); err != nil {
			return fmt.Errorf("listing the pods in namespace %s: %w", namespace, err)
		}
		// A page may be older than what the watch has delivered, so it can add pods to the tracker but never removes
		// any.
		for i := range page.Items {
			t.reportIfMissingGroups(ctx, &page.Items[i])
		}
		if next = page.Continue; next == "" {
			break
		}
	}
	return nil
}
