package request_test

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/cli/request"
	"github.com/berth-k8s/berth/internal/cli/terminal"
)

// server shows one NodeReplacement to one follower, a step each second.
type server struct {
	client.WithWatch
	stream   *watch.RaceFreeFakeWatcher
	refusals []error
	gone     bool
	// stored is what a list returns.
	stored    []*v1alpha1.NodeReplacement
	interrupt context.CancelFunc
}

func (s *server) Watch(_ context.Context, _ client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
	if (&client.ListOptions{}).ApplyOptions(options).AsListOptions().ResourceVersion != listVersion {
		return nil, apierrors.NewForbidden(schema.GroupResource{}, "r", errors.New("the watch does not start from the list's version"))
	}
	if len(s.refusals) > 0 {
		err := s.refusals[0]
		s.refusals = s.refusals[1:]
		return nil, err
	}
	s.stream.Reset()
	return s.stream, nil
}

const listVersion = "7"

func (s *server) List(_ context.Context, into client.ObjectList, _ ...client.ListOption) error {
	list := into.(*v1alpha1.NodeReplacementList)
	list.ResourceVersion = listVersion
	for _, nr := range s.stored {
		if !s.gone {
			list.Items = append(list.Items, *nr)
		}
	}
	return nil
}

// at returns the replacement of the node old, at a phase.
func at(phase v1alpha1.ReplacementPhase, message string, blockers ...v1alpha1.Blocker) *v1alpha1.NodeReplacement {
	return &v1alpha1.NodeReplacement{ObjectMeta: metav1.ObjectMeta{Name: "r", UID: "r"}, Status: v1alpha1.NodeReplacementStatus{
		Phase: phase, Message: "old: " + message, Progress: "1/1", Blockers: blockers,
		Nodes: []v1alpha1.NodeProgress{{Name: "old", Phase: phase, Message: message, StartedAt: &metav1.Time{}}},
	}}
}

func (s *server) show(steps ...*v1alpha1.NodeReplacement) {
	for _, step := range steps {
		time.Sleep(time.Second)
		synctest.Wait()
		s.stream.Modify(step)
	}
}

// follow follows the roll, or with none the replacement r, on a terminal of 8 rows or with a width of 0 on none.
func follow(t *testing.T, width int, s *server, play func(), roll ...*v1alpha1.NodeReplacement) (output string, err error) {
	t.Helper()
	if len(roll) == 0 {
		roll = append(roll, &v1alpha1.NodeReplacement{ObjectMeta: metav1.ObjectMeta{Name: "r", UID: "r"}})
	}
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s.stream, s.interrupt = watch.NewRaceFreeFake(), cancel
		s.stored = slices.Clone(roll)
		var out strings.Builder
		done := make(chan error, 1)
		go func() {
			done <- request.Follow(ctx, &terminal.Screen{Out: &out, Size: func() (int, int) { return width, 8 }}, s, roll)
		}()
		synctest.Wait()
		play()
		err = <-done
		output = out.String()
	})
	return output, err
}

var success = []*v1alpha1.NodeReplacement{
	at(v1alpha1.PhasePending, "waiting for its turn"),
	at(v1alpha1.PhaseLaunching, "starting"),
	at(v1alpha1.PhaseLaunching, "starting"),
	at(v1alpha1.PhaseLaunching, "the new node new is not Ready"),
	at(v1alpha1.PhaseDraining, "the new node new is not Ready"),
	at(v1alpha1.PhaseSucceeded, "replaced by new"),
}

func TestProgressIsPlainLinesWithoutATerminal(t *testing.T) {
	s := &server{}
	out, err := follow(t, 0, s, func() { s.show(success...) })
	must(t, err)
	equal(t, out, `    2s  old  Launching: starting
    4s  old  Launching: the new node new is not Ready
    5s  old  Draining
    6s  old  Succeeded: replaced by new
    6s  Succeeded: 1/1
`)
}

var (
	erasure  = regexp.MustCompile(`^\r\x1b\[(\d+)A\x1b\[J`)
	wrapping = strings.NewReplacer("\x1b[?7l", "", "\x1b[?7h", "")
)

// screens plays output as a terminal would. It returns each set of lines that was erased, and what stays.
func screens(output string) (erased []string, final string) {
	var rows []string
	for _, line := range strings.SplitAfter(wrapping.Replace(output), "\n") {
		if up := erasure.FindStringSubmatch(line); up != nil {
			n, _ := strconv.Atoi(up[1])
			erased, rows, line = append(erased, strings.Join(rows[len(rows)-n:], "")), rows[:len(rows)-n], line[len(up[0]):]
		}
		rows = append(rows, line)
	}
	return erased, strings.Join(rows, "")
}

func TestTerminalKeepsPhasesAndErasesTheRest(t *testing.T) {
	const width = 24
	s := &server{}
	out, err := follow(t, width, s, func() { s.show(success...) })
	must(t, err)
	erased, final := screens(out)
	equal(t, final, "    2s  old  Launching\n    5s  old  Draining\n    6s  old  Succeeded: replaced by new\n    6s  Succeeded: 1/1\n")
	all := strings.Join(erased, "")
	for live := range strings.SplitSeq(all, "\n") {
		if len(live) >= width {
			t.Errorf("the live line %q would wrap", live)
		}
	}
	wantText(t, all, "  the new node new is\n  not Ready\n")
}

