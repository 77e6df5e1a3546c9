package surge_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/invariants/replacements"
	"github.com/berth-k8s/berth/internal/surge/eviction"
	"github.com/berth-k8s/berth/test/internal/harness"
)

// pitfalls are the ways in which a webhook on evictions can make things worse.
func pitfalls() harness.Tests {
	return harness.Tests{
		"a call that is not the API server's": notTheAPIServer,
		"it fails open":                       failsOpen,
		"what needs no hold passes":           passesAtOnce,
		"a hold has a deadline":               holdTimesOut,
		"a caller that never returns":         undoneForAbsentCaller,
		"a stand-in is evicted":               standInIsEvicted,
		"maxSurge holds across callers":       maxSurgeIsShared,
		"with no taint":                       withNoTaint,
		"a full cluster":                      fullCluster,
		"a load balancer's readiness gate":    readinessGate,
		"a budget that has unready pods":      unreadySiblings,
		"with no taint and no second node":    withNoSecondNode,
		"a pod that Berth may not evict":      callerEvicts,
		"a stand-in that admission refuses":   standInIsRefused,
	}
}

// refuse has admission refuse creations in the test's namespace for which the condition holds, such as that of the example.
func refuse(c *harness.Cluster, resource, condition string, example client.Object) {
	c.T.Helper()
	name := metav1.ObjectMeta{Name: c.Namespace}
	c.Create(&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: c.Namespace}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{resource}},
			}}},
		},
		Validations: []admissionv1.Validation{{Expression: "!(" + condition + ")", Message: "not here"}},
	}}, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}})
	c.Eventually("the policy is enforced", func() error {
		return says(fmt.Sprint(c.Client.Create(c.T.Context(), example.DeepCopyObject().(client.Object), client.DryRunAll)), "not here")
	})
}

// Here Berth runs and meets an error. allKilled has the case in which it does not answer.
func failsOpen(c *harness.Cluster) {
	a := deploy(c, 1)
	refuse(c, "surges", "true", byHand(a.old))
	c.WaitAvailable(a.deployment)
	a.catchUp()
	c.Must(a.tryEvict(a.old))
	a.settles()
}

// The same review is sent straight to the sandbox's own replica, without the secret and then with it.
func notTheAPIServer(c *harness.Cluster) {
	a := guarded(c, 1)
	configuration := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: eviction.Configuration}}
	c.Must(c.Get(configuration))
	config := configuration.Webhooks[len(configuration.Webhooks)-1].ClientConfig
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AppendCertsFromPEM(config.CABundle)
	post := func(url string) int {
		review := fmt.Sprintf(`{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","namespace":%q,"name":%q,"object":{}}}`, c.Namespace, a.old.Name)
		direct := &http.Client{Timeout: harness.Patience(), Transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true}}
		reply, err := direct.Post(url, "application/json", strings.NewReader(review))
		c.Must(err)
		c.Must(reply.Body.Close())
		return reply.StatusCode
	}
	host, secret, _ := strings.Cut(*config.URL, eviction.Path)
	for _, path := range []string{eviction.Path, eviction.NewPath(), eviction.Path + secret[1:]} {
		c.Expect("the answer at "+path, harness.Equal(post(host+path), http.StatusNotFound))
	}
	c.Expect("the Surges", harness.Equal(len(a.surges()), 0))
	c.Expect("the answer with the secret", harness.Equal(post(*config.URL), http.StatusOK))
	a.settles()
}

func passesAtOnce(c *harness.Cluster) {
	a := guarded(c, 1)
	user := a.as("ada")
	_, errBody := a.kubectl("drain", a.old.Spec.NodeName, "--dry-run=server")
	errURL := c.Client.SubResource("eviction").Create(c.Context(), a.old, &policyv1.Eviction{}, client.DryRunAll)
	c.Expect("the dry runs", errors.Join(errBody, errURL))
	err := user.evict(a.old, `"preconditions":{"uid":"an-earlier-pod"}`)
	c.Expect("another UID", harness.That(apierrors.IsConflict(err), "got %v", err))
	err = user.evict(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "absent"}}, "")
	c.Expect("a missing pod", harness.That(apierrors.IsNotFound(err), "got %v", err))

	here := harness.Selecting(testLabel, c.Namespace)
	recreate, sick, berths := c.Deployment("recreate", 1, here), c.Deployment("never-ready", 1, here), c.Deployment("berths", 1, here)
	recreate.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	c.Create(recreate, sick, berths, c.Pod("bare", here))
	c.WaitAvailable(recreate)
	c.WaitAvailable(berths)
	victims := slices.Concat(c.WaitForPods("bare", 1), c.WaitForPods(sick.Name, 1), c.Pods(recreate.Name))
	a.catchUp()
	for _, pod := range victims {
		c.Expect("the eviction of "+pod.Name, user.evict(pod, ""))
	}
	// Berth's account needs no annotation, since the API server does not call the webhook for it.
	berth, pod := a.as(sandbox.ControllerUser), c.Pods(berths.Name)[0]
	c.Excuse(replacements.EarlyEviction, pod.Name)
	c.Expect("Berth's own eviction", berth.evict(pod, ""))
	c.Expect("the Surges", harness.Equal(len(a.surges()), 0))
	a.endsWith(a.old.Name)
}

