package harness

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/sandbox"
)

// AppLabel is the label by which the builders' objects select each other.
const AppLabel = "app"

// PodOption changes a pod, or a workload's template.
type PodOption func(*corev1.Pod)

// On sets the pod's nodeName, which bypasses the scheduler.
func On(node sandbox.Node) PodOption { return func(p *corev1.Pod) { p.Spec.NodeName = node.Name } }

// ScheduledTo gives the pod a node selector that matches only this node, so
// that it still goes through the scheduler.
func ScheduledTo(node sandbox.Node) PodOption { return Selecting(corev1.LabelHostname, node.Name) }

// Selecting adds to the node selector.
func Selecting(key, value string) PodOption {
	return func(p *corev1.Pod) {
		if p.Spec.NodeSelector == nil {
			p.Spec.NodeSelector = map[string]string{}
		}
		p.Spec.NodeSelector[key] = value
	}
}

// Labelled sets a label.
func Labelled(key, value string) PodOption { return func(p *corev1.Pod) { p.Labels[key] = value } }

// Annotated sets an annotation.
func Annotated(key, value string) PodOption {
	return func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

// Requesting asks for one of an extended resource, as the mutating webhook would.
func Requesting(name corev1.ResourceName) PodOption {
	return func(p *corev1.Pod) {
		p.Spec.Containers[0].Resources.Limits = corev1.ResourceList{name: resource.MustParse("1")}
	}
}

// Pod builds a pod of an app, with a generated name.
func (c *Cluster) Pod(app string, options ...PodOption) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, GenerateName: app + "-", Labels: map[string]string{AppLabel: app}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: app}}},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

func (c *Cluster) template(app string, options []PodOption) corev1.PodTemplateSpec {
	pod := c.Pod(app, options...)
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(pod.Labels), Annotations: pod.Annotations}, Spec: pod.Spec}
}

func (c *Cluster) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: c.Namespace, Name: name}
}

// Selector selects an app's pods.
func Selector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{AppLabel: app}}
}

// Deployment builds a Deployment that is named after its app.
func (c *Cluster) Deployment(app string, replicas int32, options ...PodOption) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: c.named(app),
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: Selector(app), Template: c.template(app, options)},
	}
}

// Job builds a Job that is named after its app. Its pods run until Kubelets.FinishPod ends them.
func (c *Cluster) Job(app string, parallelism, completions int32, options ...PodOption) *batchv1.Job {
	template := c.template(app, options)
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return &batchv1.Job{ObjectMeta: c.named(app), Spec: batchv1.JobSpec{Parallelism: &parallelism, Completions: &completions, Template: template}}
}

// Policy builds a SecurityGroupPolicy that is named after the app that it selects.
func (c *Cluster) Policy(app string, groups ...string) *v1beta1.SecurityGroupPolicy {
	return &v1beta1.SecurityGroupPolicy{
		ObjectMeta: c.named(app),
		Spec:       v1beta1.SecurityGroupPolicySpec{PodSelector: Selector(app), SecurityGroups: v1beta1.SecurityGroups{GroupIDs: groups}},
	}
}
