package main

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/internal/sandbox"
)

const (
	namespace  = metav1.NamespaceDefault
	appLabel   = "app"
	securedApp = "secured"
	timedLabel = "timed"
)

// securedPod returns a pod that the testbed's SecurityGroupPolicy selects. The
// scheduler places it.
func securedPod(name string) *corev1.Pod { return timedPod(name, securedApp, corev1.Linux) }

func windowsPod(name string) *corev1.Pod { return timedPod(name, "windows", corev1.Windows) }

func timedPod(name, app string, os corev1.OSName) *corev1.Pod {
	// These are the constraints that the scheduler gives a Deployment's pods by default.
	spread := func(key string, skew int32) corev1.TopologySpreadConstraint {
		return corev1.TopologySpreadConstraint{
			TopologyKey: key, MaxSkew: skew, WhenUnsatisfiable: corev1.ScheduleAnyway,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{appLabel: app}},
		}
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{appLabel: app, timedLabel: "true"}},
		Spec: corev1.PodSpec{
			NodeSelector:              map[string]string{corev1.LabelOSStable: string(os)},
			TopologySpreadConstraints: []corev1.TopologySpreadConstraint{spread(corev1.LabelHostname, 3), spread(corev1.LabelTopologyZone, 5)},
			Containers: []corev1.Container{{
				Name: app, Image: app,
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
					corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
				}},
			}},
		},
	}
}

// admittedPod is a securedPod as the webhook leaves it, for when no controller runs.
func admittedPod(name string) *corev1.Pod {
	pod, one := securedPod(name), resource.MustParse("1")
	resources := &pod.Spec.Containers[0].Resources
	resources.Requests[sandbox.PodENI], resources.Limits = one, corev1.ResourceList{sandbox.PodENI: one}
	return pod
}

// series returns STEM-0, STEM-1 and so on.
func series(stem string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("%s-%d", stem, i)
	}
	return names
}

// spreadOver wraps build so that the pods with the given names are bound to the
// nodes in turn.
func spreadOver(nodes []sandbox.Node, names []string, build func(string) *corev1.Pod) func(string) *corev1.Pod {
	return func(name string) *corev1.Pod {
		pod := build(name)
		pod.Spec.NodeName = nodes[slices.Index(names, name)%len(nodes)].Name
		return pod
	}
}

// create creates pods that need a branch ENI or Windows address. The webhooks
// fail open, so it checks that each pod was really given the resource limit.
func (l *testbed) create(ctx context.Context, build func(name string) *corev1.Pod, names ...string) error {
	return inParallel(ctx, len(names), func(ctx context.Context, i int) error {
		pod, err := l.Clientset.CoreV1().Pods(namespace).Create(ctx, build(names[i]), metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("create pod %s: %w", names[i], err)
		}
		if len(pod.Spec.Containers[0].Resources.Limits) == 0 {
			return fmt.Errorf("the webhook gave pod %s no resource", pod.Name)
		}
		return nil
	})
}

func (l *testbed) delete(ctx context.Context, names ...string) error {
	return inParallel(ctx, len(names), func(ctx context.Context, i int) error {
		if err := l.Clientset.CoreV1().Pods(namespace).Delete(ctx, names[i], metav1.DeleteOptions{}); err != nil {
			return fmt.Errorf("delete pod %s: %w", names[i], err)
		}
		return nil
	})
}

// awaitRunning waits until the simulated CNI has accepted every pod's annotation.
func (l *testbed) awaitRunning(ctx context.Context, names ...string) (timings, error) {
	all := make(timings, len(names))
	for i, name := range names {
		err := l.await(ctx, "pod "+name+" to run", func() bool {
			all[i] = l.pods.timing(name)
			return !all[i].running.IsZero() && !all[i].served.IsZero()
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// serve is create and awaitRunning.
func (l *testbed) serve(ctx context.Context, build func(name string) *corev1.Pod, names ...string) (timings, error) {
	if err := l.create(ctx, build, names...); err != nil {
		return nil, err
	}
	return l.awaitRunning(ctx, names...)
}
