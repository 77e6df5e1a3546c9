package fit_test

import (
	"fmt"
	"math/rand/v2"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/kube/fit"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// A theme is the kind of rule that a cluster has many of. It has few of the others, or nearly every pod would be refused.
type theme int

const (
	ofRequests theme = iota
	ofNodes
	ofVolumes
	ofAffinity
	ofAntiAffinity
	ofSpread
)

// The rules that relate pods to each other have the most cases, so they get more of the clusters.
var themes = []theme{ofRequests, ofRequests, ofNodes, ofNodes, ofVolumes, ofVolumes, ofAffinity, ofAntiAffinity, ofAntiAffinity, ofSpread, ofSpread, ofSpread, ofSpread}

const (
	probesPerCluster = 4
	gpu              = corev1.ResourceName("example.com/gpu")
	runtimeClass     = "with-overhead"
)

var (
	// namespaces maps each namespace to its label "team".
	namespaces = map[string]string{"shop": "red", "bank": "red", "mail": "blue"}
	overhead   = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m")}
)

// cluster is a few nodes, what is on them, and pods to try. Many share a control plane, and cannot affect each other:
// each has topology keys of its own, and each probe asks for an extended resource that only its nodes have.
type cluster struct {
	seed  uint64
	name  string
	theme theme
	rand  *rand.Rand

	nodes []*corev1.Node
	// storage holds CSINodes, volumes, claims and VolumeAttachments.
	storage []client.Object
	// claims holds the names of the bound claims, all of which are in the namespace "shop".
	claims    []string
	residents []*corev1.Pod
	probes    []probe
}

// probe is a pod for the scheduler to place.
type probe struct {
	pod *corev1.Pod
	// node is the only node that has the resource which the pod asks for. With "" all of the cluster's have it.
	// A node selector would not do, since it changes which nodes a spread counts.
	node string
}

func generate(seed uint64) *cluster {
	c := &cluster{seed: seed, name: fmt.Sprint("c", seed), theme: themes[seed%uint64(len(themes))], rand: rand.New(rand.NewPCG(seed, 0))}
	for i := range pick(c, 2, 2, 3) {
		c.addNode(fmt.Sprintf("%s-node-%d", c.name, i))
	}
	// A spread's policies decide something only where the emptiest node is one that the pod cannot have.
	if last := c.nodes[len(c.nodes)-1]; c.theme == ofSpread && c.chance(25) {
		last.Spec.Taints = []corev1.Taint{{Key: "dedicated", Value: "a", Effect: corev1.TaintEffectNoSchedule}}
	} else if c.theme == ofSpread && c.chance(40) {
		last.Labels["pool"] = "other"
	}
	if c.theme == ofVolumes {
		c.addStorage()
	}
	for i := range len(c.nodes) + c.rand.IntN(2) {
		pod := c.newPod(fmt.Sprintf("%s-resident-%d", c.name, i), false)
		// The last node is often left empty. A spread then turns on whether that node counts.
		pod.Spec.NodeName = pick(c, c.nodes[:len(c.nodes)-pick(c, 0, 1)]...).Name
		if c.chance(20) {
			pod.DeletionTimestamp = new(metav1.Unix(1, 0))
		} else if c.chance(10) {
			pod.Status.Phase = pick(c, corev1.PodSucceeded, corev1.PodFailed)
		}
		if !c.portIsTaken(pod) {
			c.residents = append(c.residents, pod)
		}
	}
	for i := range probesPerCluster {
		p := probe{pod: c.newPod(fmt.Sprintf("%s-probe-%d", c.name, i), true)}
		ticket := c.name
		// The scheduler breaks ties at random, so only the last pod may have a choice, or no two runs would be the same.
		if i < probesPerCluster-1 || c.chance(60) {
			p.node = c.targetFor(p.pod).Name
			ticket = p.node
		}
		request(&p.pod.Spec.Containers[0], ticketFor(ticket), "1")
		c.probes = append(c.probes, p)
	}
	return c
}

// portIsTaken reports whether a kubelet would refuse a pod for its host ports. The
// scheduler does not expect two pods with one port, and frees it when either ends.
func (c *cluster) portIsTaken(pod *corev1.Pod) bool {
	return slices.ContainsFunc(c.residents, func(other *corev1.Pod) bool {
		_, taken := pods.HostPortConflict(pods.HostPorts(&pod.Spec), pods.HostPorts(&other.Spec))
		return taken && other.Spec.NodeName == pod.Spec.NodeName
	})
}

// targetFor picks a node. For a pod with a spread it tries a few times for one where the spread will have a say.
func (c *cluster) targetFor(pod *corev1.Pod) *corev1.Node {
	node := pick(c, c.nodes...)
	for try := 0; try < 3 && c.theme == ofSpread && (len(node.Spec.Taints) > 0 || !fit.NodeMatches(pod, node)); try++ {
		node = pick(c, c.nodes...)
	}
	return node
}

func ticketFor(name string) corev1.ResourceName { return corev1.ResourceName("ticket.test/" + name) }

func pick[T any](c *cluster, choices ...T) T { return choices[c.rand.IntN(len(choices))] }

func (c *cluster) chance(percent int) bool { return c.rand.IntN(100) < percent }

// often has this chance in a cluster of the theme, and a twentieth of it elsewhere.
func (c *cluster) often(t theme, percent int) bool {
	return c.chance(percent) && (c.theme == t || c.chance(5))
}

func (c *cluster) key(name string) string { return c.name + ".test/" + name }

func (c *cluster) addNode(name string) {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		corev1.LabelHostname: name, c.key("host"): name, "pool": pick(c, "a", "b"), "size": pick(c, "1", "2", "3"),
	}}}
	if c.chance(90) {
		zone := pick(c, "x", "y", "z")
		n.Labels[c.key("zone")], n.Labels[corev1.LabelTopologyZone] = zone, zone
	}
	n.Status.Allocatable = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse(pick(c, "1500m", "2", "3")), corev1.ResourceMemory: resource.MustParse(pick(c, "2Gi", "4G")),
		corev1.ResourceEphemeralStorage: resource.MustParse("2Gi"), corev1.ResourcePods: resource.MustParse("110"),
		ticketFor(name): resource.MustParse("100"), ticketFor(c.name): resource.MustParse("100"),
	}
	if c.often(ofRequests, 25) {
		n.Status.Allocatable[corev1.ResourcePods] = resource.MustParse(pick(c, "2", "3"))
	}
	if c.chance(70) {
		n.Status.Allocatable[gpu] = resource.MustParse(pick(c, "1", "2"))
	}
	n.Status.Capacity = n.Status.Allocatable
	n.Spec.Unschedulable = c.often(ofNodes, 20)
	if c.often(ofNodes, 45) || c.theme == ofSpread && c.chance(35) {
		effect := pick(c, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)
		n.Spec.Taints = []corev1.Taint{{Key: "dedicated", Value: pick(c, "a", "b"), Effect: effect}}
	}
	c.nodes = append(c.nodes, n)
}

