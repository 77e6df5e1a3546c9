// Package controllers watches pods, nodes and a ConfigMap for a program that gives pods
// resources from outside the cluster. It makes no cloud calls of its own.
//
// [PodWatcher], [WatchNodes] and [WatchConfigMap] are the typed core: each calls one function
// of yours. [PodReconciler], [NodeReconciler] and [ConfigMapReconciler] are layers on them with
// the API of the AWS VPC resource controller, and call a node manager and resource handlers.
// Under a controller-runtime manager, all of them run only while it holds its lease.
//
// The sections below name the reconcilers. What they say of pods holds for PodWatcher too.
//
// # Ordering
//
// [PodReconciler] fills its store before it handles any pod, and [NodeReconciler] waits for
// that store, so a node is never set up from a partial view of its pods. Work on one pod
// name never overlaps. If a pod is replaced by one of the same name, the old pod's
// HandleDelete is first called before the new pod's HandleCreate, but a failing delete does
// not hold the new pod up.
//
// # Retries
//
// Errors are retried without limit, with a back-off of their own for each pod name. A
// deleted pod is kept until its handlers succeed. The one exception is
// [NodeManager.DeleteNode], whose error is only logged. Handlers are called again on every
// change, retry and resync, so they must be idempotent.
//
// # Blocking
//
// A slow handler occupies one of [PodReconciler.Workers]; the store stays current meanwhile.
// Nodes are reconciled one at a time. Both should hand slow work to a pool.
//
// # Shutdown
//
// When the manager stops, running handlers are waited for and no others start. Deletes
// that were still pending are not remembered, so whoever owns the resources must compare
// them with the store at start-up.
package controllers
