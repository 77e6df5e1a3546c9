package events

// Reasons that upstream uses too.
const (
	Allocated        = "ResourceAllocated"
	BranchWait       = "BranchAllocationFailed"
	AddressWait      = "ResourceAllocationFailed"
	AnnotationFailed = "BranchENIAnnotationFailed"
	// Groups reports which security groups a pod gets. It is a warning if they are the node's, but the pod still
	// starts.
	Groups = "SecurityGroupRequested"

	Version           = "ControllerVersionNotice"
	TrunkReady        = "NodeTrunkInitiated"
	TrunkFailed       = "NodeTrunkFailedInit"
	TrunkCreateFailed = "TrunkENICreationFailed"
	Unsupported       = "Unsupported"
	NoPrefix          = "InsufficientCidrBlocks"
	NoENIConfig       = "EniConfigNameNotFound"
	CooldownUpdated   = "BranchENICoolDownPeriodUpdated"
	CNINodeCreate     = "CNINodeCreationFailed"
	CNINodeDelete     = "CNINodeDeletionFailed"
)

// Berth's own reasons.
const (
	// GroupsMissing is on a pod that has no ENI of its own and should, and GroupsOutdated on one whose ENI has other groups than it should.
	GroupsMissing  = "SecurityGroupsMissing"
	GroupsOutdated = "SecurityGroupsOutdated"
	GroupsChanged  = "SecurityGroupsChanged"
	// GroupsRejected is on a policy.
	GroupsRejected = "SecurityGroupsRejected"
	InvalidPolicy  = "InvalidPolicy"
	AddressMissing = "WindowsAddressMissing"
	InvalidSetting = "InvalidSetting"
	// TrunkDrift and TaggingFailed are warnings on a node. Neither delays any pod.
	TrunkDrift    = "TrunkConfigDrift"
	TaggingFailed = "BranchENITaggingFailed"
)