func request(container *corev1.Container, name corev1.ResourceName, quantity string) {
	if container.Resources.Requests == nil {
		container.Resources = corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	}
	container.Resources.Requests[name] = resource.MustParse(quantity)
	if name != corev1.ResourceCPU && name != corev1.ResourceMemory {
		container.Resources.Limits[name] = resource.MustParse(quantity)
	}
}

// barePod tolerates the taint that the API server gives each new node.
func barePod(name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "main", Image: "none"}}, Affinity: &corev1.Affinity{}, AutomountServiceAccountToken: new(false),
			Tolerations: []corev1.Toleration{{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists}},
		},
	}
}

func (c *cluster) newPod(name string, isProbe bool) *corev1.Pod {
	pod := barePod(name)
	if c.theme != ofVolumes && c.chance(20) {
		pod.Namespace = pick(c, "bank", "mail")
	}
	pod.Labels = map[string]string{"app": pick(c, "web", "web", "db")}
	if c.chance(90) {
		pod.Labels["version"] = pick(c, "1", "2")
	}
	c.addRequests(&pod.Spec)
	c.addPorts(&pod.Spec)
	if c.theme == ofVolumes {
		c.addVolumes(pod, isProbe)
	}
	if c.often(ofAntiAffinity, 50) {
		// The real host name label is safe here, since what is on one node says nothing about another.
		terms := c.terms(c.key("zone"), c.key("zone"), corev1.LabelHostname)
		pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
	if !isProbe {
		return pod
	}
	c.addNodeRules(&pod.Spec)
	if c.often(ofAffinity, 90) {
		terms := c.terms(c.key("zone"), c.key("host"))
		pod.Spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
	if c.often(ofSpread, 100) {
		for _, key := range pick(c, []string{"zone"}, []string{"host"}, []string{"zone", "host"}) {
			pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, c.spread(c.key(key)))
		}
	}
	return pod
}

func (c *cluster) addRequests(spec *corev1.PodSpec) {
	for _, r := range []struct {
		name       corev1.ResourceName
		percent    int
		quantities []string
	}{
		{corev1.ResourceCPU, 50, []string{"0", "250m", "500m", "1"}},
		{corev1.ResourceMemory, 30, []string{"1Gi", "1G", "2Gi"}},
		{corev1.ResourceEphemeralStorage, 30, []string{"1Gi", "2Gi"}},
		{gpu, 20, []string{"1", "2"}},
	} {
		if c.often(ofRequests, r.percent) {
			request(&spec.Containers[0], r.name, pick(c, r.quantities...))
		}
	}
	switch {
	case c.often(ofRequests, 15):
		spec.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(pick(c, "1", "1500m"))}}
	case c.often(ofRequests, 40):
		for i := range 1 + c.rand.IntN(2) {
			container := corev1.Container{Name: fmt.Sprint("init-", i), Image: "none"}
			request(&container, corev1.ResourceCPU, pick(c, "500m", "1"))
			if c.chance(50) {
				container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
			}
			spec.InitContainers = append(spec.InitContainers, container)
		}
	}
	if c.often(ofRequests, 20) {
		spec.RuntimeClassName, spec.Overhead = new(runtimeClass), overhead
	}
}

