package workloads

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/pkg/workload"
)

// Annotations of the Deployment's pod template.
const (
	// restartedAtAnnotation is what `kubectl rollout restart` sets.
	restartedAtAnnotation = "kubectl.kubernetes.io/restartedAt"
	// configAnnotation holds a digest of the ConfigMaps and Secrets, if the Workload rolls out when they change.
	configAnnotation = "berth.dev/config-hash"
	// excludesAnnotation lists the hashes of the earlier templates beside whose pods this one's must not run. It is empty if
	// they may. It records a choice that was made when the template was first applied; see [finishTemplate].
	excludesAnnotation = "berth.dev/excludes"
)

func selectorFor(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{v1alpha1.WorkloadLabel: name}}
}

func hashOf(t *corev1.PodTemplateSpec) string { return t.Labels[workload.TemplateHashLabel] }

// templateFor returns the pod template that a Workload asks for, labelled with a hash of everything whose change
// must replace the pods. The Deployment may be nil, and configDigest is "" unless the Workload follows its configuration.
func templateFor(w *v1alpha1.Workload, d *appsv1.Deployment, configDigest string) (*corev1.PodTemplateSpec, error) {
	spec := appsv1.DeploymentSpec{Selector: selectorFor(w.Name), Template: *w.Spec.Template.DeepCopy()}
	t := &spec.Template
	if labels.Conflicts(t.Spec.NodeSelector, w.Spec.NodeSelector) {
		return nil, fmt.Errorf("nodeSelector (%s) contradicts the template's (%s)", labels.Set(w.Spec.NodeSelector), labels.Set(t.Spec.NodeSelector))
	}
	t.Spec.NodeSelector = labels.Merge(t.Spec.NodeSelector, w.Spec.NodeSelector)
	t.Labels = labels.Merge(t.Labels, spec.Selector.MatchLabels)
	if w.Spec.Version != "" {
		metav1.SetMetaDataAnnotation(&t.ObjectMeta, v1alpha1.VersionAnnotation, w.Spec.Version)
	}
	if configDigest != "" {
		metav1.SetMetaDataAnnotation(&t.ObjectMeta, configAnnotation, configDigest)
	}
	if d != nil && restartedAfter(&d.Spec.Template, t) {
		metav1.SetMetaDataAnnotation(&t.ObjectMeta, restartedAtAnnotation, d.Spec.Template.Annotations[restartedAtAnnotation])
	}
	if err := workload.EnsureAtMostOnePodPerNode(&spec); err != nil {
		return nil, err
	}
	// A template that is edited by hand keeps its hash label. Limiting the term to one ReplicaSet
	// lets the right pods start beside the edited ones when Berth undoes the edit.
	terms := t.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	terms[len(terms)-1].MatchLabelKeys = []string{appsv1.DefaultDeploymentUniqueLabelKey}
	return t, nil
}

// restartedAfter reports whether template a has a later restart than b. A Workload's
// template may have that annotation too, with any text; one that is no time always wins.
func restartedAfter(a, b *corev1.PodTemplateSpec) bool {
	aTime, aErr := time.Parse(time.RFC3339, a.Annotations[restartedAtAnnotation])
	bTime, bErr := time.Parse(time.RFC3339, b.Annotations[restartedAtAnnotation])
	return aErr == nil && (b.Annotations[restartedAtAnnotation] == "" || bErr == nil && aTime.After(bTime))
}

// finishTemplate adds what steers the scheduler during a rollout, and cluster-autoscaler's annotation.
//
// None of that is part of the hash, and a change of it would restart the pods. So if pods with this hash are running,
// running is their template, and its choices are repeated: after an upgrade of Berth they may be to add nothing at all.
// Otherwise running is nil, and excluded lists the hashes of the templates beside whose pods the new ones must not start.
func finishTemplate(t, running *corev1.PodTemplateSpec, excluded []string) {
	list := strings.Join(excluded, ",")
	if running != nil {
		var finished bool
		if list, finished = running.Annotations[excludesAnnotation]; !finished {
			return
		}
	}
	metav1.SetMetaDataAnnotation(&t.ObjectMeta, excludesAnnotation, list)
	if !metav1.HasAnnotation(t.ObjectMeta, daemonSetPodAnnotation) {
		t.Annotations[daemonSetPodAnnotation] = "true"
	}

	// A node that has no pod of the Workload gets the next one, ahead of the nodes that still have an old pod.
	rules, name := t.Spec.Affinity.PodAntiAffinity, t.Labels[v1alpha1.WorkloadLabel]
	rules.PreferredDuringSchedulingIgnoredDuringExecution = append(rules.PreferredDuringSchedulingIgnoredDuringExecution, corev1.WeightedPodAffinityTerm{
		Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: selectorFor(name)},
	})
	if list != "" {
		earlier := selectorFor(name)
		earlier.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: workload.TemplateHashLabel, Operator: metav1.LabelSelectorOpIn, Values: strings.Split(list, ",")}}
		rules.RequiredDuringSchedulingIgnoredDuringExecution = append(rules.RequiredDuringSchedulingIgnoredDuringExecution,
			corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: earlier})
	}
}

// canShareNode reports whether a pod of the template next could start beside one of the template previous.
func canShareNode(next, previous *corev1.PodTemplateSpec) bool {
	_, portTaken := pods.HostPortConflict(pods.HostPorts(&next.Spec), pods.HostPorts(&previous.Spec))
	return !portTaken && !repels(next, previous) && !repels(previous, next)
}

// repels reports whether the pods of template a have a required anti-affinity to those of another ReplicaSet, with template b.
func repels(a, b *corev1.PodTemplateSpec) bool {
	if a.Spec.Affinity == nil || a.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	return slices.ContainsFunc(a.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		return err == nil && selector.Matches(labels.Set(b.Labels)) && !slices.Contains(term.MatchLabelKeys, appsv1.DefaultDeploymentUniqueLabelKey)
	})
}

// templateOf returns the Deployment's template from which a ReplicaSet was made.
func templateOf(set *appsv1.ReplicaSet) *corev1.PodTemplateSpec {
	t := set.Spec.Template.DeepCopy()
	delete(t.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	return t
}

// latestSet returns the ReplicaSet of the Deployment's template, or nil if Kubernetes has not created it yet.
// The ReplicaSets must be sorted oldest first, since Kubernetes takes the oldest of several that are equal.
func latestSet(d *appsv1.Deployment, sets []*appsv1.ReplicaSet) *appsv1.ReplicaSet {
	return find(sets, func(set *appsv1.ReplicaSet) bool {
		return hashOf(&set.Spec.Template) == hashOf(&d.Spec.Template) && equality.Semantic.DeepEqual(templateOf(set), &d.Spec.Template)
	})
}

// find returns the first item that matches, or nil.
func find[T any](items []*T, matches func(*T) bool) *T {
	if at := slices.IndexFunc(items, matches); at >= 0 {
		return items[at]
	}
	return nil
}
