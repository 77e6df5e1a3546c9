package surge

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/kube/state"
)

var noon = time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC)

// world is a Deployment with one pod on the node "old", and a new Surge of that pod.
type world struct {
	deployment *appsv1.Deployment
	set        *appsv1.ReplicaSet
	pod        *corev1.Pod
	surge      *v1alpha1.Surge
	newNode    *corev1.Node
	more       []state.Object
	history    history
	now        time.Time
}

func meta(name string, created time.Duration) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: "shop", Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(noon.Add(created)),
		Labels: map[string]string{"app": "web"}, Annotations: map[string]string{},
	}
}

func newWorld() *world {
	w := &world{now: noon, history: history{changed: noon.Add(-time.Minute)}, newNode: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "new"}}}
	w.deployment = &appsv1.Deployment{ObjectMeta: meta("web", -time.Hour), Spec: appsv1.DeploymentSpec{Strategy: appsv1.DeploymentStrategy{
		Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(1))},
	}}}
	w.set = w.newSet("web-1")
	w.pod = w.ownPod("pod", -time.Hour)
	w.pod.Spec.NodeName = "old"
	w.surge = w.addSurge("surge", w.pod.Name, -time.Minute, "")
	return w
}

func (w *world) newSet(name string) *appsv1.ReplicaSet {
	set := &appsv1.ReplicaSet{ObjectMeta: meta(name, -time.Hour), Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(1))}}
	set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(w.deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	return set
}

func (w *world) addSurge(name, pod string, created time.Duration, phase v1alpha1.SurgePhase) *v1alpha1.Surge {
	surge := &v1alpha1.Surge{ObjectMeta: meta(name, created), Status: v1alpha1.SurgeStatus{Phase: phase}, Spec: v1alpha1.SurgeSpec{
		Pod: v1alpha1.SurgedPod{Name: pod, UID: types.UID(pod)}, Deadline: metav1.NewTime(noon.Add(time.Hour)),
	}}
	surge.OwnerReferences = []metav1.OwnerReference{setController(w.set)}
	w.more = append(w.more, surge)
	return surge
}

func (w *world) ownPod(name string, created time.Duration) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: meta(name, created), Spec: corev1.PodSpec{NodeName: "new"}}
	pod.OwnerReferences = []metav1.OwnerReference{setController(w.set)}
	w.more = append(w.more, pod)
	return ready(pod)
}

// standIn gives the Surge a stand-in that has been Ready for ten seconds, and puts it in a phase.
func (w *world) standIn(phase v1alpha1.SurgePhase) *corev1.Pod {
	pod := w.ownPod("stand-in", -30*time.Second)
	pod.OwnerReferences[0].Controller = nil
	pod.OwnerReferences = append(pod.OwnerReferences, *metav1.NewControllerRef(w.surge, v1alpha1.GroupVersion.WithKind("Surge")))
	w.surge.Status = v1alpha1.SurgeStatus{Phase: phase, StandIn: pod.Name}
	return pod
}

func ready(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(noon.Add(-10 * time.Second))}}
	return pod
}

func unready(pod *corev1.Pod) { pod.Status.Conditions = nil }

func unplaced(pod *corev1.Pod) {
	pod.Spec.NodeName = ""
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: "0/2 nodes are available"}}
}

func terminate(object metav1.Object) { object.SetDeletionTimestamp(new(metav1.NewTime(noon))) }

func (w *world) expire()        { w.now = w.surge.Spec.Deadline.Time }
func (w *world) newNodeLeaves() { w.newNode.Labels = map[string]string{v1alpha1.LeavingLabel: "1"} }

// held makes the Surge one that the webhook has created.
func (w *world) held() *v1alpha1.HeldEviction {
	w.surge.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: w.pod.Name, UID: w.pod.UID}}
	w.surge.Spec.Eviction = &v1alpha1.HeldEviction{HoldUntil: metav1.NewTime(noon.Add(time.Minute))}
	return w.surge.Spec.Eviction
}

func (w *world) spendBudget() {
	w.more = append(w.more, &policyv1.PodDisruptionBudget{
		ObjectMeta: meta("pdb", 0), Spec: policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
	})
}

// createFails has the create fail twice, so long apart, with the second just now.
func (w *world) createFails(err error, apart time.Duration) {
	w.history.fail(createStandIn, err, noon.Add(-apart))
	w.history.fail(createStandIn, err, noon)
}

