// Package sgpolicy matches pods against SecurityGroupPolicies.
package sgpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
)

// rule is one version of a policy, parsed for matching. It is never modified once it is stored.
type rule struct {
	policy *corev1.ObjectReference
	// A selector that cannot be read selects everything, since it may have been meant for any pod.
	pods, accounts labels.Selector
	refs           []groupRef
	invalid        error

	// groups holds the sorted ids that refs stand for, unless there is a problem.
	groups  []string
	problem cause.Problem
}

// Validate says what is wrong with a policy as it is written. It does not ask whether the groups exist.
func Validate(p *v1beta1.SecurityGroupPolicy) error { return compile(p).invalid }

func compile(p *v1beta1.SecurityGroupPolicy) rule {
	r := rule{policy: &corev1.ObjectReference{
		APIVersion: v1beta1.GroupVersion.String(), Kind: "SecurityGroupPolicy", Namespace: p.Namespace, Name: p.Name, UID: p.UID,
	}}
	var errPods, errAccounts, errGroups error
	r.pods, errPods = compileSelector("spec.podSelector", p.Spec.PodSelector)
	r.accounts, errAccounts = compileSelector("spec.serviceAccountSelector", p.Spec.ServiceAccountSelector)
	if p.Spec.PodSelector == nil && p.Spec.ServiceAccountSelector == nil {
		errPods = errors.New("spec.podSelector: it or spec.serviceAccountSelector must be set; {} selects every pod")
	}
	r.refs, errGroups = compileGroups(p.Spec.SecurityGroups.GroupIDs)
	r.invalid = cmp.Or(errPods, errAccounts, errGroups)
	return r
}

func compileSelector(field string, written *metav1.LabelSelector) (labels.Selector, error) {
	if written == nil {
		return labels.Everything(), nil
	}
	selector, err := metav1.LabelSelectorAsSelector(written)
	if err != nil {
		return labels.Everything(), fmt.Errorf("%s: %w", field, err)
	}
	return selector, nil
}

func compileGroups(entries []string) (refs []groupRef, err error) {
	if len(entries) == 0 {
		return nil, errors.New("spec.securityGroups.groupIds: no groups are listed")
	}
	for i, typed := range entries {
		ref, err := parseGroupRef(typed)
		if err != nil {
			return nil, fmt.Errorf("spec.securityGroups.groupIds[%d]: %.100q %w", i, typed, err)
		}
		if !slices.Contains(refs, ref) {
			refs = append(refs, ref)
		}
		if len(refs) > MaxGroups {
			return nil, fmt.Errorf("spec.securityGroups.groupIds: %d groups are listed, and an ENI takes at most %d", len(entries), MaxGroups)
		}
	}
	return refs, nil
}

// resolved returns the rule with its groups, or its problem, filled in.
func (r rule) resolved(lookUps map[groupRef]lookUp) *rule {
	r.groups, r.problem = nil, cause.Problem{}
	if r.invalid != nil {
		r.problem = cause.InvalidPolicy.Because("%v", r.invalid)
		return &r
	}
	for _, ref := range r.refs {
		found, answered := lookUps[ref]
		if ref.id != "" {
			found.id = ref.id
		} else if !answered {
			found.problem = cause.GroupLookUpPending.Because("Berth is looking for the security group with %s", ref)
		}
		if found.problem.Exists() {
			r.groups, r.problem = nil, found.problem
			return &r
		}
		r.groups = append(r.groups, found.id)
	}
	r.groups = union(r.groups)
	return &r
}

// union sorts groups in place and drops repeats.
func union(groups []string) []string {
	slices.Sort(groups)
	return slices.Compact(groups)
}

// UnusableError means that a policy selects the pod, or may, but its groups cannot be determined. The pod must not
// start.
type UnusableError struct {
	Policy  string
	Problem cause.Problem
}

func (e *UnusableError) Error() string {
	return fmt.Sprintf("SecurityGroupPolicy %s cannot be used: %s", e.Policy, e.Problem.Message)
}

func (e *UnusableError) Unwrap() error { return e.Problem }

// Selection is what the policies give one pod.
type Selection struct {
	// Groups is sorted. It is empty if no policy selects the pod.
	Groups []string
	// Policies are those that the groups come from.
	Policies []*corev1.ObjectReference
	// NoCRD means that there can be no policies, since their CRD is not installed.
	NoCRD bool
	// ByAccount means that the result depended on the labels of the pod's ServiceAccount.
	ByAccount bool
}

// match returns what the rules give a pod. It calls account only if the ServiceAccount's labels could change the
// result. account returns nil labels for a pod that has no ServiceAccount.
func match(rules []*rule, pod labels.Set, account func() (labels.Labels, error)) (Selection, error) {
	rules = slices.DeleteFunc(slices.Clone(rules), func(r *rule) bool { return !r.pods.Matches(pod) })
	// Try the rules that need no ServiceAccount first. Then sort by name, so that the same problem is reported each
	// time.
	slices.SortFunc(rules, func(a, b *rule) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.policy.Name, b.policy.Name))
	})
	var selection Selection
	for _, r := range rules {
		if !r.accounts.Empty() {
			if !r.problem.Exists() && r.within(selection.Groups) {
				continue
			}
			selection.ByAccount = true
			accountLabels, err := account()
			if err != nil {
				return Selection{}, err
			}
			if accountLabels == nil || !r.accounts.Matches(accountLabels) {
				continue
			}
		}
		if r.problem.Exists() {
			return Selection{}, &UnusableError{Policy: r.policy.Name, Problem: r.problem}
		}
		selection.Groups, selection.Policies = append(selection.Groups, r.groups...), append(selection.Policies, r.policy)
	}
	selection.Groups = union(selection.Groups)
	return selection, nil
}

func (r *rule) rank() int {
	if r.accounts.Empty() {
		return 0
	}
	return 1
}

// within reports whether the rule adds nothing to the groups.
func (r *rule) within(groups []string) bool {
	return !slices.ContainsFunc(r.groups, func(id string) bool { return !slices.Contains(groups, id) })
}

// produces reports whether some of the rules together give exactly these groups.
func produces(rules []*rule, groups []string) bool {
	var covered []string
	for _, r := range rules {
		if r.within(groups) {
			covered = append(covered, r.groups...)
		}
	}
	return len(union(covered)) == len(groups)
}
