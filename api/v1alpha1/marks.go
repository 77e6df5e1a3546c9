package v1alpha1

// Annotations that users set.
const (
	// DoNotDisruptAnnotation, unless "false", keeps Berth from evicting a pod or replacing a node.
	DoNotDisruptAnnotation = "berth.dev/do-not-disrupt"
	// SurgeAnnotation, set to "false" on a pod, its ReplicaSet or its Deployment,
	// makes Berth evict the pod without first starting another to take over.
	SurgeAnnotation = "berth.dev/surge"
	// WaitForDaemonSetAnnotation set to "false", on a DaemonSet or its pods, lets pods move to a new node before that DaemonSet's pod is Ready there.
	WaitForDaemonSetAnnotation = "berth.dev/wait-for-daemonset"
	// PausedAnnotation, unless "false", pauses a NodeReplacement once the pods
	// that it is moving have moved. On a ReplacementPolicy, it pauses the policy and
	// its replacements.
	PausedAnnotation = "berth.dev/paused"
)

// Labels that Berth sets.
const (
	// PolicyLabel on a NodeReplacement names the ReplacementPolicy that created it.
	PolicyLabel = "berth.dev/policy"
	// WorkloadLabel on a pod names the Workload, in its namespace, that it belongs to.
	WorkloadLabel = "berth.dev/workload"
)
