package podnetwork

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/events"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// This file sends warnings to pending pods that no ledger knows about, to say why they wait.

var ipamOff = cause.WindowsIPAMOff.Because("enable-windows-ipam is not true in ConfigMap %s/%s", vpc.Namespace, vpc.ConfigMapName)

func (nw *Network) explainPending(ctx context.Context, pod *corev1.Pod) {
	switch {
	case pod.Status.Phase != corev1.PodPending || !pods.Live(pod) || pods.Static(pod) || pod.Spec.HostNetwork:
	case pod.Spec.NodeName == "":
		nw.explainUnschedulable(pod)
	case slimPod(pod) == nil:
		nw.explainNoAddress(ctx, pod)
	}
}

// explainNoAddress reports a pod on Windows that the mutating webhook did not change.
func (nw *Network) explainNoAddress(ctx context.Context, pod *corev1.Pod) {
	var object corev1.Node
	err := nw.config.Client.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &object, client.UnsafeDisableDeepCopy)
	var problem cause.Problem
	switch current := nw.config.Settings.Current(); {
	case err != nil || node.ResourceOf(vpc.NodeOS(&object)) != node.Address || current.LegacyIPAM:
		return
	case !current.WindowsIPAM:
		problem = ipamOff.Prefixed("The pod will get no address from Berth: ")
	case vpc.KindOf(pod) == vpc.WindowsPod:
		problem = cause.NoRequest.Because("The pod will get no address: it was admitted while the webhook was down or Windows IPAM was off. Recreate the pod")
	default:
		problem = cause.NoRequest.Because("The pod will get no address: nothing in its spec says that it is a Windows pod. Set spec.os.name or the node selector kubernetes.io/os to windows")
	}
	nw.events.WarnOnce(drift.RefOf(pod).Object(), events.AddressMissing, problem)
}

// explainUnschedulable warns an unschedulable pod if some nodes offer it no capacity because of their instance type.
func (nw *Network) explainUnschedulable(pod *corev1.Pod) {
	s := nw.session.Load()
	unschedulable := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
	if s == nil || !unschedulable || slimPod(pod) == nil {
		return
	}
	for _, n := range s.registry.nodes() {
		var problem cause.Problem
		n.Read(func() { problem = n.Unsupported() })
		if problem.Exists() && node.Request(pod, n.Resource).Count > 0 {
			nw.events.WarnOnce(drift.RefOf(pod).Object(), n.Resource.WaitReason, problem.Prefixed("No node has room for the pod, and on some of them "))
		}
	}
}

// explainUnmanaged reports a pod that was bound to a node which cannot serve it.
func (s *leaderSession) explainUnmanaged(pod *corev1.Pod, resource node.Resource) {
	if metav1.HasAnnotation(pod.ObjectMeta, resource.Name) || pod.DeletionTimestamp != nil {
		return
	}
	var problem cause.Problem
	current := s.network.config.Settings.Current()
	switch object, cniNode, err := s.cniNodes.cached(s.ctx, pod.Spec.NodeName); {
	case err != nil || object == nil || node.IsForeign(object, specOf(cniNode)):
	case resource == node.BranchENI && node.ResourceOf(vpc.NodeOS(object)) == node.Address:
		problem = cause.WrongOS.Because("The pod will get no branch ENI: its node runs Windows")
	case resource == node.BranchENI:
		problem = node.NoTrunkRequested.Prefixed("Waiting for a branch ENI: ")
	case !current.WindowsIPAM && !current.LegacyIPAM:
		problem = ipamOff.Prefixed("Waiting for an address: ")
	}
	if problem.Exists() {
		s.network.events.WarnOnce(drift.RefOf(pod).Object(), resource.WaitReason, problem)
	}
}
