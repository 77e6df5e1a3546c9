package surge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// facts is everything that the choice of a Surge's next step depends on.
type facts struct {
	now     time.Time
	cluster *state.State
	surge   *v1alpha1.Surge
	// pod is the pod that the Surge moves. It is nil once that is terminating,
	// has finished or has gone.
	pod *corev1.Pod
	// endedPod is that same pod while it is terminating or has finished.
	endedPod *corev1.Pod
	// set is the pod's ReplicaSet, or nil if there is none.
	set *appsv1.ReplicaSet
	// standIns are the pods that the Surge controls, terminating ones too.
	standIns      []*corev1.Pod
	queuePosition queuePosition
	history       history
}

// gather collects the facts about a Surge from watched state. The caller adds
// the history and the queue position.
func gather(cluster *state.State, surge *v1alpha1.Surge, now time.Time) facts {
	f := facts{now: now, cluster: cluster, surge: surge}
	f.setPods(cluster.Pods.Get(surge.Namespace, surge.Spec.Pod.Name), cluster.Pods.ControlledBy(surge.UID))
	if ref := f.setReference(); ref != nil {
		if set := cluster.ReplicaSets.Get(surge.Namespace, ref.Name); set != nil && set.UID == ref.UID {
			f.set = set
		}
	}
	return f
}

// setPods sets pod or endedPod, and keeps those of the candidates that the
// Surge controls as its stand-ins.
func (f *facts) setPods(pod *corev1.Pod, candidates []*corev1.Pod) {
	f.pod, f.endedPod = nil, nil
	switch {
	case pod == nil || pod.UID != f.surge.Spec.Pod.UID:
	// The phase HandingOver also shows that the pod has ended. It may rest on a
	// read from the API server that the watch has not caught up with.
	case !pods.Live(pod) || f.surge.Status.Phase == v1alpha1.SurgeHandingOver:
		f.endedPod = pod
	default:
		f.pod = pod
	}
	f.standIns = slices.DeleteFunc(candidates, func(p *corev1.Pod) bool {
		return p == nil || p.Namespace != f.surge.Namespace || !metav1.IsControlledBy(p, f.surge)
	})
}

// setReference returns a reference to the pod's ReplicaSet, or nil. While the
// pod lives, its own owner reference is used. The Surge's owner is trusted only
// after that, because whoever created the Surge chose it.
func (f *facts) setReference() *metav1.OwnerReference {
	switch {
	case f.pod != nil:
		return pods.OwnedBy(f.pod, "ReplicaSet")
	case !ownedByPod(f.surge):
		return pods.OwnedBy(f.surge, "ReplicaSet")
	case f.endedPod != nil:
		return pods.OwnedBy(f.endedPod, "ReplicaSet")
	}
	for _, standIn := range f.standIns {
		if i := slices.IndexFunc(standIn.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == "ReplicaSet" }); i >= 0 {
			return &standIn.OwnerReferences[i]
		}
	}
	return nil
}

var errOutdated = errors.New("the Surge has changed")

// refresh reads the Surge, the pod, the stand-ins and the ReplicaSet again from
// the API server. The watches of different kinds are not in step, so an object
// that seems to be missing may only be late. It also fetches the ReplicaSet's
// full pod template, which the watched state trims.
func (f *facts) refresh(ctx context.Context, reader client.Reader) error {
	surge, err := read[v1alpha1.Surge](ctx, reader, f.surge.Namespace, f.surge.Name)
	if err != nil {
		return fmt.Errorf("reading the Surge: %w", err)
	}
	if surge == nil || surge.ResourceVersion != f.surge.ResourceVersion {
		return errOutdated
	}
	names := []string{f.surge.Status.StandIn}
	for _, standIn := range f.standIns {
		names = append(names, standIn.Name)
	}
	slices.Sort(names)
	var candidates []*corev1.Pod
	for _, name := range slices.Compact(names) {
		candidate, err := read[corev1.Pod](ctx, reader, f.surge.Namespace, name)
		if err != nil {
			return fmt.Errorf("reading stand-in %s: %w", name, err)
		}
		candidates = append(candidates, candidate)
	}
	pod, err := read[corev1.Pod](ctx, reader, f.surge.Namespace, f.surge.Spec.Pod.Name)
	if err != nil {
		return fmt.Errorf("reading pod %s: %w", f.surge.Spec.Pod.Name, err)
	}
	f.setPods(pod, candidates)

	f.set = nil
	ref := f.setReference()
	if ref == nil {
		return nil
	}
	set, err := read[appsv1.ReplicaSet](ctx, reader, f.surge.Namespace, ref.Name)
	if err != nil {
		return fmt.Errorf("reading ReplicaSet %s: %w", ref.Name, err)
	}
	if set == nil || set.UID != ref.UID {
		return nil
	}
	if f.set = set; f.pod != nil && f.cluster.ReplicaSetOf(f.pod) == nil {
		return errors.New("waiting for the watch on ReplicaSets to show " + set.Name)
	}
	return nil
}

// read gets an object from the API server. It returns nil if there is no such
// object.
func read[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, namespace, name string) (*T, error) {
	if !pods.IsName(name) {
		return nil, nil
	}
	object := new(T)
	err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, P(object))
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

// deleteAt returns when the Surge is deleted, whatever its phase.
func (f *facts) deleteAt() time.Time { return f.surge.Spec.Deadline.Add(deadlineGrace) }

// needsSlot reports whether the Surge is still moving its pod, and so needs one
// of the slots that its owner's maxSurge allows.
func (f *facts) needsSlot() bool {
	return f.pod != nil && f.set != nil && (metav1.IsControlledBy(f.surge, f.set) || ownedByPod(f.surge)) && !f.surge.Status.Phase.Finished()
}

// setIsThere reports whether the ReplicaSet can still take a pod.
func (f *facts) setIsThere() bool { return f.set != nil && f.set.DeletionTimestamp == nil }

func (f *facts) onLeavingNode(pod *corev1.Pod) bool {
	node := f.cluster.Nodes.Get("", pod.Spec.NodeName)
	return node != nil && isLeaving(node)
}

func isLeaving(node *corev1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, v1alpha1.LeavingLabel)
}

// dependencies returns the objects whose changes could alter the next step. The
// waker queues the Surge when one of them changes.
func (f *facts) dependencies() []dependency {
	dependencies := []dependency{objectWithUID(f.surge.Spec.Pod.UID), podsOf(f.surge.UID)}
	if f.surge.Status.Phase.Finished() {
		return dependencies
	}
	for _, uid := range f.queuePosition.ahead {
		dependencies = append(dependencies, objectWithUID(uid))
	}
	if f.queuePosition.behindOthers {
		return dependencies
	}
	if ref := f.setReference(); ref != nil {
		if dependencies = append(dependencies, objectWithUID(ref.UID)); f.pod == nil {
			dependencies = append(dependencies, podsOf(ref.UID))
		}
	}
	if deployment := f.cluster.DeploymentOf(f.set); deployment != nil {
		dependencies = append(dependencies, objectWithUID(deployment.UID))
	}
	if f.queuePosition.hasSlot {
		dependencies = append(dependencies, quotasIn(f.surge.Namespace))
	}
	for _, standIn := range f.standIns {
		dependencies = append(dependencies, objectWithUID(standIn.UID), leavingNodes, budgetsIn(f.surge.Namespace))
	}
	return dependencies
}