// holdBriefly evicts as aws-node-termination-handler does, whose two minutes leave a pod with this grace period a hold of 3 s.
func (a *app) holdBriefly() (surge *v1alpha1.Surge, again func() error) {
	a.T.Helper()
	handler := a.as("system:serviceaccount:kube-system:aws-node-termination-handler")
	again = func() error { return handler.evict(a.old, `"gracePeriodSeconds":102`) }
	a.Must(isHeld(again()))
	return a.surgeOf(a.old), again
}

// After the hold the budget alone decides, and the stand-in still gets the pod past it in the end.
func holdTimesOut(c *harness.Cluster) {
	a := guarded(c, 1)
	a.addBudget(policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1))})
	a.holdBack(a.ownNewPod)
	letGo := a.holdBack(isStandIn)
	surge, again := a.holdBriefly()
	c.Eventually("the budget answers", func() error { return isRefusedByBudget(again()) })
	c.Expect("the time", harness.That(!time.Now().Before(surge.Spec.Eviction.HoldUntil.Time), "the hold ended early"))
	c.WaitForEvent(a.old, "EvictionHoldTimedOut")
	c.WaitForEvent(a.deployment, "EvictionHoldTimedOut")
	a.waitFor(surge, v1alpha1.SurgeStarting)
	c.Expect("the hold", harness.Equal(surge.Status.Hold, v1alpha1.HoldTimedOut))
	letGo()
	a.endsWith(surge.Status.StandIn)
}

// evictedOnce has the case in which the stand-in becomes Ready.
func undoneForAbsentCaller(c *harness.Cluster) {
	a := guarded(c, 1)
	a.holdBack(isStandIn)
	surge := a.hold(a.old)
	a.waitFor(surge, v1alpha1.SurgeStarting)
	c.Patch(surge, fmt.Sprintf(`{"spec":{"deadline":%q}}`, time.Now().UTC().Format(time.RFC3339)))
	a.waitFor(surge, v1alpha1.SurgeFailed, v1alpha1.SurgeDeadlineExceeded)
	a.endsWith(a.old.Name)
}

// parked returns a Ready stand-in whose pod is still there, since Berth leaves one with this annotation to the caller.
func (a *app) parked() *corev1.Pod {
	a.T.Helper()
	a.Patch(a.old, `{"metadata":{"annotations":{"karpenter.sh/do-not-disrupt":"true"}}}`)
	surge := a.hold(a.old)
	a.waitFor(surge, v1alpha1.SurgeReady, "waiting for the requester")
	a.catchUp()
	return a.standIn(surge)
}

func callerEvicts(c *harness.Cluster) {
	a := guarded(c, 1)
	standIn := a.parked()
	// Pods start at once here, and of two that are Ready the ReplicaSet may keep either.
	a.holdBack(a.ownNewPod)
	c.Must(a.tryEvict(a.old))
	a.endsWith(standIn.Name)
	c.Expect("Berth's evictions", harness.Equal(a.evictionsByBerth(a.old), nil))
}

// Both nodes are drained. Either eviction alone would be safe, and the two together would not.
func standInIsEvicted(c *harness.Cluster) {
	a := guarded(c, 1)
	first := a.parked()
	second := a.hold(first)
	a.waitFor(second, v1alpha1.SurgePending, "whose stand-in the pod is")
	c.Must(a.tryEvict(a.old))
	c.WaitGone(first)
	a.settles()
}

func maxSurgeIsShared(c *harness.Cluster) {
	const replicas, places = 6, 2
	a := guarded(c, replicas, maxSurge(places))
	letGo, others := a.holdBack(isStandIn), a.siblings()
	// One place goes to a Surge as Berth's drains create them.
	drains := asDrain(a.old)
	c.Create(drains)
	a.waitFor(drains, v1alpha1.SurgeStarting)
	c.Patch(c.NodeObject(sandbox.Node{Name: a.old.Spec.NodeName}), `{"spec":{"unschedulable":true}}`)
	var callers sync.WaitGroup
	for _, pod := range slices.Concat(others, others) {
		callers.Go(func() { c.Expect("an eviction", isHeld(a.tryEvict(pod))) })
	}
	callers.Wait()
	standIns := func() int {
		return len(slices.DeleteFunc(c.Pods(web), func(pod *corev1.Pod) bool { return !isStandIn(pod) }))
	}
	c.Eventually("the others wait for a place", func() error {
		waiting := slices.DeleteFunc(a.surges(), func(s v1alpha1.Surge) bool { return says(s.Status.Message, "maxSurge of Deployment web is 2") != nil })
		return errors.Join(harness.Equal(len(waiting), replicas-places), harness.Equal(standIns(), places))
	})
	c.Expect("the Surges, one for each pod", harness.Equal(len(a.surges()), replicas))
	letGo()
	c.Eventually("the others have moved", func() error {
		c.Must(harness.That(standIns() <= places, "there are too many stand-ins"))
		return harness.That(!slices.ContainsFunc(others, func(pod *corev1.Pod) bool { return c.Get(pod.DeepCopy()) == nil }), "some are left")
	})
	// The drain's stand-in serves any caller.
	a.catchUp()
	c.Must(a.tryEvict(a.old))
	a.settles()
}