func (c *cluster) addPorts(spec *corev1.PodSpec) {
	if !c.often(ofNodes, 60) {
		return
	}
	port := corev1.ContainerPort{
		ContainerPort: 80, HostPort: pick[int32](c, 80, 80, 80, 81),
		Protocol: pick(c, "", "", corev1.ProtocolTCP, corev1.ProtocolUDP), HostIP: pick(c, "", "", "0.0.0.0", "127.0.0.1", "127.0.0.2"),
	}
	if spec.HostNetwork = c.chance(20); spec.HostNetwork {
		port.HostPort = 0
	}
	if c.chance(75) {
		spec.Containers[0].Ports = []corev1.ContainerPort{port}
		return
	}
	container := corev1.Container{Name: "listener", Image: "none", Ports: []corev1.ContainerPort{port}}
	if c.chance(70) {
		container.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
	spec.InitContainers = append(spec.InitContainers, container)
}

func (c *cluster) addNodeRules(spec *corev1.PodSpec) {
	if c.often(ofNodes, 20) || c.theme == ofSpread && c.chance(30) {
		spec.NodeSelector = map[string]string{"pool": pick(c, "a", "b")}
	}
	if c.nodes[len(c.nodes)-1].Labels["pool"] == "other" && c.chance(80) {
		spec.NodeSelector = map[string]string{"pool": c.nodes[0].Labels["pool"]}
	}
	if c.often(ofNodes, 30) || c.theme == ofSpread && c.chance(20) {
		required := &corev1.NodeSelector{}
		for range 1 + c.rand.IntN(2) {
			required.NodeSelectorTerms = append(required.NodeSelectorTerms, c.nodeTerm())
		}
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}
	}
	if c.often(ofNodes, 60) || c.theme == ofSpread && c.chance(20) {
		spec.Tolerations = append(spec.Tolerations, pick(c,
			corev1.Toleration{Operator: corev1.TolerationOpExists},
			corev1.Toleration{Key: "dedicated", Operator: corev1.TolerationOpExists},
			corev1.Toleration{Key: "dedicated", Value: "a"},
			corev1.Toleration{Key: "dedicated", Value: "b", Effect: corev1.TaintEffectNoSchedule},
			corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists},
		))
	}
}

