package worker

// warmPoolKey is the key of a node's re-sync or delete-queue job. Doing such a job twice has the
// same effect as doing it once, so they merge even though each is a different pointer.
type warmPoolKey struct {
	operation Operations
	node      string
}

// warmPoolKeyOf returns nil for any other job.
func warmPoolKeyOf[J any](job J) *warmPoolKey {
	j, _ := any(job).(*WarmPoolJob)
	if j == nil || len(j.Resources) > 0 || j.ResourceCount != 0 ||
		j.Operations != OperationReSyncPool && j.Operations != OperationProcessDeleteQueue {
		return nil
	}
	return &warmPoolKey{j.Operations, j.NodeName}
}

// canBeMapKey reports whether the job equals itself. NaN does not, and the comparison panics
// for an interface that holds a slice, a map or a function.
func canBeMapKey[J comparable](job J) bool {
	defer func() { _ = recover() }()
	same := job
	return job == same
}

// podUID returns the UID of an [OnDemandJob], and "" for any other job. Jobs with the same UID run one at a time.
func podUID[J any](job J) string {
	j, _ := any(job).(OnDemandJob)
	return j.UID
}
