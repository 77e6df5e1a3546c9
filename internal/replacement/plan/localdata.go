package plan

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/internal/kube/fit"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

const reasonLocalData = "LocalData"

// injected lists the emptyDir volumes that a service mesh's injector adds for
// its own sockets, certificates and generated configuration. Each maps to the
// prefix of that mesh's container names. Losing them is harmless, since the
// proxy fills them again when it starts.
var injected = map[string]string{
	"workload-socket": "istio-", "credential-socket": "istio-", "workload-certs": "istio-", "istio-data": "istio-", "istio-envoy": "istio-",
	"linkerd-proxy-init-xtables-lock": "linkerd-", "linkerd-identity-end-entity": "linkerd-",
}

// nodeStatePaths hold a node's logs, locks, sockets and devices. A static pod such as kube-proxy writes
// there on every node, and what it writes means nothing once that node has gone.
var nodeStatePaths = []string{"/var/log", "/run", "/var/run", "/dev", "/proc", "/sys", "/lib/modules"}

// localData returns the names of a pod's volumes whose contents would be lost
// with the node. It leaves out those that the pod's annotations or the scratch
// patterns declare expendable.
func (p *Planner) localData(pod *corev1.Pod, scratch []string) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if p.holdsData(pod, volume) && !pods.VolumeSafeToLose(pod, volume.Name) && !matchesAny(scratch, volume.Name) {
			names = append(names, volume.Name)
		}
	}
	return names
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // The CRD admits no malformed pattern, and one would match nothing.
		return matched
	})
}

// holdsData reports whether a pod's volume may keep application data on the
// node: an emptyDir on disk, an ephemeral volume on a local disk, or a hostPath
// that the pod can write to.
func (p *Planner) holdsData(pod *corev1.Pod, volume corev1.Volume) bool {
	switch {
	case volume.EmptyDir != nil:
		return volume.EmptyDir.Medium == corev1.StorageMediumDefault && !pods.Static(pod) && !injectedByMesh(pod, volume.Name)
	case volume.Ephemeral != nil:
		backing := p.volumeOf(pod.Namespace, pod.Name+"-"+volume.Name)
		return backing != nil && onDisk(backing)
	case volume.HostPath == nil:
		return false
	}
	kind := ptr.Deref(volume.HostPath.Type, corev1.HostPathUnset)
	if kind == corev1.HostPathSocket || kind == corev1.HostPathCharDev {
		return false
	}
	clean := path.Clean(volume.HostPath.Path) + "/"
	if pods.Static(pod) && kind != corev1.HostPathBlockDev && slices.ContainsFunc(nodeStatePaths, func(dir string) bool { return strings.HasPrefix(clean, dir+"/") }) {
		return false
	}
	return mounts(pod, volume.Name, func(_ corev1.Container, mount corev1.VolumeMount) bool { return !mount.ReadOnly })
}

// injectedByMesh reports whether a service mesh added a volume. An application
// could use the same name, so only the mesh's own containers may mount it.
func injectedByMesh(pod *corev1.Pod, volume string) bool {
	prefix, known := injected[volume]
	return known && !mounts(pod, volume, func(c corev1.Container, _ corev1.VolumeMount) bool { return !strings.HasPrefix(c.Name, prefix) })
}

func mounts(pod *corev1.Pod, volume string, match func(corev1.Container, corev1.VolumeMount) bool) bool {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for _, c := range containers {
			if slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume && match(c, m) }) {
				return true
			}
		}
	}
	return false
}

// volumeOf returns the PersistentVolume that a claim is bound to, or nil.
func (p *Planner) volumeOf(namespace, claimName string) *corev1.PersistentVolume {
	if claim := p.state.Claims.Get(namespace, claimName); claim != nil {
		return p.state.Volumes.Get("", claim.Spec.VolumeName)
	}
	return nil
}

// hostPathClaims returns a pod's hostPath PersistentVolumes that have no node
// affinity. Their data is on whichever node runs the pod.
func (p *Planner) hostPathClaims(pod *corev1.Pod) (volumes []*corev1.PersistentVolume) {
	for _, name := range pods.Claims(pod) {
		if volume := p.volumeOf(pod.Namespace, name); volume != nil && volume.Spec.HostPath != nil && volume.Spec.NodeAffinity == nil {
			volumes = append(volumes, volume)
		}
	}
	return volumes
}