func (w *world) facts() facts {
	objects := append(slices.Clone(w.more), w.deployment, w.newNode)
	if w.set != nil {
		objects = append(objects, w.set)
	}
	f := gather(state.Of(objects...), w.surge, w.now)
	if f.history = w.history; f.needsSlot() {
		f.queuePosition = new(surgeSlots).ask(f.cluster, w.surge, f.set)
	}
	return f
}

func TestNext(t *testing.T) {
	const (
		pending, starting, isReady = v1alpha1.SurgePending, v1alpha1.SurgeStarting, v1alpha1.SurgeReady
		handingOver, undoing       = v1alpha1.SurgeHandingOver, v1alpha1.SurgeUndoing
		succeeded, failed          = v1alpha1.SurgeSucceeded, v1alpha1.SurgeFailed
	)
	denied := apierrors.NewForbidden(corev1.Resource("pods"), "x", errors.New("denied by policy"))
	noRight := apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New(`User "berth" cannot create resource "pods" in API group "" in the namespace "shop"`))
	temporary := func(w *world) {
		terminate(w.pod)
		standIn := w.standIn(handingOver)
		standIn.Annotations[temporaryAnnotation] = "true"
	}
	handedOver := func(w *world) {
		terminate(w.pod)
		w.standIn(handingOver).OwnerReferences = w.pod.OwnerReferences
		w.history.handedOver = noon
	}
	for name, c := range map[string]struct {
		given  func(*world)
		action action
		target string
		phase  v1alpha1.SurgePhase
		// says is part of the reason and the message.
		says  string
		again time.Duration
	}{
		"a new Surge":     {func(*world) {}, createStandIn, "", pending, "creating", 0},
		"no owner":        {func(w *world) { w.surge.OwnerReferences = nil }, setOwner, "", pending, "owner", 0},
		"another's Surge": {func(w *world) { w.surge.OwnerReferences[0].UID = "x" }, noAction, "", failed, "NotPossible the Surge's controller", 0},
		"no place":        {func(w *world) { w.addSurge("first", "x", 0, starting) }, noAction, "", pending, "maxSurge of Deployment web is 1", 0},
		"do not disrupt":  {func(w *world) { w.pod.Annotations[v1alpha1.DoNotDisruptAnnotation] = "true" }, noAction, "", failed, "NotPossible it may not be evicted", 0},
		"a brief refusal": {func(w *world) { w.createFails(denied, time.Second) }, noAction, "", pending, "denied by policy", 2 * firstRetry},
		"a lasting one":   {func(w *world) { w.createFails(denied, refusalTime) }, noAction, "", failed, "NotPossible pods \"x\" is forbidden", 0},
		"a kind that admission does not know yet": {func(w *world) {
			w.createFails(apierrors.NewForbidden(corev1.Resource("pods"), "x", errors.New("cannot find RESTMapping for Kind Surge")), time.Minute)
		}, noAction, "", pending, "RESTMapping", 2 * firstRetry},
		"a missing right": {func(w *world) { w.createFails(noRight, time.Minute) }, noAction, "", pending, "cannot create", 2 * firstRetry},
		"a webhook's down": {func(w *world) {
			w.createFails(apierrors.NewInternalError(errors.New("no route")), time.Minute)
		}, noAction, "", pending, "no route", 2 * firstRetry},
		"many lost": {func(w *world) { w.history.created, w.history.lastCreated = 4, noon }, noAction, "", pending, "number 5", 4 * time.Second},

		"unschedulable":      {func(w *world) { unplaced(w.standIn(starting)) }, noAction, "", starting, "0/2 nodes are available", 0},
		"not steered enough": {func(w *world) { unplaced(w.standIn(starting)); w.newNodeLeaves() }, deleteStandIn, "stand-in", starting, "more nodes are leaving", 0},
		"minReadySeconds":    {func(w *world) { w.standIn(starting); w.set.Spec.MinReadySeconds = 25 }, noAction, "", starting, "25s", 15 * time.Second},
		"available":          {func(w *world) { w.standIn(starting) }, evict, "pod", isReady, "evicting", 0},
		"not yet recorded":   {func(w *world) { w.standIn(pending); w.surge.Status.StandIn = "" }, noAction, "", isReady, "evicting", 0},
		"a spent budget":     {func(w *world) { w.standIn(isReady); w.spendBudget() }, noAction, "", isReady, "PodDisruptionBudget pdb", 0},
		"for a drain":        {func(w *world) { w.standIn(starting); w.surge.Spec.RequesterEvicts = true }, noAction, "", isReady, "the requester", 0},
		"unready again":      {func(w *world) { unready(w.standIn(isReady)) }, noAction, "", starting, "to be Ready", 0},
		"terminating":        {func(w *world) { terminate(w.standIn(isReady)) }, handOver, "stand-in", starting, "creating", 0},

		"held by a readiness gate": {func(w *world) {
			standIn := w.standIn(starting)
			standIn.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/lb"}}
			unready(standIn)
		}, noAction, "", starting, "readiness gate example.com/lb", 0},

		"Ready is withdrawn first": {func(w *world) { w.standIn(isReady); w.newNodeLeaves() }, noAction, "", starting, "new is leaving", 0},
		"then it settles":          {func(w *world) { w.standIn(starting); w.newNodeLeaves(); w.history.changed = noon }, noAction, "", starting, "new is leaving", settleTime},
		"then it is evicted":       {func(w *world) { w.standIn(starting); w.newNodeLeaves() }, evict, "stand-in", starting, "new is leaving", 0},

		"deadline, Ready":   {func(w *world) { w.standIn(undoing); w.expire() }, evict, "stand-in", undoing, "DeadlineExceeded", 0},
		"deadline, unready": {func(w *world) { unready(w.standIn(starting)); w.spendBudget(); w.expire() }, deleteStandIn, "stand-in", undoing, "DeadlineExceeded", 0},
		"deadline, undone":  {func(w *world) { w.history.lastWait = "waiting for x"; w.expire() }, noAction, "", failed, "passed while waiting for x", 0},
		"overtime":          {func(w *world) { w.standIn(undoing); w.spendBudget(); w.now = noon.Add(time.Hour + deadlineGrace) }, deleteSurge, "", undoing, "", 0},
		"deleted but held":  {func(w *world) { w.standIn(undoing); terminate(w.surge) }, evict, "stand-in", undoing, "NotNeeded", 0},

		"no pod of its own yet": {func(w *world) { w.standIn(isReady); terminate(w.pod) }, noAction, "", handingOver, "to notice", reactionTime},
		"it can create none": {func(w *world) {
			w.standIn(isReady)
			terminate(w.pod)
			w.set.Status.Conditions = []appsv1.ReplicaSetCondition{{Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue}}
		}, handOver, "stand-in", handingOver, "", 0},
		"the pod goes":            {func(w *world) { w.standIn(isReady); terminate(w.pod); w.ownPod("own", 0) }, handOver, "stand-in", handingOver, "", 0},
		"it goes while undoing":   {func(w *world) { w.standIn(undoing); w.expire(); terminate(w.pod); w.ownPod("own", 0) }, handOver, "stand-in", handingOver, "", 0},
		"the watch is behind":     {func(w *world) { w.standIn(handingOver) }, handOver, "stand-in", handingOver, "", 0},
		"a later pod of its name": {func(w *world) { w.standIn(isReady); w.pod.UID = "later" }, handOver, "stand-in", handingOver, "", 0},
		"one pod too many":        {func(w *world) { handedOver(w); w.ownPod("own", 0) }, noAction, "", handingOver, "too many", reactionTime},
		"handed over":             {handedOver, noAction, "", succeeded, "stand-in has taken", 0},
		"orphaned":                {func(w *world) { w.standIn(isReady); terminate(w.pod); w.surge.OwnerReferences, w.set = nil, nil }, release, "stand-in", handingOver, "", 0},
		"its ReplicaSet has gone": {func(w *world) {
			standIn := w.standIn(isReady)
			terminate(w.pod)
			standIn.OwnerReferences, w.set = standIn.OwnerReferences[1:], nil
		}, evict, "stand-in", handingOver, "has been deleted", 0},

		"temporary, alone":        {func(w *world) { temporary(w) }, noAction, "", handingOver, "to create a pod", 0},
		"temporary, own starting": {func(w *world) { temporary(w); unready(w.ownPod("own", 0)) }, noAction, "", handingOver, "pod own to be Ready", 0},
		"temporary, own Ready": {func(w *world) {
			temporary(w)
			w.ownPod("own", 0)
			unready(w.ownPod("sick", -time.Hour))
			w.set.Spec.Replicas = new(int32(2))
		}, evict, "stand-in", handingOver, "admission", 0},
		"temporary, scaled to 0": {func(w *world) { temporary(w); w.spendBudget(); w.set.Spec.Replicas = new(int32(0)) }, handOver, "stand-in", handingOver, "", 0},

		"a held eviction": {func(w *world) { w.held() }, createStandIn, "", pending, "creating", 0},
		"held, no place": {func(w *world) {
			first := w.addSurge("first", w.ownPod("sibling", 0).Name, 0, starting)
			first.Spec.Eviction, first.OwnerReferences = w.held(), nil
		}, noAction, "", pending, "maxSurge of Deployment web is 1", 0},
		"held, about to evict":  {func(w *world) { w.held(); w.standIn(starting) }, setOwner, "", isReady, "evicting", 0},
		"held, a spent budget":  {func(w *world) { w.held(); w.standIn(isReady); w.spendBudget() }, noAction, "", isReady, "PodDisruptionBudget", 0},
		"held, the pod goes":    {func(w *world) { w.held(); terminate(w.pod) }, setOwner, "", handingOver, "", 0},
		"held, the pod is gone": {func(w *world) { w.held(); w.standIn(starting); w.pod.UID = "later" }, setOwner, "", handingOver, "", 0},
		"held, a sibling is down": {func(w *world) {
			w.held()
			w.standIn(isReady)
			unready(w.ownPod("sibling", 0))
			w.deployment.Spec.Replicas = new(int32(2))
			w.spendBudget()
			w.more[len(w.more)-1].(*policyv1.PodDisruptionBudget).Status = policyv1.PodDisruptionBudgetStatus{DesiredHealthy: 1, DisruptionsAllowed: 1}
		}, noAction, "", isReady, "others of its pods are not Ready", reactionTime},
		"held, not possible": {func(w *world) {
			w.held()
			w.surge.Status = v1alpha1.SurgeStatus{Phase: failed, Reason: v1alpha1.SurgeNotPossible}
		}, deleteSurge, "", failed, "", 0},
		"held, refused, and free to be evicted": {func(w *world) {
			w.held()
			w.createFails(denied, refusalTime)
			w.surge.Status = v1alpha1.SurgeStatus{Phase: failed, Reason: v1alpha1.SurgeNotPossible}
		}, noAction, "", failed, "", 0},
		"held, refused a minute ago, and kept by its budget": {func(w *world) {
			w.held()
			w.spendBudget()
			w.createFails(denied, refusalTime)
			w.surge.Status = v1alpha1.SurgeStatus{Phase: failed, Reason: v1alpha1.SurgeNotPossible}
		}, noAction, "", failed, "", 15 * time.Second},
		"held, do not disrupt": {func(w *world) {
			w.held()
			w.standIn(starting)
			w.pod.Annotations[v1alpha1.DoNotDisruptAnnotation] = "true"
		}, noAction, "", isReady, "the requester", 0},
		"held, itself a stand-in": {func(w *world) {
			w.held()
			w.pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(w.addSurge("first", "x", 0, isReady), v1alpha1.GroupVersion.WithKind("Surge"))}
		}, noAction, "", pending, "Surge first, whose stand-in", 0},

		"failed, pod there":   {func(w *world) { w.surge.Status.Phase = failed }, noAction, "", failed, "", 0},
		"just ended":          {func(w *world) { w.surge.Status.Phase, w.history.changed = succeeded, noon; terminate(w.pod) }, noAction, "", succeeded, "", lingerTime},
		"ended a while ago":   {func(w *world) { w.surge.Status.Phase = succeeded; terminate(w.pod) }, deleteSurge, "", succeeded, "", 0},
		"a create lands late": {func(w *world) { unready(w.standIn(failed)) }, deleteStandIn, "stand-in", failed, "", 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			c.given(w)
			got, target, again := next(w.facts()), "", time.Duration(0)
			if got.target != nil {
				target = got.target.Name
			}
			if !got.again.IsZero() {
				again = got.again.Sub(w.now)
			}
			if got.action != c.action || target != c.target || got.status.Phase != c.phase || again != c.again ||
				!strings.Contains(got.status.Reason+" "+got.status.Message, c.says) {
				t.Errorf("got action %d on %q, %+v and again in %s; want action %d on %q, %s with %q and again in %s",
					got.action, target, got.status, again, c.action, c.target, c.phase, c.says, c.again)
			}
		})
	}
}

