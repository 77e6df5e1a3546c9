package podnetwork

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/podnetwork/cause"
	"github.com/berth-k8s/berth/internal/podnetwork/drift"
	"github.com/berth-k8s/berth/internal/podnetwork/metered"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
	"github.com/berth-k8s/berth/pkg/worker"
)

// PodChanged records a pod that Slim returned, or its end, in its node's ledger. It never blocks, fails or asks to be
// called again. A ledger accepts pods before its node is set up, and a new ledger reads its node's pods from the store.
func (nw *Network) PodChanged(_ context.Context, pod *corev1.Pod, ended bool) (reconcile.Result, error) {
	s := nw.session.Load()
	if s == nil || pod.Spec.NodeName == "" {
		return reconcile.Result{}, nil
	}
	for _, resource := range []node.Resource{node.Address, node.BranchENI} {
		switch {
		case vpc.Requested(pod, corev1.ResourceName(resource.Name)) == 0:
		case ended:
			s.releasePod(pod, resource)
		default:
			s.recordPod(pod, resource)
		}
	}
	return reconcile.Result{}, nil
}

// entriesFor returns the instances that have had the pod's node name and provide the resource, the present one last.
func (s *leaderSession) entriesFor(pod *corev1.Pod, resource node.Resource) []*entry {
	return slices.DeleteFunc(s.registry.named(pod.Spec.NodeName), func(e *entry) bool { return e.node.Resource != resource })
}

func (s *leaderSession) recordPod(pod *corev1.Pod, resource node.Resource) {
	entries := s.entriesFor(pod, resource)
	for i, e := range entries {
		e.node.Update(func() {
			// An earlier instance with this node name is told only about pods that it already has.
			if i == len(entries)-1 || e.node.Provider.Ledger().Knows(pod.UID) {
				s.server.observe(e, pod)
			}
		})
	}
	if len(entries) == 0 && s.registry.complete.Load() {
		s.explainUnmanaged(pod, resource)
	}
}

func (s *leaderSession) releasePod(pod *corev1.Pod, resource node.Resource) {
	for _, e := range s.entriesFor(pod, resource) {
		n, request := e.node, node.Request(pod, resource)
		n.Update(func() {
			ledger := n.Provider.Ledger()
			// The annotation may first show in the event that ends the pod. Record it before the release, so that the
			// ENI or address that it names starts its cool-down now.
			if annotation, annotated := pod.Annotations[resource.Name]; annotated && ledger.Knows(pod.UID) {
				ledger.Claim(request, annotation, time.Now())
				n.Provider.PodChanged(request)
			}
			// The pod's sandbox is known to be gone only if a working kubelet has set a terminal phase.
			ledger.Release(pod.UID, pods.Finished(pod) && n.Hosts(pod) && n.Spec.Ready, time.Now())
		})
	}
}

// podServer puts pods in their nodes' ledgers, and writes the annotations that come out.
type podServer struct {
	network       *Network
	serves        *worker.Pool[serveJob]
	verifications *worker.Pool[nodeJob]
}

type serveJob struct {
	Pod   drift.Ref
	entry *entry
}

func newPodServer(nw *Network, pools *metered.Group) *podServer {
	s := &podServer{network: nw}
	s.serves = metered.Add(pools, "pods", metered.APIWorkers, s.serve)
	s.verifications = metered.Add(pools, "verify", metered.BackgroundWorkers, s.verify)
	return s
}

// observe records a pod that has not ended. The node's lock is held.
func (s *podServer) observe(e *entry, pod *corev1.Pod) {
	n, ledger := e.node, e.node.Provider.Ledger()
	request := node.Request(pod, n.Resource)
	_, isPending := ledger.PendingAnnotation(pod.UID)
	switch annotation, annotated := pod.Annotations[n.Resource.Name]; {
	case annotated:
		ledger.Claim(request, annotation, time.Now())
		n.Provider.PodChanged(request)
	case pod.DeletionTimestamp != nil:
		ledger.Cancel(pod.UID)
	case request.Count > 0 && n.Hosts(pod) && (isPending || !ledger.Served(pod.UID)):
		e.podsUnmatched = e.podsUnmatched || n.View.ReadAt.IsZero()
		s.serves.Submit(serveJob{drift.RefOf(pod), e})
	}
}