func (c *cluster) nodeTerm() corev1.NodeSelectorTerm {
	on := func(key string, operator corev1.NodeSelectorOperator, values ...string) []corev1.NodeSelectorRequirement {
		return []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}
	}
	return pick(c,
		corev1.NodeSelectorTerm{MatchExpressions: on(c.key("zone"), corev1.NodeSelectorOpIn, "x", "y")},
		corev1.NodeSelectorTerm{MatchExpressions: on(c.key("zone"), corev1.NodeSelectorOpNotIn, "x")},
		corev1.NodeSelectorTerm{MatchExpressions: slices.Concat(on("size", corev1.NodeSelectorOpGt, "1"), on(c.key("zone"), corev1.NodeSelectorOpExists))},
		corev1.NodeSelectorTerm{MatchFields: on("metadata.name", corev1.NodeSelectorOpNotIn, pick(c, c.nodes...).Name)},
		corev1.NodeSelectorTerm{},
	)
}

func (c *cluster) selector() *metav1.LabelSelector {
	app := pick(c, "web", "web", "db")
	on := func(operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: operator, Values: values}}}
	}
	if c.chance(65) {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
	}
	return pick(c, on(metav1.LabelSelectorOpIn, "web", "db", "web"), on(metav1.LabelSelectorOpNotIn, app), on(metav1.LabelSelectorOpExists), &metav1.LabelSelector{}, nil)
}

func (c *cluster) terms(keys ...string) (terms []corev1.PodAffinityTerm) {
	for range pick(c, 1, 1, 1, 2) {
		term := corev1.PodAffinityTerm{TopologyKey: pick(c, keys...), LabelSelector: c.selector()}
		if c.chance(25) {
			term.Namespaces = pick(c, []string{"bank"}, []string{"shop", "mail"})
		}
		if c.chance(25) {
			term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: pick(c, map[string]string{"team": "red"}, map[string]string{"team": "blue"}, nil)}
		}
		if term.LabelSelector != nil && c.chance(25) {
			term.MatchLabelKeys = []string{"version"}
		} else if term.LabelSelector != nil && c.chance(25) {
			term.MismatchLabelKeys = []string{"version"}
		}
		terms = append(terms, term)
	}
	return terms
}

func (c *cluster) spread(key string) corev1.TopologySpreadConstraint {
	policies := []*corev1.NodeInclusionPolicy{nil, new(corev1.NodeInclusionPolicyHonor), new(corev1.NodeInclusionPolicyIgnore)}
	s := corev1.TopologySpreadConstraint{
		TopologyKey: key, MaxSkew: pick[int32](c, 1, 1, 1, 2), WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: c.selector(),
		NodeAffinityPolicy: pick(c, policies...), NodeTaintsPolicy: pick(c, policies...),
	}
	if len(c.nodes[len(c.nodes)-1].Spec.Taints) > 0 && c.chance(60) {
		s.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
	}
	if c.nodes[len(c.nodes)-1].Labels["pool"] == "other" && c.chance(60) {
		s.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
	}
	if c.chance(5) {
		s.WhenUnsatisfiable = corev1.ScheduleAnyway
	} else if c.chance(30) {
		s.MinDomains = new(pick[int32](c, 2, 3, 4))
	}
	if s.LabelSelector != nil && c.chance(25) {
		s.MatchLabelKeys = []string{"version"}
	}
	return s
}
