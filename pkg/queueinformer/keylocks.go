package queueinformer

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth-k8s/berth/pkg/queueinformer/kubestate"
)

// task is an item that a worker has taken from the queue.
type task struct {
	item      any
	eventType kubestate.ResourceEventType
	key       string
	// isKeyUpdate means that item is an updatedKey, as nearly all are. Two such items for one
	// key are equal, so the queue never hands them to two workers at once.
	isKeyUpdate bool
	// failures counts the item's failed syncs in a row. The queue's own count cannot be used,
	// because it also counts the caller's rate-limited adds.
	failures int
}

// event returns the item as an event. A bare key or object is an update.
func (t *task) event() kubestate.ResourceEvent {
	if event, ok := t.item.(kubestate.ResourceEvent); ok {
		return event
	}
	return kubestate.NewResourceEvent(kubestate.ResourceUpdated, t.item)
}

// keyLocks keeps two workers from syncing one key at once. The queue cannot do that, because a
// string, an update and a delete for one object are three different items to it. A worker never
// blocks on a key: it leaves its task to the worker that holds the key, and takes the next item.
//
// While the workers have only key updates, the queue is enough, so they skip the mutex and only
// publish their key in their slot. This is safe because a worker writes its slot before it reads
// needMutex, and a worker that takes the mutex writes needMutex before it reads the slots. At
// least one of the two therefore sees the other.
type keyLocks struct {
	// needMutex is true while a worker holds mu, and while held or failures is not empty.
	needMutex atomic.Bool

	mu    sync.Mutex
	slots []*workerSlot
	// held has at most one element for each worker, so a slice is faster than a map.
	held []heldKey
	// failures holds task.failures, by item, between a failed sync and its retry.
	failures map[any]int
}

// workerSlot shows the other workers which key update one worker is syncing.
type workerSlot struct {
	item atomic.Value // holds an updatedKey
	_    [48]byte     // keeps each slot on a cache line of its own
}

// emptySlot is stored in a slot between syncs. An update of the empty key must therefore take the mutex.
const emptySlot = updatedKey("")

func (s *workerSlot) holds(key string) bool {
	current, _ := s.item.Load().(updatedKey)
	return current != emptySlot && string(current) == key
}

// heldKey is a key that a worker is syncing, with the tasks that other workers have left to it.
type heldKey struct {
	key     string
	owner   *workerSlot
	waiting []task
}

func newKeyLocks() *keyLocks { return &keyLocks{failures: map[any]int{}} }

func (l *keyLocks) addWorker() *workerSlot {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.slots = append(l.slots, new(workerSlot))
	return l.slots[len(l.slots)-1]
}

func (l *keyLocks) lock() {
	l.mu.Lock()
	l.needMutex.Store(true)
}

func (l *keyLocks) unlock() {
	l.needMutex.Store(len(l.held)+len(l.failures) > 0)
	l.mu.Unlock()
}

func (l *keyLocks) indexOf(key string) int {
	return slices.IndexFunc(l.held, func(h heldKey) bool { return h.key == key })
}

// acquire gives t's key to the worker and fills in t.failures. If another worker holds the key,
// it leaves t for that worker to sync and returns false.
func (l *keyLocks) acquire(worker *workerSlot, t *task) bool {
	if t.isKeyUpdate {
		worker.item.Store(t.item)
		if !l.needMutex.Load() {
			return true
		}
	}
	return l.acquireWithMutex(worker, t)
}

func (l *keyLocks) acquireWithMutex(worker *workerSlot, t *task) bool {
	l.lock()
	defer l.unlock()
	t.failures = l.failures[t.item]
	delete(l.failures, t.item)
	i := l.indexOf(t.key)
	if i < 0 {
		if t.isKeyUpdate {
			return true
		}
		// A worker that skipped the mutex holds its key through its slot alone.
		owner := worker
		if j := slices.IndexFunc(l.slots, func(s *workerSlot) bool { return s.holds(t.key) }); j >= 0 {
			owner = l.slots[j]
		}
		i, l.held = len(l.held), append(l.held, heldKey{key: t.key, owner: owner})
	}
	if l.held[i].owner == worker {
		return true
	}
	worker.item.Store(emptySlot)
	l.held[i].waiting = append(l.held[i].waiting, *t)
	return false
}

// nextOrRelease is called when t has been synced. If another task waits for the same key, it
// replaces t with that task and returns true. Otherwise it releases the key.
func (l *keyLocks) nextOrRelease(worker *workerSlot, t *task) bool {
	worker.item.Store(emptySlot)
	return (t.failures > 0 || l.needMutex.Load()) && l.nextOrReleaseWithMutex(worker, t)
}

func (l *keyLocks) nextOrReleaseWithMutex(worker *workerSlot, t *task) bool {
	l.lock()
	defer l.unlock()
	if t.failures > 0 {
		l.failures[t.item] = t.failures
	}
	i := l.indexOf(t.key)
	if i < 0 || l.held[i].owner != worker {
		return false
	}
	waiting := l.held[i].waiting
	if len(waiting) == 0 {
		l.held = slices.Delete(l.held, i, i+1)
		return false
	}
	*t, l.held[i].waiting = waiting[0], waiting[1:]
	return true
}

// retrying returns how many items are waiting to be tried again.
func (l *keyLocks) retrying() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.failures)
}
