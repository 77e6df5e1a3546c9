package asg

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// sharedRead lets all of a group's commands use one call to AWS, however often they ask.
type sharedRead[T any] struct {
	reading *semaphore.Weighted
	last    atomic.Pointer[reading[T]]
}

type reading[T any] struct {
	value T
	err   error
	// at is when a good read began, or when a failed one ended.
	at time.Time
}

// failedReadPause is how long a failed read is answered with the same error.
const failedReadPause = time.Second

func newSharedRead[T any]() *sharedRead[T] {
	s := &sharedRead[T]{reading: semaphore.NewWeighted(1)}
	s.last.Store(&reading[T]{})
	return s
}

// get returns the cached value if its read began no earlier than notBefore, and
// if covers is nil or accepts it. Otherwise it calls read. Only one read runs
// at a time, and callers that wait for it use its result if they can.
func (s *sharedRead[T]) get(ctx context.Context, notBefore time.Time, covers func(T) bool, read func(last T) (T, error)) (value T, _ error) {
	usable := func(r *reading[T]) bool {
		if r.err != nil {
			return time.Since(r.at) < failedReadPause
		}
		return !r.at.Before(notBefore) && (covers == nil || covers(r.value))
	}
	if last := s.last.Load(); usable(last) {
		return last.value, last.err
	}
	if err := s.reading.Acquire(ctx, 1); err != nil {
		return value, err
	}
	defer s.reading.Release(1)
	last := s.last.Load()
	if usable(last) {
		return last.value, last.err
	}
	next := &reading[T]{at: time.Now()}
	if next.value, next.err = read(last.value); next.err != nil {
		next.at = time.Now()
	}
	// Do not cache a failure that was only this caller's cancellation.
	if next.err == nil || ctx.Err() == nil {
		s.last.Store(next)
	}
	return next.value, next.err
}

// optional is the outcome of a read that Berth can do without, so that a shared read remembers its failure too.
type optional[T any] struct {
	value T
	err   error
}

// The pause after a failure doubles from the first to the longest.
const (
	firstPause   = 250 * time.Millisecond
	longestPause = 10 * time.Second
)

// retries applies an exponential back-off to named pieces of work that have
// failed. The zero value is ready for use.
type retries struct {
	mu       sync.Mutex
	failures map[string]failure
}

type failure struct {
	err   error
	pause time.Duration
	until time.Time
}

// try does the named work, unless it failed recently. During the back-off it
// returns the last error instead.
func (r *retries) try(name string, work func() error) error {
	r.mu.Lock()
	last := r.failures[name]
	r.mu.Unlock()
	if time.Now().Before(last.until) {
		return last.err
	}
	err := work()
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		delete(r.failures, name)
		return nil
	}
	if r.failures == nil {
		r.failures = map[string]failure{}
	}
	maps.DeleteFunc(r.failures, func(_ string, f failure) bool { return time.Since(f.until) > time.Hour })
	pause := min(max(2*last.pause, firstPause), longestPause)
	r.failures[name] = failure{err: err, pause: pause, until: time.Now().Add(pause)}
	return err
}
