package podnetwork

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/node"
)

// expectFor is how long a node keeps spares for the expected pods if Prepare is not called again.
const expectFor = 30 * time.Minute

// Prepare creates spare ENIs or addresses on a node for pods that are about to move there. Each call replaces the pods
// of the last one. It does not block, and returns true once the spares exist or no more can be made. Call it as soon as
// the Node exists, because part of a trunk's set-up can be done while the node boots.
func (nw *Network) Prepare(ctx context.Context, nodeName string, expected []*corev1.Pod) bool {
	s := nw.session.Load()
	if s == nil {
		return true
	}
	needsBranch := func(pod *corev1.Pod) bool { return node.Request(pod, node.BranchENI).Count > 0 }
	if len(s.registry.named(nodeName)) == 0 && slices.ContainsFunc(expected, needsBranch) {
		if err := s.refresh(nodeName, true); err != nil {
			nw.config.Log.Error(err, "Preparing a node for the pods that are expected", "node", nodeName)
		}
	}
	entries := s.registry.named(nodeName)
	if len(entries) == 0 {
		return true
	}
	n := entries[len(entries)-1].node
	var requests []ledger.Pod
	for _, pod := range expected {
		if node.Request(pod, n.Resource).Count == 0 {
			continue
		}
		// If a pod's groups cannot be determined now, it gets no spare, and is served like any other pod when it
		// arrives.
		if request, _ := n.Provider.Request(ctx, pod, false); !request.Blocked.Exists() {
			requests = append(requests, request)
		}
	}
	var until time.Time
	if len(requests) > 0 {
		until = time.Now().Add(expectFor)
	}
	n.Update(func() {
		n.ExpectedUntil = until
		n.Provider.Ledger().Expect(requests, until)
	})
	prepared := true
	n.Read(func() { prepared = len(requests) == 0 || n.LastPlan.Prepared })
	return prepared
}
