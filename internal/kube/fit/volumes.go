package fit

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	volumehelper "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

// VolumeReaches reports whether a node meets a volume's node affinity and its zone and region labels.
func VolumeReaches(volume *corev1.PersistentVolume, node *corev1.Node) bool {
	return newBoundVolume(volume).reaches(node)
}

// boundVolume is a PersistentVolume with its node affinity compiled.
type boundVolume struct {
	object *corev1.PersistentVolume
	// affinity is nil if the volume has none.
	affinity *nodeaffinity.LazyErrorNodeSelector
}

func newBoundVolume(volume *corev1.PersistentVolume) boundVolume {
	if a := volume.Spec.NodeAffinity; a != nil && a.Required != nil {
		return boundVolume{volume, nodeaffinity.NewLazyErrorNodeSelector(a.Required)}
	}
	return boundVolume{object: volume}
}

// zoneLabels maps each zone or region label, deprecated or not, to its current
// name.
var zoneLabels = map[string]string{
	corev1.LabelTopologyZone: corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone: corev1.LabelTopologyZone,
	corev1.LabelTopologyRegion: corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
}

func (v boundVolume) reaches(node *corev1.Node) bool {
	if v.affinity != nil {
		// The scheduler matches a volume's node affinity against the node's labels
		// only, so the node's name is left out.
		if matches, _ := v.affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels}}); !matches {
			return false
		}
	}
	for key, places := range v.object.Labels {
		successor, isZone := zoneLabels[key]
		if !isZone || places == "" {
			continue
		}
		place, has := node.Labels[key]
		if !has {
			place, has = node.Labels[successor]
		}
		if (!has || !slices.Contains(strings.Split(places, "__"), place)) && hasZoneLabel(node) {
			return false
		}
	}
	return true
}

// hasZoneLabel reports whether the node has any zone or region label. If it has
// none, the scheduler ignores a volume's zone and region labels.
func hasZoneLabel(node *corev1.Node) bool {
	for key := range zoneLabels {
		if _, has := node.Labels[key]; has {
			return true
		}
	}
	return false
}

// storage is what a pod's volumes ask of a node.
type storage struct {
	catalog   *catalog
	bound     []boundVolume
	unbound   []unboundClaim
	ids       []volumeID
	inlineEBS []string
}

// unboundClaim is a WaitForFirstConsumer claim, which gets its volume only
// after the pod has been scheduled.
type unboundClaim struct {
	object *corev1.PersistentVolumeClaim
	class  *storagev1.StorageClass
}

func inlineEBS(pod *corev1.Pod) (ids []string) {
	for i := range pod.Spec.Volumes {
		if source := pod.Spec.Volumes[i].AWSElasticBlockStore; source != nil {
			ids = append(ids, source.VolumeID)
		}
	}
	return ids
}

// prepareStorage looks up the candidate's claims and volumes, and records any
// problem that applies on every node.
func (c *Cluster) prepareStorage(p *candidate) {
	p.storage = storage{catalog: &c.catalog, inlineEBS: inlineEBS(p.pod)}
	for i := range p.pod.Spec.Volumes {
		switch v := &p.pod.Spec.Volumes[i]; {
		case v.PersistentVolumeClaim != nil:
			name := types.NamespacedName{Namespace: p.pod.Namespace, Name: v.PersistentVolumeClaim.ClaimName}
			claim := c.catalog.state.Claims.Get(name.Namespace, name.Name)
			if claim == nil {
				p.object(unknown(because("uses the claim " + name.Name + ", which was not found")))
				continue
			}
			if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteOncePod) && c.claimUsers[name] > 0 {
				p.object(refused(because("uses the ReadWriteOncePod claim " + name.Name + ", which another pod has")))
			}
			p.object(p.storage.addClaim(claim))
		case v.Ephemeral != nil:
			// A bound pod cannot change nodes, so the question is really about the
			// pod that would replace it, and that pod gets a new claim.
			claim, stored := c.catalog.ownClaim(p.pod, v), c.catalog.state.Pods.Get(p.pod.Namespace, p.pod.Name)
			if claim == nil || stored == nil || stored.Spec.NodeName != "" {
				claim = c.catalog.claimFromTemplate(p.pod, v)
			}
			p.object(p.storage.addClaim(claim))
		case v.AWSElasticBlockStore != nil:
			p.storage.addID(ebsID(v.AWSElasticBlockStore))
		case v.ISCSI != nil, v.RBD != nil, v.GCEPersistentDisk != nil, v.AzureDisk != nil, v.Cinder != nil, v.VsphereVolume != nil, v.PortworxVolume != nil:
			p.object(unknown(because("has the volume " + v.Name + ", whose in-tree driver has rules of its own")))
		}
	}
}

func (s *storage) addID(id volumeID) {
	if id.driver != "" && !slices.Contains(s.ids, id) {
		s.ids = append(s.ids, id)
	}
}

