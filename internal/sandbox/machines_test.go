package sandbox_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sandbox/awssim"
	"github.com/berth-k8s/berth/internal/sandbox/invariants/replacements"
	"github.com/berth-k8s/berth/internal/sandbox/karpenter"
	"github.com/berth-k8s/berth/internal/sandbox/kubelet"
)

// fleet is a sandbox as one test sees it.
type fleet struct {
	*sandbox.Sandbox
	t       *testing.T
	scaling *autoscaling.Client
}

func TestMachines(t *testing.T) {
	s, err := sandbox.Start(t.Context(), sandbox.Options{
		Nodes: 2, KarpenterNodes: 1, BootTime: time.Millisecond, AWS: awssim.Options{Latency: &awssim.Latency{}},
	})
	check(t, err)
	t.Cleanup(s.Stop)
	scaling := autoscaling.New(autoscaling.Options{
		Region: s.AWS.Region(), BaseEndpoint: &s.AWSEndpoint, HTTPClient: &http.Client{Transport: s.AWS},
		Credentials: credentials.NewStaticCredentialsProvider("tester", "secret", ""),
	})
	check(t, s.CheckReplacements(t.Context()))
	for name, test := range map[string]func(fleet){
		"a launched instance boots, and a terminated one dies": fleet.bootAndDie,
		"a template version decides what its nodes are like":   fleet.versionBoot,
		"removing a node shrinks its group":                    fleet.removeFromGroup,
		"pods can be slow, unready or crashing":                fleet.podHealth,
		"Jobs finish, and fail when evicted":                   fleet.jobs,
		"endpoints, budgets, quota and volumes work":           fleet.controllers,
		"a claim gets a node, and takes it away":               fleet.claimLife,
		"a claim without capacity is deleted":                  fleet.claimWithoutCapacity,
		"the checker sees what the controller's user does":     fleet.misbehave,
	} {
		t.Run(name, func(t *testing.T) { test(fleet{s, t, scaling}) })
	}
}

func (f fleet) create(objects ...client.Object) {
	f.t.Helper()
	for _, object := range objects {
		check(f.t, f.Client.Create(f.t.Context(), object))
	}
}

// until reads an object again and again.
func (f fleet) until(object client.Object, what string, holds func() bool) {
	f.t.Helper()
	eventually(f.t, object.GetName()+" "+what, func() bool {
		return f.Client.Get(f.t.Context(), client.ObjectKeyFromObject(object), object) == nil && holds()
	})
}

func (f fleet) gone(object client.Object) bool {
	return apierrors.IsNotFound(f.Client.Get(f.t.Context(), client.ObjectKeyFromObject(object), object))
}

func nodeNamed(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func readiness(node *corev1.Node) corev1.ConditionStatus {
	return node.Status.Conditions[slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })].Status
}

