package fit

import (
	"path"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/berth-k8s/berth/internal/kube/state"
)

const (
	ebsDriver         = "ebs.csi.aws.com"
	autoModeEBSDriver = "ebs.csi.eks.amazonaws.com"
	inTreeEBS         = "kubernetes.io/aws-ebs"
)

// volumeID names a volume that counts towards a CSI driver's attachment limit.
type volumeID struct{ driver, handle string }

// catalog looks up the objects that a Cluster never changes, such as claims,
// volumes and storage classes. Answers that need a full scan are computed once,
// on first use.
type catalog struct {
	state *state.State
	// drivers holds the CSI drivers that run on any node.
	drivers func() map[string]bool
	// classesWithVolumes holds the storage classes that have a volume waiting for a claim.
	classesWithVolumes func() map[string]bool
	defaultClass       func() string
}

func newCatalog(s *state.State) catalog {
	return catalog{
		state: s,
		drivers: sync.OnceValue(func() map[string]bool {
			found := map[string]bool{}
			for _, csiNode := range s.CSINodes.All() {
				for _, driver := range csiNode.Spec.Drivers {
					found[driver.Name] = true
				}
			}
			return found
		}),
		classesWithVolumes: sync.OnceValue(func() map[string]bool {
			found := map[string]bool{}
			for _, volume := range s.Volumes.All() {
				if volume.Status.Phase == corev1.VolumeAvailable || volume.Status.Phase == corev1.VolumePending {
					found[volumehelper.GetPersistentVolumeClass(volume)] = true
				}
			}
			return found
		}),
		defaultClass: sync.OnceValue(func() string { return defaultClass(s.StorageClasses.All()) }),
	}
}

// defaultClass returns the name of the default storage class, or "". If several
// are marked as the default, it chooses as the API server does: the newest, and
// then the first by name.
func defaultClass(classes []*storagev1.StorageClass) string {
	chosen := &storagev1.StorageClass{}
	for _, class := range classes {
		if class.Annotations["storageclass.kubernetes.io/is-default-class"] != "true" && class.Annotations["storageclass.beta.kubernetes.io/is-default-class"] != "true" {
			continue
		}
		if age := class.CreationTimestamp.Compare(chosen.CreationTimestamp.Time); chosen.Name == "" || age > 0 || age == 0 && class.Name < chosen.Name {
			chosen = class
		}
	}
	return chosen.Name
}

// claimFromTemplate returns the claim that a new pod would get for a generic ephemeral volume.
func (c catalog) claimFromTemplate(pod *corev1.Pod, volume *corev1.Volume) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{}
	if template := volume.Ephemeral.VolumeClaimTemplate; template != nil {
		claim.Annotations, claim.Spec = template.Annotations, template.Spec
	}
	claim.Namespace, claim.Name, claim.UID = pod.Namespace, ephemeral.VolumeClaimName(pod, volume), pod.UID
	if claim.Spec.StorageClassName == nil {
		claim.Spec.StorageClassName = new(c.defaultClass())
	}
	return claim
}

// ownClaim returns the existing claim for a pod's generic ephemeral volume. It
// returns nil if there is none, or if it belongs to another pod of that name.
func (c catalog) ownClaim(pod *corev1.Pod, volume *corev1.Volume) *corev1.PersistentVolumeClaim {
	if claim := c.state.Claims.Get(pod.Namespace, ephemeral.VolumeClaimName(pod, volume)); claim != nil && ephemeral.VolumeIsForPod(pod, claim) == nil {
		return claim
	}
	return nil
}

func (c catalog) classOf(claim *corev1.PersistentVolumeClaim) *storagev1.StorageClass {
	return c.state.StorageClasses.Get("", volumehelper.GetPersistentVolumeClaimClass(claim))
}

// volumesOf returns the volumes of a bound pod that count towards a CSI
// driver's attachment limit.
func (c catalog) volumesOf(pod *corev1.Pod) []volumeID {
	var ids []volumeID
	for i := range pod.Spec.Volumes {
		var claim *corev1.PersistentVolumeClaim
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.AWSElasticBlockStore != nil:
			ids = append(ids, ebsID(volume.AWSElasticBlockStore))
		case volume.PersistentVolumeClaim != nil:
			claim = c.state.Claims.Get(pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
		case volume.Ephemeral != nil:
			if claim = c.ownClaim(pod, volume); claim == nil {
				claim = c.claimFromTemplate(pod, volume)
			}
		}
		if claim != nil {
			ids = append(ids, c.idOf(claim))
		}
	}
	return slices.DeleteFunc(ids, func(id volumeID) bool { return id.driver == "" })
}

// idOf returns the volume that a claim has or will get. The driver is "" if the volume counts towards no limit.
func (c catalog) idOf(claim *corev1.PersistentVolumeClaim) volumeID {
	if volume := c.state.Volumes.Get("", claim.Spec.VolumeName); volume != nil {
		switch {
		case volume.Spec.CSI != nil:
			return volumeID{volume.Spec.CSI.Driver, volume.Spec.CSI.VolumeHandle}
		case volume.Spec.AWSElasticBlockStore != nil:
			return ebsID(volume.Spec.AWSElasticBlockStore)
		}
		return volumeID{}
	}
	if class := c.classOf(claim); class != nil {
		return volumeID{driverOf(class), "for " + claim.Namespace + "/" + claim.Name + " " + string(claim.UID)}
	}
	return volumeID{}
}

func driverOf(class *storagev1.StorageClass) string {
	if class.Provisioner == inTreeEBS {
		return ebsDriver
	}
	return class.Provisioner
}

// ebsID identifies an in-tree EBS volume, whose id may be written as vol-0123
// or as aws://us-west-2a/vol-0123.
func ebsID(source *corev1.AWSElasticBlockStoreVolumeSource) volumeID {
	return volumeID{ebsDriver, path.Base(source.VolumeID)}
}

// attached returns the volume of a VolumeAttachment, and whether it counts
// towards a CSI driver's attachment limit.
func (c catalog) attached(attachment *storagev1.VolumeAttachment) (id volumeID, counts bool) {
	if name := attachment.Spec.Source.PersistentVolumeName; name != nil {
		if volume := c.state.Volumes.Get("", *name); volume != nil && volume.Spec.CSI != nil {
			return volumeID{attachment.Spec.Attacher, volume.Spec.CSI.VolumeHandle}, true
		}
	}
	return volumeID{}, false
}

// driverOn returns a driver as it is registered on a node, or nil.
func (c catalog) driverOn(csiNode, name string) *storagev1.CSINodeDriver {
	if found := c.state.CSINodes.Get("", csiNode); found != nil {
		for i, driver := range found.Spec.Drivers {
			if driver.Name == name {
				return &found.Spec.Drivers[i]
			}
		}
	}
	return nil
}
