// Package orchestration runs disruption commands: wait for M replacements, then retire N
// candidates, or else put the candidates back. M may be 0.
//
// It keeps the names of Karpenter's package of this name, and knows no cloud. The caller
// supplies a [Provisioner], which reports on replacements, and a [Cluster], which retires
// candidates and rolls them back. The caller also taints the candidates with [TaintKey].
//
// # Ordering
//
// A command runs in passes, never two at once. Each pass observes every replacement. If all
// are initialized and ready now, the same pass calls Retire for each candidate that is not
// yet retired. A replacement that has initialized stays initialized, but it can stop being ready,
// and retiring pauses while it is unready. The command succeeds once every candidate is retired.
//
// A candidate belongs to one command at a time, from [Queue.Add] until [Command.Done].
//
// # Failure
//
// These start a rollback: an [UnrecoverableError] from Observe or Retire, a replacement that
// is gone, a time-out, and [Queue.Abort]. A replacement that was never seen may be reported as gone for
// the command's first five seconds, since a cache may not show it yet. Time-outs are checked
// after a pass's work, so a pass that finishes the work just after the deadline succeeds.
//
// A rollback calls RollBack for each candidate that is not retired until that reports done,
// and then removes the taint, unless the Node is being deleted. It has no time-out, and every
// error in it is retried.
//
// Once any candidate is committed or retired, the command only goes forward: replacements are
// no longer observed, and nothing but an UnrecoverableError from Retire rolls it back.
//
// # Retries
//
// A step that waits is not failing: it is called again after the time that it asked for, or a
// second. After an error or a panic, the next pass comes in 1, 2, 4, 8 and then 10 seconds.
// No delay lasts beyond a time-out, and [Queue.Wake] ends any delay early.
//
// Every error is logged, to the logger in the context given to Start or else to standard error.
//
// # Blocking
//
// Steps should return soon, and must be safe to repeat. Under [Queue.Start] each command has
// its own goroutine, so a slow step delays no other command. No lock is held during a step,
// which may call any method of its Command, and Add, HasAny, Wake and Abort.
//
// # Shutdown
//
// When its context ends, Start waits for the running passes and shuts the queue down for good.
// Unfinished commands are left as they stand: nothing is rolled back, and Done stays open. To
// resume in another process, store [Command.Checkpoint] from within the steps, and give it to
// [Command.Restore]. A queue that is never started must be ended with ShutDown.
package orchestration
