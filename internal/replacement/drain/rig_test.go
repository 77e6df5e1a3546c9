package drain_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/pods"
	"github.com/berth-k8s/berth/internal/kube/state"
	"github.com/berth-k8s/berth/internal/replacement/clustertest"
	"github.com/berth-k8s/berth/internal/replacement/drain"
	"github.com/berth-k8s/berth/internal/replacement/marks"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

const deadAfter = time.Minute

// rig drains the node old, whose new node is new. It is the API server and the drain's caller.
// Each test plays the kubelets and the controllers.
type rig struct {
	*clustertest.Cluster
	t       *testing.T
	target  *corev1.Node
	drain   *drain.Drain
	turns   *drain.Turns
	request drain.Request
	// progress and err are the last step's.
	progress drain.Progress
	err      error
	events   *record.FakeRecorder

	// serving lets the API server take one request at a time.
	serving sync.Mutex
	// behind, if set, is what the watches show.
	behind *state.State
	// admit, if set, sees each request first, as in "evict web-0", and may refuse it.
	admit    func(request string) error
	requests []string
	evicted  []string
}

// inRig runs a story in virtual time.
func inRig(t *testing.T, story func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Cluster: clustertest.New(), t: t, events: record.NewFakeRecorder(100)}
		r.target = r.AddNode("new", "a")
		marks.Draining.Apply(r.Node, "mine", false)
		r.request = drain.Request{
			Move: plan.Move{Node: r.Node, Target: r.target}, DeadAfter: deadAfter, Started: time.Now(), Deadline: time.Now().Add(time.Hour),
		}
		r.restart()
		story(r)
	})
}

func stories(t *testing.T, all map[string]func(*rig)) {
	for name, story := range all {
		t.Run(name, func(t *testing.T) { inRig(t, story) })
	}
}

// restart forgets all but the stored record.
func (r *rig) restart() {
	r.turns = &drain.Turns{}
	r.drain = drain.New(drain.Config{Client: apiServer{rig: r}, Evict: r.evict, Events: r.events, Log: logr.Discard(), ID: "id", Requester: "test", Turns: r.turns}, r.request.Record)
}

func (r *rig) watched() *state.State {
	if r.behind != nil {
		return r.behind
	}
	return r.State()
}

// stepUnstored makes a step, and loses its record.
func (r *rig) stepUnstored() {
	request, s := r.request, r.watched()
	request.Move.Node = s.Nodes.Get("", r.Node.Name)
	if request.Move.Target != nil {
		request.Move.Target = s.Nodes.Get("", r.target.Name)
	}
	r.progress, r.err = r.drain.Step(r.t.Context(), s, request)
	time.Sleep(r.progress.After)
}

func (r *rig) step() {
	r.stepUnstored()
	text, err := json.Marshal(r.request.Record.Newer(r.progress.Record))
	r.request.Record = drain.Record{}
	r.must(errors.Join(err, json.Unmarshal(text, &r.request.Record)))
}

// run steps until the drain is done, or for this long.
func (r *rig) run(limit time.Duration) {
	end := time.Now().Add(limit)
	for r.step(); !r.progress.Done && time.Now().Before(end); {
		r.step()
	}
}

// waits checks that ten seconds leave the drain with these blockers, each a reason and a pod.
func (r *rig) waits(blockers ...string) {
	r.t.Helper()
	r.run(10 * time.Second)
	var got []string
	for _, b := range r.progress.Blockers {
		got = append(got, strings.TrimSpace(b.Reason+" "+strings.TrimPrefix(b.Pod, "shop/")))
	}
	r.must(r.err)
	equal(r.t, "done", r.progress.Done, false)
	equal(r.t, "the blockers", got, blockers)
}

func (r *rig) finishes() {
	r.t.Helper()
	if r.run(20 * time.Second); !r.progress.Done {
		r.t.Fatalf("the drain has not finished: %s; error: %v", r.progress.Message, r.err)
	}
	equal(r.t, "the last look", r.lastLook(), "")
}

func (r *rig) lastLook() string {
	r.t.Helper()
	obstacle, err := r.drain.LastLook(r.t.Context(), r.watched(), r.request)
	r.must(err)
	return obstacle
}

func (r *rig) wantEvicted(names ...string) {
	r.t.Helper()
	equal(r.t, "the evicted pods", r.evicted, names)
}

