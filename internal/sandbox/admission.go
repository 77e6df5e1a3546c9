package sandbox

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/chart"
)

// The admission policies that the sandbox installs for pod network.
const (
	// PodGroupsPolicy refuses a pod that a SecurityGroupPolicy may select and that has missed the webhook.
	PodGroupsPolicy = "berth-pod-groups"
	// ValidPoliciesPolicy refuses an invalid SecurityGroupPolicy.
	ValidPoliciesPolicy = "berth-valid-policies"
)

// installAdmissionPolicies creates the chart's ValidatingAdmissionPolicies and
// their bindings. It does not wait for the API server to enforce them. That
// takes about a second, and up to half a minute for PodGroupsPolicy, because
// admission discovers new kinds only that often.
func (s *Sandbox) installAdmissionPolicies(ctx context.Context, interruptions bool) error {
	policies, err := chart.AdmissionPolicies(chart.Parts, ControllerUser, interruptions)
	for _, p := range policies {
		err = errors.Join(err, s.Client.Create(ctx, &p.Policy), s.Client.Create(ctx, &p.Binding))
	}
	if err != nil {
		return fmt.Errorf("install the chart's admission policies: %w", err)
	}
	return nil
}

// LiftAdmissionPolicy exempts a namespace from one of the admission policies,
// or ends the exemption. Tests use it to create objects that a real cluster
// could have stored before the policy was installed. The change takes effect
// within about a second.
func (s *Sandbox) LiftAdmissionPolicy(ctx context.Context, policy, namespace string, lifted bool) error {
	label, value := "sandbox.berth.dev/without-"+policy, "null"
	if lifted {
		value = `"true"`
	}
	_, errBinding := s.Clientset.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings().Patch(ctx, policy, types.MergePatchType,
		fmt.Appendf(nil, `{"spec":{"matchResources":{"namespaceSelector":{"matchExpressions":[{"key":%q,"operator":"DoesNotExist"}]}}}}`, label), metav1.PatchOptions{})
	_, errNamespace := s.Clientset.CoreV1().Namespaces().Patch(ctx, namespace, types.MergePatchType,
		fmt.Appendf(nil, `{"metadata":{"labels":{%q:%s}}}`, label, value), metav1.PatchOptions{})
	if err := errors.Join(errBinding, errNamespace); err != nil {
		return fmt.Errorf("change whether admission policy %s applies in namespace %s: %w", policy, namespace, err)
	}
	return nil
}
