package request_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cli/request"
	"github.com/berth-k8s/berth/internal/replacement/preflight"
)

func serviceOf(name string, selector map[string]string) *corev1.Service {
	return &corev1.Service{ObjectMeta: owned(name, ""), Spec: corev1.ServiceSpec{Selector: selector}}
}

// troubled has a pod for each kind of remedy, and text that would steer a terminal or a shell.
func troubled(t *testing.T) preflight.Sources {
	queue, cache, marked, twin := podOf("queue", "StatefulSet"), podOf("cache", "\x1b[2J\u202e\u009bSet"), podOf("batch", "StatefulSet"), podOf("batch-1", "")
	queue.Labels["app"] = "queue"
	cache.Spec.Volumes = []corev1.Volume{{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	marked.Annotations = map[string]string{v1alpha1.DoNotDisruptAnnotation: "true"}
	twin.Annotations, twin.OwnerReferences = marked.Annotations, marked.OwnerReferences
	job := podOf("report", "Job")
	job.OwnerReferences[0].APIVersion, job.Spec.RestartPolicy = "batch/v1", corev1.RestartPolicyNever
	selector := map[string]string{"app": "queue"}
	return newEnv(t, queue, cache, marked, twin, job, podOf("debug", ""), serviceOf("queue", selector), &policyv1.PodDisruptionBudget{
		ObjectMeta: owned("it's $(queue)", ""),
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: selector}, MinAvailable: new(intstr.FromInt32(1))},
	})
}

func TestThePlanBeginsWithCausesOwnersAndRemedies(t *testing.T) {
	out, err := preview(t, troubled(t), v1alpha1.NodeReplacementSpec{NodeNames: []string{"old"}})
	wantError(t, err, "blocked on old")
	summary, _, _ := strings.Cut(out, "Node old\n")
	equal(t, summary, `0 of 1 node can be replaced.
Pods by fate: evict 6, stay 1, surge 1, wait 1.

DisruptionBudget blocks 1 node:
  StatefulSet shop/queue, on old
    Cause: pod shop/queue: PodDisruptionBudget it's $(queue) would never let the pod go, and it cannot surge: it belongs to a StatefulSet, not a ReplicaSet; if an operator will change that once the node is cordoned, set waitForBudgets (--wait-for-budgets)
    Remedy: Add a replica, if the budget would then have one to spare. Or relax the budget, if one pod may be down for a while.
      kubectl patch -n shop 'pdb/it'\''s $(queue)' --type=merge -p '{"spec":{"minAvailable":null,"maxUnavailable":1}}'

DoNotDisrupt blocks 1 node:
  StatefulSet shop/batch, on old
    Cause: pod shop/batch: the pod has the annotation berth.dev/do-not-disrupt
    Remedy: Ask whoever set the annotation, and then remove it. If it comes from the owner's template, each new pod will have it too.
      kubectl annotate pod -n shop batch batch-1 berth.dev/do-not-disrupt-

LocalData blocks 1 node:
  These volumes are on a node's disk, and what is in them would be lost:
    OWNER                 VOLUMES  NODES
     [2J  Set shop/cache  tmp      old
  Remedy: This flag allows the loss of those names, in any pod. First take out any whose data you need.
    --scratch-volumes tmp

NoController blocks 1 node:
  Pod shop/debug, on old
    Cause: pod shop/debug: nothing would recreate the pod; consent with allowUnmanagedPods (--allow-unmanaged-pods)
    Remedy: Move the pod yourself, or consent to its loss with --allow-unmanaged-pods.

1 Service would lose every endpoint:
  SERVICE     PODS        WHY NO STAND-IN COMES FIRST
  shop/queue  shop/queue  it belongs to a StatefulSet, not a ReplicaSet (its node is blocked for now)

1 pod must finish within 30m of the drain's start, or the roll stops, unless you consent with --allow-job-failure:
  POD          NODE  WHY
  shop/report  old   nothing is known of Job report, so this may be its last attempt

`)
}

func TestJSONAndYAMLHaveTheDocumentedShapeAndTheSamePlan(t *testing.T) {
	env, spec := troubled(t), v1alpha1.NodeReplacementSpec{NodeNames: []string{"old", "typo"}, SkipBlocked: true}
	manual, err := os.ReadFile("../../../docs/rolling.md")
	must(t, err)
	var plans [2]request.Plan
	for i, format := range []request.Format{request.JSON, request.YAML} {
		out, err := previewAs(t, format, env, spec)
		if _, skipped := errors.AsType[*request.SkippedError](err); !skipped {
			t.Errorf("got %v, want a SkippedError", err)
		}
		must(t, yaml.UnmarshalStrict([]byte(out), &plans[i]))
		if strings.ContainsAny(out, "\x1b\u009b\u202e") || strings.Contains(out, ": null") {
			t.Errorf("a control character or a null is in %q", out)
		}
		for _, key := range regexp.MustCompile(`(?m)^ *"(\w+)":`).FindAllStringSubmatch(out, -1) {
			if !regexp.MustCompile("[`.]" + key[1] + `(\[\])?` + "[`.]").Match(manual) {
				t.Errorf("the manual does not describe %s", key[1])
			}
		}
	}
	equal(t, plans[0], plans[1])
	equal(t, plans[0].Outages, []request.Outage{{
		Service: "shop/queue", Pods: []string{"shop/queue"}, Nodes: []string{"old"}, Why: "it belongs to a StatefulSet, not a ReplicaSet", Blocked: true,
	}})
	equal(t, plans[0].Nodes[1], request.Node{Name: "typo", Blockers: []request.Blocker{{Reason: "NodeNotFound", Message: "there is no such node"}}, Pods: []request.Pod{}})
}

func TestALargePlanIsShortUnlessItIsWide(t *testing.T) {
	var (
		objects []client.Object
		spec    v1alpha1.NodeReplacementSpec
	)
	for i := range 200 {
		name := fmt.Sprintf("n%03d", i)
		pod := podOf(name, "")
		pod.Spec.NodeName, pod.Labels["app"] = name, name
		pod.Spec.Volumes = []corev1.Volume{{Name: "of-" + name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{v1alpha1.DoNotDisruptAnnotation: ""}}}
		objects, spec.NodeNames = append(objects, node, pod, serviceOf(name, map[string]string{"app": name})), append(spec.NodeNames, name)
	}
	env := newEnv(t, objects...)
	out, err := preview(t, env, spec)
	wantError(t, err, "n009 and 190 more")
	wantText(t, out, "0 of 200 nodes", "NoController blocks 200 nodes", "and 195 more owners", "and 17 more commands", "200 Services would lose", ",of-n019\n", "add -o wide")
	if lines := strings.Count(out, "\n"); lines > 100 || strings.Contains(out, "n199") {
		t.Errorf("the plan has %d lines:\n%s", lines, out)
	}
	wide, _ := previewAs(t, request.Wide, env, spec)
	wantText(t, wide, "Node n199\n", "Pod shop/n199, on n199\n", "n199 berth.dev/do-not-disrupt-\n", ",of-n199\n")
}