// onDisk reports whether a volume is a path on whichever node mounts it.
func onDisk(volume *corev1.PersistentVolume) bool {
	return volume.Spec.Local != nil || volume.Spec.HostPath != nil
}

// volumesTiedTo returns the PersistentVolumes that may keep data on this node.
// These are the local and hostPath volumes whose affinity matches it, and any
// other volume that this node can reach but a similar node could not. A volume
// counts even if no pod uses it, as when a StatefulSet is scaled to 0.
func (p *Planner) volumesTiedTo(node *corev1.Node) []*corev1.PersistentVolume {
	if p.volumesByLabel == nil {
		p.indexVolumes()
	}
	indexKeys := []label{{}}
	for _, value := range identities(node) {
		indexKeys = append(indexKeys, label{value: value})
	}
	for key, value := range node.Labels {
		indexKeys = append(indexKeys, label{key, value})
	}
	tied := map[string]*corev1.PersistentVolume{}
	for _, indexKey := range indexKeys {
		for _, volume := range p.volumesByLabel[indexKey] {
			if fit.VolumeReaches(volume, node) && (onDisk(volume) || !fit.VolumeReaches(volume, twinOf(node))) {
				tied[volume.Name] = volume
			}
		}
	}
	return slices.SortedFunc(maps.Values(tied), func(a, b *corev1.PersistentVolume) int { return cmp.Compare(a.Name, b.Name) })
}

// indexVolumes indexes the bound or retained PersistentVolumes by their node
// affinity, so that volumesTiedTo need not try them all for each node.
func (p *Planner) indexVolumes() {
	p.volumesByLabel = map[label][]*corev1.PersistentVolume{}
	for _, volume := range p.state.Volumes.All() {
		retained := volume.Spec.ClaimRef != nil && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
		affinity := volume.Spec.NodeAffinity
		if affinity == nil || affinity.Required == nil || volume.Status.Phase != corev1.VolumeBound && !retained || p.ephemeral(volume) {
			continue
		}
		for _, term := range affinity.Required.NodeSelectorTerms {
			for _, indexKey := range indexKeysOf(term, onDisk(volume)) {
				p.volumesByLabel[indexKey] = append(p.volumesByLabel[indexKey], volume)
			}
		}
	}
}

// indexKeysOf returns the keys under which a volume with this affinity term is
// indexed. Each value in the term gives one, with an empty label key, since it
// may be a node's name or instance ID. A volume on a node's disk is tied to the
// node by any label. So it is also indexed under the labels of the term's first
// In rule, or under the zero label, which every node tries, if there is no such
// rule.
func indexKeysOf(term corev1.NodeSelectorTerm, onDisk bool) (indexKeys []label) {
	for _, rule := range slices.Concat(term.MatchExpressions, term.MatchFields) {
		for _, value := range rule.Values {
			indexKeys = append(indexKeys, label{value: value})
		}
	}
	if !onDisk {
		return indexKeys
	}
	at := slices.IndexFunc(term.MatchExpressions, func(rule corev1.NodeSelectorRequirement) bool { return rule.Operator == corev1.NodeSelectorOpIn })
	if at < 0 {
		return []label{{}}
	}
	for _, value := range term.MatchExpressions[at].Values {
		indexKeys = append(indexKeys, label{term.MatchExpressions[at].Key, value})
	}
	return indexKeys
}

// ephemeral reports whether a PersistentVolume on a node's disk is deleted with
// its pod. Such a volume is judged with the pod's own volumes instead.
func (p *Planner) ephemeral(volume *corev1.PersistentVolume) bool {
	ref := volume.Spec.ClaimRef
	if ref == nil || volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain || !onDisk(volume) {
		return false
	}
	claim := p.state.Claims.Get(ref.Namespace, ref.Name)
	if claim == nil {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(claim)
	if owner == nil || owner.Kind != "Pod" {
		return false
	}
	// A pod can also own claims that other pods use, as Spark's driver does, and
	// those are not ephemeral. Once the owner has gone, all its claims are being
	// deleted anyway.
	pod := p.state.Pods.Get(claim.Namespace, owner.Name)
	return pod == nil || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil && pod.Name+"-"+v.Name == claim.Name })
}

func claimedBy(volume *corev1.PersistentVolume) string {
	if ref := volume.Spec.ClaimRef; ref != nil {
		return ", of claim " + ref.Namespace + "/" + ref.Name + ","
	}
	return ""
}
