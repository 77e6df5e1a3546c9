package chart

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/yaml"

	files "github.com/berth-k8s/berth/charts/berth"
)

// AdmissionPolicy is a ValidatingAdmissionPolicy with its binding, which has the same name.
type AdmissionPolicy struct {
	Policy  admissionv1.ValidatingAdmissionPolicy
	Binding admissionv1.ValidatingAdmissionPolicyBinding
}

// admissionFiles names the files under admission/ that go with each rule set.
var admissionFiles = map[string][]string{Surge: {"surge"}, "pod-network": {"pod-groups", "valid-policies"}}

// AdmissionPolicies returns the policies under admission/ that the chart
// installs for these parts. user is the controller's user name, and
// interruptions says whether it runs with --interruptions.
func AdmissionPolicies(parts []string, user string, interruptions bool) (policies []AdmissionPolicy, _ error) {
	placeholders := strings.NewReplacer("BERTH_USER", user, "BERTH_INTERRUPTIONS", strconv.FormatBool(interruptions))
	for _, ruleSet := range RuleSetsOf(parts) {
		for _, name := range admissionFiles[ruleSet] {
			var p AdmissionPolicy
			data, err := files.Admission.ReadFile("admission/" + name + ".yaml")
			policy, binding, _ := strings.Cut(placeholders.Replace(string(data)), "\n---")
			if err := errors.Join(err, yaml.UnmarshalStrict([]byte(policy), &p.Policy), yaml.UnmarshalStrict([]byte(binding), &p.Binding)); err != nil {
				return nil, fmt.Errorf("reading the chart's admission policy %s: %w", name, err)
			}
			policies = append(policies, p)
		}
	}
	return policies, nil
}
