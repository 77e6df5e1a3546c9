package podnetwork_test

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/api/vpcresources/v1beta1"
	"github.com/berth-k8s/berth/internal/chart"
	"github.com/berth-k8s/berth/internal/podnetwork/sgpolicy"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/test/internal/harness"
)

const policyMark = "berth.dev/security-group-policy"

// refusedBy is a check that an admission policy has refused a request, in a message that has all the parts.
func refusedBy(policy string, err error, parts ...string) error {
	if err == nil {
		return fmt.Errorf("allowed, but %s should refuse it", policy)
	}
	return contains(err.Error(), append(parts, "ValidatingAdmissionPolicy '"+policy+"'")...)
}

func admit(c *harness.Cluster, app string, options ...harness.PodOption) error {
	_, err := c.Admit(app, options...)
	return err
}

// waitRefused waits until the API server refuses an app's pods for having missed the webhook.
func waitRefused(c *harness.Cluster, app string, parts ...string) {
	c.T.Helper()
	c.Eventually("a pod of "+app+" is refused", func() error { return refusedBy(sandbox.PodGroupsPolicy, admit(c, app), parts...) })
}

// specOf has a pod take on fields that are written in YAML.
func specOf(c *harness.Cluster, fields string) harness.PodOption {
	return func(pod *corev1.Pod) { c.Must(yaml.UnmarshalStrict([]byte(fields), &pod.Spec)) }
}

func byAccount(c *harness.Cluster, name, group string) *v1beta1.SecurityGroupPolicy {
	policy := c.Policy(name, group)
	policy.Spec.PodSelector, policy.Spec.ServiceAccountSelector = nil, harness.Selector(name)
	return policy
}

func podsWaitForBerth(c *harness.Cluster) {
	r := runController(c)
	node := c.AddServedNode(sandbox.NodeSpec{})
	c.AddPolicy("web", c.VPC.Groups[0])
	r.Kill()

	waitRefused(c, "web", "SecurityGroupPolicy web selects the pod", "berth doctor")
	deployment := c.Deployment("web", 1, harness.On(node))
	c.Create(deployment)
	c.Eventually("the Deployment says why it has no pod", func() error {
		c.Must(c.Get(deployment))
		return contains(fmt.Sprint(deployment.Status.Conditions), "SecurityGroupPolicy web selects the pod")
	})
	c.Expect("the Deployment's pods", harness.Equal(len(c.Pods("web")), 0))
	c.WaitRunning(c.AddPod("other", harness.On(node)))
	// This is what the webhook of AWS's controller, or of an earlier Berth, makes of a pod.
	asking := c.AddPod("web", harness.On(node), harness.Requesting(sandbox.PodENI))

	r.Start()
	c.WaitRunning(asking)
	for _, pod := range c.WaitForPods("web", 2) {
		c.Expect("the groups once Berth is back", harness.Equal(eniOf(c, pod).Groups, c.VPC.Groups[:1]))
	}
}