func (r *rig) says(got, want string) {
	r.t.Helper()
	if !strings.Contains(got, want) {
		r.t.Errorf("got %q, want %q in it", got, want)
	}
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// noSurge makes web's pods leave by a plain eviction.
func (r *rig) noSurge() { r.Deployment.Annotations[v1alpha1.SurgeAnnotation] = "false" }

// successor adds the pod that an owner makes in another's place, on a node or on none.
func (r *rig) successor(of *corev1.Pod, name, node string) *corev1.Pod {
	pod := r.AddPod(name, node, "")
	pod.UID, pod.OwnerReferences, pod.Labels, pod.Spec.Tolerations = pod.UID+"-next", of.OwnerReferences, of.Labels, of.Spec.Tolerations
	return pod
}

func unschedulable(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "0/2 nodes are available",
	}}
	return pod
}

func every[T client.Object](r *rig) (found []T) {
	for _, object := range r.Objects {
		if typed, ok := object.(T); ok {
			found = append(found, typed)
		}
	}
	return found
}

func named[T client.Object](r *rig, name string) (found T, _ error) {
	for _, object := range every[T](r) {
		if object.GetName() == name {
			return object, nil
		}
	}
	return found, apierrors.NewNotFound(schema.GroupResource{}, name)
}

func (r *rig) surgeOf(pod *corev1.Pod) *v1alpha1.Surge {
	r.t.Helper()
	surges := slices.DeleteFunc(every[*v1alpha1.Surge](r), func(s *v1alpha1.Surge) bool { return s.Spec.Pod.UID != pod.UID })
	equal(r.t, "the number of Surges for "+pod.Name, len(surges), 1)
	return surges[0]
}

// startStandIn does the Surge controller's part, up to a phase.
func (r *rig) startStandIn(pod *corev1.Pod, phase v1alpha1.SurgePhase) *corev1.Pod {
	r.t.Helper()
	surge := r.surgeOf(pod)
	standIn := r.successor(pod, pod.Name+"-stand-in", r.target.Name)
	standIn.OwnerReferences = clustertest.OwnedBy("Surge", surge.Name)
	clustertest.SetReady(standIn, phase == v1alpha1.SurgeReady, 0)
	surge.Status = v1alpha1.SurgeStatus{Phase: phase, StandIn: standIn.Name, Message: "stand-in " + standIn.Name + " has started"}
	return standIn
}

func (r *rig) receive(verb, name string) error {
	request := verb + " " + name
	if r.requests = append(r.requests, request); r.admit != nil {
		return r.admit(request)
	}
	return nil
}

// refuse fails the requests that end in one of these ways.
func (r *rig) refuse(err error, endings ...string) {
	r.admit = func(request string) error {
		if slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(request, ending) }) {
			return err
		}
		return nil
	}
}

func (r *rig) evict(_ context.Context, eviction *policyv1.Eviction) error {
	r.serving.Lock()
	defer r.serving.Unlock()
	options := eviction.DeleteOptions
	dryRun, verb := len(options.DryRun) > 0, "evict"
	if dryRun {
		verb = "try"
	} else if !slices.Contains(r.request.Record.Evicting, *options.Preconditions.UID) && r.request.Notice.Deadline.IsZero() {
		r.t.Errorf("pod %s is evicted before the stored record has it", eviction.Name)
	}
	if err := r.receive(verb, eviction.Name); err != nil {
		return err
	}
	pod, err := named[*corev1.Pod](r, eviction.Name)
	if err != nil {
		return err
	}
	if p := options.Preconditions; *p.UID != pod.UID || p.ResourceVersion != nil && *p.ResourceVersion != pod.ResourceVersion {
		return apierrors.NewConflict(schema.GroupResource{}, pod.Name, errors.New("a precondition failed"))
	}
	for _, budget := range every[*policyv1.PodDisruptionBudget](r) {
		switch {
		case !pods.Live(pod) || !labels.SelectorFromSet(budget.Spec.Selector.MatchLabels).Matches(labels.Set(pod.Labels)):
		case budget.Status.DisruptionsAllowed == 0:
			refusal := apierrors.NewTooManyRequests("Cannot evict pod", 0)
			refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "budget " + budget.Name + " needs it"}}
			return refusal
		case !dryRun:
			allow(budget, budget.Status.DisruptionsAllowed-1)
		}
	}
	if !dryRun {
		r.beginShutdown(pod, options.GracePeriodSeconds)
		r.evicted = append(r.evicted, pod.Name)
	}
	return nil
}

