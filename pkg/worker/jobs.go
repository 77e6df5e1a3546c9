package worker

import "k8s.io/apimachinery/pkg/types"

// Operations says what a job asks for.
type Operations string

// The operations of [OnDemandJob] and [WarmPoolJob].
const (
	// OperationProcessDeleteQueue frees those of a node's resources whose cool-down has ended.
	OperationProcessDeleteQueue Operations = "ProcessDeleteQueue"
	// OperationReconcileNode brings a node's resources into line with its pods.
	OperationReconcileNode Operations = "ReconcileNode"
	// OperationCreate allocates resources.
	OperationCreate Operations = "Create"
	// OperationDeleted releases resources that are no longer in use, such as a deleted pod's.
	OperationDeleted Operations = "Deleted"
	// OperationDeleting concerns a pod that is still terminating.
	OperationDeleting Operations = "Deleting"
	// OperationReconcileNotRequired marks a job with nothing to do.
	OperationReconcileNotRequired Operations = "NoReconcile"
	// OperationReSyncPool reads a warm pool again from its provider.
	OperationReSyncPool Operations = "ReSyncPool"
	// OperationDeleteNode releases everything a node holds.
	OperationDeleteNode Operations = "NodeDelete"
)

// OnDemandJob is work on resources that are made when a pod asks for them.
// Submit it by value, so that equal jobs merge.
type OnDemandJob struct {
	Operation Operations
	// UID distinguishes a pod from a later one of the same name. Jobs that share one never overlap.
	UID          string
	PodName      string
	PodNamespace string
	// RequestCount is how many resources a create job wants.
	RequestCount int
	NodeName     string
}

// NewOnDemandCreateJob asks for requestCount resources for a pod. Set UID on the result:
// without it the job can overlap the pod's deletion, or serve a later pod of that name.
func NewOnDemandCreateJob(podNamespace string, podName string, requestCount int) OnDemandJob {
	return OnDemandJob{Operation: OperationCreate, PodNamespace: podNamespace, PodName: podName, RequestCount: requestCount}
}

// NewOnDemandDeletedJob asks to release what the pod with this UID held on a node.
func NewOnDemandDeletedJob(nodeName string, uid types.UID) OnDemandJob {
	return OnDemandJob{Operation: OperationDeleted, NodeName: nodeName, UID: string(uid)}
}

// NewOnDemandReconcileNodeJob asks to compare a node's resources with its pods.
func NewOnDemandReconcileNodeJob(nodeName string) OnDemandJob {
	return OnDemandJob{Operation: OperationReconcileNode, NodeName: nodeName}
}

// NewOnDemandProcessDeleteQueueJob asks to free those of a node's resources whose cool-down has ended.
func NewOnDemandProcessDeleteQueueJob(nodeName string) OnDemandJob {
	return OnDemandJob{Operation: OperationProcessDeleteQueue, NodeName: nodeName}
}

// NewOnDemandDeleteNodeJob asks to release all of a node's resources.
func NewOnDemandDeleteNodeJob(nodeName string) OnDemandJob {
	return OnDemandJob{Operation: OperationDeleteNode, NodeName: nodeName}
}

// WarmPoolJob is work on resources that a node keeps ready ahead of demand.
type WarmPoolJob struct {
	Operations Operations
	// Resources are the ids to delete, or the ids that a handler created.
	Resources []string
	// ResourceCount is how many resources the job concerns.
	ResourceCount int
	NodeName      string
}

// NewWarmPoolCreateJob asks to add count resources to a node's pool.
func NewWarmPoolCreateJob(nodeName string, count int) *WarmPoolJob {
	return &WarmPoolJob{Operations: OperationCreate, NodeName: nodeName, ResourceCount: count}
}

// NewWarmPoolDeleteJob asks to take the given resources out of a node's pool.
func NewWarmPoolDeleteJob(nodeName string, resourcesToDelete []string) *WarmPoolJob {
	return &WarmPoolJob{
		Operations:    OperationDeleted,
		NodeName:      nodeName,
		Resources:     resourcesToDelete,
		ResourceCount: len(resourcesToDelete),
	}
}

// NewWarmPoolReSyncJob asks to read a node's pool again. Such jobs for one node merge.
func NewWarmPoolReSyncJob(nodeName string) *WarmPoolJob {
	return &WarmPoolJob{Operations: OperationReSyncPool, NodeName: nodeName}
}

// NewWarmProcessDeleteQueueJob asks to free the resources in a node's pool whose cool-down has ended.
// Such jobs for one node merge.
func NewWarmProcessDeleteQueueJob(nodeName string) *WarmPoolJob {
	return &WarmPoolJob{Operations: OperationProcessDeleteQueue, NodeName: nodeName}
}