func TestTheMessageNamesTheStandInAndWhyItIsUnready(t *testing.T) {
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	waiting := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	}
	done := corev1.ContainerStatus{Ready: true, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}}
	for want, c := range map[string]struct{ init, main corev1.ContainerStatus }{
		"container main is in ImagePullBackOff":             {done, corev1.ContainerStatus{State: waiting("ImagePullBackOff")}},
		"container main is in ContainerCreating":            {done, corev1.ContainerStatus{State: waiting("ContainerCreating")}},
		"container main is not passing its startup probe":   {done, corev1.ContainerStatus{State: running, Started: new(false)}},
		"container main is not passing its readiness probe": {done, corev1.ContainerStatus{State: running, Started: new(true)}},
		"init container setup has not finished":             {corev1.ContainerStatus{State: running}, corev1.ContainerStatus{State: waiting("PodInitializing")}},
		"its readiness gate example.com/lb is not True":     {done, corev1.ContainerStatus{State: running, Ready: true}},
		"container main has exited with status 137 (OOMKilled)": {done, corev1.ContainerStatus{
			State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}},
		}},
	} {
		w := newWorld()
		standIn := w.standIn(v1alpha1.SurgeStarting)
		c.init.Name, c.main.Name = "setup", "main"
		standIn.Spec.InitContainers, standIn.Spec.ReadinessGates = []corev1.Container{{Name: "setup"}}, []corev1.PodReadinessGate{{ConditionType: "example.com/lb"}}
		standIn.Status = corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{c.init}, ContainerStatuses: []corev1.ContainerStatus{c.main}}
		if got := next(w.facts()).status.Message; got != "waiting for stand-in stand-in to be Ready: "+want {
			t.Errorf("got %q, want it to end in %q", got, want)
		}
	}
}

