package journal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/replacement/drain"
	"github.com/berth-k8s/berth/internal/replacement/machine"
	"github.com/berth-k8s/berth/internal/replacement/marks"
	"github.com/berth-k8s/berth/internal/replacement/provider"
	"github.com/berth-k8s/berth/internal/replacement/provider/asg"
)

// version1 is the first format of the journal, which has no version field. It
// stores no phase either: that follows from which fields are set.
type version1 struct {
	Token, Zone string
	Old, New    machine1
	// Launch, and a machine's Termination, are "", "Sent" or "Done". A launch that made nothing is "Void".
	Launch            string
	LoadBalancerDelay metav1.Duration
	Reused            bool
	Group             group1
	Drain, NewDrain   drain1
	Failure, Keep     string
	Notes             []string
}

// machine1, group1 and drain1 are the parts of a version1 journal about an
// instance, its Auto Scaling group and its drain.
type machine1 struct {
	ProviderID, NodeClaim, Termination string
	Protected                          bool
	TerminateAt                        time.Time
}

type group1 struct {
	Turn, ByDesiredCapacity, WasUneven, LeftSuspended bool
	LaunchAt                                          time.Time
	Desired, Instances, RaisedMax                     int32
	InstanceIDs, Suspended                            []string
}

type drain1 struct {
	StartedAt time.Time
	// Round 1 took the pods that do not tolerate the taint, and later rounds the rest.
	// Pods are those of this round, and Owners the controllers of those of every round.
	Round        int
	Pods, Owners []types.UID
	Evicted      bool
}

// record converts version 1's record of a drain to the present form.
func (d drain1) record() drain.Record {
	// List the pods that tolerate the taint, so that none is mistaken for a
	// successor that came back to the node. Their owners are unknown, so every
	// owner lists them all.
	var tolerating []types.UID
	if d.Round > 1 {
		tolerating = d.Pods
	}
	// Beyond this the status could outgrow etcd. The drain then goes on as version 1 would, without waiting for successors.
	const mostListed = 2000
	record := drain.Record{Evicted: d.Evicted}
	if d.Evicted && len(d.Owners)*len(tolerating) <= mostListed {
		for _, uid := range d.Owners {
			// Version 1 did not record how many pods an owner had, so make any of its
			// unscheduled pods hold up the termination.
			record.Owners = append(record.Owners, drain.Owner{UID: uid, Pods: tolerating, Placed: math.MaxInt32})
		}
	}
	return record
}

// openVersion1 converts a version 1 journal to a machine.State. The result's
// Migrate imports what the journal recorded about the Auto Scaling group.
func (r Reader) openVersion1(spec v1alpha1.NodeReplacementSpec, n v1alpha1.NodeProgress, limits machine.Limits, now time.Time) (Opened, error) {
	var j version1
	if err := json.Unmarshal(n.Journal.Raw, &j); err != nil {
		return Opened{}, err
	}
	old := j.Old.node(n, n.Name, j.Zone, j.Drain)
	var fresh []machine.Node
	if !spec.NoReplacement {
		fresh = []machine.Node{j.newNode(n)}
	}
	// Stored times were cut to the second, which must not shorten a time-out.
	started := ptr.Deref(n.StartedAt, metav1.NewTime(now)).Add(time.Second)
	s := machine.Begin(provider.Command(j.Token), []machine.Node{old}, fresh, j.LoadBalancerDelay.Duration, limits, started)
	if s.Notes = j.Notes; !j.Drain.StartedAt.IsZero() {
		s.Phase, s.Since, s.Deadline = v1alpha1.PhaseDraining, j.Drain.StartedAt, j.Drain.StartedAt.Add(limits.DrainTimeout+s.LoadBalancerDelay)
	}
	if !j.Old.TerminateAt.IsZero() {
		s.Phase, s.Since = v1alpha1.PhaseTerminating, now
	} else if j.Failure != "" {
		s.Fail(j.Failure, limits, now)
	}
	return Opened{State: s, Migrate: func(ctx context.Context) error {
		if old.Machine.Kind != provider.AutoScalingGroup {
			return nil
		}
		g := j.Group
		return r.Groups.Import(ctx, asg.Imported{
			Command: s.Command, Token: j.Token, Launch: j.Launch, Failure: j.Failure, Reused: j.Reused,
			Old: old.Machine, OldProtected: j.Old.Protected, OldTermination: j.Old.Termination,
			New: provider.Machine{ProviderID: j.New.ProviderID}, NewProtected: j.New.Protected, NewTermination: j.New.Termination,
			ByDesiredCapacity: g.ByDesiredCapacity, LaunchAt: g.LaunchAt, Desired: g.Desired, Instances: g.Instances, InstanceIDs: g.InstanceIDs,
			Suspended: g.Suspended, WasUneven: g.WasUneven, LeftSuspended: g.LeftSuspended, RaisedMax: g.RaisedMax,
		})
	}}, nil
}

