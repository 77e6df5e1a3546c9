package request_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cli/request"
)

// epoch is when virtual time begins.
var epoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// rolling returns a replacement whose nodes, NAME-0 and so on, are in these phases. Each that has succeeded took 10 minutes,
// and each that runs began 4 minutes before the epoch.
func rolling(name string, phase v1alpha1.ReplacementPhase, phases ...v1alpha1.ReplacementPhase) *v1alpha1.NodeReplacement {
	nr := &v1alpha1.NodeReplacement{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}, Status: v1alpha1.NodeReplacementStatus{Phase: phase}}
	for i, phase := range phases {
		n := v1alpha1.NodeProgress{Name: fmt.Sprint(name, "-", i), Phase: phase, Message: "it is " + string(phase)}
		if phase != v1alpha1.PhasePending && phase != v1alpha1.PhaseSkipped {
			n.StartedAt = &metav1.Time{Time: epoch.Add(-4 * time.Minute)}
		}
		if phase == done {
			n.FinishedAt = &metav1.Time{Time: n.StartedAt.Add(10 * time.Minute)}
		}
		nr.Spec.NodeNames, nr.Status.Nodes = append(nr.Spec.NodeNames, n.Name), append(nr.Status.Nodes, n)
	}
	return nr
}

const (
	waiting, draining     = v1alpha1.PhasePending, v1alpha1.PhaseDraining
	done, failed, skipped = v1alpha1.PhaseSucceeded, v1alpha1.PhaseFailed, v1alpha1.PhaseSkipped
)

func with(nr *v1alpha1.NodeReplacement, condition string, status metav1.ConditionStatus, reason string) *v1alpha1.NodeReplacement {
	nr.Status.Conditions = []metav1.Condition{{Type: condition, Status: status, Reason: reason}}
	return nr
}

func onlySkipped(nr *v1alpha1.NodeReplacement) *v1alpha1.NodeReplacement {
	return with(nr, v1alpha1.ConditionSucceeded, metav1.ConditionFalse, v1alpha1.ReasonNodesSkipped)
}

func TestTerminalShowsABarTheTimeLeftAndEachWait(t *testing.T) {
	nr := rolling("r", draining, done, done, done, skipped, draining, draining, waiting, waiting, waiting, waiting)
	nr.Spec.Parallelism = 2
	// This one spent a night paused, which must not count.
	nr.Status.Nodes[0].FinishedAt = &metav1.Time{Time: epoch.Add(12 * time.Hour)}
	nr.Status.Nodes[4].TimesOutAt = &metav1.Time{Time: epoch.Add(26 * time.Minute)}
	crowded := with(rolling("r", draining, slices.Repeat([]v1alpha1.ReplacementPhase{draining}, 10)...), v1alpha1.ConditionPaused, metav1.ConditionTrue, "")
	s := &server{}
	out, _ := follow(t, 100, s, func() {
		s.show(crowded)
		time.Sleep(time.Second)
		s.interrupt()
	}, nr)
	erased, final := screens(out)
	equal(t, erased[0], `    0s  [########------------]  3/10 done, 1 skipped, about 26m left
        r-4  Draining (times out in 26m)
          it is Draining
        r-5  Draining
          it is Draining
`)
	last := erased[len(erased)-1]
	wantText(t, last, "0/10 done, paused\n        r-0  Draining: it is Draining\n")
	equal(t, strings.Count(last, "\n"), 7)
	wantText(t, final, "paused; to go on: berth resume r\n")
}

func TestASequenceIsFollowedAsOneRoll(t *testing.T) {
	left := onlySkipped(rolling("a", failed, done, done, skipped))
	left.Status.Blockers = []v1alpha1.Blocker{{Node: "a-2", Reason: "NodeNotFound", Message: "it is gone"}}
	s := &server{}
	out, err := follow(t, 0, s, func() {
		s.show(left, rolling("other", failed, failed), rolling("b", done, done))
	}, rolling("a", draining, done, draining, waiting), rolling("b", waiting, waiting))
	equal(t, out, `    0s  1/4 done, about 26m left
    0s  a-1  Draining: it is Draining
    1s  a-1  Succeeded: it is Succeeded
    1s  a-2  Blocked: NodeNotFound: it is gone
    1s  2/4 done, 1 skipped, about 10m left
    3s  b-0  Succeeded: it is Succeeded
    3s  Ended: 3/4 done, 1 skipped
Left for NodeNotFound: a-2
  Check the name.
To see what is left, with the remedies: berth replace --retry a --dry-run
`)
	if _, only := errors.AsType[*request.SkippedError](err); !only || err.Error() != "skipped a-2" {
		t.Errorf("got %v, want a SkippedError", err)
	}
}