func serving(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func tainted(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func (f fleet) launch(group string) (instanceID string) {
	out, err := f.scaling.LaunchInstances(f.t.Context(), &autoscaling.LaunchInstancesInput{
		AutoScalingGroupName: &group, RequestedCapacity: aws.Int32(1), SubnetIds: []string{f.VPC.Subnets[0].ID},
	})
	check(f.t, err)
	return out.Instances[0].InstanceIds[0]
}

func (f fleet) bootAndDie() {
	check(f.t, f.AddGroup(sandbox.GroupSpec{Name: "web"}))
	f.SetBoot("web", sandbox.Boot{Time: 2 * time.Second, StartupTaints: []corev1.Taint{{Key: "agent", Effect: corev1.TaintEffectNoSchedule}}})
	began, id, node := time.Now(), f.launch("web"), nodeNamed("web-1")
	f.until(node, "is Ready and untainted", func() bool { return readiness(node) == corev1.ConditionTrue && len(node.Spec.Taints) == 0 })
	if took := time.Since(began); took < 2*time.Second || !strings.HasSuffix(node.Spec.ProviderID, id) {
		f.t.Errorf("%s was Ready after %s", node.Spec.ProviderID, took)
	}

	pod := newPod("doomed", node.Name)
	f.create(pod)
	f.until(pod, "is Ready", func() bool { return serving(pod) })
	_, err := f.scaling.TerminateInstanceInAutoScalingGroup(f.t.Context(), &autoscaling.TerminateInstanceInAutoScalingGroupInput{
		InstanceId: &id, ShouldDecrementDesiredCapacity: aws.Bool(true),
	})
	check(f.t, err)
	f.until(pod, "is unready", func() bool { return !serving(pod) })
	check(f.t, f.Client.Delete(f.t.Context(), pod))
	f.until(node, "is unreachable", func() bool { return tainted(node, corev1.TaintNodeUnreachable) })
	time.Sleep(time.Second)
	if f.gone(node) || f.gone(pod) || pod.Status.Phase != corev1.PodRunning {
		f.t.Errorf("the dead node or its %s pod has been ended", pod.Status.Phase)
	}
	wantError(f.t, f.CheckReplacements(f.t.Context()), "web launched ["+id)
}

func (f fleet) versionBoot() {
	check(f.t, f.AddGroup(sandbox.GroupSpec{Name: "bad", SubnetIDs: []string{f.VPC.Subnets[0].ID}}))
	_, err := f.AddTemplateVersion("bad", "", sandbox.Boot{NeverRegisters: true})
	check(f.t, err)
	f.launch("bad")
	_, err = f.AddTemplateVersion("bad", "c5.xlarge", sandbox.Boot{
		Labels: map[string]string{"image": "new"}, Trunking: kubelet.TrunkByLabel, TrunkDelay: 100 * time.Millisecond,
		StartupTaints: []corev1.Taint{{Key: "agent", Effect: corev1.TaintEffectNoSchedule}}, StartupTime: sandbox.Never,
	})
	check(f.t, err)
	id, node := f.launch("bad"), nodeNamed("bad-1")
	f.until(node, "asks for a trunk", func() bool { return node.Labels["vpc.amazonaws.com/has-trunk-attached"] != "" })
	if !strings.HasSuffix(node.Spec.ProviderID, id) || !tainted(node, "agent") || node.Labels["image"] != "new" || node.Labels[corev1.LabelInstanceTypeStable] != "c5.xlarge" {
		f.t.Errorf("got node %v with labels %v", node.Spec, node.Labels)
	}
}

func (f fleet) removeFromGroup() {
	nodes, err := f.AddNodes(f.t.Context(), sandbox.NodeSpec{Group: sandbox.LinuxGroup})
	check(f.t, err)
	grown, _ := f.AWS.ScalingGroup(sandbox.LinuxGroup)
	check(f.t, f.RemoveNode(f.t.Context(), nodes[0].Name))
	if g, _ := f.AWS.ScalingGroup(sandbox.LinuxGroup); grown.Desired != 3 || g.Desired != 2 || len(g.Members) != 2 {
		f.t.Errorf("desired went from %d to %d, with %d instances", grown.Desired, g.Desired, len(g.Members))
	}
}

func (f fleet) podHealth() {
	f.SetPodStartTime(time.Second)
	defer f.SetPodStartTime(0)
	cure := f.Kubelets.Afflict(kubelet.NeverReady, func(pod *corev1.Pod) bool { return pod.Name == "ill" })
	began, slow, ill, crashing := time.Now(), newPod("slow", "linux-1"), newPod("ill", "linux-1"), newPod("crashing", "linux-1")
	crashing.Spec.Containers[0].Image = "app:crash-loop"
	f.create(ill, crashing, slow)
	f.until(slow, "is Ready", func() bool { return serving(slow) })
	if took := time.Since(began); took < time.Second {
		f.t.Errorf("Ready after %s", took)
	}
	f.until(crashing, "backs off", func() bool {
		all := crashing.Status.ContainerStatuses
		return len(all) == 1 && all[0].State.Waiting != nil && all[0].State.Waiting.Reason == "CrashLoopBackOff" && all[0].RestartCount > 0 && !serving(crashing)
	})
	f.until(ill, "runs unready", func() bool { return ill.Status.Phase == corev1.PodRunning && !serving(ill) })
	cure()
	f.until(ill, "is Ready", func() bool { return serving(ill) })
}

func (f fleet) jobs() {
	job := func(name, script string) *batchv1.Job {
		pod := newPod(name, "linux-1")
		pod.Spec.RestartPolicy, pod.Spec.TerminationGracePeriodSeconds = corev1.RestartPolicyNever, new(int64(3600))
		pod.Spec.Containers[0].Command = []string{"sh", "-c", script}
		return &batchv1.Job{ObjectMeta: pod.ObjectMeta, Spec: batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{Spec: pod.Spec}}}
	}
	good, bad, stubborn := job("good", "sleep 0.5"), job("bad", "sleep 0.5; exit 3"), job("stubborn", "trap '' TERM; sleep infinity")
	f.create(good, bad, stubborn)
	var pods corev1.PodList
	eventually(f.t, "the stubborn pod runs", func() bool {
		check(f.t, f.Client.List(f.t.Context(), &pods, client.MatchingLabels{batchv1.JobNameLabel: stubborn.Name}))
		return len(pods.Items) == 1 && serving(&pods.Items[0])
	})
	pod := &pods.Items[0]
	check(f.t, f.Client.SubResource("eviction").Create(f.t.Context(), pod, &policyv1.Eviction{}))
	f.until(good, "succeeds", func() bool { return good.Status.Succeeded == 1 })
	f.until(bad, "fails", func() bool { return bad.Status.Failed == 1 })
	f.until(pod, "runs on in its grace period", func() bool { return pod.DeletionTimestamp != nil && serving(pod) })
	check(f.t, f.Client.Delete(f.t.Context(), pod, client.GracePeriodSeconds(1)))
	eventually(f.t, "the stubborn pod is killed", func() bool { return f.gone(pod) })
	f.until(stubborn, "fails", func() bool { return stubborn.Status.Failed == 1 })
}

func (f fleet) controllers() {
	meta := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "shop"}
	pod, size := newPod("shop", "linux-1"), corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	selector, once := &metav1.LabelSelector{MatchLabels: pod.Labels}, []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	deployment := &appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
		Selector: selector, MinReadySeconds: 1, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: new(intstr.FromInt32(1))}}
	quota := &corev1.ResourceQuota{ObjectMeta: meta, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceSecrets: one}}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{AccessModes: once, Resources: corev1.VolumeResourceRequirements{Requests: size}}}
	attachment := &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: storagev1.VolumeAttachmentSpec{
		Attacher: "ebs.csi.aws.com", NodeName: "linux-1", Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &meta.Name},
	}}
	f.create(attachment, deployment, budget, quota,
		&corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{Selector: pod.Labels, Ports: []corev1.ServicePort{{Port: 80}}}},
		&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "shop"}, Spec: corev1.PersistentVolumeSpec{
			AccessModes: once, Capacity: size,
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: "ebs.csi.aws.com", VolumeHandle: "vol-1"}},
		}}, claim)
	f.until(deployment, "is available", func() bool { return deployment.Status.AvailableReplicas == 1 })
	f.until(budget, "counts the pod", func() bool { return budget.Status.CurrentHealthy == 1 })
	f.until(quota, "is counted", func() bool { return len(quota.Status.Used) == 1 })
	f.until(claim, "is bound", func() bool { return claim.Status.Phase == corev1.ClaimBound })
	eventually(f.t, "an endpoint is ready", func() bool {
		var list discoveryv1.EndpointSliceList
		check(f.t, f.Client.List(f.t.Context(), &list, client.MatchingLabels{discoveryv1.LabelServiceName: "shop"}))
		return slices.ContainsFunc(list.Items, func(s discoveryv1.EndpointSlice) bool {
			return len(s.Endpoints) == 1 && *s.Endpoints[0].Conditions.Ready
		})
	})
	if f.gone(attachment) {
		f.t.Error("the VolumeAttachment has gone")
	}
}

