package workloads

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

func nodeOfTwoCPUs(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2"), corev1.ResourcePods: resource.MustParse("110")}},
	}
}

func asking(cpu string, changes ...func(*corev1.Pod)) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}},
	}}}}
	for _, change := range changes {
		change(pod)
	}
	return pod
}

func TestRoom(t *testing.T) {
	high := func(p *corev1.Pod) { p.Spec.Priority = new(int32(1000)) }
	never := func(p *corev1.Pod) { p.Spec.PreemptionPolicy = new(corev1.PreemptNever) }
	port := func(p *corev1.Pod) { p.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 53}} }
	own := func(p *corev1.Pod) { p.OwnerReferences = []metav1.OwnerReference{{UID: "own", Controller: new(true)}} }
	terminating := func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }
	const beside, alone = "beside its old pod", "alone"
	for name, tc := range map[string]struct {
		pod, other *corev1.Pod
		want       string
	}{
		"there is room":                         {asking("1"), asking("1"), beside},
		"another pod has it":                    {asking("1"), asking("1500m"), v1alpha1.SkippedInsufficientResources},
		"a pod of lower priority has it":        {asking("1", high), asking("1500m"), beside},
		"a pod of the same priority has it":     {asking("1", high), asking("1500m", high), v1alpha1.SkippedInsufficientResources},
		"the pod may not preempt":               {asking("1", high, never), asking("1500m"), v1alpha1.SkippedInsufficientResources},
		"the old pod has it":                    {asking("1", high), asking("1500m", own), alone},
		"an old pod that is terminating has it": {asking("1"), asking("1500m", own, terminating), beside},
		"another pod has the port":              {asking("1", port), asking("1", port), v1alpha1.SkippedHostPort},
		"a pod of lower priority has the port":  {asking("1", port, high), asking("1", port), beside},
		"even an empty node would be too small": {asking("3", high), asking("1"), v1alpha1.SkippedInsufficientResources},
	} {
		r := roomOn(nodeOfTwoCPUs("a"), forModel(tc.pod), []*podUsage{usageOf(tc.other)}, sets.New[types.UID]("own"))
		got := r.obstacle.reason
		if got == "" {
			got = map[bool]string{true: beside, false: alone}[r.besideOld]
		}
		if got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}

func TestWorkloadsThatDoNotFitShareOneWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kube := fake.NewSimpleClientset()
		// With the dry run refused, the bare template is judged.
		kube.PrependReactor("create", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("exceeded quota"))
		})
		var nodes []*corev1.Node
		for i := range 18 {
			name := fmt.Sprint("node-", i)
			nodes = append(nodes, nodeOfTwoCPUs(name))
			must(t, kube.Tracker().Add(asking("2", func(p *corev1.Pod) { p.Namespace, p.Name, p.Spec.NodeName = "apps", name, name })))
		}
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		woken := make(chan types.NamespacedName, 100)
		usage, err := newNodeUsage(kube, func(watch func(context.Context)) { running.Go(func() { watch(t.Context()) }) }, func(key types.NamespacedName) { woken <- key })
		must(t, err)
		c, memories := &Controller{Config: Config{Kube: kube}, usage: usage}, make([]memory, 20)
		passes := func(wantFull int) {
			t.Helper()
			for i := range memories {
				w := &v1alpha1.Workload{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("agent-", i)}}
				w.Spec.Template.Spec = asking("1").Spec
				o := &observation{workload: w, settings: settingsOf(&w.Spec), nodes: nodes}
				o.chooseRevisions("")
				must(t, c.judgeRoom(t.Context(), o, &memories[i]))
				if got := makePlan(o).survey.count(nodeSkipped); got != wantFull {
					t.Fatalf("%d nodes are skipped, want %d", got, wantFull)
				}
			}
		}
		for range 30 {
			passes(18)
			time.Sleep(time.Second)
		}
		must(t, kube.Tracker().Delete(corev1.SchemeGroupVersion.WithResource("pods"), "apps", "node-3"))
		if synctest.Wait(); len(woken) != 20 {
			t.Errorf("%d Workloads were woken when room came free, want 20", len(woken))
		}
		passes(17)

		reads := map[string]int{}
		for _, action := range kube.Actions() {
			if action.GetVerb() != "create" {
				reads[action.GetVerb()]++
			}
		}
		if diff := cmp.Diff(map[string]int{"list": 1, "watch": 1}, reads); diff != "" {
			t.Errorf("requests (-want +got):\n%s", diff)
		}
	})
}

func TestANodeThatTheSchedulerPassesOverIsSkippedForAWhile(t *testing.T) {
	var u unschedulableNodes
	skippedAt := func(after time.Duration, nodes ...string) bool {
		u.learn(makePlan(scenario{nodes: nodes}.observe(t)), testNow.Add(after))
		rooms := map[string]room{"a": {}}
		u.addTo(rooms)
		return rooms["a"].obstacle.reason == v1alpha1.SkippedUnschedulable
	}
	got := []bool{
		skippedAt(0, "starting unschedulable", "old"), skippedAt(time.Hour, "starting unschedulable", "old"),
		skippedAt(time.Hour, "starting unschedulable"), skippedAt(61*time.Minute, "starting unschedulable"),
		skippedAt(90*time.Minute, ""), skippedAt(92*time.Minute, ""),
	}
	// Never during a rollout; after the patience and the termination grace; and until the time is up.
	if diff := cmp.Diff([]bool{false, false, false, true, true, false}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
