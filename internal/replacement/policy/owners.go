package policy

import (
	"context"
	"fmt"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// ownerTTL is how long a ReplicaSet's owners are cached. They seldom change,
// and stillEmpty reads them again before a node is retired.
const ownerTTL = 10 * time.Minute

// owners remembers, by UID, which ReplicaSets belong to a Workload. Reading the few that
// matter spares a policy from watching every ReplicaSet and Deployment in the cluster.
type owners map[types.UID]ownership

type ownership struct {
	ofWorkload bool
	readAt     time.Time
}

func (o owners) forgetOld(now time.Time) {
	maps.DeleteFunc(o, func(_ types.UID, known ownership) bool { return now.Sub(known.readAt) >= ownerTTL })
}

// ofWorkload reports whether the pod's ReplicaSet belongs to a Deployment that
// belongs to a Workload. The Workload label is no proof, since anybody can copy
// it to a template. It only selects the pods whose owners are worth reading.
func (o owners) ofWorkload(ctx context.Context, live client.Reader, pod *corev1.Pod, now time.Time) (bool, error) {
	ref := pods.OwnedBy(pod, "ReplicaSet")
	if ref == nil || pod.Labels[v1alpha1.WorkloadLabel] == "" {
		return false, nil
	}
	if known, found := o[ref.UID]; found {
		return known.ofWorkload, nil
	}
	var object metav1.Object = pod
	for _, kind := range []string{"ReplicaSet", "Deployment"} {
		owner, found, err := getController(ctx, live, object, kind)
		if err != nil {
			return false, fmt.Errorf("reading the %s of pod %s: %w", kind, pods.Name(pod), err)
		}
		if !found {
			o[ref.UID] = ownership{readAt: now}
			return false, nil
		}
		object = owner
	}
	top := metav1.GetControllerOfNoCopy(object)
	ofWorkload := top != nil && top.Kind == "Workload" && top.APIVersion == v1alpha1.GroupVersion.String()
	o[ref.UID] = ownership{ofWorkload: ofWorkload, readAt: now}
	return ofWorkload, nil
}

// getController reads the metadata of the object's controller, if that is of the given kind in the apps group and still exists.
func getController(ctx context.Context, live client.Reader, object metav1.Object, kind string) (owner *metav1.PartialObjectMetadata, found bool, err error) {
	ref := pods.OwnedBy(object, kind)
	// Nothing validates the name in an owner reference, and asking for an impossible one is an error.
	if ref == nil || !pods.IsName(ref.Name) {
		return nil, false, nil
	}
	owner = &metav1.PartialObjectMetadata{}
	owner.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind(kind))
	if err := live.Get(ctx, client.ObjectKey{Namespace: object.GetNamespace(), Name: ref.Name}, owner); err != nil {
		return nil, false, client.IgnoreNotFound(err)
	}
	return owner, owner.UID == ref.UID, nil
}
