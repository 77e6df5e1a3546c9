package demo

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// rollWorkload updates a Workload to a new version, and prints each status that
// it passes through.
func (s *show) rollWorkload(ctx context.Context) error {
	const name, first, next = "agent", "1.0", "2.0"
	// Pods that were Ready at once would leave no steps to see.
	s.sandbox.SetPodStartTime(400 * time.Millisecond)
	defer s.sandbox.SetPodStartTime(0)

	watcher, err := s.sandbox.Client.Watch(ctx, &v1alpha1.WorkloadList{}, client.InNamespace(namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	if err != nil {
		return fmt.Errorf("watch Workloads: %w", err)
	}
	defer watcher.Stop()
	w := &v1alpha1.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: v1alpha1.WorkloadSpec{
			Version:         first,
			MinReadySeconds: new(int32(0)),
			NodeSelector:    map[string]string{corev1.LabelOSStable: string(corev1.Linux)},
			Template:        corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: name, Image: name + ":" + first}}}},
		},
	}
	s.say("   A Workload runs one pod on each Linux node. It goes from version %s to %s.\n", first, next)
	if err := s.sandbox.Client.Create(ctx, w); err != nil {
		return err
	}
	before, err := statusesUntil(ctx, watcher, first)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"spec":{"version":%q,"template":{"spec":{"containers":[{"name":%q,"image":%q}]}}}}`, next, name, name+":"+next)
	if err := s.sandbox.Client.Patch(ctx, w, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return err
	}
	after, err := statusesUntil(ctx, watcher, next)
	if err != nil {
		return err
	}

	rows := [][]string{{"UPDATED", "AVAILABLE", "PROGRESSING", "DEGRADED", "READY", "VERSION"}}
	for _, status := range slices.Concat(before[len(before)-1:], after) {
		condition := func(kind string) metav1.Condition {
			if c := meta.FindStatusCondition(status.Conditions, kind); c != nil {
				return *c
			}
			return metav1.Condition{Status: metav1.ConditionUnknown}
		}
		progressing := condition(v1alpha1.ConditionDeploymentProgressing)
		rows = append(rows, []string{
			fmt.Sprintf("%d/%d", status.UpdatedReplicas, status.Replicas), string(condition(v1alpha1.ConditionDeploymentAvailable).Status),
			fmt.Sprintf("%s (%s)", progressing.Status, progressing.Reason), string(condition(v1alpha1.ConditionDeploymentDegraded).Status),
			string(condition(v1alpha1.ConditionWorkloadReady).Status), status.Version,
		})
	}
	s.table(slices.CompactFunc(rows, slices.Equal))
	return nil
}

// statusesUntil returns each status that the watch shows, up to the first that is Ready at a version.
func statusesUntil(ctx context.Context, watcher watch.Interface, version string) ([]v1alpha1.WorkloadStatus, error) {
	var seen []v1alpha1.WorkloadStatus
	for event := range watcher.ResultChan() {
		w, ok := event.Object.(*v1alpha1.Workload)
		if !ok {
			break
		}
		seen = append(seen, w.Status)
		if w.Status.Version == version && meta.IsStatusConditionTrue(w.Status.Conditions, v1alpha1.ConditionWorkloadReady) {
			return seen, nil
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("wait for version %s: %w", version, err)
	}
	return nil, fmt.Errorf("the watch ended before version %s had rolled out", version)
}