func (m machine1) node(n v1alpha1.NodeProgress, name, zone string, d drain1) machine.Node {
	node := machine.Node{
		Name: name, DrainStartedAt: d.StartedAt, Drain: d.record(),
		Machine: provider.Machine{Kind: provider.Kind(n.Provider), Group: n.Group, Zone: zone, ProviderID: m.ProviderID, NodeClaim: m.NodeClaim},
	}
	if state := map[string]machine.TerminationState{"Sent": machine.Ordered, "Done": machine.Accepted}[m.Termination]; state != "" {
		node.Termination = machine.Termination{State: state, Orders: 1}
	}
	return node
}

func (j version1) newNode(n v1alpha1.NodeProgress) machine.Node {
	node := j.New.node(n, n.NewNode, j.Zone, j.NewDrain)
	node.Keep, node.Launch = j.Keep, machine.Launch{Token: j.Token, Reused: j.Reused}
	node.Machine.Shielded = j.New.NodeClaim != "" && j.New.Protected
	// If the launch still had its turn on the group, it had not yet resumed the
	// group's processes. Treat it as unfinished, so that repeating it does that.
	unfinished := j.Group.Turn && j.Drain.StartedAt.IsZero() && j.Failure == ""
	switch {
	case j.Reused, j.Launch == "Done" && !unfinished, j.New.Termination != "", j.Keep != "":
		node.Launch.State = machine.Launched
	case j.Launch == "Void" && j.New.ProviderID == "":
		node.Launch.State = machine.NotLaunched
	default:
		node.Machine = provider.Machine{}
	}
	return node
}

// surgedAnnotation names the ReplicaSet and Deployment of a pod that version 1
// surged. That version removed the pod's pod-template-hash label, so that the
// ReplicaSet let go of it and created another.
const surgedAnnotation = "berth.dev/surged-from"

// MigrateCluster takes over what version 1 left on pods and on these nodes, and reports whether it found any.
// An object that it cannot change holds up no other.
func (r Reader) MigrateCluster(ctx context.Context, nodes []corev1.Node) (found bool, err error) {
	var list corev1.PodList
	if err = r.Client.List(ctx, &list, client.HasLabels{pods.SurgedLabel}); err != nil {
		err = fmt.Errorf("listing the pods that an earlier version surged: %w", err)
	}
	for i := range list.Items {
		pod := &list.Items[i]
		// Include a pod that has just been unlabelled, and whose ReplicaSet has not
		// released it yet.
		justTaken := pods.OwnedBy(pod, "ReplicaSet") != nil && pod.Annotations[surgedAnnotation] != ""
		if pods.Live(pod) && pods.DetachedFromReplicaSet(pod) && (pods.Controller(pod) == "" || justTaken) {
			found, err = true, errors.Join(err, r.takeOver(ctx, pod))
		}
	}
	for i := range nodes {
		var owed group1
		if kept := pods.KeptFor(&nodes[i]); kept != nil && json.Unmarshal([]byte(nodes[i].Annotations[pods.KeptAnnotation]), &owed) == nil && (owed.RaisedMax > 0 || owed.LeftSuspended) {
			found, err = true, errors.Join(err, r.importKept(ctx, &nodes[i], kept, owed))
		}
	}
	return found, err
}

