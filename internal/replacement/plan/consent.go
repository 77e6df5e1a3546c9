package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/input"
	"github.com/berth-k8s/berth/internal/kube/pods"
)

// Consent is the set of risks and losses that the user has accepted in a spec.
// The zero value accepts none.
type Consent struct {
	// OnlyIfEmpty means that the node may go only while it has no pod to move.
	OnlyIfEmpty                            bool
	UnmanagedPods, LocalData, ControlPlane bool
	// JobFailure allows an eviction that makes a Job fail for good.
	JobFailure bool
	// WaitForBudgets means that a PodDisruptionBudget which allows no eviction
	// does not block the start. The drain keeps trying the eviction instead.
	WaitForBudgets bool
	// Scratch holds lower-case patterns for the names of volumes whose contents
	// may be lost.
	Scratch []string
}

// ConsentOf returns the consent that a spec gives.
func ConsentOf(spec v1alpha1.NodeReplacementSpec) Consent {
	c := Consent{
		OnlyIfEmpty:   spec.Reason == v1alpha1.ReasonEmpty,
		UnmanagedPods: spec.AllowUnmanagedPods, LocalData: spec.AllowLocalDataLoss, ControlPlane: spec.AllowControlPlane,
		JobFailure: spec.AllowJobFailure, WaitForBudgets: spec.WaitForBudgets,
	}
	for _, item := range spec.ScratchVolumes {
		// An item may be the whole list that a dry run printed.
		for pattern := range strings.SplitSeq(item, ",") {
			c.Scratch = append(c.Scratch, input.Clean(pattern))
		}
	}
	return c
}

// Objection is something that forbids a drain, such as a do-not-disrupt
// annotation or a loss that the user has not consented to.
type Objection struct {
	Blocker v1alpha1.Blocker
	// Volumes, if set, are those of Owner's pods whose loss needs consent.
	Volumes []string
	// Owner is what a user would edit, as in "Deployment shop/cart". It is empty if that is the node itself.
	// Preflight fills in both it and Remedy for every objection.
	Owner  string
	Remedy Remedy
}

// Irreplaceable reports whether the objection is about something that outlives pods: a PersistentVolume's data, or a part of the control plane.
func (o Objection) Irreplaceable() bool {
	return o.Blocker.Reason == "ControlPlane" || o.Blocker.Reason == reasonLocalData && len(o.Volumes) == 0
}

// Blockers returns the objections as a status shows them.
func Blockers(objections []Objection) []v1alpha1.Blocker {
	var blockers []v1alpha1.Blocker
	for _, o := range objections {
		blockers = append(blockers, o.Blocker)
	}
	return blockers
}

