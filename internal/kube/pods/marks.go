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

// Other autoscalers' marks.
const (
	KarpenterDoNotDisrupt = "karpenter.sh/do-not-disrupt"
	ScaleDownDisabled     = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	daemonSetPod          = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	safeToEvict           = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeToEvictVolumes    = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
)

// SurgedLabel is where an earlier Berth moved a pod's pod-template-hash, so that its ReplicaSet let go of it.
const SurgedLabel = "berth.dev/surged"

// DetachedFromReplicaSet reports whether an earlier Berth has taken a pod's pod-template-hash.
// The label alone proves nothing, since it may have been pasted into a template.
func DetachedFromReplicaSet(pod *corev1.Pod) bool {
	_, surged := pod.Labels[SurgedLabel]
	_, hashed := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	return surged && !hashed
}

// MarksAnnotation on a Node holds the Marks that Berth has put on it.
const MarksAnnotation = "berth.dev/marks"

// Marks lists what Berth has added to a Node. It is written in the same patch as the marks themselves.
type Marks struct {
	// Owner is the name of the NodeReplacement.
	Owner string `json:"owner"`
	// Annotations holds what each was before, or nil if it was absent.
	Annotations map[string]*string `json:"annotations,omitempty"`
	Labels      []string           `json:"labels,omitempty"`
	Taints      []string           `json:"taints,omitempty"`
	// Cordoned means that the node was schedulable before.
	Cordoned bool `json:"cordoned,omitempty"`
}

// AutoscalerOptOuts are the annotations that keep other autoscalers off a node.
var AutoscalerOptOuts = []string{ScaleDownDisabled, KarpenterDoNotDisrupt}

// MarksOn returns Berth's marks on a node. A record that cannot be read claims nothing,
// and none claims what Berth never adds: whatever it claims will be removed.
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

// KeptAnnotation on an old node holds a Kept.
const KeptAnnotation = "berth.dev/kept-replacement"

// Kept is a new node that a rollback left in service.
type Kept struct {
	Node       string `json:"node"`
	ProviderID string `json:"providerID"`
	NodeClaim  string `json:"nodeClaim,omitempty"`
}

// KeptFor returns the record of the node that was kept for an old one, or nil if there is none that can be read.
func KeptFor(old *corev1.Node) *Kept {
	var kept Kept
	if json.Unmarshal([]byte(old.Annotations[KeptAnnotation]), &kept) != nil ||
		!IsName(kept.Node) || kept.ProviderID == "" || kept.NodeClaim != "" && !IsName(kept.NodeClaim) {
		return nil
	}
	return &kept
}

// IsName reports whether an object could have this name. Looking up any other is an error that no retry ends.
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

// protects errs on the safe side: whoever wrote the key with an odd value meant to protect something.
func protects(annotations map[string]string, key string) bool {
	value, set := annotations[key]
	return set && !IsFalse(value)
}

// NodeMark returns the do-not-disrupt annotation that somebody other than Berth has put on the node, or "".
func NodeMark(node *corev1.Node) string {
	ours := MarksOn(node).Annotations
	for _, key := range []string{v1alpha1.DoNotDisruptAnnotation, KarpenterDoNotDisrupt, ScaleDownDisabled} {
		if _, added := ours[key]; !added && protects(node.Annotations, key) {
			return key
		}
	}
	return ""
}

// PodMark returns the do-not-disrupt annotation in force on a pod, or "". If it lapses by itself, until says when.
func PodMark(pod *corev1.Pod, now time.Time) (key string, until time.Time) {
	// Cluster-autoscaler's mark means nothing on a DaemonSet's pod, where charts set it freely.
	if IsFalse(pod.Annotations[safeToEvict]) && !BelongsToNode(pod) {
		return safeToEvict, time.Time{}
	}
	for _, candidate := range []string{v1alpha1.DoNotDisruptAnnotation, KarpenterDoNotDisrupt} {
		if !protects(pod.Annotations, candidate) {
			continue
		}
		// Only what Karpenter reads as a duration lapses. "1" is true, not a second.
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

// VolumeSafeToLose reports whether cluster-autoscaler's annotations on a pod say that a volume's contents may be lost.
func VolumeSafeToLose(pod *corev1.Pod, volume string) bool {
	named := strings.FieldsFunc(pod.Annotations[safeToEvictVolumes], func(r rune) bool { return r == ',' || r <= ' ' })
	return IsTrue(pod.Annotations[safeToEvict]) || slices.Contains(named, volume)
}
