package awssim

import (
	"cmp"
	"time"

	"golang.org/x/time/rate"
)

// bucket sizes a token bucket. An action has one of its own, unless its service has one for all.
type bucket struct{ size, refillPerSecond float64 }

// takeToken takes a token from the bucket that applies to a call, and reports
// false if the call is throttled.
func (s *Sim) takeToken(svc *service, act action, call *Call) bool {
	b, key := act.bucket, call.Service+":"+call.Action
	if act.unfiltered != (bucket{}) && listsEverything(call) {
		b, key = act.unfiltered, key+":unfiltered"
	}
	if svc.bucket != (bucket{}) {
		b, key = svc.bucket, svc.name
	}
	if s.opts.Unthrottled || b == (bucket{}) {
		return true
	}
	limiter := s.buckets[key]
	if limiter == nil {
		scale := cmp.Or(s.opts.BucketScale, 1)
		limiter = rate.NewLimiter(rate.Limit(b.refillPerSecond*scale), max(1, int(b.size*scale)))
		s.buckets[key] = limiter
	}
	return limiter.AllowN(time.Now(), 1)
}

func listsEverything(call *Call) bool {
	for key, values := range call.Params {
		if key != "Action" && key != "Version" && values[0] != "" {
			return false
		}
	}
	return true
}