// exemptPods and the two tests after it run with no controller.
func exemptPods(c *harness.Cluster) {
	c.Create(c.Policy("web", c.VPC.Groups[0]))
	waitRefused(c, "web")
	fargate := harness.Labelled("eks.amazonaws.com/fargate-profile", "default")
	proxyFirst := func(p *corev1.Pod) {
		p.Spec.Containers = append([]corev1.Container{{Name: "proxy", Image: "proxy"}}, p.Spec.Containers...)
	}
	for name, options := range map[string][]harness.PodOption{
		"host network":        {specOf(c, "hostNetwork: true")},
		"static":              {specOf(c, "nodeName: any"), harness.Annotated(corev1.MirrorPodAnnotationKey, "hash")},
		"asking for an ENI":   {harness.Requesting(sandbox.PodENI)},
		"Fargate with groups": {fargate, harness.Annotated("fargate.amazonaws.com/pod-sg", c.VPC.Groups[0])},
	} {
		c.Expect(name, admit(c, "web", options...))
	}
	c.Create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "berth"}})
	for name, options := range map[string][]harness.PodOption{
		"Fargate without groups":      {fargate},
		"Fargate, asking for an ENI":  {fargate, harness.Requesting(sandbox.PodENI)},
		"asking in another container": {harness.Requesting(sandbox.PodENI), proxyFirst},
		"asking for no ENI":           {specOf(c, `containers: [{name: a, image: a, resources: {limits: {`+sandbox.PodENI+`: "0"}}}]`)},
		"marked as selected":          {harness.Annotated(policyMark, "selected")},
		"marked as not selected":      {harness.Annotated(policyMark, "not-selected")},
		"a namesake of Berth":         {specOf(c, "serviceAccountName: berth")},
	} {
		c.Expect(name, refusedBy(sandbox.PodGroupsPolicy, admit(c, "web", options...)))
	}

	needs := func(terms ...string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + strings.Join(terms, ", ") + "]}}}"
	}
	os := func(rest string) string {
		return "{matchExpressions: [{key: kubernetes.io/os, operator: " + rest + "}]}"
	}
	for _, fields := range []string{
		"os: {name: windows}", "os: {name: linux}",
		"nodeSelector: {kubernetes.io/os: windows}", "nodeSelector: {beta.kubernetes.io/os: windows}", "nodeSelector: {kubernetes.io/os: linux}",
		needs(os("In, values: [windows]")), needs(os("In, values: [windows, linux]")), needs(os("Exists")),
		needs(os("NotIn, values: [linux]")), needs(os("NotIn, values: [windows]")), needs(os("NotIn, values: [linux, windows]")),
		needs(os("In, values: [windows]"), os("In, values: [linux]")), needs("{matchFields: [{key: metadata.name, operator: In, values: [a]}]}"),
	} {
		if pod, err := c.Admit("web", specOf(c, fields)); vpc.KindOf(pod) == vpc.WindowsPod {
			c.Expect(fields, err)
		} else {
			c.Expect(fields, refusedBy(sandbox.PodGroupsPolicy, err))
		}
	}

	c.Create(byAccount(c, "db", c.VPC.Groups[1]))
	waitRefused(c, "other", "SecurityGroupPolicy db may select the pod by its ServiceAccount")
	c.Expect("a pod that the webhook has cleared", admit(c, "other", harness.Annotated(policyMark, "not-selected")))

	c.Namespace = metav1.NamespaceSystem
	everything := c.Policy("everything", c.VPC.Groups[0])
	everything.Spec.PodSelector = &metav1.LabelSelector{}
	c.Create(everything)
	defer c.Delete(everything)
	waitRefused(c, "dns")
	c.Expect("Berth's own pod", admit(c, "berth", specOf(c, "serviceAccountName: berth")))
}

func selectorsAgree(c *harness.Cluster) {
	c.Must(c.LiftAdmissionPolicy(c.Context(), sandbox.ValidPoliciesPolicy, c.Namespace, true))
	specs := []string{
		"podSelector: {}", "serviceAccountSelector: {}", "podSelector: {matchLabels: {app: web, tier: a}}", `podSelector: {matchLabels: {tier: ""}}`,
		"podSelector: {matchExpressions: [{key: tier, operator: In, values: [a, b]}]}",
		"podSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [a]}]}",
		"podSelector: {matchExpressions: [{key: tier, operator: Exists}]}",
		"podSelector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}",
		"podSelector: {matchLabels: {app: web}, matchExpressions: [{key: tier, operator: Exists}, {key: tier, operator: NotIn, values: [b]}]}",
	}
	for selector := range selectorFaults() {
		specs = append(specs, "podSelector: "+selector)
	}
	policy := c.Policy("policy", c.VPC.Groups[0])
	c.Create(policy)
	for _, spec := range specs {
		// The API server has no way to say which version it applies, so each case begins from one that refuses nothing.
		setSpec(c, policy, "podSelector: {matchLabels: {app: nothing}}")
		c.Eventually("no pod is refused", func() error { return agrees(c, policy) })
		setSpec(c, policy, spec)
		c.Eventually("the pods refused under "+spec+" are those that Berth would change", func() error { return agrees(c, policy) })
	}
}