func TestPlacesGoToTheOldestAcrossReplicaSets(t *testing.T) {
	w := newWorld()
	w.deployment.Spec.Strategy.RollingUpdate.MaxSurge = new(intstr.FromInt32(3))
	older := w.newSet("web-0")
	w.addSurge("holder", "p0", 0, v1alpha1.SurgeReady).OwnerReferences[0] = setController(older)
	w.addSurge("done", "p1", -time.Hour, v1alpha1.SurgeFailed)
	surges := []*v1alpha1.Surge{w.surge, w.addSurge("twin", "pod", -50*time.Second, "")}
	for i, name := range []string{"z", "y", "x"} {
		surges = append(surges, w.addSurge(name, name, time.Duration(i)*time.Second, v1alpha1.SurgePending))
	}
	cluster, p, got := state.Of(append(w.more, w.deployment, w.set, older)...), new(surgeSlots), map[string]string{}
	// The order of asking is the reverse of their age.
	for i := len(surges) - 1; i >= 0; i-- {
		l := p.ask(cluster, surges[i], w.set)
		got[surges[i].Name] = fmt.Sprint(l.hasSlot, l.ahead)
	}
	want := map[string]string{"surge": "true []", "twin": "false [surge]", "z": "true []", "y": "false [holder surge z]", "x": "false [y]"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAPlaceIsHeldBeforeTheWatchShowsIt(t *testing.T) {
	w, p := newWorld(), new(surgeSlots)
	if !p.ask(w.facts().cluster, w.surge, w.set).hasSlot {
		t.Fatal("the only Surge has no place")
	}
	// Of two Surges from the same second, the later can come first by name.
	later := w.addSurge("a", "other", -time.Minute, "")
	if p.ask(w.facts().cluster, later, w.set).hasSlot {
		t.Error("both have the one place")
	}
}

func TestSurplusIsTheReplicaSetsNewPods(t *testing.T) {
	w := newWorld()
	w.set.Spec.Replicas = new(int32(4))
	standIn := w.standIn(v1alpha1.SurgeReady)
	terminate(w.pod)
	expect := func(when string, want ...string) {
		t.Helper()
		var got []string
		f := w.facts()
		for _, pod := range f.surplus(standIn) {
			got = append(got, pod.Name)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", when, diff)
		}
	}
	w.ownPod("sibling", -time.Hour)
	w.ownPod("handed-over", 3*time.Second).Annotations[standInAnnotation] = "other"
	first := w.ownPod("first", 0)
	expect("while the ReplicaSet is short")
	w.ownPod("second", time.Second)
	expect("once it has enough", "second")
	first.Annotations[corev1.PodDeletionCost] = lowestCost
	expect("with one marked already", "first")
	other := w.addSurge("other", "gone", 0, v1alpha1.SurgeReady)
	w.ownPod("other-stand-in", 0).OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(other, v1alpha1.GroupVersion.WithKind("Surge"))}
	expect("with two handovers due", "first", "second")
}

func TestNamesRepeatOnlyForTheSameTry(t *testing.T) {
	w := newWorld()
	w.set.Name = strings.Repeat("a", 253)
	first := nextName(w.surge, w.set)
	if len(first) != 63 || nextName(w.surge, w.set) != first {
		t.Errorf("the first name is %s, and then %s", first, nextName(w.surge, w.set))
	}
	if w.surge.Status.StandIn = first; nextName(w.surge, w.set) == first {
		t.Error("the second stand-in has the name of the first")
	}
}
