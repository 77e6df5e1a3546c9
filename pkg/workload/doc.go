// Package workload turns the state of a Deployment into conditions and a version.
//
// [Judge] is the core: a pure function from an [Observation] to a [Verdict]. Call it from a
// reconciler of your own.
//
// [Controller] is a loop around it. It has a [Delegate] apply the Deployment, judges the result,
// and writes the verdict through an [OperatorClient]. Its API is that of library-go's workload
// controller, with small local types in place of OpenShift's, so it runs on any cluster. The
// sections below describe the Controller.
//
// # Ordering
//
// A sync reads the management state, checks the preconditions, calls the delegate, writes the
// status if it has changed, and last records the version. One Controller never runs two syncs
// at once. [Controller.Run] syncs at the start, on each informer event, when a pod's grace
// ends, and at least once a minute. Events that arrive during a sync merge into one more.
//
// # Retries
//
// A sync that fails, panics or finds a precondition unmet is retried without limit, after a
// delay that doubles from 5 ms to 30 s. A status write that conflicts is retried at once.
//
// # Blocking
//
// Run blocks. It waits for the caches of the informers that it was given, and does not start
// them. Outside Run, a Controller holds no goroutine, queue or event handler, so a program with
// many of them can call [Controller.Sync] from a queue of its own, and drop them at will.
//
// # Shutdown
//
// When its context ends, Run waits for a sync in progress, removes its handlers and returns.
package workload
