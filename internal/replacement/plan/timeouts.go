package plan

import (
	"time"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// The defaults of a spec, and of the controller.
const (
	DefaultInitializationTimeout   = 15 * time.Minute
	DefaultDrainTimeout            = 30 * time.Minute
	DefaultJobTimeout              = 20 * time.Minute
	DefaultTargetRegistrationDelay = time.Minute
	// DefaultDeadAfter is how long a node or a pod must have been unready before Berth stops counting on it.
	DefaultDeadAfter = time.Minute
)

// InitializationTimeout returns a spec's, or the default.
func InitializationTimeout(spec v1alpha1.NodeReplacementSpec) time.Duration {
	return durationOr(spec.InitializationTimeout, DefaultInitializationTimeout)
}

// DrainTimeout returns a spec's, or the default, with the time that the spec gives to Jobs.
func DrainTimeout(spec v1alpha1.NodeReplacementSpec) time.Duration {
	return durationOr(spec.DrainTimeout, DefaultDrainTimeout) + durationOr(spec.JobTimeout, 0)
}

// JobTimeout returns a spec's, or the default, which leaves time to evict the pods that have not finished.
func JobTimeout(spec v1alpha1.NodeReplacementSpec) time.Duration {
	return durationOr(spec.JobTimeout, min(DefaultJobTimeout, (DrainTimeout(spec)*2/3).Round(time.Second)))
}

// TargetRegistrationDelay returns a spec's, or the default.
func TargetRegistrationDelay(spec v1alpha1.NodeReplacementSpec) time.Duration {
	return durationOr(spec.TargetRegistrationDelay, DefaultTargetRegistrationDelay)
}

func durationOr(set *v1alpha1.Duration, otherwise time.Duration) time.Duration {
	if set == nil || set.Err() != nil {
		return otherwise
	}
	return set.Duration
}