func TestAFailureAfterASkipIsAFailure(t *testing.T) {
	rest := slices.Repeat([]v1alpha1.ReplacementPhase{skipped}, 499)
	out, err := follow(t, 0, &server{}, func() {}, onlySkipped(rolling("a", failed, skipped)), rolling("b", failed, append(rest, failed)...))
	if _, only := errors.AsType[*request.SkippedError](err); only || strings.Count(out, "\n") > 5 {
		t.Errorf("got %#v after:\n%s", err, out)
	}
	wantError(t, err, "the replacement failed: b-499: it is Failed")
	wantText(t, out, "b-8 and 490 more\n")
}

func TestManyNodesBecomeASequenceOrNothing(t *testing.T) {
	spec := v1alpha1.NodeReplacementSpec{SkipBlocked: true}
	for i := range 1001 {
		spec.NodeNames = append(spec.NodeNames, fmt.Sprint("node-", i))
	}
	c := newClient(t)
	_, err := request.Submit(t.Context(), io.Discard, interceptor.NewClient(c, interceptor.Funcs{
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			if strings.HasSuffix(object.GetName(), "-3") {
				return errors.New("over quota")
			}
			return c.Create(ctx, object)
		},
	}), spec)
	wantError(t, err, "over quota")
	_, err = request.Find(t.Context(), c, request.Target{})
	wantError(t, err, "there is no NodeReplacement under way")

	_, err = request.Submit(t.Context(), io.Discard, c, spec)
	must(t, err)
	roll, err := request.Find(t.Context(), c, target(t, "node-1000"))
	must(t, err)
	var names []string
	for _, nr := range roll {
		names = append(names, nr.Spec.NodeNames...)
		equal(t, nr.Spec.Sequence, []string{roll[0].Name, roll[0].Name + "-2", roll[0].Name + "-3"})
		equal(t, nr.Spec.SkipBlocked && len(nr.Spec.NodeNames) <= 500, true)
	}
	equal(t, names, spec.NodeNames)
}

func target(t *testing.T, typed string) request.Target {
	t.Helper()
	parsed, err := request.ParseTarget(strings.Fields(typed)...)
	must(t, err)
	return parsed
}

func TestARollIsFoundByItsNameOrItsNode(t *testing.T) {
	c := newClient(t, rolling("a", draining, draining), rolling("b", draining, draining), rolling("a-0", failed, failed), rolling("past", done, done))
	for typed, want := range map[string]string{
		"A": "a", "nodereplacement.berth.dev/b": "b", "nr b": "b", "node/b-0": "b", "past": "past", "a-0": "a", "nr/a-0": "a-0",
		"": "several replacements are under way, so name one: a, b", "past-0": "past", "node/past-0": "past", "typo": "there is no NodeReplacement typo, and none", "policy/web": "a policy has",
	} {
		if roll, err := request.Find(t.Context(), c, target(t, typed)); err == nil {
			equal(t, roll[0].Name, want)
		} else if len(want) < 5 || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", typed, err, want)
		}
	}
	for _, bad := range [][]string{{"a", "b"}, {"pod/a"}, {"nr/"}, {""}, {"\x1b[2J"}, {"nr", "a", "b"}} {
		_, err := request.ParseTarget(bad...)
		wantError(t, err, "is not a")
	}
}

func TestWithNoneUnderWayTheLastRequestedRollIsFound(t *testing.T) {
	first, last, ofPolicy := rolling("z", done, done), rolling("m", failed, failed), rolling("a", done, done)
	first.CreationTimestamp.Time, last.CreationTimestamp.Time, ofPolicy.CreationTimestamp.Time = epoch, epoch.Add(time.Hour), epoch.Add(2*time.Hour)
	ofPolicy.Spec.Reason = v1alpha1.ReasonDrift
	roll, err := request.Find(t.Context(), newClient(t, first, last, ofPolicy), request.Target{})
	must(t, err)
	equal(t, roll[0].Name, "m")
}

