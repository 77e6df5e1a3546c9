package sgpolicy

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// liveMatchTimeout leaves the webhook most of the time that the API server gives it.
const liveMatchTimeout = time.Second

// MatchNew is Match for a pod that is being admitted.
//
// A pod that is created just after its policy can arrive before the cache has that policy. The webhook would then add
// no ENI, and the chart's admission policy would refuse the pod. A controller would create it again, but nobody retries
// a bare pod. So if no cached policy selects a pod that has no controller, the policies are also read from the API
// server. If that read fails, the cache's answer is used.
func (s *Store) MatchNew(ctx context.Context, pod *corev1.Pod) (Selection, error) {
	cached, err := s.matchCached(ctx, pod)
	if err != nil || len(cached.Groups) > 0 || metav1.GetControllerOfNoCopy(pod) != nil {
		return cached, err
	}
	ctx, cancel := context.WithTimeout(ctx, liveMatchTimeout)
	defer cancel()
	live, err := s.MatchLive(ctx, pod)
	if _, unusable := errors.AsType[*UnusableError](err); err != nil && !unusable {
		return cached, nil
	}
	return live, err
}
