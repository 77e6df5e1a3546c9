package inspect

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/podnetwork/vpc"
)

func squeezed(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestNodesShowWhatPodsHoldAndWaitFor(t *testing.T) {
	nodes := []corev1.Node{newNode("a", corev1.Linux, 9), newNode("b", corev1.Linux, 9), newNode("plain", corev1.Linux, 0), newNode("w", corev1.Windows, 0)}
	eni, onWindows := asking(vpc.PodENI), func(f *podFacts) { f.pod.Spec.NodeName = "w" }
	use := newUsage(nodes)
	for _, edits := range [][]edit{
		{},
		{eni},
		{eni, unschedulable("no room")},
		{eni, annotated(vpc.PodENI, oneBranch)},
		{annotated(vpc.PodENI, "eni-2 eni-3")},
		{eni, annotated(vpc.PodENI, oneBranch), inPhase(corev1.PodFailed)},
		{eni, func(f *podFacts) { f.pod.DeletionTimestamp = &metav1.Time{} }},
		{onWindows},
		{onWindows, func(f *podFacts) { f.pod.Spec.HostNetwork = true }},
		{onWindows, annotated(vpc.IPv4Address, "10.0.0.5/18")},
	} {
		use.add(factsWith(edits...).pod)
	}
	s := Status{Nodes: nodeRows(nodes, use, map[string]pool{"a": {spare: 2, cooling: 4}}), WaitingPods: use.waiting}
	wantText(t, squeezed(s.Table(noon)),
		"a m5.large False branch ENI 9 3 2 4 1", "b m5.large False branch ENI 9 0 ? ? 0", "plain m5.large False - - - - - -", "w m5.large False address 0 1 ? ? 1",
		"MESSAGE shop/web a branch ENI 0s - shop/web - branch ENI 0s no room shop/web w address 0s -")

	unread := Status{Nodes: nodeRows(nodes, nil, nil)}
	wantText(t, squeezed(unread.Table(noon)), "a m5.large False branch ENI 9 ? ? ? ?", "!No pod is waiting", "!No replacement")
	wantText(t, unread.JSON(), `"used": null`, `"waitingPods": null`)
}

func TestALongQueueIsCutShortAndStaysText(t *testing.T) {
	s := Status{WaitingPods: make([]waitingPod, shownRows+5)}
	s.WaitingPods[0].Message = "a\x1b[2J\u009b\nb"
	wantText(t, s.Table(noon), "and 5 more", "a [2J  b")
	wantText(t, s.JSON(), `a\u001b[2J\u009b\nb`)
}

func TestOnlyUnfinishedNodesOfAReplacementAreShown(t *testing.T) {
	nr := &v1alpha1.NodeReplacement{Spec: v1alpha1.NodeReplacementSpec{NodeNames: []string{"a", "b"}}}
	table := func() string { return squeezed(Status{Replacements: replacementRows(nr)}.Table(noon)) }
	wantText(t, table(), "a - Pending", "b - Pending", "no controller has taken it up")
	nr.Status.Nodes = []v1alpha1.NodeProgress{{Name: "a", Phase: v1alpha1.PhaseSucceeded}, {Name: "b", NewNode: "c", Phase: v1alpha1.PhaseDraining}}
	wantText(t, table(), "!Succeeded", "b c Draining")
	nr.Status.Phase = v1alpha1.PhaseFailed
	wantText(t, table(), "!Draining")
}

func TestAllThatAGroupIsOwedIsShownAndTheOverdueFirst(t *testing.T) {
	restore := func(group, message string) v1alpha1.ScalingGroupRestore {
		return v1alpha1.ScalingGroupRestore{
			Spec:   v1alpha1.ScalingGroupRestoreSpec{Group: group},
			Status: v1alpha1.ScalingGroupRestoreStatus{SuspendedProcesses: []string{"AZRebalance"}, Message: message},
		}
	}
	rows := changedGroupRows(&v1alpha1.ScalingGroupRestoreList{Items: []v1alpha1.ScalingGroupRestore{
		restore("busy", ""), restore("tipped", "AZRebalance stays suspended"),
	}})
	rows[0].OriginalMaxSize, rows[0].KeptInstances = new(int32(5)), []string{"i-1"}
	wantText(t, squeezed(Status{ChangedGroups: rows}.Table(noon)), "NOT YET RESTORED",
		"tipped AZRebalance suspended AZRebalance stays suspended busy AZRebalance suspended; MaxSize raised from 5; 1 new instance kept after a failure -")
	wantText(t, Status{UnrestoredGroups: unrestored(rows)}.JSON(), "tipped", "!busy")
}

func TestAWorkloadIsNotReadyOnTheWordOfAnEarlierSpec(t *testing.T) {
	w := &v1alpha1.Workload{ObjectMeta: metav1.ObjectMeta{Generation: 2}}
	w.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionWorkloadReady, Status: metav1.ConditionTrue}}
	for observed, want := range map[int64]metav1.ConditionStatus{1: metav1.ConditionUnknown, 2: metav1.ConditionTrue} {
		if w.Status.ObservedGeneration = observed; workloadRow(w).Ready != want {
			t.Errorf("generation %d of 2: got %+v, want %s", observed, workloadRow(w), want)
		}
	}
}

