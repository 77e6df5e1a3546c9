package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berth "github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/test/internal/harness"
)

const (
	namespace = metav1.NamespaceDefault
	// steadyApp has no PodDisruptionBudget, and nothing but Berth removes its
	// pods. If it keeps all its replicas, that is because Berth started stand-ins
	// first.
	steadyApp, steadyReplicas = "steady", 2
	webApp, workloadName      = "web", "agent"
)

// build gives access to the harness's object builders, which need no running
// test.
var build = &harness.Cluster{Namespace: namespace}

// needing puts a pod on an OS and makes it request its branch ENI or Windows
// address itself. The webhook would usually add the request, but it fails open
// while a replica is down.
func needing(os corev1.OSName) harness.PodOption {
	return func(pod *corev1.Pod) {
		harness.Selecting(corev1.LabelOSStable, string(os))(pod)
		if os == corev1.Windows {
			harness.Requesting(sandbox.WindowsAddress)(pod)
		} else {
			harness.Requesting(sandbox.PodENI)(pod)
		}
	}
}

func budget(app string, minAvailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: app},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: harness.Selector(app), MinAvailable: new(intstr.FromInt32(minAvailable))},
	}
}

func workload() *berth.Workload {
	return &berth.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: workloadName},
		Spec: berth.WorkloadSpec{
			MinReadySeconds: new(int32(1)),
			Version:         "0", NodeSelector: map[string]string{corev1.LabelOSStable: string(corev1.Linux)},
			Template: build.Deployment(workloadName, 0).Spec.Template,
		},
	}
}

// deploy creates the policies and apps that last for the whole run, and waits
// until they are up.
func (s *soak) deploy(ctx context.Context) error {
	groups, linux := s.VPC.Groups, needing(corev1.Linux)
	// A short expiry makes spare ENIs be created and deleted during the run.
	err := s.Configure(ctx, map[string]string{"warm-branch-eni-target": "1", "warm-branch-eni-expiry": "30s"})
	for _, object := range []client.Object{
		build.Policy(webApp, groups[0]), build.Policy("db", groups[1], groups[2]), build.Policy(steadyApp, groups[0]),
		build.Policy("batch", groups[4]), build.Policy("report", groups[3], groups[4]),
		build.Deployment(webApp, 3, linux), budget(webApp, 2),
		build.Deployment("db", 1, linux), budget("db", 1),
		build.Deployment("queue", 2, linux, harness.Annotated(berth.SurgeAnnotation, "false")), budget("queue", 1),
		build.Deployment("iis", 2, needing(corev1.Windows)), budget("iis", 2),
		build.Deployment(steadyApp, steadyReplicas, linux),
		workload(),
	} {
		err = errors.Join(err, s.Client.Create(ctx, object))
	}
	if err != nil {
		return fmt.Errorf("create the apps: %w", err)
	}
	return s.await(ctx, "the apps are up", func() error { return s.appsAreUp(ctx) })
}

// changeApps rolls out the Workload, and rolls out or scales a Deployment, in turn.
func (s *soak) changeApps(ctx context.Context) error {
	random, pace := newRandom(s.seed, "apps"), s.scaled(10*time.Second, 40*time.Second)
	for turn := 1; ; turn++ {
		var object client.Object = workload()
		patch := fmt.Sprintf(`{"spec":{"version":"%d"}}`, turn)
		if turn%2 == 0 {
			object, patch = build.Deployment(webApp, 0), oneOf(random,
				fmt.Sprintf(`{"spec":{"replicas":%d}}`, 3+random.IntN(3)),
				fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{"turn":"%d"}}}}}`, turn))
		}
		s.say("%s gets %s", object.GetName(), patch)
		if err := s.Client.Patch(ctx, object, harness.MergePatch(patch)); err != nil {
			return fmt.Errorf("change %s: %w", object.GetName(), err)
		}
		if w, ok := object.(*berth.Workload); ok {
			err := s.await(ctx, "the Workload has rolled out", func() error {
				return errors.Join(s.Client.Get(ctx, client.ObjectKeyFromObject(w), w), harness.That(w.Status.Version == w.Spec.Version, "its status is %+v", w.Status))
			})
			if err != nil {
				return err
			}
			s.tally.add(workloadRollouts, 1)
		}
		if !s.rest(ctx, between(random, pace/2, pace)) {
			return nil
		}
	}
}

// appsAreUp checks that each Deployment has its pods and no more, and the Workload one on each Linux node.
func (s *soak) appsAreUp(ctx context.Context) error {
	var (
		deployments appsv1.DeploymentList
		nodes       corev1.NodeList
		pods        corev1.PodList
		w           = workload()
	)
	err := errors.Join(
		s.Client.List(ctx, &deployments), s.Client.Get(ctx, client.ObjectKeyFromObject(w), w),
		s.Client.List(ctx, &nodes, client.MatchingLabels(w.Spec.NodeSelector)),
		s.Client.List(ctx, &pods, client.MatchingLabels{berth.WorkloadLabel: workloadName}))
	if err != nil {
		return err
	}
	for _, d := range deployments.Items {
		got, want := d.Status, *d.Spec.Replicas
		whole := got.ObservedGeneration == d.Generation && got.Replicas == want && got.UpdatedReplicas == want && got.AvailableReplicas == want
		err = errors.Join(err, harness.That(whole, "Deployment %s has %d pods, %d updated and %d available, of %d", d.Name, got.Replicas, got.UpdatedReplicas, got.AvailableReplicas, want))
	}
	have, want := map[string]int{}, map[string]int{}
	for _, pod := range pods.Items {
		have[pod.Spec.NodeName]++
	}
	for _, node := range nodes.Items {
		want[node.Name] = 1
	}
	ready := w.Status.Version == w.Spec.Version && meta.IsStatusConditionTrue(w.Status.Conditions, berth.ConditionWorkloadReady)
	return errors.Join(err, harness.Equal(have, want), harness.That(ready, "the Workload's status is %+v", w.Status))
}