func (f fleet) newClaim(name, zone string) *unstructured.Unstructured {
	pool := karpenter.Object(karpenter.PoolKind, karpenter.DefaultPool)
	f.until(pool, "has a hash", func() bool { return pool.GetAnnotations()["karpenter.sh/nodepool-hash"] != "" })
	return karpenter.NewClaim(pool, name, zone)
}

func (f fleet) claimLife() {
	ctx, zone := f.t.Context(), f.VPC.Subnets[2].Zone
	claim := f.newClaim("big", zone)
	claim.SetAnnotations(map[string]string{"team": "a"})
	check(f.t, unstructured.SetNestedField(claim.Object, "3", "spec", "resources", "requests", "cpu"))
	check(f.t, unstructured.SetNestedSlice(claim.Object, []any{map[string]any{"key": "big", "effect": "NoSchedule"}}, "spec", "taints"))
	f.create(claim)
	node := nodeNamed("")
	f.until(claim, "has a node", func() bool {
		node.Name, _, _ = unstructured.NestedString(claim.Object, "status", "nodeName")
		return node.Name != ""
	})
	f.until(node, "is initialized", func() bool { return node.Labels["karpenter.sh/initialized"] == "true" })
	if node.Labels[corev1.LabelInstanceTypeStable] != "m5.xlarge" || node.Labels[corev1.LabelTopologyZone] != zone || node.Labels[karpenter.PoolLabel] != "default" ||
		node.Annotations["team"] != "a" || !tainted(node, "big") || node.OwnerReferences[0].Name != "big" {
		f.t.Errorf("got node %v with taints %v", node.ObjectMeta, node.Spec.Taints)
	}
	wantError(f.t, f.Client.Patch(ctx, claim, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"expireAfter":"1h"}}`))), "immutable")

	simulated, _ := f.Node(node.Name)
	pod := newPod("guarded", node.Name)
	pod.Annotations = map[string]string{"karpenter.sh/do-not-disrupt": "true"}
	f.create(pod)
	check(f.t, f.Client.Delete(ctx, claim))
	f.until(node, "is draining", func() bool { return tainted(node, "karpenter.sh/disrupted") })
	time.Sleep(500 * time.Millisecond)
	check(f.t, f.Client.Patch(ctx, pod, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":null}}`))))
	eventually(f.t, "the claim has gone", func() bool { return f.gone(claim) })
	if instance, _ := f.AWS.Instance(simulated.Instance.ID); !instance.Terminated || !f.gone(node) || !f.gone(pod) {
		f.t.Errorf("the claim has gone; instance: %t, node: %t, pod: %t", instance.Terminated, f.gone(node), f.gone(pod))
	}
}

