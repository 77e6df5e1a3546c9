package workloads_test

import (
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/test/internal/harness"
)

func drift(c *harness.Cluster) {
	nodes := addNodes(c, 2)
	w := start(c, nodes)
	want := deploymentOf(w)
	c.Must(c.Get(want))
	restored := func() error {
		d := deploymentOf(w)
		return errors.Join(c.Get(d), harness.Equal(d.Spec, want.Spec), harness.Equal(d.Labels, want.Labels))
	}
	for _, edit := range []string{
		`{"spec":{"replicas":1}}`,
		`{"spec":{"paused":true,"minReadySeconds":60}}`,
		`{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"other"}],"hostname":"added"}}}}`,
		`{"metadata":{"labels":null}}`,
	} {
		c.Patch(deploymentOf(w), edit)
		c.Eventually(edit+" is undone", restored)
	}
	settled(c, w, nodes...)
	reported(c, w, "EditUndone")
	c.Delete(want)
	c.Eventually("the Deployment is made again", restored)
	settled(c, w, nodes...)
}

func restart(c *harness.Cluster) {
	nodes := addNodes(c, 3)
	w := start(c, nodes)
	before := settled(c, w, nodes...)
	always(c, "every node is served", served(3))
	// This is the patch that kubectl sends.
	c.Patch(deploymentOf(w), `{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"2026-01-02T03:04:05+01:00"}}}}}`)
	reported(c, w, "Restarted")
	reported(c, w, "RolloutFinished")
	for name, pod := range settled(c, w, nodes...) {
		c.Expect(name, harness.That(pod != before[name], "its pod was not replaced"))
	}
	c.Must(harness.Equal(eventsOf(c, w, "EditUndone"), nil))
}

func adoption(c *harness.Cluster) {
	nodes := addNodes(c, 2)
	w := start(c, nodes)
	before := settled(c, w, nodes...)
	c.Must(c.Client.Delete(c.Context(), w, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	c.WaitGone(w)
	w = start(c, nodes)
	c.Must(harness.Equal(settled(c, w, nodes...), before))
	reported(c, w, "Adopted")
	c.Delete(w)
	c.WaitGone(deploymentOf(w))
}

func managementStates(c *harness.Cluster) {
	nodes := addNodes(c, 2)
	w, d := start(c, nodes), deploymentOf(build(c))
	c.Must(harness.Equal(w.Spec.ManagementState, v1alpha1.Managed))
	become := func(state string) { c.Patch(w, `{"spec":{"managementState":"`+state+`"}}`) }

	become("Unmanaged")
	await(c, w, "Ready", "Unknown Unmanaged")
	c.Must(harness.Equal(len(w.Status.Conditions), 1))
	c.Patch(d, `{"spec":{"minReadySeconds":0,"template":{"spec":{"containers":[{"name":"main","image":"debug"}]}}}}`)
	images := func(want string) func() error {
		return func() error {
			var got string
			for _, pod := range c.Pods(agent) {
				got += pod.Spec.Containers[0].Image + " "
			}
			return harness.Equal(got, strings.Repeat(want+" ", 2))
		}
	}
	c.Eventually("the edit rolls out", images("debug"))

	become("Managed")
	c.Eventually("the edit is rolled back", images(agent))
	settled(c, w, nodes...)

	bystander := c.AddPod("bystander", harness.Selecting(pool, c.Namespace))
	become("Removed")
	await(c, w, "Ready", "False Removed")
	c.WaitGone(d)
	c.Eventually("the pods go", func() error { return harness.Equal(len(c.Pods(agent)), 0) })
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}}
	c.Must(errors.Join(c.Get(bystander), c.Get(namespace), harness.Equal(namespace.Status.Phase, corev1.NamespaceActive), harness.Equal(w.Status.Version, "")))

	become("Managed")
	settled(c, w, nodes...)
	c.Delete(w)
	c.WaitGone(d)
}

func needing(name string) harness.PodOption {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = []corev1.Volume{{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}}}
		p.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{
			{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}},
			{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "extra"}, Optional: new(true)}},
		}
	}
}

func missingReferences(c *harness.Cluster) {
	nodes := addNodes(c, 2)
	w, named := build(c, needing("one")), metav1.ObjectMeta{Namespace: c.Namespace, Name: "one"}
	c.Create(w)
	await(c, w, "Ready", "False PreconditionNotFulfilled", "ConfigMap one is missing; Secret one is missing")
	c.Create(&corev1.ConfigMap{ObjectMeta: named})
	await(c, w, "WorkloadDegraded", "True PreconditionNotFulfilled", "fulfilled: Secret one is missing")
	c.WaitGone(deploymentOf(w))
	c.Create(&corev1.Secret{ObjectMeta: named})
	pods := settled(c, w, nodes...)

	release(c, w, "2", needing("two"))
	await(c, w, "Ready", "False PreconditionNotFulfilled", "Secret two is missing")
	cordon(c, nodes[0], true)
	evict(c, pods[nodes[0]])
	c.Eventually("the old version still follows the nodes", func() error {
		left := c.Pods(agent)
		return errors.Join(c.Get(w), harness.Equal(w.Status.Replicas, 1), harness.That(len(left) == 1 && left[0].Name == pods[nodes[1]], "%d pods are left", len(left)))
	})
}

