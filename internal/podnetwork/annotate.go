package podnetwork

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
)

// writeAnnotation patches the pod with its pending annotation, if the ledger has one.
func (s *podServer) writeAnnotation(ctx context.Context, n *node.Node, pod *corev1.Pod) error {
	var (
		pending   ledger.PendingAnnotation
		isPending bool
	)
	n.Read(func() {
		// Skip a node that is no longer managed. If it becomes managed again, it reads its pods, and this runs again.
		if !n.Retiring() {
			pending, isPending = n.Provider.Ledger().PendingAnnotation(pod.UID)
		}
	})
	if !isPending {
		return nil
	}
	began, ref := time.Now(), drift.RefOf(pod).Object()
	written, err := s.annotate(ctx, pod, n.Resource.Name, pending.Value)
	if err != nil {
		n.Provider.Annotated(pending, began, err)
		s.network.events.Warn(ref, n.Resource.PatchFailedReason, cause.AnnotationRefused.Because("Will try again: %v", err))
		return err
	}
	// The pod has ended or has a different annotation. The watch will deliver that change, and the ledger is updated
	// then.
	if !written {
		return nil
	}
	n.Update(func() { n.Provider.Ledger().Annotated(pod.UID) })
	podWait.WithLabelValues(n.Resource.Name).Observe(time.Since(pending.Arrived).Seconds())
	// Events go out after the patch, so as not to compete with it.
	n.Provider.Annotated(pending, began, nil)
	s.network.events.Normal(ref, events.Allocated, "Allocated "+pending.Value+" to the pod")
	s.network.config.Log.V(1).Info("Annotated a pod", "pod", client.ObjectKeyFromObject(pod), "uid", pod.UID, "value", pending.Value)
	return nil
}

// annotate sets an annotation on the pod with this UID, unless the pod already has that annotation. It reports whether
// the annotation now has this value.
func (s *podServer) annotate(ctx context.Context, pod *corev1.Pod, key, value string) (bool, error) {
	err := s.patchAbsent(ctx, pod, key, value)
	if err == nil || apierrors.IsNotFound(err) {
		return err == nil, nil
	}
	// Either one of the patch's tests failed, or the patch was applied and the reply was lost. Read the pod to find out
	// which.
	live := &corev1.Pod{}
	switch readErr := s.network.config.Live.Get(ctx, client.ObjectKeyFromObject(pod), live); {
	case apierrors.IsNotFound(readErr):
		return false, nil
	case readErr != nil:
		return false, err
	case live.UID != pod.UID || pods.Finished(live):
		return false, nil
	}
	if got, annotated := live.Annotations[key]; annotated {
		return got == value, nil
	}
	if (live.Annotations == nil) != (pod.Annotations == nil) {
		err = s.patchAbsent(ctx, live, key, value)
	}
	return err == nil, client.IgnoreNotFound(err)
}

// patchAbsent adds the annotation only if it is absent. It uses a JSON patch with tests, because a resourceVersion
// precondition would fail whenever the kubelet updated the status. A test for null passes on an absent path.
func (s *podServer) patchAbsent(ctx context.Context, pod *corev1.Pod, key, value string) error {
	path, add := "/metadata/annotations/"+strings.ReplaceAll(key, "/", "~1"), jsonOf(value)
	if pod.Annotations == nil {
		path, add = "/metadata/annotations", jsonOf(map[string]string{key: value})
	}
	patch := fmt.Sprintf(`[{"op":"test","path":"/metadata/uid","value":%s},{"op":"test","path":%[2]s,"value":null},{"op":"add","path":%[2]s,"value":%s}]`,
		jsonOf(string(pod.UID)), jsonOf(path), add)
	target := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
	if err := s.network.config.Client.Patch(ctx, target, client.RawPatch(types.JSONPatchType, []byte(patch))); err != nil {
		return fmt.Errorf("annotating the pod: %w", err)
	}
	return nil
}

func jsonOf[T string | map[string]string](value T) []byte {
	encoded, _ := json.Marshal(value) // Strings always encode.
	return encoded
}