func TestARetryTakesTheNodesThatAreLeftAndTheEarlierOptions(t *testing.T) {
	earlier := rolling("r", failed, done, skipped, failed, failed, skipped)
	earlier.CreationTimestamp = metav1.NewTime(epoch)
	earlier.Spec.Parallelism, earlier.Spec.SkipBlocked, earlier.Spec.NoReplacement = 3, true, true
	earlier.Spec.ReplacementOptions = v1alpha1.ReplacementOptions{
		ScratchVolumes: []string{"a", "b"}, AllowJobFailure: true, PreTerminationCall: &v1alpha1.PreTerminationCall{NodeCall: v1alpha1.NodeCall{Port: 80}},
	}
	node := func(name string, made time.Duration) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(epoch.Add(made))}}
	}
	// r-3 failed after it had gone, and r-4 is another node by now.
	c := newClient(t, earlier, rolling("busy", draining, draining), rolling("past", done, done), node("r-0", -time.Hour), node("r-1", -time.Hour), node("r-2", -time.Hour), node("r-4", time.Hour))
	r := withScratch("c")
	r.Retry, r.Spec.AllowUnmanagedPods = "nodereplacement/r", true
	must(t, r.Inherit(t.Context(), c))
	spec, err := r.Resolve(t.Context(), c)
	must(t, err)
	want := earlier.Spec
	want.NodeNames, want.ScratchVolumes, want.AllowUnmanagedPods = []string{"r-1", "r-2"}, []string{"c"}, true
	equal(t, spec, want)

	for name, want := range map[string]string{"busy": "has not ended", "past": "has left no node", "r-1": "there is no NodeReplacement r-1", "node/r-1": "name a NodeReplacement"} {
		r.Retry = name
		wantError(t, r.Inherit(t.Context(), c), want)
	}
}

func TestARollThatABlockerStopsSuggestsSkipping(t *testing.T) {
	for want, first := range map[string]v1alpha1.ReplacementPhase{
		"Nothing was changed: preflight blocked 1 of 3 nodes\n": skipped, "Ended: 1/3 done, 1 skipped, 1 blocked\n": done,
	} {
		nr := rolling("r", failed, first, failed, skipped)
		nr.Status.Nodes[1].StartedAt = nil
		out, err := follow(t, 0, &server{}, func() {}, nr)
		wantError(t, err, "blocked on r-1")
		wantText(t, out, want)
		wantText(t, out, "berth replace --retry r --skip-blocked\n")
	}
}

func TestANarrowTerminalShowsTheTimeLeftAndEachCause(t *testing.T) {
	for _, width := range []int{40, 60, 80} {
		for _, busy := range []int{1, 2, 5} {
			nr := rolling("ip-10-0-1-23.ec2.internal", draining, append(slices.Repeat([]v1alpha1.ReplacementPhase{draining}, busy), done, skipped, waiting)...)
			for i := range busy {
				nr.Status.Nodes[i].Message = "waiting for 3 pods, such as pod shop/checkout-7d9c5b6f4d-x2b4q: its stand-in is not Ready"
			}
			s := &server{}
			out, _ := follow(t, width, s, func() { s.interrupt() }, nr)
			erased, _ := screens(out)
			words := strings.Join(strings.Fields(erased[0]), " ")
			if !strings.Contains(words, "m left") || strings.Count(words, "is not Ready") != busy {
				t.Errorf("%d columns show:\n%s", width, erased[0])
			}
		}
	}
}

func TestTheTimeLeftLeavesOutPauses(t *testing.T) {
	nr := rolling("r", draining, done, draining, waiting)
	nr.Status.Nodes[0].PausedSeconds, nr.Status.Nodes[1].PausedSeconds = 5*60, 3*60
	s := &server{}
	out, _ := follow(t, 0, s, func() { s.interrupt() }, nr)
	wantText(t, out, "1/3 done, about 9m left")
}
