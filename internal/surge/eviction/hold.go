package eviction

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// longestRequester is the most characters that the CRD allows in a Surge's
// requester.
const longestRequester = 512

// beginHold starts to hold an eviction by creating a Surge for the pod. It
// reads the pod from the API server first, so that no hold rests on a watch
// that is behind.
func (w *Webhook) beginHold(ctx context.Context, cluster *state.State, r request, watched *corev1.Pod) (answer, error) {
	pod, node := &corev1.Pod{}, cluster.Nodes.Get("", watched.Spec.NodeName)
	switch err := w.config.Client.Get(ctx, client.ObjectKeyFromObject(watched), pod); {
	case client.IgnoreNotFound(err) != nil:
		return answer{}, fmt.Errorf("reading the pod: %w", err)
	case err != nil || node == nil || pod.UID != watched.UID || !serving(cluster, pod):
		return answer{decision: notServing}, nil
	// The API server refuses the eviction of a version that the pod no longer has.
	case r.preconditions.ResourceVersion != nil && *r.preconditions.ResourceVersion != pod.ResourceVersion:
		return answer{decision: notServing}, nil
	}

	termination, now := w.terminationOf(ctx, node), time.Now()
	until := holdDeadline(r, pod, node, termination, now, w.config.LongestHold)
	// There is no time for a hold. Create the Surge all the same if the budget
	// has no room, since only a stand-in can then let the pod go.
	if !until.After(now) && !refuses(cluster.BudgetsOf(pod)) && borrowedRoom(cluster, pod) == "" {
		return answer{decision: holdOver}, nil
	}
	// The Surge's deadline is later than the end of the hold. A slow stand-in
	// then keeps its head start, and the pod is still moved for a caller that has
	// given up.
	surge := newSurge(r, pod, until, now.Add(2*w.config.LongestHold))
	switch err := w.config.Client.Create(ctx, surge); {
	case apierrors.IsAlreadyExists(err):
		key := client.ObjectKeyFromObject(surge)
		surge = &v1alpha1.Surge{}
		if err := w.config.Client.Get(ctx, key, surge); err != nil {
			return answer{}, fmt.Errorf("reading Surge %s: %w", key.Name, err)
		}
	case err != nil:
		return answer{}, fmt.Errorf("creating a Surge: %w", err)
	case until.After(now):
		w.announce(cluster, pod, surge)
	}
	return decideBySurge(surge, pod, now), nil
}

func newSurge(r request, pod *corev1.Pod, holdUntil, deadline time.Time) *v1alpha1.Surge {
	return &v1alpha1.Surge{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: surgeName(pod),
			// If the pod goes while Berth is down, the garbage collector then ends the Surge, and no extra pod is left.
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}},
		},
		Spec: v1alpha1.SurgeSpec{
			Pod:       v1alpha1.SurgedPod{Name: pod.Name, UID: pod.UID},
			Requester: fmt.Sprintf("%.*s", longestRequester, r.user), Deadline: metav1.NewTime(deadline),
			// A caller that evicts only one version of the pod has not asked for the eviction of a later one.
			RequesterEvicts: r.preconditions.ResourceVersion != nil,
			Eviction:        &v1alpha1.HeldEviction{HoldUntil: metav1.NewTime(holdUntil), GracePeriodSeconds: r.grace},
		},
	}
}

// terminationOf returns when Karpenter ends a node, or zero if it has set no such time or that cannot be read.
func (w *Webhook) terminationOf(ctx context.Context, node *corev1.Node) time.Time {
	name := nodes.NodeClaim(node)
	if !pods.IsName(name) {
		return time.Time{}
	}
	claim := &unstructured.Unstructured{}
	claim.SetGroupVersionKind(schema.GroupVersionKind{Group: "karpenter.sh", Version: "v1", Kind: "NodeClaim"})
	if err := w.config.Client.Get(ctx, client.ObjectKey{Name: name}, claim); client.IgnoreNotFound(err) != nil {
		log.FromContext(ctx).Error(err, "A hold may outlast its node's terminationGracePeriod", "nodeClaim", name)
	}
	end, _ := time.Parse(time.RFC3339, strings.TrimSpace(claim.GetAnnotations()[terminationAnnotation])) // An error gives zero.
	return end
}

func (w *Webhook) announce(cluster *state.State, pod *corev1.Pod, surge *v1alpha1.Surge) {
	about := []state.Object{pod}
	if owner, _ := ownerOf(cluster, cluster.ReplicaSetOf(pod)); owner != nil {
		about = append(about, owner)
	}
	for _, object := range about {
		w.config.Events.Eventf(object, corev1.EventTypeNormal, "EvictionHeld", "Pod %s, for %s: the eviction is held until a stand-in is Ready, or until %s at the latest",
			pod.Name, surge.Spec.Requester, holdEnd(surge).UTC().Format(time.RFC3339))
	}
}
