package sgpolicy

import (
	"cmp"
	"slices"

	"github.com/berth-k8s/berth/internal/podnetwork/cause"
)

// Summary is a policy's security group ids, or why they cannot be determined.
type Summary struct {
	Namespace string   `json:"namespace"`
	Name      string   `json:"name"`
	Groups    []string `json:"groups,omitempty"`
	cause.Problem
}

// Summaries returns every policy, in the order of their names.
func (s *Store) Summaries() []Summary {
	s.mu.RLock()
	defer s.mu.RUnlock()
	summaries := []Summary{}
	for r := range s.allRules {
		summaries = append(summaries, Summary{r.policy.Namespace, r.policy.Name, r.groups, r.problem})
	}
	slices.SortFunc(summaries, func(a, b Summary) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return summaries
}
