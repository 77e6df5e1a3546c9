package workloads_test

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/test/internal/harness"
)

func nodesJoinAndLeave(c *harness.Cluster) {
	w := build(c)
	c.Create(w)
	await(c, w, "Ready", "False NoNode")
	early := addNodes(c, 2)
	settled(c, w, early...)
	// The oldest pods leave, which are the last that a ReplicaSet would choose.
	late := addNodes(c, 2)
	pods := settled(c, w, slices.Concat(early, late)...)
	always(c, "the nodes that stay are served", served(2, late...))

	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: agent},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: harness.Selector(agent), MinAvailable: new(intstr.FromInt32(4))},
	}
	c.Create(budget)
	c.Patch(node(early[0]), `{"metadata":{"labels":{"pool":null}}}`)
	await(c, w, "Ready", "False WaitingForPods")
	c.Consistently("the budget keeps every pod", time.Second, func() error { return harness.Equal(len(c.Pods(agent)), 4) })
	c.Delete(budget)
	settled(c, w, early[1], late[0], late[1])

	// The pod of a deleted Node stays Ready until Kubernetes collects it.
	c.Kubelets.Halt(early[1])
	c.Delete(node(early[1]))
	orphan := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: pods[early[1]]}}
	c.Eventually("the count drops", func() error {
		c.Must(c.Get(w))
		return harness.Equal(w.Status.Replicas, 2)
	})
	c.Must(client.IgnoreNotFound(c.Get(orphan)))
	c.Must(harness.That(orphan.UID == "" || orphan.DeletionTimestamp != nil, "the pod of the deleted node was not evicted"))
	c.Must(c.RemoveNode(c.Context(), early[1]))
	c.Must(harness.Equal(settled(c, w, late...), map[string]string{late[0]: pods[late[0]], late[1]: pods[late[1]]}))
	reported(c, w, "NodeLeft", early[0])
	reported(c, w, "NodeLeft", early[1])
}

func evict(c *harness.Cluster, name string) {
	c.T.Helper()
	c.Must(c.Clientset.CoreV1().Pods(c.Namespace).EvictV1(c.T.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: name}}))
}

func drain(c *harness.Cluster) {
	nodes := addNodes(c, 3)
	w := start(c, nodes)
	always(c, "the other nodes are served", served(2, nodes[1:]...))
	cordon(c, nodes[0], true)
	c.Consistently("a cordoned node keeps its pod", time.Second, func() error { return has(c, w, "Ready", "True AsExpected", "3 of 3") })
	evict(c, settled(c, w, nodes...)[nodes[0]])
	settled(c, w, nodes[1:]...)
	skips(c, w, map[string]string{nodes[0]: "Cordoned"})
	reported(c, w, "NodeLost", nodes[0], "cordoned")
	cordon(c, nodes[0], false)
	settled(c, w, nodes...)
}

// autoscale does what an autoscaler would, sooner: it adds a node if any pod has found none.
func autoscale(c *harness.Cluster, app string) (added []string) {
	if slices.ContainsFunc(c.Pods(app), func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
	}) {
		return addNodes(c, 1)
	}
	return nil
}

func autoscalerStaysLevel(c *harness.Cluster) {
	nodes := addNodes(c, 4)
	filler := fill(c, nodes[0], "1800m")
	cordon(c, nodes[1], true)
	c.Patch(node(nodes[2]), `{"spec":{"taints":[{"key":"gpu","effect":"NoSchedule"}]}}`)
	// Another Workload shows when the controller has seen all that.
	probe := build(c, cpu("3"))
	probe.Name = "probe"
	c.Create(probe)
	skips(c, probe, map[string]string{nodes[0]: "InsufficientResources", nodes[1]: "Cordoned", nodes[2]: "Taint", nodes[3]: "InsufficientResources"})

	w := build(c, cpu("500m"))
	c.Create(w)
	await(c, w, "Ready", "False NoRoom", nodes[0], "cpu 500m")
	reported(c, w, "NoRoom", nodes[0])
	d := deploymentOf(w)
	c.Must(c.Get(d))
	c.Must(harness.That(d.Generation == 1, "the first count had to be corrected"))
	skips(c, w, map[string]string{nodes[0]: "InsufficientResources", nodes[1]: "Cordoned", nodes[2]: "Taint"})
	c.Consistently("the autoscaler adds no node", 3*time.Second, func() error { return harness.Equal(autoscale(c, agent), nil) })

	c.AddPod("large", harness.Selecting(pool, c.Namespace), cpu("3"))
	var added []string
	c.Eventually("the autoscaler does react to a Pending pod", func() error {
		added = autoscale(c, "large")
		return harness.That(added != nil, "it has added no node")
	})
	c.Eventually("the new node gets a pod", func() error { return harness.Equal(len(ofVersion(c, "1")), 2) })

	c.Delete(filler)
	settled(c, w, nodes[0], nodes[3], added[0])
	reported(c, w, "RoomFound")
}

func schedulerKnowsBetter(c *harness.Cluster) {
	nodes := addNodes(c, 2)
	fill(c, nodes[0], "1")
	w := start(c, nodes[:1], func(p *corev1.Pod) {
		p.Spec.TerminationGracePeriodSeconds = new(int64(0))
		p.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: harness.Selector("filler")},
		}}}
	})
	skips(c, w, map[string]string{nodes[1]: "Unschedulable"})
}

// deadNode is kubernetes#73011: the scheduler binds a pod that tolerates every taint to a node that will never start it.
func deadNode(c *harness.Cluster) {
	tolerant := func(p *corev1.Pod) {
		p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	}
	nodes := addNodes(c, 4)
	dead, healthy := nodes[0], nodes[1:]
	w := start(c, nodes, tolerant)
	always(c, "the healthy nodes are served", served(3, healthy...))
	c.Must(c.KillNode(dead))
	reported(c, w, "NodeLost", dead, "not Ready")
	release(c, w, "2", tolerant)
	await(c, w, "Ready", "True AsExpected", "3 of 3", dead)
	skips(c, w, map[string]string{dead: "NotReady"})
	updated := slices.DeleteFunc(ofVersion(c, "2"), func(name string) bool { return name == dead })
	c.Must(errors.Join(harness.Equal(w.Status.Version, "2"), harness.Equal(updated, slices.Sorted(slices.Values(healthy)))))
	c.Must(c.RemoveNode(c.Context(), dead))
}

// admission is kubernetes#111590: only the RuntimeClass makes the pod tolerate its nodes' taint.
func admission(c *harness.Cluster) {
	nodes := addNodes(c, 2)
	for _, name := range nodes {
		c.Patch(node(name), `{"spec":{"taints":[{"key":"sandboxed","effect":"NoSchedule"}]}}`)
	}
	c.Create(&nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}, Handler: "runsc",
		Scheduling: &nodev1.Scheduling{Tolerations: []corev1.Toleration{{Key: "sandboxed", Operator: corev1.TolerationOpExists}}},
	})
	start(c, nodes, func(p *corev1.Pod) { p.Spec.RuntimeClassName = &c.Namespace })
}
