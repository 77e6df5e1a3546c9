package sandbox

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/sandbox/invariants"
)

var groupID = regexp.MustCompile(`^sg-[0-9a-z]+$`)

// maxGroups is the highest quota of security groups on an ENI that AWS grants.
const maxGroups = 16

// groupRules holds everything that decides, at one moment, which security
// groups a branch ENI should have. It shares no code with the controller,
// because it is used to check the controller. Its maps are replaced and never
// changed in place, so a copy of the struct is a snapshot.
type groupRules struct {
	policies      map[string]*v1beta1.SecurityGroupPolicy // by namespace/name
	accountLabels map[string]map[string]string            // by namespace/name
	// These map a node's name to its ENIConfig, in order of precedence: the one
	// in the Node's label, the one in its CNINode's feature, and the default one
	// that its CNI uses without recording it anywhere.
	configByLabel, configByFeature, configByFallback map[string]string
	configGroups                                     map[string][]string
	primaryGroups                                    []string
}

// groupsOf returns the security group entries of all the SecurityGroupPolicies
// that select a pod, as entryOf normalizes them.
func (r groupRules) groupsOf(pod *corev1.Pod) []string {
	account := r.accountLabels[pod.Namespace+"/"+pod.Spec.ServiceAccountName]
	var groups []string
	for _, policy := range r.policies {
		spec := policy.Spec
		if policy.Namespace == pod.Namespace && selectorMatches(spec.PodSelector, pod.Labels) && selectorMatches(spec.ServiceAccountSelector, account) {
			groups = append(groups, entriesOf(spec)...)
		}
	}
	return groups
}

// groupsOfNode returns the security groups of the node's ENIConfig, or those of
// the primary ENI if that gives none.
func (r groupRules) groupsOfNode(node string) []string {
	var groups []string
	for _, id := range r.configGroups[cmp.Or(r.configByLabel[node], r.configByFeature[node], r.configByFallback[node])] {
		groups = append(groups, strings.ToLower(trimQuotes(id)))
	}
	if len(groups) == 0 {
		return r.primaryGroups
	}
	return groups
}

// entriesOf returns a policy's normalized security group entries. The result
// includes [invariants.HeldBack] if the policy is invalid: it lacks a selector
// or groups, has too many groups, or has a malformed selector or entry.
func entriesOf(spec v1beta1.SecurityGroupPolicySpec) []string {
	var entries []string
	for _, typed := range spec.SecurityGroups.GroupIDs {
		entries = append(entries, entryOf(typed))
	}
	slices.Sort(entries)
	entries = slices.Compact(entries)
	_, errPods := metav1.LabelSelectorAsSelector(spec.PodSelector)
	_, errAccounts := metav1.LabelSelectorAsSelector(spec.ServiceAccountSelector)
	if errPods != nil || errAccounts != nil || spec.PodSelector == nil && spec.ServiceAccountSelector == nil || len(entries) == 0 || len(entries) > maxGroups {
		return []string{invariants.HeldBack}
	}
	return entries
}

// entryOf normalizes a security group as a user typed it to an ID, "name:NAME"
// or "tag:KEY=VALUE". It returns [invariants.HeldBack] for anything else.
func entryOf(typed string) string {
	kind, rest, _ := strings.Cut(trimQuotes(typed), ":")
	key, value, isPair := strings.Cut(rest, "=")
	switch id, kind := strings.ToLower(trimQuotes(typed)), strings.ToLower(trimQuotes(kind)); {
	case groupID.MatchString(id):
		return id
	case kind == "name" && trimQuotes(rest) != "":
		return "name:" + strings.ToLower(trimQuotes(rest))
	case kind == "tag" && isPair && trimQuotes(key) != "":
		return "tag:" + trimQuotes(key) + "=" + trimQuotes(value)
	}
	return invariants.HeldBack
}

// trimQuotes drops the spaces and quotes that people type around a value.
func trimQuotes(text string) string { return strings.Trim(text, " \t\r\n\"'") }

// selectorMatches reports whether a selector matches a set of labels. A
// selector that is nil or malformed matches everything.
func selectorMatches(selector *metav1.LabelSelector, set map[string]string) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err != nil || parsed.Matches(labels.Set(set))
}

// with returns a copy of m in which key is set to value or, if gone is true,
// deleted.
func with[V any](m map[string]V, key string, value V, gone bool) map[string]V {
	next := make(map[string]V, len(m)+1)
	maps.Copy(next, m)
	next[key] = value
	if gone {
		delete(next, key)
	}
	return next
}