// manyPods serves that many pods, and only in pages.
type manyPods struct {
	client.Reader
	count int
}

func (m manyPods) List(_ context.Context, into client.ObjectList, options ...client.ListOption) error {
	asked := (&client.ListOptions{}).ApplyOptions(options)
	if asked.Limit == 0 {
		return errors.New("no limit")
	}
	from, _ := strconv.Atoi(asked.Continue)
	to := min(from+int(asked.Limit), m.count)
	if into.(*corev1.PodList).Items = make([]corev1.Pod, to-from); to < m.count {
		into.SetContinue(strconv.Itoa(to))
	}
	return nil
}

func TestEveryPageIsRead(t *testing.T) {
	var sizes []int
	err := eachPage(t.Context(), manyPods{count: 2*pageSize + 1}, func(page *corev1.PodList) { sizes = append(sizes, len(page.Items)) })
	if want := []int{pageSize, pageSize, 1}; err != nil || !cmp.Equal(sizes, want) {
		t.Errorf("got pages of %v and %v, want %v", sizes, err, want)
	}
}

func TestTheLeadersPodIsAsked(t *testing.T) {
	pod := func(name string, args ...string) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.PodStatus{Phase: corev1.PodRunning},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "sidecar"}, {Args: append([]string{"controller"}, args...)}}},
		}
	}
	onHost, pending := pod("host"), pod("pending")
	onHost.Spec.HostNetwork, onHost.Spec.NodeName, pending.Status.Phase = true, "ip-10-0-0-1.ec2.internal", corev1.PodPending
	for _, tc := range []struct {
		pods         []corev1.Pod
		leader, want string
	}{
		{[]corev1.Pod{pod("a"), pod("b")}, "b", "b:22775"},
		{[]corev1.Pod{pod("a"), onHost}, "ip-10-0-0-1", "host:22775"},
		{[]corev1.Pod{pod("a"), onHost}, "host", "host:22775"},
		{[]corev1.Pod{pending, pod("a", "-introspect-bind-addr", ":1", "--introspect-bind-addr=127.0.0.1:2")}, "", "a:2"},
		{[]corev1.Pod{pod("a"), pod("b")}, "", "none of its pods"},
		{[]corev1.Pod{pod("a")}, "b", "none of its pods"},
		{[]corev1.Pod{pod("a", "--introspect-bind-addr=0")}, "a", "--introspect-bind-addr=0"},
		{[]corev1.Pod{pending}, "pending", "--controller-url"},
	} {
		if got, port, err := introspectionOf(tc.pods, tc.leader); err != nil {
			wantText(t, err.Error(), tc.want)
		} else {
			wantText(t, got.Name+":"+port, tc.want)
		}
	}
}
