package inspect

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
)

// policies matches pods against SecurityGroupPolicies, using the controller's
// own code. It is nil if the policies cannot be read.
type policies struct {
	store   *sgpolicy.Store
	written map[types.NamespacedName]*v1beta1.SecurityGroupPolicy
	// reported holds the controller's problems with those policies whose group
	// names and tags this command could not look up itself.
	reported map[types.NamespacedName]cause.Problem
}

func newPolicies(accounts client.Reader, all ...v1beta1.SecurityGroupPolicy) *policies {
	p := &policies{
		store:   sgpolicy.NewStore(sgpolicy.Sources{Cache: accounts, Live: accounts}),
		written: map[types.NamespacedName]*v1beta1.SecurityGroupPolicy{}, reported: map[types.NamespacedName]cause.Problem{},
	}
	for i := range all {
		p.written[client.ObjectKeyFromObject(&all[i])] = &all[i]
		p.store.Set(&all[i])
	}
	p.store.MarkSynced()
	return p
}

// policies reads the SecurityGroupPolicies of a namespace, or of all if it is
// "".
func (c Cluster) policies(ctx context.Context, g *gaps, namespace string, accounts client.Reader) *policies {
	var all []v1beta1.SecurityGroupPolicy
	err := eachPage(ctx, c.Client, func(page *v1beta1.SecurityGroupPolicyList) { all = append(all, page.Items...) }, client.InNamespace(namespace))
	if !g.readKind("SecurityGroupPolicies", err) {
		return nil
	}
	return newPolicies(accounts, all...)
}

// needsEC2 reports whether a problem only means that this command could not
// look up a group's name or tag in EC2.
func needsEC2(problem cause.Problem) bool {
	return problem.Code == cause.GroupLookUpPending || problem.Code == cause.GroupLookUpFailed
}

func keyOf(s sgpolicy.Summary) types.NamespacedName {
	return types.NamespacedName{Namespace: s.Namespace, Name: s.Name}
}

// unresolved returns the policies whose group names and tags neither EC2 nor
// the controller has answered for.
func (p *policies) unresolved() (keys []types.NamespacedName) {
	if p == nil {
		return nil
	}
	for _, s := range p.store.Summaries() {
		if needsEC2(s.Problem) && !p.reported[keyOf(s)].Exists() {
			keys = append(keys, keyOf(s))
		}
	}
	return keys
}

// adopt fills in the unresolved policies with the group ids or problems that
// the controller reports for them.
func (p *policies) adopt(theirs []sgpolicy.Summary) {
	unresolved := p.unresolved()
	for _, s := range theirs {
		switch key := keyOf(s); {
		case !slices.Contains(unresolved, key), s.Code == cause.GroupLookUpPending:
		case s.Exists():
			p.reported[key] = s.Problem
		default:
			resolved := p.written[key].DeepCopy()
			resolved.Spec.SecurityGroups.GroupIDs = s.Groups
			p.store.Set(resolved)
		}
	}
}

// problemOf returns what keeps a policy from being used, as far as is known.
func (p *policies) problemOf(key types.NamespacedName, found cause.Problem) cause.Problem {
	if needsEC2(found) {
		return p.reported[key]
	}
	return found
}

// unusable returns the policies that are known to hold pods back.
func (p *policies) unusable() []sgpolicy.Summary {
	found := []sgpolicy.Summary{}
	for _, s := range p.store.Summaries() {
		if s.Problem = p.problemOf(keyOf(s), s.Problem); s.Exists() {
			found = append(found, s)
		}
	}
	return found
}

func (p *policies) explain(ctx context.Context, pod *corev1.Pod) []sgpolicy.Verdict {
	if p == nil {
		return nil
	}
	return p.store.Explain(ctx, pod)
}

// expectation is the groups that a pod should have. The zero value means that nothing is known.
type expectation struct {
	// groups is sorted, and nil if it is not known.
	groups []string
	// unselected means that no policy selects the pod, so that groups are its node's.
	unselected bool
	// problem is set if the controller could not work out the groups either, as
	// with an invalid policy.
	problem cause.Problem
}

func (e expectation) String() string {
	switch groups := strings.Join(e.groups, ", "); {
	case e.problem.Exists():
		return e.problem.Message
	case e.unselected && groups == "":
		return "no policy selects it, so it should have its node's groups"
	case e.unselected:
		return "no policy selects it, and its node has " + groups
	case groups == "":
		return "what its policies give is not known"
	default:
		return "its policies give " + groups
	}
}

func (p *policies) expected(ctx context.Context, pod *corev1.Pod) expectation {
	if p == nil {
		return expectation{}
	}
	groups, err := p.store.Match(ctx, pod)
	if unusable, ok := errors.AsType[*sgpolicy.UnusableError](err); ok {
		problem := p.problemOf(types.NamespacedName{Namespace: pod.Namespace, Name: unusable.Policy}, unusable.Problem)
		if !problem.Exists() {
			return expectation{}
		}
		return expectation{problem: problem.Prefixed("SecurityGroupPolicy " + unusable.Policy + " cannot be used: ")}
	}
	problem, _ := errors.AsType[cause.Problem](err)
	return expectation{groups: groups, unselected: err == nil && len(groups) == 0, problem: problem}
}

// accountList is a client.Reader that answers Gets of ServiceAccounts from one
// listing. It makes that listing on first use, so only if a policy has a
// ServiceAccount selector.
type accountList struct {
	client.Reader
	labels func() (map[types.NamespacedName]map[string]string, error)
}

func (c Cluster) accountList(ctx context.Context, g *gaps, namespace string) accountList {
	return accountList{c.Client, sync.OnceValues(func() (map[types.NamespacedName]map[string]string, error) {
		labels := map[types.NamespacedName]map[string]string{}
		err := eachPage(ctx, c.Client, func(page *corev1.ServiceAccountList) {
			for i := range page.Items {
				labels[client.ObjectKeyFromObject(&page.Items[i])] = page.Items[i].Labels
			}
		}, client.InNamespace(namespace))
		g.read("ServiceAccounts", err)
		return labels, err
	})}
}

func (a accountList) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	all, err := a.labels()
	if _, exists := all[key]; err == nil && !exists {
		return apierrors.NewNotFound(corev1.Resource("serviceaccounts"), key.Name)
	}
	into.SetLabels(all[key])
	return err
}

// policyOf returns a policy that gives every pod these groups.
func policyOf(groups ...string) v1beta1.SecurityGroupPolicy {
	var policy v1beta1.SecurityGroupPolicy
	policy.Spec.PodSelector, policy.Spec.SecurityGroups.GroupIDs = &metav1.LabelSelector{}, groups
	return policy
}