func TestFailureNamesItsBlockersAndCannotSteerTheTerminal(t *testing.T) {
	const odd = "no\x1b]0;x\a\r\nroom\u009b\u202e"
	for _, width := range []int{0, 80} {
		s := &server{}
		out, err := follow(t, width, s, func() {
			s.show(at(v1alpha1.PhaseRollingBack, odd), at(v1alpha1.PhaseFailed, "gave up: "+odd, v1alpha1.Blocker{Node: "old", Pod: "shop/web", Reason: "NoRoom", Message: odd}))
		})
		wantError(t, err, "the replacement failed: old: gave up: no ]0;x   room")
		for _, want := range []string{"old  RollingBack: no ]0;x   room", "old  Blocked: NoRoom: pod shop/web: no ]0;x   room"} {
			if !strings.Contains(out, want) {
				t.Errorf("width %d: %q lacks %q", width, out, want)
			}
		}
		erased, final := screens(out)
		if text := strings.Join(erased, "") + final + err.Error(); strings.ContainsAny(text, "\x1b\a\r\u009b\u202e") {
			t.Errorf("width %d: control characters in %q", width, text)
		}
	}
}

func TestABlockedNodeGivesEachReasonOnce(t *testing.T) {
	blocked := at(v1alpha1.PhaseFailed, "not started: pod shop/db: nothing would recreate it (and 1 more)",
		v1alpha1.Blocker{Node: "old", Pod: "shop/db", Reason: "NoController", Message: "nothing would recreate it"},
		v1alpha1.Blocker{Node: "old", Reason: "AtMaxSize", Message: "the group is full"})
	blocked.Status.Nodes[0].StartedAt = nil
	unfinished := blocked.DeepCopy()
	unfinished.Status.Phase = v1alpha1.PhasePending
	s := &server{}
	out, err := follow(t, 0, s, func() { s.show(unfinished, blocked) })
	equal(t, out, `    1s  old  Blocked: NoController: pod shop/db: nothing would recreate it
    1s  old  Blocked: AtMaxSize: the group is full
    2s  Nothing was changed: preflight blocked 1 of 1 node
Left for AtMaxSize: old
  Raise the group's MaxSize, or let Berth raise and restore it with --allow-max-size-increase.
Left for NoController: old
  Move the pod yourself, or consent to its loss with --allow-unmanaged-pods.
To see what is left, with the remedies: berth replace --retry r --dry-run
`)
	wantError(t, err, "blocked on old")
}

func TestFollowingEndsInAnErrorShortOfSuccess(t *testing.T) {
	const vanished = "deleted before it finished"
	namesake := at(v1alpha1.PhaseSucceeded, "")
	namesake.UID = "other"
	for name, tc := range map[string]struct {
		server server
		play   func(*server)
		want   string
	}{
		"interrupted":       {play: func(s *server) { s.interrupt() }, want: "To cancel it and roll back: kubectl delete nodereplacement r"},
		"deleted":           {play: func(s *server) { s.stream.Delete(at(v1alpha1.PhaseDraining, "")) }, want: vanished},
		"deleted unwatched": {server: server{gone: true}, play: func(*server) {}, want: vanished},
		"a namesake":        {play: func(s *server) { s.show(namesake) }, want: vanished},
		"forbidden": {
			server: server{refusals: []error{apierrors.NewForbidden(schema.GroupResource{}, "r", errors.New("no watch"))}},
			play:   func(*server) {}, want: "cannot follow nodereplacement/r, which goes on",
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := follow(t, 0, &tc.server, func() { tc.play(&tc.server) })
			wantError(t, err, tc.want)
		})
	}
}

func TestFollowingOutlastsAnOutageAndASilence(t *testing.T) {
	away := errors.New("connection refused")
	s := &server{refusals: []error{away, away}}
	out, err := follow(t, 0, s, func() {
		time.Sleep(time.Minute)
		s.stream.Stop()
		time.Sleep(time.Second)
		s.show(at(v1alpha1.PhaseSucceeded, "retired"))
	})
	must(t, err)
	equal(t, out, `    0s  lost the API server, and will try again: connection refused
   16s  no controller has taken it up yet; is berth controller running with the replacement part?
  1m2s  old  Succeeded: retired
  1m2s  Succeeded: 1/1
`)
}

func TestAnEndThatTheWatchMissedIsRead(t *testing.T) {
	for want, failure := range map[string]*apierrors.StatusError{
		"will try again: Timeout: Too large resource version": apierrors.NewTimeoutError("Too large resource version", 1),
		"    1s  old  Succeeded":                              apierrors.NewResourceExpired("too old"),
	} {
		s := &server{}
		out, err := follow(t, 0, s, func() {
			s.stored[0] = at(v1alpha1.PhaseSucceeded, "retired")
			s.stream.Error(&failure.ErrStatus)
		})
		must(t, err)
		wantText(t, out, want)
		equal(t, strings.Contains(out, "too old"), false)
	}
}
