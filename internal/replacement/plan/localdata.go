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

// injected holds the emptyDir volumes that a mesh's injector adds for its own sockets, certificates and generated
// configuration, each with how the names of that mesh's containers begin. The proxy fills them again when it starts.
var injected = map[string]string{
	"workload-socket": "istio-", "credential-socket": "istio-", "workload-certs": "istio-", "istio-data": "istio-", "istio-envoy": "istio-",
	"linkerd-proxy-init-xtables-lock": "linkerd-", "linkerd-identity-end-entity": "linkerd-",
}

// nodeStatePaths hold a node's logs, locks, sockets and devices. A static pod such as kube-proxy writes
// there on every node, and what it writes means nothing once that node has gone.
var nodeStatePaths = []string{"/var/log", "/run", "/var/run", "/dev", "/proc", "/sys", "/lib/modules"}

// localData returns the names of a pod's volumes whose contents are lost with the node, less those that may be.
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

// injectedByMesh goes by who mounts a volume as well as by its name, which an application could use too.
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

// hostPathClaims returns a pod's PersistentVolumes that do not say which node has their data. It is the pod's.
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

// volumesTiedTo returns the PersistentVolumes that may hold data on this node: those on the disk of a node like it, and a
// driver's that it can reach and another like it could not. No pod need be using them: a StatefulSet may be scaled to 0.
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

// indexVolumes files the volumes that hold data, so that a node need not try them all.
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

// indexKeysOf returns each value that a term names, with no key, since it may be a node's identity. A volume on
// a node's disk is tied by any label, so it also gets the labels that the term allows, or else the zero label.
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

// ephemeral reports whether a volume is deleted with its pod, so that it counts as one of that pod's own.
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
	// A pod can also own the claims of others, as Spark's driver does. Once it has gone, they are all being deleted.
	pod := p.state.Pods.Get(claim.Namespace, owner.Name)
	return pod == nil || slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil && pod.Name+"-"+v.Name == claim.Name })
}

func claimedBy(volume *corev1.PersistentVolume) string {
	if ref := volume.Spec.ClaimRef; ref != nil {
		return ", of claim " + ref.Namespace + "/" + ref.Name + ","
	}
	return ""
}