// Objections returns what forbids draining a node that has the pods in present.
// A do-not-disrupt annotation that expires by the time horizon is ignored.
func (p *Planner) Objections(node *corev1.Node, present []*corev1.Pod, consent Consent, horizon time.Time) []Objection {
	var objections []Objection
	object := func(pod *corev1.Pod, reason, format string, args ...any) {
		objections = append(objections, Objection{Blocker: Block(node.Name, pod, reason, fmt.Sprintf(format, args...))})
	}
	if pods.NodeMark(node) != "" {
		object(nil, "DoNotDisrupt", "the node has %s", pods.NameMarks(pods.NodeMarks(node)))
	}
	if sign := controlPlaneSign(node, present); sign != "" && !consent.ControlPlane {
		object(nil, "ControlPlane", "the node is part of the control plane, since it %s; consent with allowControlPlane (--allow-control-plane)", sign)
	}
	if !consent.LocalData {
		for _, volume := range p.volumesTiedTo(node) {
			object(nil, reasonLocalData, "PersistentVolume %s%s keeps its data on this node; consent with allowLocalDataLoss (--allow-local-data-loss)", volume.Name, claimedBy(volume))
		}
		// Look at finished pods too. A hostPath PersistentVolume does not name its
		// node, so between a CronJob's runs only a finished pod shows where the
		// data is.
		var named []*corev1.PersistentVolume
		for _, pod := range p.state.PodsOn(node.Name) {
			for _, volume := range p.hostPathClaims(pod) {
				if pods.Finished(pod) && !pods.OfDaemonSet(pod) && !slices.Contains(named, volume) {
					named = append(named, volume)
					objections = append(objections, hostPathObjection(node.Name, pod, volume))
				}
			}
		}
	}
	for _, pod := range present {
		if !pods.Live(pod) {
			continue
		}
		switch key, until := pods.PodMark(pod, p.now); {
		case key != "" && until.IsZero():
			object(pod, "DoNotDisrupt", "the pod has %s", pods.NameMarks(pods.PodMarks(pod, p.now)))
		case key != "" && until.After(horizon):
			object(pod, "DoNotDisrupt", "the pod has %s, until %s", pods.NameMarks(pods.PodMarks(pod, p.now)), until.UTC().Format(time.RFC3339))
		}
		moves := p.Moves(pod)
		if moves && consent.OnlyIfEmpty {
			object(pod, ReasonNotEmpty, "the node is to be retired for being empty, and has this pod")
			continue
		}
		switch ownerless := moves && pods.Controller(pod) == ""; {
		case ownerless && pods.DetachedFromReplicaSet(pod):
			// Consent to lose unmanaged pods does not cover this one, which may be
			// its Deployment's only serving pod.
			object(pod, "NoController", "an earlier Berth took the pod from its ReplicaSet, and it has yet to be given back")
		case ownerless && !consent.UnmanagedPods:
			object(pod, "NoController", "nothing would recreate the pod; consent with allowUnmanagedPods (--allow-unmanaged-pods)")
		}
		if (moves || pods.Static(pod)) && !consent.LocalData {
			objections = p.objectToDataLoss(objections, node.Name, pod, consent.Scratch)
		}
	}
	return objections
}

func hostPathObjection(node string, pod *corev1.Pod, volume *corev1.PersistentVolume) Objection {
	return Objection{Blocker: Block(node, pod, reasonLocalData,
		"PersistentVolume "+volume.Name+" keeps the pod's data in a hostPath; consent with allowLocalDataLoss (--allow-local-data-loss)")}
}

// objectToDataLoss appends an objection for the data that a pod would lose with
// its node. It adds none for volumes that another pod of the same owner has
// already reported.
func (p *Planner) objectToDataLoss(objections []Objection, node string, pod *corev1.Pod, scratch []string) []Objection {
	for _, volume := range p.hostPathClaims(pod) {
		objections = append(objections, hostPathObjection(node, pod, volume))
	}
	volumes := p.localData(pod, scratch)
	if len(volumes) == 0 {
		return objections
	}
	owner := p.ownerOf(pod)
	if slices.ContainsFunc(objections, func(o Objection) bool { return o.Owner == owner && slices.Equal(o.Volumes, volumes) }) {
		return objections
	}
	message := fmt.Sprintf("the pod would lose what is in volume %s; if that is scratch space, consent with scratchVolumes (--scratch-volumes %s)",
		strings.Join(volumes, ", "), strings.Join(volumes, ","))
	return append(objections, Objection{Blocker: Block(node, pod, reasonLocalData, message), Volumes: volumes, Owner: owner})
}

// controlPlaneSign describes the label, taint or static pod which shows that a
// node is part of the control plane, or returns "".
func controlPlaneSign(node *corev1.Node, present []*corev1.Pod) string {
	for _, key := range []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "node-role.kubernetes.io/controlplane", "node-role.kubernetes.io/etcd"} {
		if value, set := node.Labels[key]; set && !pods.IsFalse(value) {
			return "has the label " + key
		}
		if slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key }) {
			return "has the taint " + key
		}
	}
	if role := node.Labels["kubernetes.io/role"]; role == "master" || role == "control-plane" {
		return "has the label kubernetes.io/role=" + role
	}
	for _, pod := range present {
		if pods.Static(pod) && pod.Namespace == "kube-system" && (strings.HasPrefix(pod.Name, "etcd-") || strings.HasPrefix(pod.Name, "kube-apiserver-")) {
			return "runs the static pod " + pods.Name(pod)
		}
	}
	return ""
}
