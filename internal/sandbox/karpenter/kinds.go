package karpenter

import (
	"embed"
	"encoding/json"
	"hash/fnv"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// CRDs holds minimal definitions of NodeClaim and NodePool, one a file.
//
//go:embed crds/*.yaml
var CRDs embed.FS

// GroupVersion is that of Karpenter's kinds.
var GroupVersion = schema.GroupVersion{Group: "karpenter.sh", Version: "v1"}

// Karpenter's names.
const (
	ClaimKind = "NodeClaim"
	PoolKind  = "NodePool"
	// DefaultPool is the pool that a sandbox starts with.
	DefaultPool = "default"
	// PoolLabel is also an instance's tag.
	PoolLabel = "karpenter.sh/nodepool"
	ClaimTag  = "karpenter.sh/nodeclaim"

	hashAnnotation        = "karpenter.sh/nodepool-hash"
	hashVersionAnnotation = "karpenter.sh/nodepool-hash-version"
	doNotDisrupt          = "karpenter.sh/do-not-disrupt"
	finalizer             = "karpenter.sh/termination"
	registeredLabel       = "karpenter.sh/registered"
	initializedLabel      = "karpenter.sh/initialized"
	classLabel            = "karpenter.k8s.aws/ec2nodeclass"

	launched    = "Launched"
	registered  = "Registered"
	initialized = "Initialized"
	ready       = "Ready"
	drifted     = "Drifted"
	// disruptionReason is on a claim that Karpenter has chosen to disrupt.
	disruptionReason = "DisruptionReason"
)

// Unregistered returns the taint that a claim's kubelet must register with.
func Unregistered() corev1.Taint {
	return corev1.Taint{Key: "karpenter.sh/unregistered", Effect: corev1.TaintEffectNoExecute}
}

var disrupted = corev1.Taint{Key: "karpenter.sh/disrupted", Effect: corev1.TaintEffectNoSchedule}

// claim holds the fields of a NodeClaim that the simulated Karpenter reads.
type claim struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Requirements  requirements                `json:"requirements"`
		ExpireAfter   string                      `json:"expireAfter"`
		Taints        []corev1.Taint              `json:"taints"`
		StartupTaints []corev1.Taint              `json:"startupTaints"`
		Resources     corev1.ResourceRequirements `json:"resources"`
	} `json:"spec"`
	Status claimStatus `json:"status"`
}

// pool holds the fields of a NodePool that the simulated Karpenter reads.
type pool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Disruption struct {
			Budgets []budget `json:"budgets"`
		} `json:"disruption"`
		Template struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     struct {
				Requirements requirements   `json:"requirements"`
				Taints       []corev1.Taint `json:"taints"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`

	whole *unstructured.Unstructured
}

type claimStatus struct {
	ProviderID  string              `json:"providerID,omitempty"`
	NodeName    string              `json:"nodeName,omitempty"`
	Capacity    corev1.ResourceList `json:"capacity,omitempty"`
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	Conditions  []metav1.Condition  `json:"conditions,omitempty"`
}

// Object returns an object of one of Karpenter's kinds that has only a name.
func Object(kind, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(GroupVersion.WithKind(kind))
	object.SetName(name)
	return object
}

func requirement(key string, values ...any) any {
	return map[string]any{"key": key, "operator": "In", "values": values}
}

// NewPool returns a NodePool of Linux m5 instances.
func NewPool(name string) *unstructured.Unstructured {
	pool := Object(PoolKind, name)
	pool.Object["spec"] = map[string]any{"template": map[string]any{"spec": map[string]any{
		"nodeClassRef": map[string]any{"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
		"expireAfter":  "720h",
		"requirements": []any{
			requirement(corev1.LabelOSStable, "linux"),
			requirement(corev1.LabelInstanceTypeStable, "m5.large", "m5.xlarge", "m5.2xlarge"),
		},
	}}}
	pool.SetAnnotations(hashAnnotations(pool))
	return pool
}

// NewClaim returns the claim that Karpenter would make in a zone for a pool that exists.
func NewClaim(pool *unstructured.Unstructured, name, zone string) *unstructured.Unstructured {
	return newClaim(pool, name, map[string]string{corev1.LabelTopologyZone: zone})
}

// newClaim makes a claim for pods that select these labels.
func newClaim(from *unstructured.Unstructured, name string, selected map[string]string) *unstructured.Unstructured {
	// The API server has checked the pool's shape.
	parsed, _ := parse[pool](from)
	spec, _, _ := unstructured.NestedMap(from.Object, "spec", "template", "spec")
	entries, _, _ := unstructured.NestedSlice(spec, "requirements")
	class, _, _ := unstructured.NestedString(spec, "nodeClassRef", "name")
	for _, key := range slices.Sorted(maps.Keys(selected)) {
		entries = append(entries, requirement(key, selected[key]))
	}
	spec["requirements"] = append(entries, requirement(PoolLabel, from.GetName()))
	template := parsed.Spec.Template

	c := Object(ClaimKind, name)
	c.Object["spec"] = spec
	c.SetLabels(merged(template.Spec.Requirements.with(selected).customLabels(), template.Metadata.Labels,
		map[string]string{PoolLabel: from.GetName(), classLabel: class}))
	c.SetAnnotations(merged(template.Metadata.Annotations, hashAnnotations(from)))
	c.SetOwnerReferences([]metav1.OwnerReference{owner(PoolKind, from)})
	return c
}

func owner(kind string, object metav1.Object) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: GroupVersion.String(), Kind: kind, Name: object.GetName(), UID: object.GetUID(), BlockOwnerDeletion: new(true)}
}

// hashAnnotations returns the annotations by which Karpenter detects drift.
// Like Karpenter's hash, this one covers the pool's template except for its
// requirements, but the value differs from Karpenter's.
func hashAnnotations(pool *unstructured.Unstructured) map[string]string {
	template, _, _ := unstructured.NestedMap(pool.Object, "spec", "template")
	unstructured.RemoveNestedField(template, "spec", "requirements")
	hash := fnv.New64a()
	_ = json.NewEncoder(hash).Encode(template) // It came from JSON, and a hash takes any write.
	return map[string]string{hashAnnotation: strconv.FormatUint(hash.Sum64(), 10), hashVersionAnnotation: "v3"}
}

// merged returns a new map, in which later values win.
func merged(all ...map[string]string) map[string]string {
	result := map[string]string{}
	for _, m := range all {
		maps.Copy(result, m)
	}
	return result
}