// serve puts a pod in its ledger, and writes its annotation if the ledger has one for it.
func (s *podServer) serve(ctx context.Context, job serveJob) error {
	n, ledger := job.entry.node, job.entry.node.Provider.Ledger()
	pod := s.network.pods.unserved(job.Pod, n.Resource.Name)
	if pod == nil {
		return nil
	}
	var (
		waits, isNew, served bool
		matchErr             error
	)
	if n.Read(func() { waits = !ledger.Served(pod.UID) }); waits {
		request, err := n.Provider.Request(ctx, pod, true)
		matchErr = err
		n.Update(func() {
			if s.network.pods.unserved(job.Pod, n.Resource.Name) != nil {
				isNew = !ledger.Knows(pod.UID) && !request.Blocked.Exists()
				ledger.Wait(request, time.Now())
			}
		})
	}
	if isNew {
		n.Read(func() { served = ledger.Served(pod.UID) })
		countArrival(n.Resource, served)
	}
	return errors.Join(matchErr, s.writeAnnotation(ctx, n, pod))
}

// dispatch starts the part of a plan that concerns pods. The node's lock is held.
func (s *podServer) dispatch(e *entry, plan node.Plan) {
	for _, pod := range plan.Annotate {
		s.serves.Submit(serveJob{drift.Ref{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}, e})
	}
	for _, wait := range plan.Waits {
		// Do not warn while security groups are being looked up. That takes a moment, and a failure gets its own
		// warning.
		if pod, resource := wait.Pod, e.node.Resource; wait.Problem.Code != cause.GroupLookUpPending {
			ref := drift.Ref{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
			s.network.events.Warn(ref.Object(), resource.WaitReason, wait.Problem.Prefixed("Waiting for "+resource.Noun+": "))
		}
	}
	if plan.Verify && !e.verifying {
		e.verifying = true
		s.verifications.Submit(e.job())
	}
}

// readPods records the pods under a node name. The node's lock is held, so if one of these pods ends meanwhile, its end
// is recorded afterwards and is not lost.
func (s *podServer) readPods(e *entry, name string) {
	for _, pod := range s.network.pods.onNode(name) {
		s.observe(e, pod)
	}
}

// rematch matches a node's pods in some namespaces against the policies again. It reads them from the store, because a
// pod that is being matched right now is not in the ledger yet.
func (s *podServer) rematch(e *entry, in func(namespace string) bool) {
	for _, pod := range s.network.pods.onNode(e.node.Spec.Ref.Name) {
		if in(pod.Namespace) && e.node.Hosts(pod) {
			s.observe(e, pod)
		}
	}
}

// verify checks whether any pod uses the ENIs or addresses that the cache shows as unused. It reads from the API
// server, because the cache may be behind and they are about to be deleted or reused.
func (s *podServer) verify(ctx context.Context, job nodeJob) error {
	var names []string
	e, n := job.entry, job.entry.node
	n.Read(func() { names = e.names })
	began, named := time.Now(), map[string]bool{}
	for _, name := range names {
		var list corev1.PodList
		if err := s.network.config.Live.List(ctx, &list, client.MatchingFields{"spec.nodeName": name}); err != nil {
			return fmt.Errorf("listing the pods on node %s: %w", name, err)
		}
		for i := range list.Items {
			addNamed(named, &list.Items[i])
		}
	}
	n.Update(func() {
		n.Provider.Ledger().Verified(named, began, n.Provider.Cooldown())
		e.verifying = false
	})
	return nil
}