// addClaim records what a claim requires of a node. It returns an objection if
// the claim cannot be used, or cannot be judged, on any node.
func (s *storage) addClaim(claim *corev1.PersistentVolumeClaim) *objection {
	which := func(clause string) func() string {
		return func() string { return "uses the claim " + claim.Name + ", " + clause }
	}
	s.addID(s.catalog.idOf(claim))
	switch {
	case claim.DeletionTimestamp != nil:
		return refused(which("which is being deleted"))
	case claim.Status.Phase == corev1.ClaimLost:
		return refused(which("which has lost its volume"))
	case claim.Spec.VolumeName == "":
		class := s.catalog.classOf(claim)
		if class == nil || ptr.Deref(class.VolumeBindingMode, "") != storagev1.VolumeBindingWaitForFirstConsumer {
			return unknown(which("which has no volume yet"))
		}
		s.unbound = append(s.unbound, unboundClaim{claim, class})
		return nil
	case claim.Status.Phase == corev1.ClaimPending && !metav1.HasAnnotation(claim.ObjectMeta, volumehelper.AnnBindCompleted):
		return unknown(which("which is not bound yet"))
	}
	volume := s.catalog.state.Volumes.Get("", claim.Spec.VolumeName)
	if volume == nil {
		return unknown(which("whose volume was not found"))
	}
	s.bound = append(s.bound, newBoundVolume(volume))
	if source := volume.Spec; source.GCEPersistentDisk != nil || source.AzureDisk != nil || source.Cinder != nil || source.VsphereVolume != nil || source.PortworxVolume != nil {
		return unknown(which("whose in-tree driver has rules of its own"))
	}
	return nil
}

func (p *candidate) checkVolumeTopology(n *node) (found *objection) {
	for _, volume := range p.storage.bound {
		if !volume.reaches(n.object) {
			return refused(func() string { return "uses the volume " + volume.object.Name + ", which the node cannot reach" })
		}
	}
	for _, claim := range p.storage.unbound {
		found = moreSevere(found, p.storage.checkProvisioning(claim, n))
	}
	return found
}

// checkProvisioning checks that an unbound claim could get a volume that the
// node can use.
func (s *storage) checkProvisioning(claim unboundClaim, n *node) *objection {
	which := func(clause string) func() string {
		return func() string { return "uses the claim " + claim.object.Name + ", " + clause }
	}
	selected, isSelected := claim.object.Annotations[volumehelper.AnnSelectedNode]
	switch driver := driverOf(claim.class); {
	case isSelected && selected != n.name:
		return refused(which("whose volume is being made for another node"))
	case driver != volumehelper.NotSupportedProvisioner && allowsTopology(claim.class, n.object):
		// Other drivers may publish CSIStorageCapacity objects, which the scheduler
		// obeys and Berth does not watch.
		if driver == ebsDriver || driver == autoModeEBSDriver {
			return nil
		}
		return unknown(which("for which " + driver + " has yet to make a volume"))
	case s.catalog.classesWithVolumes()[claim.class.Name]:
		return unknown(which("which has yet to be matched with a volume"))
	}
	return refused(which("whose storage class can give the node no volume"))
}

func allowsTopology(class *storagev1.StorageClass, node *corev1.Node) bool {
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, func(r corev1.TopologySelectorLabelRequirement) bool {
			value, has := node.Labels[r.Key]
			return !has || !slices.Contains(r.Values, value)
		})
	})
}

// checkAttachments checks that no other pod on the node mounts one of the
// candidate's inline EBS volumes, and that no attachment limit is exceeded.
func (p *candidate) checkAttachments(n *node) (found *objection) {
	for _, id := range p.storage.inlineEBS {
		for other := range n.pods {
			if slices.Contains(other.inlineEBS, id) {
				return refused(because("mounts the EBS volume " + id + ", which another pod on the node has"))
			}
		}
	}
	for _, id := range p.storage.ids {
		if n.volumes[id] == 0 {
			found = moreSevere(found, p.storage.checkLimit(id.driver, n))
		}
	}
	return found
}

// checkLimit checks that the node can attach the pod's volumes of one CSI
// driver.
func (s *storage) checkLimit(name string, n *node) *objection {
	driver := s.catalog.driverOn(n.csiNode, name)
	if driver == nil && s.catalog.drivers()[name] {
		// The driver may be about to register with any limit, and can ask the scheduler to wait until it has.
		return unknown(because("needs the CSI driver " + name + ", which has not registered on the node"))
	}
	if driver == nil || driver.Allocatable == nil || driver.Allocatable.Count == nil {
		return nil
	}
	wanted, free := 0, int(*driver.Allocatable.Count)
	for id := range n.volumes {
		if id.driver == name {
			free--
		}
	}
	for _, id := range n.stillAttached {
		if id.driver == name && n.volumes[id] == 0 {
			free--
		}
	}
	for _, id := range s.ids {
		if id.driver == name && n.volumes[id] == 0 {
			wanted++
		}
	}
	if wanted <= free {
		return nil
	}
	return refused(func() string {
		return fmt.Sprintf("needs %d of the node's attachments for %s, and it has %d free", wanted, name, max(0, free))
	})
}
