package main

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func TestStaysShowTheFirstStandInAndWhatStillRan(t *testing.T) {
	log, began := &placementLog{placements: map[string]placement{}}, time.Now()
	at := func(second int) time.Time { return began.Add(time.Duration(second) * time.Second) }
	see := func(second int, name, node, original string, phase corev1.PodPhase) {
		pod := securedPod(name)
		pod.Spec.NodeName, pod.Annotations, pod.Status.Phase = node, map[string]string{standInFor: original}, phase
		log.observe(pod, false, at(second))
	}
	see(0, "a", "warned", "", corev1.PodRunning)
	see(0, "b", "warned", "", corev1.PodRunning)
	see(3, "for-b", "", "b", corev1.PodPending)
	see(4, "for-a", "other", "a", corev1.PodRunning)
	see(6, "a", "warned", "", corev1.PodFailed)

	if got := []int{log.runningAt("warned", at(5)), log.runningAt("warned", at(7))}; !slices.Equal(got, []int{2, 1}) {
		t.Errorf("%v pods ran before and after one ended", got)
	}
	if waits, err := log.firstStandIns(map[string]time.Time{"warned": at(1)}); err != nil || !slices.Equal(waits, []time.Duration{2 * time.Second}) {
		t.Errorf("the first stand-in took %v: %v", waits, err)
	}
	if _, err := log.firstStandIns(map[string]time.Time{"other": at(1)}); err == nil {
		t.Error("a node that got no stand-in went unnoticed")
	}
}
