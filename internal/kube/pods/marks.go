package pods

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/input"
)

// Annotations that Karpenter and cluster-autoscaler define.
const (
	KarpenterDoNotDisrupt = "karpenter.sh/do-not-disrupt"
	ScaleDownDisabled     = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	daemonSetPod          = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	safeToEvict           = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeToEvictVolumes    = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
)

// SurgedLabel is the label to which earlier versions of Berth moved a pod's
// pod-template-hash, so that its ReplicaSet would release the pod.
const SurgedLabel = "berth.dev/surged"

// DetachedFromReplicaSet reports whether an earlier version of Berth moved the
// pod's pod-template-hash to SurgedLabel. The hash must be missing too, since
// SurgedLabel alone may have been copied into a pod template.
func DetachedFromReplicaSet(pod *corev1.Pod) bool {
	_, surged := pod.Labels[SurgedLabel]
	_, hashed := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	return surged && !hashed
}

// MarksAnnotation on a Node holds the Marks that Berth has put on it.
const MarksAnnotation = "berth.dev/marks"

// Marks records the annotations, labels, taints and cordon that Berth has added
// to a Node, so that it later removes exactly those. The record is written in
// the same patch as the changes that it lists.
type Marks struct {
	// Owner is the name of the NodeReplacement.
	Owner string `json:"owner"`
	// Annotations maps each annotation that Berth set to its previous value, or
	// to nil if it had none.
	Annotations map[string]*string `json:"annotations,omitempty"`
	Labels      []string           `json:"labels,omitempty"`
	Taints      []string           `json:"taints,omitempty"`
	// Cordoned is true if Berth cordoned the node, which was schedulable before.
	Cordoned bool `json:"cordoned,omitempty"`
}

// AutoscalerOptOuts are the annotations that stop cluster-autoscaler and
// Karpenter from removing a node.
var AutoscalerOptOuts = []string{ScaleDownDisabled, KarpenterDoNotDisrupt}

// MarksOn returns the record of what Berth has added to a node. Everything in
// it will eventually be removed from the node, so it is not trusted blindly: an
// unreadable record counts as empty, and keys that Berth never adds are
// dropped.
func MarksOn(node *corev1.Node) Marks {
	var marks Marks
	if json.Unmarshal([]byte(node.Annotations[MarksAnnotation]), &marks) != nil || marks.Owner == "" {
		return Marks{}
	}
	maps.DeleteFunc(marks.Annotations, func(key string, _ *string) bool { return !slices.Contains(AutoscalerOptOuts, key) })
	marks.Labels = slices.DeleteFunc(marks.Labels, func(key string) bool { return key != corev1.LabelNodeExcludeBalancers && key != v1alpha1.LeavingLabel })
	marks.Taints = slices.DeleteFunc(marks.Taints, func(key string) bool { return !strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") })
	return marks
}

// KeptAnnotation holds a Kept as JSON. It is set on the node that was to be
// replaced.
const KeptAnnotation = "berth.dev/kept-replacement"

// Kept identifies a replacement node that was left in service when its
// NodeReplacement rolled back.
type Kept struct {
	Node       string `json:"node"`
	ProviderID string `json:"providerID"`
	NodeClaim  string `json:"nodeClaim,omitempty"`
}

// KeptFor returns the replacement node recorded in an old node's
// KeptAnnotation, or nil if the annotation is missing or invalid.
func KeptFor(old *corev1.Node) *Kept {
	var kept Kept
	if json.Unmarshal([]byte(old.Annotations[KeptAnnotation]), &kept) != nil ||
		!IsName(kept.Node) || kept.ProviderID == "" || kept.NodeClaim != "" && !IsName(kept.NodeClaim) {
		return nil
	}
	return &kept
}

// IsName reports whether name is a valid object name. Check it before a lookup,
// because a request for an invalid name fails however often it is retried.
func IsName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

// IsTrue reports whether an annotation's value is true, however it was typed.
func IsTrue(value string) bool {
	b, err := input.Bool(value)
	return err == nil && b
}

// IsFalse reports whether an annotation's value is false, however it was typed.
func IsFalse(value string) bool {
	b, err := input.Bool(value)
	return err == nil && !b
}

// protects reports whether a do-not-disrupt annotation is set to anything but
// false. An unrecognised value counts, since its author meant to protect
// something.
func protects(annotations map[string]string, key string) bool {
	value, set := annotations[key]
	return set && !IsFalse(value)
}

// NodeMark returns the key of a do-not-disrupt annotation that somebody other
// than Berth has put on the node, or "".
func NodeMark(node *corev1.Node) string {
	ours := MarksOn(node).Annotations
	for _, key := range []string{v1alpha1.DoNotDisruptAnnotation, KarpenterDoNotDisrupt, ScaleDownDisabled} {
		if _, added := ours[key]; !added && protects(node.Annotations, key) {
			return key
		}
	}
	return ""
}

// PodMark returns the key of the do-not-disrupt annotation that protects a pod
// now, or "". If the annotation's value is a duration, until is when the
// protection ends.
func PodMark(pod *corev1.Pod, now time.Time) (key string, until time.Time) {
	// cluster-autoscaler ignores safe-to-evict on DaemonSet and static pods, and
	// many charts set it there anyway.
	if IsFalse(pod.Annotations[safeToEvict]) && !BelongsToNode(pod) {
		return safeToEvict, time.Time{}
	}
	for _, candidate := range []string{v1alpha1.DoNotDisruptAnnotation, KarpenterDoNotDisrupt} {
		if !protects(pod.Annotations, candidate) {
			continue
		}
		// The protection expires only if Karpenter would read the value as a
		// duration. So "1" means true, not one second.
		lasts, err := time.ParseDuration(input.Clean(pod.Annotations[candidate]))
		if err != nil || lasts < 0 {
			return candidate, time.Time{}
		}
		started := now
		if pod.Status.StartTime != nil {
			started = pod.Status.StartTime.Time
		}
		if end := started.Add(lasts); end.After(now) && end.After(until) {
			key, until = candidate, end
		}
	}
	return key, until
}

// NodeMarks returns every key that NodeMark would, as each is removed in turn.
func NodeMarks(node *corev1.Node) []string {
	rest := *node
	rest.Annotations = maps.Clone(node.Annotations)
	return removeEach(rest.Annotations, func() string { return NodeMark(&rest) })
}

// PodMarks returns every key that PodMark would, as each is removed in turn.
func PodMarks(pod *corev1.Pod, now time.Time) []string {
	rest := *pod
	rest.Annotations = maps.Clone(pod.Annotations)
	return removeEach(rest.Annotations, func() string {
		key, _ := PodMark(&rest, now)
		return key
	})
}

func removeEach(annotations map[string]string, next func() string) (keys []string) {
	for key := next(); key != ""; key = next() {
		keys = append(keys, key)
		delete(annotations, key)
	}
	return keys
}

// NameMarks names annotations in a sentence, as in "the annotations a and b".
func NameMarks(keys []string) string {
	if len(keys) == 1 {
		return "the annotation " + keys[0]
	}
	return "the annotations " + strings.Join(keys, " and ")
}

// VolumeSafeToLose reports whether cluster-autoscaler's annotations on a pod say that a volume's contents may be lost.
func VolumeSafeToLose(pod *corev1.Pod, volume string) bool {
	named := strings.FieldsFunc(pod.Annotations[safeToEvictVolumes], func(r rune) bool { return r == ',' || r <= ' ' })
	return IsTrue(pod.Annotations[safeToEvict]) || slices.Contains(named, volume)
}
