// Package queueinformer ties client-go informers to work queues and syncs what they report.
//
// [Loop] is the typed core: it runs workers over a client-go queue of keys, and retries
// every failure. New code needs nothing else.
//
// The rest is the API of the Operator Lifecycle Manager's package of this name, and the
// sections below describe it. A [QueueInformer] is one untyped queue with its cache and its
// syncer. An [Operator] runs any number of them.
//
// # Ordering
//
// A queue may hold keys, objects and events. However an object was queued, one
// QueueInformer never syncs it twice at once, and an item that waits for an earlier
// sync of its object does not occupy a worker.
//
// An add or update delivers the object that is cached when the sync starts, and is dropped
// if there is none. A delete delivers the object's last known state, never a tombstone.
// Events for one object may be synced out of order, but if a deleted object has been
// replaced by one with the same name and another UID, the new one is always synced after the delete.
//
// # Retries
//
// A sync that returns an error or panics is tried 9 times in all, at the pace of the queue's
// rate limiter; a delete is tried once. [WithUnlimitedRetries] lifts both limits. Every
// failure is logged, and the last is also sent to [ObservableOperator.AtLevel].
//
// # Blocking
//
// Run, RunInformers and Enqueue return at once, and nothing waits for a reader of AtLevel.
//
// # Shutdown
//
// When the context given to Run ends, the queues shut down and no further sync starts.
// The number of items that were ready or awaiting a retry is logged; items that a caller
// added with a delay are dropped without being counted. Done closes once the running syncs, and the
// informers that Run started, have returned.
package queueinformer
