package eviction

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-k8s/berth/internal/kube/fit"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
)

// blocksItsStandIn reports whether a pod's required anti-affinity leaves no
// node for a stand-in while the pod runs, as with one replica in each zone.
// Holding its eviction could only time out. Anti-affinity by host name does not
// count, since an autoscaler can add a node.
func blocksItsStandIn(cluster *state.State, pod *corev1.Pod) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	return slices.ContainsFunc(pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		ownNamespace := term.NamespaceSelector == nil && len(term.Namespaces) == 0 || slices.Contains(term.Namespaces, pod.Namespace)
		if err != nil || !ownNamespace || term.TopologyKey == corev1.LabelHostname || !selector.Matches(labels.Set(pod.Labels)) {
			return false
		}
		taken := map[string]bool{}
		for _, other := range cluster.Pods.In(pod.Namespace) {
			if node := cluster.Nodes.Get("", other.Spec.NodeName); node != nil && pods.Live(other) && selector.Matches(labels.Set(other.Labels)) {
				taken[node.Labels[term.TopologyKey]] = true
			}
		}
		return !slices.ContainsFunc(cluster.Nodes.All(), func(node *corev1.Node) bool {
			domain, has := node.Labels[term.TopologyKey]
			return (!has || !taken[domain]) && fit.NodeMatches(pod, node)
		})
	})
}
