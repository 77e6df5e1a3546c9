package karpenter

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-k8s/berth/internal/kube/nodes"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

const (
	apiVersion = "karpenter.sh/v1"
	claimKind  = "NodeClaim"
	poolKind   = "NodePool"
)

// berthKey reports whether a label or taint is one that Berth puts on nodes. Those describe what is happening
// to the old node, and would mark the new one as leaving too.
func berthKey(key string) bool { return strings.HasPrefix(key, "berth.dev/") }

// poolHashAnnotations are copied from the pool to a new claim. Karpenter treats
// a claim whose hash differs from its pool's as drifted.
var poolHashAnnotations = []string{"karpenter.sh/nodepool-hash", "karpenter.sh/nodepool-hash-version"}

// reservedLabel matches the labels that are not copied from a claim that has no pool, since they describe its instance.
var reservedLabel = regexp.MustCompile(`^([^/]*\.)?(kubernetes\.io|k8s\.io|k8s\.aws|karpenter\.sh)/`)

// object is the part of a NodeClaim or NodePool that Berth reads.
type object struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		claimSpec
		Replicas   *int64 `json:"replicas"`
		Disruption struct {
			Budgets []budget `json:"budgets"`
		} `json:"disruption"`
		Template struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     claimSpec         `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
	Status struct {
		ProviderID string             `json:"providerID"`
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`

	// whole is the complete object. A new claim is copied from it, so that the
	// fields of a newer Karpenter carry over.
	whole *unstructured.Unstructured
}

// claimSpec is the part of a NodeClaim's spec, or of a NodePool's template,
// that Berth reads.
type claimSpec struct {
	Requirements  requirements   `json:"requirements"`
	Taints        []corev1.Taint `json:"taints"`
	StartupTaints []corev1.Taint `json:"startupTaints"`
	ExpireAfter   string         `json:"expireAfter"`
	NodeClassRef  struct {
		Group string `json:"group"`
		Kind  string `json:"kind"`
		Name  string `json:"name"`
	} `json:"nodeClassRef"`
}

func parse(whole *unstructured.Unstructured) (*object, error) {
	data, err := whole.MarshalJSON()
	parsed := &object{whole: whole}
	if err == nil {
		err = json.Unmarshal(data, parsed)
	}
	if err != nil {
		return nil, fmt.Errorf("decoding %s %s: %w", whole.GetKind(), whole.GetName(), err)
	}
	return parsed, nil
}

func reference(kind, name string) *unstructured.Unstructured {
	untyped := &unstructured.Unstructured{}
	untyped.SetAPIVersion(apiVersion)
	untyped.SetKind(kind)
	untyped.SetName(name)
	return untyped
}

// ClaimName returns the name of the NodeClaim that a token launches. It must never change: a new version
// of Berth that looked for another name would launch a second time.
func ClaimName(pool, token string) string {
	sum := sha256.Sum256([]byte(token))
	return fmt.Sprintf("%s-%x", strings.TrimRight(fmt.Sprintf("%.50s", cmp.Or(pool, "berth")), ".-"), sum[:5])
}

// shieldedByOwner reports whether the new claim would be marked do-not-disrupt even without Berth.
func shieldedByOwner(old, pool *object) bool {
	if pool != nil {
		return pods.IsTrue(pool.Spec.Template.Metadata.Annotations[pods.KarpenterDoNotDisrupt])
	}
	return old != nil && pods.IsTrue(old.Annotations[pods.KarpenterDoNotDisrupt])
}

// fixedLabels returns the labels that a new claim gets from its pool, or from
// the old claim if there is no pool.
func fixedLabels(old, pool *object) map[string]string {
	labels, class := map[string]string{}, old.Spec.NodeClassRef
	if pool == nil {
		maps.Copy(labels, old.Labels)
		maps.DeleteFunc(labels, func(key, _ string) bool {
			return reservedLabel.MatchString(key) || wellKnownLabel.MatchString(key) || berthKey(key)
		})
	} else {
		maps.Copy(labels, pool.Spec.Template.Metadata.Labels)
		labels[nodes.NodePoolLabel], class = pool.Name, pool.Spec.Template.Spec.NodeClassRef
	}
	if class.Name != "" {
		labels[class.Group+"/"+strings.ToLower(class.Kind)] = class.Name
	}
	return labels
}

// newClaim makes a claim as Karpenter would from the pool's present template, or from the old claim if there is no pool.
func newClaim(name string, old, pool *object, where placement, held []*corev1.Pod) (*unstructured.Unstructured, error) {
	claim := reference(claimKind, name)
	annotations := map[string]string{}
	spec, _, err := unstructured.NestedMap(old.whole.Object, "spec")
	if pool == nil {
		dropBerthKeys(spec)
	} else {
		spec, _, err = unstructured.NestedMap(pool.whole.Object, "spec", "template", "spec")
		maps.Copy(annotations, pool.Spec.Template.Metadata.Annotations)
		for _, key := range poolHashAnnotations {
			if value, ok := pool.Annotations[key]; ok {
				annotations[key] = value
			}
		}
		claim.SetOwnerReferences([]metav1.OwnerReference{{
			APIVersion: apiVersion, Kind: poolKind, Name: pool.Name, UID: pool.UID, BlockOwnerDeletion: new(true),
		}})
	}
	if err != nil || spec == nil {
		return nil, errors.Join(errors.New("the NodePool or NodeClaim has no spec to copy"), err)
	}
	// Karpenter would consolidate the new node away while it is still empty.
	annotations[pods.KarpenterDoNotDisrupt] = "true"
	claim.SetLabels(where.labels)
	claim.SetAnnotations(annotations)

	entries, _, _ := unstructured.NestedSlice(spec, "requirements")
	for _, r := range where.added {
		entry, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&r)
		if err != nil {
			return nil, err
		}
		// Skip duplicates. A claim without a pool is copied at each replacement, so
		// its requirements would otherwise keep growing.
		if !slices.ContainsFunc(entries, func(other any) bool { return reflect.DeepEqual(other, entry) }) {
			entries = append(entries, entry)
		}
	}
	spec["requirements"] = entries
	spec["resources"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&corev1.ResourceRequirements{Requests: pods.Requests(held...)})
	claim.Object["spec"] = spec
	return claim, err
}

// dropBerthKeys takes Berth's labels and taints out of a spec that was copied from the old node's claim.
func dropBerthKeys(spec map[string]any) {
	for _, field := range []string{"requirements", "taints", "startupTaints"} {
		if entries, isList := spec[field].([]any); isList {
			spec[field] = slices.DeleteFunc(entries, func(entry any) bool {
				fields, _ := entry.(map[string]any)
				key, _ := fields["key"].(string)
				return berthKey(key)
			})
		}
	}
}
