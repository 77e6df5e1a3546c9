package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/sandbox"
	"github.com/berth-k8s/berth/internal/sleep"
)

// The settings of both rollouts. They are a Workload's defaults, and each pod takes agentStartTime to become Ready.
const (
	agentMaxSurge        = "10%"
	agentMinReadySeconds = 5
	agentStartTime       = 2 * time.Second

	oldAgent, newAgent = "agent:1", "agent:2"
)

var smallWorkloadCase, workloadCase = workloadCaseOf(50), workloadCaseOf(500)

// workloadCaseOf rolls out a DaemonSet and then a Workload, with the same settings, on the same nodes and control plane.
func workloadCaseOf(nodes int) *benchCase {
	var (
		daemonSetTime = &row{label: "Rollout of a DaemonSet", unit: seconds}
		workloadTime  = &row{label: "Rollout of a Workload", unit: seconds}
		ratio         = &row{label: "Workload ÷ DaemonSet", target: 1.2}
		unserved      = &row{label: "Nodes that were ever without a Ready pod of the Workload", mustBeZero: true}
	)
	run := func(ctx context.Context, l *testbed) error {
		if _, err := l.AddNodes(ctx, sandbox.NodeSpec{Count: nodes}); err != nil {
			return err
		}
		c, err := l.StartController(ctx, sandbox.ControllerOptions{Binary: l.options.berth, Flags: append([]string{"--parts=workloads"}, l.options.berthFlags...)})
		if err != nil {
			return err
		}
		l.controllers = append(l.controllers, c)
		l.SetPodStartTime(agentStartTime)
		daemonSet, workload := agents()
		theirs, _, err := l.rollAgent(ctx, daemonSet, nodes)
		if err != nil {
			return err
		}
		l.record(daemonSetTime, theirs.Seconds())
		ours, gaps, err := l.rollAgent(ctx, workload, nodes)
		if err != nil {
			return err
		}
		l.record(workloadTime, ours.Seconds())
		l.record(ratio, ours.Seconds()/theirs.Seconds())
		l.record(unserved, float64(gaps))
		return nil
	}
	return &benchCase{name: fmt.Sprint("workload-", nodes), participants: berthAlone, rows: []*row{daemonSetTime, workloadTime, ratio, unserved}, run: run}
}

func agents() (*appsv1.DaemonSet, *v1alpha1.Workload) {
	template := func(name string) corev1.PodTemplateSpec {
		return corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{appLabel: name}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "agent", Image: oldAgent}}},
		}
	}
	surge, unavailable := new(intstr.FromString(agentMaxSurge)), new(intstr.FromInt32(0))
	daemonSet := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "daemonset"}, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: template("daemonset").Labels}, Template: template("daemonset"), MinReadySeconds: agentMinReadySeconds,
		UpdateStrategy: appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxSurge: surge, MaxUnavailable: unavailable}},
	}}
	workload := &v1alpha1.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "workload"}, Spec: v1alpha1.WorkloadSpec{
		Template: template("workload"), MinReadySeconds: new(int32(agentMinReadySeconds)),
		Rollout: v1alpha1.WorkloadRollout{MaxSurge: surge, MaxUnavailable: unavailable},
	}}
	return daemonSet, workload
}

// rollAgent creates a DaemonSet or a Workload, changes its image, and deletes it. It returns the time from the change
// until only new Ready pods were left, and how many nodes were without a Ready pod at some moment in between.
func (l *testbed) rollAgent(ctx context.Context, owner client.Object, nodes int) (took time.Duration, gaps int, err error) {
	log := &agentLog{nodes: nodes, byNode: map[string]map[types.UID]*corev1.Pod{}, served: sets.New[string](), updated: sets.New[string](), gaps: sets.New[string]()}
	informer := coreinformers.NewFilteredPodInformer(l.Clientset, namespace, 0, nil, func(o *metav1.ListOptions) { o.LabelSelector = appLabel + "=" + owner.GetName() })
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(pod any) { log.observe(pod.(*corev1.Pod), false, time.Now()) },
		UpdateFunc: func(_, pod any) { log.observe(pod.(*corev1.Pod), false, time.Now()) },
		DeleteFunc: func(pod any) {
			if tombstone, ok := pod.(cache.DeletedFinalStateUnknown); ok {
				pod = tombstone.Obj
			}
			log.observe(pod.(*corev1.Pod), true, time.Now())
		},
	})
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() { informer.RunWithContext(ctx) })
	until := func(what string, done func() bool) error {
		return l.await(ctx, what, func() bool {
			log.mu.Lock()
			defer log.mu.Unlock()
			return done()
		})
	}

	if err := errors.Join(err, l.Client.Create(ctx, owner)); err != nil {
		return 0, 0, err
	}
	if err := until("a Ready pod on each node", func() bool { return len(log.served) == nodes }); err != nil {
		return 0, 0, err
	}
	// A DaemonSet replaces at once every pod that is not available yet.
	if err := sleep.For(ctx, (agentMinReadySeconds+2)*time.Second); err != nil {
		return 0, 0, err
	}
	began := time.Now()
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":%q}]`, newAgent)
	if err := l.Client.Patch(ctx, owner, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return 0, 0, err
	}
	err = until("the rollout", func() bool {
		took, gaps = log.finished.Sub(began), len(log.gaps)
		return !log.finished.IsZero()
	})
	if err == nil {
		err = l.Client.Delete(ctx, owner)
	}
	if err != nil {
		return 0, 0, err
	}
	return took, gaps, until("the pods to go", func() bool { return len(informer.GetStore().ListKeys()) == 0 })
}

// agentLog follows the pods of one DaemonSet or Workload through every change.
type agentLog struct {
	nodes int

	mu sync.Mutex
	// byNode holds the pods that are not terminating.
	byNode map[string]map[types.UID]*corev1.Pod
	// served holds the nodes that have a Ready pod, and updated those whose only
	// pod is Ready and new. gaps holds the nodes that had a Ready pod and then
	// had none.
	served, updated, gaps sets.Set[string]
	// finished is when all nodes first were updated.
	finished time.Time
}

func (a *agentLog) observe(pod *corev1.Pod, deleted bool, now time.Time) {
	node := pod.Spec.NodeName
	a.mu.Lock()
	defer a.mu.Unlock()
	if node == "" || !a.finished.IsZero() {
		return
	}
	if a.byNode[node] == nil {
		a.byNode[node] = map[types.UID]*corev1.Pod{}
	}
	if a.byNode[node][pod.UID] = pod; deleted || !pods.Live(pod) {
		delete(a.byNode[node], pod.UID)
	}
	wasServed := a.served.Has(node)
	a.served.Delete(node)
	a.updated.Delete(node)
	for _, pod := range a.byNode[node] {
		if !pods.Ready(pod) {
			continue
		}
		if a.served.Insert(node); len(a.byNode[node]) == 1 && pod.Spec.Containers[0].Image == newAgent {
			a.updated.Insert(node)
		}
	}
	if wasServed && !a.served.Has(node) {
		a.gaps.Insert(node)
	}
	if len(a.updated) == a.nodes {
		a.finished = now
	}
}