func (r *rig) beginShutdown(pod *corev1.Pod, grace *int64) {
	clustertest.Terminate(pod)
	pod.ResourceVersion, pod.DeletionGracePeriodSeconds = pod.ResourceVersion+"1", grace
}

func allow(budget *policyv1.PodDisruptionBudget, disruptions int32) *policyv1.PodDisruptionBudget {
	budget.Status.DisruptionsAllowed, budget.ResourceVersion = disruptions, budget.ResourceVersion+"1"
	return budget
}

func (r *rig) budget(disruptions int32) *policyv1.PodDisruptionBudget {
	return allow(r.AddBudget("keep", policyv1.PodDisruptionBudgetSpec{}), disruptions)
}

// apiServer has only the calls that a drain may make, so one that edited a pod or a node would panic.
type apiServer struct {
	client.Client
	rig *rig
}

func (a apiServer) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	a.rig.serving.Lock()
	defer a.rig.serving.Unlock()
	if err := a.rig.receive("get", key.Name); err != nil {
		return err
	}
	if node, isNode := into.(*corev1.Node); isNode {
		found, err := named[*corev1.Node](a.rig, key.Name)
		if err == nil {
			found.DeepCopyInto(node)
		}
		return err
	}
	found, err := named[*corev1.Pod](a.rig, key.Name)
	if err == nil {
		found.DeepCopyInto(into.(*corev1.Pod))
	}
	return err
}

func (a apiServer) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	chosen := (&client.ListOptions{}).ApplyOptions(options)
	if list, isPods := into.(*corev1.PodList); isPods {
		node, _ := chosen.FieldSelector.RequiresExactMatch("spec.nodeName")
		for _, pod := range every[*corev1.Pod](a.rig) {
			if pod.Spec.NodeName == node {
				list.Items = append(list.Items, *pod.DeepCopy())
			}
		}
		return a.rig.receive("list", "pods")
	}
	list := into.(*v1alpha1.SurgeList)
	for _, surge := range every[*v1alpha1.Surge](a.rig) {
		if chosen.LabelSelector.Matches(labels.Set(surge.Labels)) {
			list.Items = append(list.Items, *surge.DeepCopy())
		}
	}
	return a.rig.receive("list", "surges")
}

func (a apiServer) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	surge := object.(*v1alpha1.Surge).DeepCopy()
	if err := a.rig.receive("surge", surge.Spec.Pod.Name); err != nil {
		return err
	}
	if _, err := named[*v1alpha1.Surge](a.rig, surge.Name); err == nil {
		return apierrors.NewAlreadyExists(schema.GroupResource{}, surge.Name)
	}
	surge.UID, surge.CreationTimestamp = types.UID(surge.Name), metav1.Now()
	a.rig.Add(surge)
	return nil
}

// Patch takes only a Surge's spec.
func (a apiServer) Patch(_ context.Context, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
	surge, err := named[*v1alpha1.Surge](a.rig, object.GetName())
	if err != nil {
		return err
	}
	surge.Spec = object.(*v1alpha1.Surge).Spec
	return a.rig.receive("extend", surge.Spec.Pod.Name)
}

// Delete leaves a Surge in place, as its finalizer does.
func (a apiServer) Delete(_ context.Context, object client.Object, options ...client.DeleteOption) error {
	if _, isPod := object.(*corev1.Pod); isPod {
		a.rig.serving.Lock()
		defer a.rig.serving.Unlock()
		pod, err := named[*corev1.Pod](a.rig, object.GetName())
		if a.rig.request.Notice.Deadline.IsZero() {
			a.rig.t.Errorf("pod %s is deleted although AWS is not taking its node", pod.Name)
		}
		a.rig.beginShutdown(pod, (&client.DeleteOptions{}).ApplyOptions(options).GracePeriodSeconds)
		return errors.Join(err, a.rig.receive("delete", pod.Name))
	}
	surge, err := named[*v1alpha1.Surge](a.rig, object.GetName())
	if err != nil {
		return fmt.Errorf("deleting: %w", err)
	}
	if err = a.rig.receive("undo", surge.Spec.Pod.Name); err == nil {
		clustertest.Terminate(surge)
	}
	return err
}
