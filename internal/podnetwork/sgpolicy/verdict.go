package sgpolicy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
)

// Verdict says whether one policy selects a pod, and why.
type Verdict struct {
	Policy string
	// Groups is empty if the policy has a Problem.
	Groups  []string
	Problem cause.Problem
	Matches bool
	// Undecided means that it depends on a ServiceAccount that cannot be read.
	Undecided bool
	Why       string
}

// Explain judges a pod by each policy of its namespace, with the code that Match uses.
func (s *Store) Explain(ctx context.Context, pod *corev1.Pod) []Verdict {
	s.mu.RLock()
	rules := maps.Clone(s.rules[pod.Namespace])
	s.mu.RUnlock()
	readAccount := account(ctx, pod, s.sources.Cache)
	verdicts := make([]Verdict, 0, len(rules))
	for _, name := range slices.Sorted(maps.Keys(rules)) {
		r := rules[name]
		selection, err := match([]*rule{r}, pod.Labels, readAccount)
		_, unusable := errors.AsType[*UnusableError](err)
		v := Verdict{
			Policy: name, Groups: r.groups, Problem: r.problem,
			Matches: unusable || len(selection.Groups) > 0, Undecided: err != nil && !unusable, Why: r.why(pod, readAccount),
		}
		if r.invalid != nil && v.Matches {
			v.Why = fmt.Sprintf("it is invalid, and may be meant for the pod: %v", r.invalid)
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func (r *rule) why(pod *corev1.Pod, account func() (labels.Labels, error)) string {
	if unmet := firstUnmet(r.pods, labels.Set(pod.Labels)); unmet != "" {
		return "the pod has " + unmet
	}
	byPod := "the pod's labels satisfy " + r.pods.String()
	switch {
	case r.accounts.Empty() && r.pods.Empty():
		return "it selects every pod in the namespace"
	case r.accounts.Empty():
		return byPod
	}
	have, err := account()
	switch {
	case err != nil:
		return err.Error()
	case have == nil:
		return "it selects by ServiceAccount, and the pod has none"
	}
	subject := "ServiceAccount " + pod.Spec.ServiceAccountName
	if unmet := firstUnmet(r.accounts, have); unmet != "" {
		return subject + " has " + unmet
	}
	byAccount := "the labels of " + subject + " satisfy " + r.accounts.String()
	if r.pods.Empty() {
		return byAccount
	}
	return byPod + ", and " + byAccount
}

// firstUnmet describes the first requirement that the labels fail, or returns "".
func firstUnmet(selector labels.Selector, have labels.Labels) string {
	requirements, _ := selector.Requirements()
	for _, need := range requirements {
		switch key := need.Key(); {
		case need.Matches(have):
		case have.Has(key):
			return fmt.Sprintf("%s=%s, and the policy needs %s", key, have.Get(key), need.String())
		default:
			return fmt.Sprintf("no label %s, and the policy needs %s", key, need.String())
		}
	}
	return ""
}
