package kubelet

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
)

// sandboxSetUp stands for the time that a runtime takes to get as far as the
// CNI. A pod that has its annotation by then is never reported as failing.
const sandboxSetUp = 500 * time.Millisecond

// networkWait records since when a pod's network setup has been failing, and
// the last reason that was reported in an event.
type networkWait struct {
	since    time.Time
	reported string
}

// FinishPod ends a pod's containers, leaving it Succeeded or Failed.
func (f *Fleet) FinishPod(ctx context.Context, namespace, name string, phase corev1.PodPhase) error {
	if !terminal(phase) {
		return fmt.Errorf("finish pod %s/%s: the phase must be Succeeded or Failed, not %q", namespace, name, phase)
	}
	pods := f.options.Client.CoreV1().Pods(namespace)
	err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		switch {
		case err != nil:
			return err
		case pod.Spec.NodeName == "":
			return errors.New("it is not on a node")
		case terminal(pod.Status.Phase):
			return fmt.Errorf("it has already %s", pod.Status.Phase)
		}
		return f.report(ctx, pod, finishedStatus(pod, phase))
	})
	if err != nil {
		return fmt.Errorf("finish pod %s/%s: %w", namespace, name, err)
	}
	return nil
}

func (f *Fleet) syncPod(ctx context.Context, key string) error {
	pod, exists := lookUp[*corev1.Pod](f.options.Pods, key)
	if !exists {
		return nil
	}
	node, joined := f.member(pod.Spec.NodeName)
	switch {
	case !joined:
		return nil
	case !node.ready:
		return f.report(ctx, pod, unreachableStatus(pod))
	case terminal(pod.Status.Phase):
		return f.removeIfDeleted(ctx, pod)
	case pod.Status.Phase == corev1.PodRunning || pod.Status.PodIP != "":
		return f.runContainers(ctx, pod, pod.Status)
	case pod.DeletionTimestamp != nil:
		return f.report(ctx, pod, finishedStatus(pod, corev1.PodFailed))
	}

	ip, err := f.setUpNetwork(node, pod)
	if err != nil {
		return f.holdPod(ctx, node.Node, pod, err)
	}
	f.stopWaiting(pod.UID)
	return f.runContainers(ctx, pod, networkedStatus(pod, node.IP, ip))
}

// holdPod keeps a pod in ContainerCreating because its network cannot be set
// up. It records a FailedCreatePodSandBox event whenever the cause changes.
func (f *Fleet) holdPod(ctx context.Context, node Node, pod *corev1.Pod, cause error) error {
	f.mu.Lock()
	last, seen := f.waiting[pod.UID]
	if !seen {
		last.since = time.Now()
		f.waiting[pod.UID] = last
	}
	f.mu.Unlock()

	again := task{podTask, cache.MetaObjectToName(pod).String()}
	waited := time.Since(last.since)
	if waited < sandboxSetUp {
		f.queue.AddAfter(again, sandboxSetUp-waited)
		return nil
	}
	if !errors.Is(cause, errNoAnnotation) {
		// The annotation may become valid through a change in EC2, which causes no
		// pod event, so poll.
		f.queue.AddAfter(again, min(waited, 10*time.Second))
	}
	if last.reported != cause.Error() {
		if err := f.warn(ctx, node, pod, cause); err != nil {
			return err
		}
		last.reported = cause.Error()
		f.mu.Lock()
		if _, still := f.waiting[pod.UID]; still {
			f.waiting[pod.UID] = last
		}
		f.mu.Unlock()
	}
	if pod.Status.StartTime != nil {
		return nil
	}
	return f.report(ctx, pod, creatingStatus(pod, node.IP))
}

func (f *Fleet) stopWaiting(uid types.UID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.waiting, uid)
}

func (f *Fleet) warn(ctx context.Context, node Node, pod *corev1.Pod, cause error) error {
	now := metav1.Now()
	_, err := f.options.Client.CoreV1().Events(pod.Namespace).Create(ctx, &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: string(pod.UID) + "-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Type:           corev1.EventTypeWarning,
		Reason:         "FailedCreatePodSandBox",
		Message:        "Failed to create pod sandbox: " + cause.Error(),
		Source:         corev1.EventSource{Component: "kubelet", Host: node.Name},
		FirstTimestamp: now,
		LastTimestamp:  now,
		Count:          1,
	}, metav1.CreateOptions{})
	return err
}

// removeIfDeleted completes the deletion of a terminating pod. Call it only
// after the API server has recorded the pod's terminal phase.
func (f *Fleet) removeIfDeleted(ctx context.Context, pod *corev1.Pod) error {
	if grace := pod.DeletionGracePeriodSeconds; pod.DeletionTimestamp == nil || grace != nil && *grace == 0 {
		return nil // With no grace period left, only a finalizer holds it.
	}
	return f.options.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)),
		Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
	})
}

// report writes a pod's status, if it has changed.
func (f *Fleet) report(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus) error {
	if equality.Semantic.DeepEqual(status, pod.Status) {
		return nil
	}
	pod = pod.DeepCopy()
	pod.Status = status
	_, err := f.options.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}