func foreignDeployment(c *harness.Cluster) {
	nodes := addNodes(c, 1)
	foreign, w := c.Deployment(agent, 0), build(c)
	foreign.Labels = map[string]string{v1alpha1.WorkloadLabel: agent}
	c.Create(foreign, w)
	spec := foreign.Spec.DeepCopy()
	await(c, w, "WorkloadDegraded", "True SyncError", "does not belong to this Workload")
	c.Patch(w, `{"spec":{"managementState":"Removed"}}`)
	await(c, w, "Ready", "False Removed")
	c.Must(c.Get(foreign))
	c.Must(errors.Join(harness.Equal(&foreign.Spec, spec), harness.Equal(foreign.OwnerReferences, nil)))

	c.Patch(w, `{"spec":{"managementState":"Managed"}}`)
	await(c, w, "DeploymentAvailable", "False NoDeployment")
	c.Delete(foreign)
	settled(c, w, nodes...)
}

func badSpecs(c *harness.Cluster) {
	for complaint, spoil := range map[string]func(*v1alpha1.Workload){
		"at most 63 characters":   func(w *v1alpha1.Workload) { w.Name = strings.Repeat("a", 64) },
		"needs a container":       func(w *v1alpha1.Workload) { w.Spec.Template.Spec.Containers = []corev1.Container{} },
		"nodeName is not allowed": func(w *v1alpha1.Workload) { w.Spec.Template.Spec.NodeName = "a" },
		"Unsupported value":       func(w *v1alpha1.Workload) { w.Spec.ManagementState = "Paused" },
		"cannot both be 0": func(w *v1alpha1.Workload) {
			w.Spec.Rollout = v1alpha1.WorkloadRollout{MaxSurge: new(intstr.FromString("0%")), MaxUnavailable: new(intstr.FromInt32(0))}
		},
		"from 0% to 100%": func(w *v1alpha1.Workload) { w.Spec.Rollout.MaxSurge = new(intstr.FromString("101%")) },
		"must be above 0": func(w *v1alpha1.Workload) {
			w.Spec.Rollout.Canary = &v1alpha1.WorkloadCanary{Timeout: &v1alpha1.Duration{}}
		},
	} {
		w := build(c)
		spoil(w)
		err := c.Client.Create(c.T.Context(), w)
		c.Expect(complaint, harness.That(err != nil && strings.Contains(err.Error(), complaint), "creating it gives %v", err))
	}

	nodes := addNodes(c, 1)
	w := build(c, harness.Selecting(pool, "another"))
	w.Name = strings.Repeat("a", 63)
	c.Create(w)
	await(c, w, "Ready", "False SyncError", "contradicts")
	c.Patch(w, `{"spec":{"template":{"spec":{"nodeSelector":null,"restartPolicy":"Never"}}}}`)
	await(c, w, "Ready", "False SyncError", "restartPolicy")

	// The schema lets this through, and the Go type cannot hold it.
	untyped := &unstructured.Unstructured{}
	untyped.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Workload"))
	untyped.SetNamespace(w.Namespace)
	untyped.SetName(w.Name)
	c.Patch(untyped, `{"spec":{"template":{"spec":{"restartPolicy":null,"containers":[{"name":"main","image":"agent","livenessProbe":{"tcpSocket":{"port":99999999999}}}]}}}}`)
	c.Eventually("the status says so", func() error {
		c.Must(c.Get(untyped))
		text, err := untyped.MarshalJSON()
		return errors.Join(err, contains(string(text), "the template cannot be read"))
	})
	c.Must(c.Client.Patch(c.T.Context(), w, client.RawPatch(types.JSONPatchType, []byte(`[{"op":"remove","path":"/spec/template/spec/containers/0/livenessProbe"}]`))))
	settled(c, w, nodes...)
}

func contains(text, part string) error {
	return harness.That(strings.Contains(text, part), "%q is missing from %s", part, text)
}

func unchangedSpec(c *harness.Cluster) {
	nodes := addNodes(c, 2)
	w := start(c, nodes)
	pods, d := settled(c, w, nodes...), deploymentOf(w)
	c.Must(c.Get(d))
	// Kubernetes may still write the Deployment's status. Each write of Berth's raises the generation.
	before := fmt.Sprint(w.ResourceVersion, " ", d.Generation)

	c.Controller().Stop()
	probe := build(c, cpu("3"))
	probe.Name = "probe"
	c.Create(probe)
	restarted := c.StartController()
	await(c, probe, "Ready", "False NoNode")
	c.Patch(node(nodes[0]), `{"metadata":{"labels":{"unrelated":"yes"}}}`)
	c.Consistently("nothing is written", 2*time.Second, func() error {
		return errors.Join(c.Get(w), c.Get(d), harness.Equal(fmt.Sprint(w.ResourceVersion, " ", d.Generation), before))
	})
	c.Must(harness.Equal(settled(c, w, nodes...), pods))
	c.Must(harness.That(!strings.Contains(restarted.Log(), c.Namespace+"/"+agent), "the controller has acted on it"))
}