// The old node is the emptier, so the scheduler would choose it again.
func withNoTaint(c *harness.Cluster) {
	addNode(c, "a")
	a := deployOnly(c, 1)
	busy := addNode(c, "a")
	c.WaitRunning(c.AddPod("neighbour", harness.On(busy)), c.AddPod("neighbour", harness.On(busy)))
	a.noGap(1)
	a.catchUp()
	a.hold(a.old)
	c.Expect("the new pod's node", harness.Equal(a.settles()[0].Spec.NodeName, busy.Name))
}

// The VPA evicts a pod only to have a new one, so the same node will do.
func withNoSecondNode(c *harness.Cluster) {
	addNode(c, "a")
	a := deployOnly(c, 1)
	a.noGap(1)
	a.catchUp()
	a.hold(a.old)
	a.settles()
}

// The only room is the old pod's.
func fullCluster(c *harness.Cluster) {
	c.AddNode(sandbox.NodeSpec{MaxPods: 1, Labels: map[string]string{testLabel: c.Namespace}})
	a := deployOnly(c, 1)
	c.WaitAvailable(a.deployment)
	a.catchUp()
	surge, again := a.holdBriefly()
	a.waitFor(surge, v1alpha1.SurgeStarting, "to be scheduled", "Too many pods")
	c.Eventually("the eviction passes", again)
	a.settles()
}

// The AWS Load Balancer Controller sets such a gate once the pod is a healthy target.
func readinessGate(c *harness.Cluster) {
	const gate = "target-health.elbv2.k8s.aws/web"
	open := func(pod *corev1.Pod) {
		patch := fmt.Appendf(nil, `{"status":{"conditions":[{"type":%q,"status":"True"}]}}`, gate)
		c.Must(c.Client.Status().Patch(c.Context(), pod, client.RawPatch(types.StrategicMergePatchType, patch)))
	}
	a := deploy(c, 1, func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: gate}}
	})
	open(a.old)
	a.noGap(1)
	a.catchUp()
	surge := a.hold(a.old)
	a.waitFor(surge, v1alpha1.SurgeStarting, "readiness gate "+gate)
	c.Eventually("the stand-in's containers are ready", func() error {
		return harness.That(slices.ContainsFunc(a.standIn(surge).Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Ready }), "none is")
	})
	a.catchUp()
	c.Expect("the next try", says(fmt.Sprint(a.tryEvict(a.old)), "Berth starts the pod's successor first", gate))
	open(a.standIn(surge))
	a.endsWith(surge.Status.StandIn)
}

// A stand-in would raise the budget's count to 3, and so get a healthy pod past it.
func unreadySiblings(c *harness.Cluster) {
	a := deploy(c, 3)
	sick := a.siblings()[0]
	cure := a.holdBack(func(pod *corev1.Pod) bool { return pod.UID == sick.UID })
	budget := a.addBudget(policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(2))})
	c.Eventually("the budget has counted it", func() error { return errors.Join(c.Get(budget), harness.Equal(budget.Status.CurrentHealthy, 2)) })
	a.catchUp()
	c.Expect("the eviction", isRefusedByBudget(a.tryEvict(a.old)))
	c.Expect("the Surges", harness.Equal(len(a.surges()), 0))
	cure()
	c.WaitAvailable(a.deployment)
	a.catchUp()
	a.hold(a.old)
	a.settles()
}

// The webhook cannot foresee that, so the first try is held, and a later one passes.
func standInIsRefused(c *harness.Cluster) {
	a := deploy(c, 1)
	example := c.Pod("example")
	example.OwnerReferences = []metav1.OwnerReference{{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Surge", Name: "any", UID: "any"}}
	refuse(c, "pods", `object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == "Surge")`, example)
	c.WaitAvailable(a.deployment)
	a.catchUp()
	surge := a.hold(a.old)
	a.waitFor(surge, v1alpha1.SurgeFailed, v1alpha1.SurgeNotPossible, "not here")
	c.Expect("the hold", harness.Equal(surge.Status.Hold, v1alpha1.HoldNotPossible))
	a.evict(a.old)
	a.settles()
}
