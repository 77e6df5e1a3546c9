package drift

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
)

const (
	// Requester is on the Surges that pod network creates.
	Requester = "security-group-policy"
	// surgeTimeout is how long a stand-in has to become available.
	surgeTimeout = 10 * time.Minute
)

func moving(words string) outcome {
	return outcome{state: Moving, problem: cause.Problem{Message: words}}
}

func cannotMove(transient bool, format string, args ...any) outcome {
	problem := cause.CannotSurge.Because(format, args...).Prefixed("Berth cannot start another pod in its place: ")
	problem.Message += ". Recreate the pod"
	return outcome{state: Stuck, problem: problem, transient: transient}
}

// move creates a Surge to replace the pod, or reports on the one that exists.
func (t *Tracker) move(ctx context.Context, k key, e *entry, pod *corev1.Pod, groups []string) (outcome, error) {
	const beingMoved = "Berth is moving it with a Surge"
	controller, owner := metav1.GetControllerOfNoCopy(pod), pods.OwnedBy(pod, "ReplicaSet")
	switch {
	case !t.config.Settings.Current().Follow:
		return outcome{state: Stuck, problem: cause.NotFollowing.Because("Recreate the pod: %v", NotFollowing)}, t.withdraw(ctx, e, pod)
	case controller != nil && controller.Kind == "Surge":
		return moving("It is a stand-in, and Berth will move it once its ReplicaSet has it"), nil
	case owner == nil:
		return cannotMove(false, "its controller is no ReplicaSet"), nil
	case t.config.NoSurges != "":
		return cannotMove(false, "%s", t.config.NoSurges), nil
	}

	// Create no Surge while EC2 rejects these groups. An existing one is left alone, because its stand-in starts as
	// soon as EC2 accepts them.
	if rejection, rejected := t.rejections.Get(strings.Join(groups, ",")); rejected {
		return outcome{state: Stuck, problem: rejection.(cause.Problem).Prefixed("No pod can start in its place: "), transient: true}, nil
	}
	if err := t.inherit(ctx); err != nil {
		return outcome{}, err
	}
	surge, name := &v1alpha1.Surge{}, surgeKey(pod)
	switch err := t.config.Live.Get(ctx, name, surge); {
	case apierrors.IsNotFound(err):
	case err != nil:
		return outcome{}, fmt.Errorf("reading Surge %s: %w", name, err)
	case surge.Status.Phase == v1alpha1.SurgeFailed || surge.Status.Phase == v1alpha1.SurgeUndoing:
		// The Surge controller deletes a failed Surge some minutes after its deadline, and the next check then creates
		// another.
		return cannotMove(true, "%s", surge.Status.Message), nil
	default:
		t.beginSurge(k, e, owner.UID, true)
		return moving(beingMoved), nil
	}

	if !t.beginSurge(k, e, owner.UID, false) {
		return moving(beingMoved), nil
	}
	if obstacle := t.dryRunSuccessor(ctx, pod, owner, groups); obstacle != "" {
		return cannotMove(true, "%s", obstacle), nil
	}
	// Evict a pod that has no node yet. It serves no traffic, and must not start without its groups.
	if pod.Spec.NodeName == "" && pod.Status.Phase == corev1.PodPending && t.evictUnchanged(ctx, pod) == nil {
		return moving("It has no node yet, so Berth has evicted it"), nil
	}
	err := t.config.Live.Create(ctx, &v1alpha1.Surge{
		ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name},
		Spec: v1alpha1.SurgeSpec{
			Pod: v1alpha1.SurgedPod{Name: pod.Name, UID: pod.UID}, Requester: Requester, Deadline: metav1.NewTime(time.Now().Add(surgeTimeout)),
		},
	})
	if client.IgnoreAlreadyExists(err) != nil {
		return cannotMove(true, "its Surge cannot be created: %v", err), nil
	}
	return moving(beingMoved), nil
}

func surgeKey(pod *corev1.Pod) client.ObjectKey {
	return client.ObjectKey{Namespace: pod.Namespace, Name: "security-groups-" + string(pod.UID)}
}

func (t *Tracker) evictUnchanged(ctx context.Context, pod *corev1.Pod) error {
	return t.config.Live.SubResource("eviction").Create(ctx, pod, &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion},
	}})
}

// withdraw deletes the Surge of a pod that is no longer to be moved. Its ReplicaSet then drops the stand-in.
func (t *Tracker) withdraw(ctx context.Context, e *entry, pod *corev1.Pod) error {
	t.mu.Lock()
	mayHaveSurge := e.owner != ""
	t.mu.Unlock()
	if !mayHaveSurge {
		return nil
	}
	name := surgeKey(pod)
	if err := t.config.Live.Delete(ctx, &v1alpha1.Surge{ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name}}); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting Surge %s: %w", name, err)
	}
	return nil
}

// dryRunSuccessor returns why a new pod from the same ReplicaSet would not get the groups either, or "" if it would.
// Without this check, Berth would replace the same pods for ever if its webhook were never called.
func (t *Tracker) dryRunSuccessor(ctx context.Context, pod *corev1.Pod, owner *metav1.OwnerReference, groups []string) (obstacle string) {
	var set appsv1.ReplicaSet
	if err := t.config.Live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name}, &set); err != nil {
		return fmt.Sprintf("its ReplicaSet cannot be read: %v", err)
	}
	template := set.Spec.Template
	// A fixed name keeps the text of a refusal the same on each try, so the warning is not repeated. The owner is set
	// because some admission rules refuse pods that have none.
	next := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: "after-" + string(pod.UID), OwnerReferences: []metav1.OwnerReference{*owner},
			Labels: template.Labels, Annotations: template.Annotations,
		},
		Spec: template.Spec,
	}
	if err := t.config.Live.Create(ctx, next, client.DryRunAll); err != nil {
		return fmt.Sprintf("a new pod would be refused: %v", err)
	}
	selection, err := t.config.Policies.MatchLive(ctx, next)
	switch {
	case err != nil:
		return fmt.Sprintf("the groups of a new pod cannot be told: %v", err)
	case !slices.Equal(selection.Groups, groups):
		return "its ReplicaSet's template has other labels, and a new pod would get other groups"
	case Missing(next, groups).Exists():
		return "a new pod would be admitted without them too, because Berth's webhook did not change it"
	}
	return ""
}
