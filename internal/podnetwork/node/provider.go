package node

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/internal/cloud"
	"github.com/berth-k8s/berth/internal/podnetwork/ledger"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

// Provider hands out one node's resource. Packages branch and windows each have one.
// Its methods are called with the node's lock held, unless they say otherwise.
type Provider interface {
	Ledger() Ledger
	// Plan brings the ledger up to the given time, starts the calls to EC2 that follow, and returns the other work.
	Plan(now time.Time) Plan
	// Cooldown is how long an ENI or address stays unused after its pod has ended.
	Cooldown() time.Duration
	// RetryNow ends any back-off, because its cause may have gone.
	RetryNow()

	// Request returns what a pod needs. It is called without the lock. admitted is false for a pod that is only
	// expected, and the answer then comes from caches alone. An error should be retried, and is also set in the
	// result's Blocked.
	Request(ctx context.Context, pod *corev1.Pod, admitted bool) (ledger.Pod, error)
	// Annotated is called, without the lock, with the result of patching a pod's annotation.
	Annotated(offer ledger.PendingAnnotation, began time.Time, err error)
	// PodChanged is called for an annotated pod whenever it, or the policies of its namespace, may have changed.
	PodChanged(pod ledger.Pod)
	// Advertised is called, without the lock, with the result of patching the Node's capacity.
	Advertised(spec Spec, capacity int, err error)

	// Listing says which ENIs to list for the instance, as EC2 has just described it.
	Listing(instance cloud.Instance) Listing
	// Observe records a read of EC2. The node's View has already been updated from it.
	Observe(read Read, now time.Time)
	// InUse adds the ENIs that the leak sweep must leave alone.
	InUse(enis map[string]bool)
	// Describe adds the ledger's content to an introspection reply.
	Describe(detail *Detail)
	// Close is called once, when the node is forgotten.
	Close()
}

// Ledger has the methods that ledger.Branches and ledger.Addresses share. Package ledger documents them.
type Ledger interface {
	Wait(ledger.Pod, time.Time)
	Claim(pod ledger.Pod, annotation string, now time.Time)
	Cancel(types.UID)
	Release(uid types.UID, clean bool, now time.Time)
	Knows(types.UID) bool
	Served(types.UID) bool
	PendingAnnotation(types.UID) (ledger.PendingAnnotation, bool)
	Annotated(types.UID)
	Verified(named map[string]bool, began time.Time, cooldown time.Duration)
	Expect(pods []ledger.Pod, until time.Time)
	Relist(time.Time)
	Waiting() int
	Backlog() (pods int, since time.Time)
	Counts() ledger.Counts
}

// Plan is the ledger's plan, with the provider's summary of the node's state.
type Plan struct {
	ledger.Plan
	// Serving means that the node is set up, and can serve pods.
	Serving bool
	// NothingLeft means that nothing of Berth's is left on the instance.
	NothingLeft bool
	// UrgentRead means that the next read of EC2 should not wait for other nodes to join its batch.
	UrgentRead bool
}

// Listing asks for the branches of a trunk. The zero value asks for nothing.
type Listing struct {
	Trunk string
	// Subnets are where its branches are known or expected to be.
	Subnets []string
	// SearchVPC means that there may be branches in other subnets, so the whole VPC must be searched. That is slow, so
	// only routine reads do it, and no pod waits for it.
	SearchVPC bool
}

// Read is the part of a batched read of EC2 that concerns one node.
type Read struct {
	Began time.Time
	// Instance is the zero value if EC2 did not list it.
	Instance cloud.Instance
	Branches []cloud.Interface
	// WholeVPC means that the branches were looked for in every subnet.
	WholeVPC bool
}

// Request returns a pod as a ledger knows it, without its groups.
func Request(pod *corev1.Pod, resource Resource) ledger.Pod {
	return ledger.Pod{UID: pod.UID, Namespace: pod.Namespace, Name: pod.Name, Count: vpc.Requested(pod, corev1.ResourceName(resource.Name))}
}