func (f fleet) claimWithoutCapacity() {
	zone := f.VPC.Subnets[1].Zone
	defer f.AWS.LackCapacity(awssim.Shortage{Zone: zone})()
	claim := f.newClaim("unlucky", zone)
	f.create(claim)
	eventually(f.t, "the claim has gone", func() bool { return f.gone(claim) })
}

func (f fleet) misbehave() {
	ctx := f.t.Context()
	controller, err := f.As(sandbox.ControllerUser, sandbox.Masters)
	check(f.t, err)
	deleted, evicted, spared := newPod("deleted", "linux-2"), newPod("evicted", "linux-2"), newPod("spared", "linux-2")
	evicted.Annotations = map[string]string{"berth.dev/do-not-disrupt": "true"}
	f.create(deleted, evicted, spared)
	f.until(evicted, "is Ready", func() bool { return serving(evicted) })
	annotate := func(c client.Client, annotations string) {
		check(f.t, c.Patch(ctx, nodeNamed("linux-2"), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":`+annotations+`}}`))))
	}
	annotate(f.Client, `{"karpenter.sh/do-not-disrupt":"true","berth.dev/do-not-disrupt":"true"}`)
	annotate(controller.Client, `{"karpenter.sh/do-not-disrupt":null,"berth.dev/left":"x"}`)
	// The checker must see a deletion even in a cluster that lacks the policy which refuses it.
	check(f.t, f.Client.Delete(ctx, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: metav1.ObjectMeta{Name: "berth-surge"}}))
	eventually(f.t, "the controller may delete a pod", func() bool { return controller.Client.Delete(ctx, deleted) == nil })
	check(f.t, controller.Client.Delete(ctx, spared, client.DryRunAll))
	check(f.t, controller.Client.SubResource("eviction").Create(ctx, evicted, &policyv1.Eviction{}))

	want := []string{
		"early eviction: pod default/evicted was evicted from node linux-2, which had no Ready replacement",
		"mark left: node linux-2 has annotation berth.dev/left",
		`mark removed: node linux-2 has lost annotation karpenter.sh/do-not-disrupt="true"`,
		"marked eviction: pod default/evicted was evicted from node linux-2 despite berth.dev/do-not-disrupt",
		"pod deleted: the controller deleted pod default/deleted",
	}
	var got []string
	defer func() { f.t.Logf("violations: %q", got) }()
	eventually(f.t, "the checker has found exactly what was done", func() bool {
		// The other tests launch and terminate with no NodeReplacement.
		found, err := f.ReplacementViolations(ctx, replacements.Exception{Kind: replacements.ExtraLaunch},
			replacements.Exception{Kind: replacements.GroupSettings}, replacements.Exception{Kind: replacements.PodKilled, About: "doomed"})
		check(f.t, err)
		got = nil
		for _, v := range found {
			got = append(got, v.String())
		}
		return slices.Equal(got, want)
	})
}
