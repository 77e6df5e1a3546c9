package workloads

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	resourcehelper "k8s.io/component-helpers/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-k8s/berth/internal/kube/pods"
)

const (
	nodeIndex = "node"
	// firstListTimeout is how long a pass waits for the first list of the cluster's pods before it gives up and is retried.
	firstListTimeout = 30 * time.Second
)

// nodeUsage knows what the pods on each node take from it. One watch serves all Workloads. It covers every
// namespace, so it starts only when a Workload first needs it, and keeps only a [podUsage] of each pod.
type nodeUsage struct {
	informer cache.SharedIndexInformer
	start    func()
	wake     func(types.NamespacedName)

	mu sync.Mutex
	// versions gives each node a number that changes whenever its pods' usage does. changes is the last number given.
	versions map[string]uint64
	changes  uint64
	// interested holds, for each Workload, the nodes on which a change must wake it.
	interested map[types.NamespacedName]sets.Set[string]
}

// podUsage is what one pod takes from its node. Of the metadata it has the name, the UID and the deletion time.
type podUsage struct {
	metav1.ObjectMeta
	node       string
	controller types.UID
	priority   int32
	// requests is not a ResourceList, because a map would take several times the memory.
	requests []request
	ports    []corev1.ContainerPort
}

type request struct {
	name     corev1.ResourceName
	quantity resource.Quantity
}

// newNodeUsage does not start the watch. When that is needed, run must start it in the background.
func newNodeUsage(kube kubernetes.Interface, run func(watch func(context.Context)), wake func(types.NamespacedName)) (*nodeUsage, error) {
	byNode := cache.Indexers{nodeIndex: func(object any) ([]string, error) { return []string{object.(*podUsage).node}, nil }}
	u := &nodeUsage{wake: wake, versions: map[string]uint64{}, interested: map[types.NamespacedName]sets.Set[string]{}}
	u.informer = coreinformers.NewFilteredPodInformer(kube, metav1.NamespaceAll, 0, byNode, func(options *metav1.ListOptions) {
		options.FieldSelector = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
	})
	u.start = sync.OnceFunc(func() { run(u.informer.RunWithContext) })
	_, err := u.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    u.changed,
		DeleteFunc: u.changed,
		UpdateFunc: func(old, current any) {
			if !old.(*podUsage).sameAs(current.(*podUsage)) {
				u.changed(old)
				u.changed(current)
			}
		},
	})
	return u, errors.Join(err, u.informer.SetTransform(func(object any) (any, error) {
		if pod, ok := object.(*corev1.Pod); ok {
			return usageOf(pod), nil
		}
		return object, nil
	}))
}

func usageOf(pod *corev1.Pod) *podUsage {
	p := &podUsage{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion, DeletionTimestamp: pod.DeletionTimestamp},
		node:       pod.Spec.NodeName, controller: pods.Controller(pod), priority: scheduling.PodPriority(pod),
	}
	for name, quantity := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}) {
		p.requests = append(p.requests, request{name, quantity})
	}
	if ports := pods.HostPorts(&pod.Spec); len(ports) > 0 {
		p.ports = ports
	}
	return p
}

func (p *podUsage) requestList() corev1.ResourceList {
	list := make(corev1.ResourceList, len(p.requests))
	for _, r := range p.requests {
		list[r.name] = r.quantity
	}
	return list
}

// sameAs reports whether an update left the pod's usage as it was. Only a resize can change its requests.
func (p *podUsage) sameAs(other *podUsage) bool {
	if p.UID != other.UID || (p.DeletionTimestamp == nil) != (other.DeletionTimestamp == nil) || len(p.requests) != len(other.requests) {
		return false
	}
	before := p.requestList()
	for _, r := range other.requests {
		if !r.quantity.Equal(before[r.name]) {
			return false
		}
	}
	return true
}

// asPod returns a pod that takes the same from a node, for the scheduler's model.
func (p *podUsage) asPod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: p.ObjectMeta, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Ports: p.ports, Resources: corev1.ResourceRequirements{Requests: p.requestList()}}},
	}}
}

func (u *nodeUsage) changed(object any) {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	pod, ok := object.(*podUsage)
	if !ok {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.changes++
	u.versions[pod.node] = u.changes
	// Nodes come and go, so an empty one keeps no entry. Its version is then 0, which always means empty.
	if len(u.podsOn(pod.node)) == 0 {
		delete(u.versions, pod.node)
	}
	for key, nodes := range u.interested {
		if nodes.Has(pod.node) {
			u.wake(key)
		}
	}
}

// follow has a Workload woken when the usage of one of the nodes changes. It replaces the Workload's
// earlier list, waits for the watch if that is not running yet, and returns the nodes' versions.
func (u *nodeUsage) follow(ctx context.Context, key types.NamespacedName, nodes sets.Set[string]) (map[string]uint64, error) {
	if len(nodes) == 0 {
		u.forget(key)
		return nil, nil
	}
	u.start()
	err := wait.PollUntilContextTimeout(ctx, cachePoll, firstListTimeout, true, func(context.Context) (bool, error) { return u.informer.HasSynced(), nil })
	if err != nil {
		return nil, errors.New("the API server has not listed the cluster's pods yet; Berth needs the rights to list and watch them")
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.interested[key] = nodes
	versions := make(map[string]uint64, len(nodes))
	for node := range nodes {
		versions[node] = u.versions[node]
	}
	return versions, nil
}

func (u *nodeUsage) forget(key types.NamespacedName) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.interested, key)
}

func (u *nodeUsage) podsOn(node string) []*podUsage {
	found, _ := u.informer.GetIndexer().ByIndex(nodeIndex, node) // It fails only for an index that does not exist.
	list := make([]*podUsage, len(found))
	for i, object := range found {
		list[i] = object.(*podUsage)
	}
	return list
}