func setSpec(c *harness.Cluster, policy *v1beta1.SecurityGroupPolicy, selectors string) {
	c.T.Helper()
	policy.Spec.PodSelector, policy.Spec.ServiceAccountSelector = nil, nil
	c.Must(yaml.UnmarshalStrict([]byte(selectors), &policy.Spec))
	c.Eventually("the policy is stored", func() error { return c.Client.Update(c.T.Context(), policy) })
}

// agrees is a check that the API server refuses just those pods which the webhook would have given an ENI.
func agrees(c *harness.Cluster, policy *v1beta1.SecurityGroupPolicy) error {
	store := sgpolicy.NewStore(sgpolicy.Sources{})
	store.Set(policy)
	store.MarkSynced()
	for _, labels := range []map[string]string{nil, {"app": "web", "tier": "a"}, {"app": "web", "tier": "b"}, {"app": "db", "tier": ""}} {
		pod := c.Pod("any", func(p *corev1.Pod) { p.Labels = labels })
		groups, unusable := store.Match(c.T.Context(), pod)
		err := c.Client.Create(c.T.Context(), pod, client.DryRunAll)
		if len(groups) > 0 || unusable != nil {
			err = refusedBy(sandbox.PodGroupsPolicy, err, "SecurityGroupPolicy "+policy.Name)
		}
		if err != nil {
			return fmt.Errorf("with labels %v: %w", labels, err)
		}
	}
	return nil
}

// unknownKindBlocksNothing installs the admission policy again for a kind that no CRD defines, since the API server
// goes on knowing a kind whose CRD is deleted.
func unknownKindBlocksNothing(c *harness.Cluster) {
	c.Create(c.Policy("web", c.VPC.Groups[0]))
	waitRefused(c, "web")
	all, err := chart.AdmissionPolicies([]string{"pod-network"}, sandbox.ControllerUser, false)
	c.Must(err)
	var copies []client.Object
	for _, p := range all {
		if p.Policy.Spec.ParamKind != nil {
			p.Policy.Name, p.Binding.Name, p.Binding.Spec.PolicyName = c.Namespace, c.Namespace, c.Namespace
			p.Policy.Spec.ParamKind.Kind = "NotInstalled"
			copies = append(copies, &p.Policy, &p.Binding)
		}
	}
	c.Must(harness.Equal(len(copies), 2))
	c.Create(copies...)
	defer c.Delete(copies...)
	// The API server loads all its policies at once, so by the time that this shows it has the copy too.
	c.Must(c.LiftAdmissionPolicy(c.Context(), sandbox.PodGroupsPolicy, c.Namespace, true))
	c.Eventually("pods are admitted", func() error { return errors.Join(admit(c, "web"), admit(c, "other")) })
}

func manyPolicies(c *harness.Cluster) {
	const count = 100
	for i := range count {
		policy := c.Policy(fmt.Sprint("app-", i), c.VPC.Groups[0])
		policy.Spec.PodSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "example.com/tier", Operator: "NotIn", Values: []string{"a", "b"}}}
		c.Create(policy)
	}
	waitRefused(c, fmt.Sprint("app-", count-1), fmt.Sprint("SecurityGroupPolicy app-", count-1, " selects"))
	c.Expect("a pod that none selects", admit(c, "other"))
	c.Must(c.Client.DeleteAllOf(c.Context(), &v1beta1.SecurityGroupPolicy{}, client.InNamespace(c.Namespace)))
}

func accountsAreJudgedByTheWebhook(c *harness.Cluster) {
	policy := byAccount(c, "db", c.VPC.Groups[0])
	policy.Spec.PodSelector = harness.Selector("web")
	c.Create(policy)
	for app, want := range map[string]map[string]string{"web": {policyMark: "not-selected"}, "other": nil} {
		pod, err := c.Admit(app)
		c.Must(err)
		c.Expect("the annotations of "+app, harness.Equal(pod.Annotations, want))
	}
}

func barePodFollowsItsPolicyAtOnce(c *harness.Cluster) {
	for i := range 20 {
		app := fmt.Sprint("app-", i)
		c.Create(c.Policy(app, c.VPC.Groups[0]))
		c.Expect(app, c.Mutates(sandbox.PodENI, app))
	}
}