// takeOver returns a pod that version 1 unlabelled to its ReplicaSet, or evicts
// it if the ReplicaSet has gone. It leaves the pod alone for now if either
// would remove a pod that its Deployment needs.
func (r Reader) takeOver(ctx context.Context, pod *corev1.Pod) error {
	var from struct{ ReplicaSet, Deployment string }
	if json.Unmarshal([]byte(pod.Annotations[surgedAnnotation]), &from) != nil || !pods.IsName(from.ReplicaSet) || !pods.IsName(from.Deployment) {
		// The ReplicaSet is unknown, but restoring the label is enough for it to
		// adopt the pod.
		return r.giveBack(ctx, pod, nil)
	}
	var (
		set         appsv1.ReplicaSet
		deployments appsv1.DeploymentList
	)
	// Use a list, since Berth's RBAC lets it list Deployments but not get one.
	if err := errors.Join(
		client.IgnoreNotFound(r.Client.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: from.ReplicaSet}, &set)),
		r.Client.List(ctx, &deployments, client.InNamespace(pod.Namespace), client.MatchingFields{metav1.ObjectNameField: from.Deployment}),
	); err != nil {
		return fmt.Errorf("reading the owners of pod %s: %w", pods.Name(pod), err)
	}
	orphaned := set.Name == "" || set.DeletionTimestamp != nil
	for _, d := range deployments.Items {
		// A rollout did not count this pod when it shrank the ReplicaSet, which would now delete it.
		wanted := ptr.Deref(d.Spec.Replicas, 1)
		if d.DeletionTimestamp == nil && d.Status.AvailableReplicas < wanted && (orphaned || ptr.Deref(set.Spec.Replicas, 1) < wanted) {
			return nil
		}
	}
	if orphaned {
		return r.evictOrphan(ctx, pod)
	}
	return r.giveBack(ctx, pod, &set)
}

// giveBack returns an unlabelled pod to its ReplicaSet. That then has one pod too many, and deletes the one that
// is less ready, so no endpoint is lost. If the pod is still there afterwards, the drain gives it a stand-in.
func (r Reader) giveBack(ctx context.Context, pod *corev1.Pod, set *appsv1.ReplicaSet) error {
	restored := pod.DeepCopy()
	// The owner comes in the same patch, so that no drain sees a pod which nothing would recreate.
	if set != nil && pods.Controller(pod) == "" {
		restored.OwnerReferences = append(restored.OwnerReferences, *metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet")))
	}
	restored.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = restored.Labels[pods.SurgedLabel]
	delete(restored.Labels, pods.SurgedLabel)
	delete(restored.Annotations, surgedAnnotation)
	if err := r.Client.Patch(ctx, restored, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("giving pod %s back to its ReplicaSet: %w", pods.Name(pod), err)
	}
	return nil
}

// evictOrphan evicts a pod that no ReplicaSet would take back. If a budget refuses, the next sweep tries again.
func (r Reader) evictOrphan(ctx context.Context, pod *corev1.Pod) error {
	if mark, _ := pods.PodMark(pod, time.Now()); mark != "" {
		return nil
	}
	err := r.Evict(ctx, &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}},
	})
	if client.IgnoreNotFound(err) != nil && !apierrors.IsTooManyRequests(err) {
		return fmt.Errorf("evicting pod %s: %w", pods.Name(pod), err)
	}
	return nil
}

// importKept migrates the annotation that version 1 put on an old node when it
// kept the new one. It passes the group settings that have yet to be restored
// to the provider, and removes them from the annotation.
func (r Reader) importKept(ctx context.Context, old *corev1.Node, kept *pods.Kept, owed group1) error {
	found, err := r.Groups.Inspect(ctx, provider.InspectRequest{Nodes: []provider.InspectedNode{{Node: old, Reuses: true}}, Parallelism: 1})
	if err == nil && found[0].Machine.Kind == "" {
		return nil
	}
	if err == nil {
		err = r.Groups.Import(ctx, asg.Imported{
			Old: found[0].Machine, New: provider.Machine{ProviderID: kept.ProviderID}, RaisedMax: owed.RaisedMax, LeftSuspended: owed.LeftSuspended,
		})
	}
	if err == nil {
		edited := old.DeepCopy()
		marks.SetKept(edited, kept)
		err = r.Client.Patch(ctx, edited, client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{}))
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("taking over the node that was kept for %s: %w", old.Name, err)
	}
	return nil
}
