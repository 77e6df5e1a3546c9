package controllers

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

// NodeNameIndex is the name of a pod store's index by spec.nodeName.
const NodeNameIndex = "nodeName"

// PodStore holds the pods that a [PodWatcher] keeps, by "namespace/name". Make one with
// [NewPodStore]. It is safe for concurrent use. The pods are shared, so readers must not change them.
type PodStore struct{ cache.Indexer }

// NewPodStore returns an empty store that has the index [NodeNameIndex].
func NewPodStore() PodStore {
	return PodStore{cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{NodeNameIndex: indexByNode})}
}

func indexByNode(obj any) ([]string, error) {
	if pod, ok := obj.(*corev1.Pod); ok {
		return []string{pod.Spec.NodeName}, nil
	}
	return nil, nil
}

// Pod returns the pod with this name, or nil if the store has none.
func (s PodStore) Pod(namespace, name string) *corev1.Pod {
	obj, _, _ := s.GetByKey(namespace + "/" + name) // A look-up in memory cannot fail.
	pod, _ := obj.(*corev1.Pod)
	return pod
}

// OnNode returns the pods that are bound to a node, in no particular order.
func (s PodStore) OnNode(nodeName string) []*corev1.Pod {
	objects, err := s.ByIndex(NodeNameIndex, nodeName)
	if err != nil {
		// An empty answer would make the resources of the node's pods look unused.
		panic("controllers: the PodStore was not made by NewPodStore: " + err.Error())
	}
	pods := make([]*corev1.Pod, len(objects))
	for i, obj := range objects {
		pods[i] = obj.(*corev1.Pod)
	}
	return pods
}
