package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/internal/sandbox"
)

// binary returns an executable file, which these tests never run.
func binary(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "controller")
	if err := os.WriteFile(path, nil, 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFlagsChooseTrials(t *testing.T) {
	withUpstream := "--upstream=" + binary(t)
	for _, tc := range []struct{ args, want []string }{
		{[]string{"--cases= Join,churn,join"}, []string{"churn with berth", "join with berth"}},
		{[]string{withUpstream, "--cases=join,fail-over,switch"}, []string{"join with berth", "join with upstream", "fail-over with berth", "switch"}},
		{[]string{withUpstream, "--only=Upstream", "--cases=join"}, []string{"join with upstream"}},
	} {
		o, err := parseOptions(tc.args)
		if err != nil {
			t.Fatalf("%q: %v", tc.args, err)
		}
		var got []string
		for _, trial := range o.trials() {
			got = append(got, trial.String())
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%q (-want +got):\n%s", tc.args, diff)
		}
	}
}

func TestBadFlagsAreRefusedWithTheirCause(t *testing.T) {
	withUpstream := "--upstream=" + binary(t)
	for _, tc := range []struct {
		args []string
		want string
	}{
		{[]string{"churn"}, "--cases"},
		{[]string{"--cases=chrun"}, `"chrun" is not one of`},
		{[]string{"--cases=switch"}, "give --upstream"},
		{[]string{"--edit-pods=0"}, "not from 1 to 5000"},
		{[]string{"--spot-nodes=5"}, "--spot-warned: 20 is not from 1 to 4"},
		{[]string{"--only=both"}, "neither berth nor upstream"},
		{[]string{"--only=upstream"}, "needs --upstream"},
		{[]string{"--upstream-flags=--page-limit=1"}, "needs --upstream"},
		{[]string{"--berth=" + t.TempDir()}, "not an executable file"},
		{[]string{withUpstream, "--only=upstream", "--cases=fail-over"}, "only Berth"},
		{[]string{withUpstream, "--upstream-flags=--role-arn=role"}, "--role-arn is refused"},
		{[]string{withUpstream, "--upstream-flags=--page-limit=1 -role-arn role"}, "--role-arn is refused"},
	} {
		if _, err := parseOptions(tc.args); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%q: got %v, want an error with %q", tc.args, err, tc.want)
		}
	}
}

func TestWaitRunsFromFirstSightBoundToFirstSightAnnotated(t *testing.T) {
	log, pod, began := &podLog{timings: map[string]timing{}}, securedPod("web"), time.Now()
	for i, change := range []func(){
		func() {},
		func() { pod.Spec.NodeName = "node" },
		func() { pod.Status.Phase = corev1.PodPending },
		func() { pod.Annotations = map[string]string{sandbox.PodENI: "[]"} },
		func() { pod.Status.Phase = corev1.PodRunning },
	} {
		change()
		log.observe(pod, began.Add(time.Duration(i)*time.Second))
	}
	if got := log.timing("web").wait(); got != 2*time.Second {
		t.Errorf("the wait is %s, want 2s", got)
	}
}

func TestPercentilesGoByNearestRank(t *testing.T) {
	var values []time.Duration
	for i := 120; i > 0; i-- {
		values = append(values, time.Duration(i)*time.Second)
	}
	for p, want := range map[float64]float64{0: 1, 50: 60, 99: 119, 100: 120} {
		if got := percentile(values, p); got != want {
			t.Errorf("p%v is %v, want %v", p, got, want)
		}
	}
}

func TestReportShowsMissesFailuresRatiosAndGrowth(t *testing.T) {
	newCase := func(name string, tenth *benchCase) *benchCase {
		return &benchCase{name: name, tenth: tenth, rows: []*row{{label: "Wait", unit: seconds, target: 2}, {label: "Calls", target: 100}}}
	}
	small, broken := newCase("small", nil), newCase("broken", nil)
	large := newCase("large", small)
	measured := func(c *benchCase, wait, calls float64) result {
		return result{figures: map[*row]float64{c.rows[0]: wait, c.rows[1]: calls}, kubernetes: "v1", took: time.Second}
	}
	got := report{
		options: options{subjects: []subject{berth, upstream}, cases: []*benchCase{small, large, broken}},
		results: map[trial]result{
			{small, berth}:    measured(small, 0.25, 50),
			{small, upstream}: measured(small, 10, 1032),
			{large, berth}:    measured(large, 3, 100),
			{broken, berth}:   {figures: map[*row]float64{broken.rows[0]: 1}, err: errors.New("an invariant does not hold")},
		},
	}
	want := strings.ReplaceAll(`| Case     | Figure | Berth        | Target | Met    | Upstream | Upstream ÷ Berth |
| -------- | ------ | ------------ | ------ | ------ | -------- | ---------------- |
| 'small'  | Wait   | 250 ms       | 2 s    | yes    | 10 s     | 40×              |
|          | Calls  | 50           | 100    | yes    | 1032     | 20.6×            |
| 'large'  | Wait   | 3 s          | 2 s    | **no** |          |                  |
|          | Calls  | 100          | 100    | yes    |          |                  |
| 'broken' | Wait   | 1 s (failed) | 2 s    | **no** |          |                  |
|          | Calls  | failed       | 100    | **no** |          |                  |
| Ten times the size       | Figure | Grew by | At most 10× |
| ------------------------ | ------ | ------- | ----------- |
| 'large' ÷ 'small', berth | Wait   | 12×     | **no**      |
| 'large' ÷ 'small', berth | Calls  | 2×      | yes         |
`, "'", "`")
	if diff := cmp.Diff(want, got.figures()+got.growth()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestATargetOfZeroIsMetOnlyByZero(t *testing.T) {
	c := &benchCase{name: "edit", rows: []*row{editThrottled}}
	for value, want := range map[float64]string{0: "| yes", 1: "| **no**"} {
		got := report{
			options: options{subjects: []subject{berth}, cases: []*benchCase{c}},
			results: map[trial]result{{c, berth}: {figures: map[*row]float64{editThrottled: value}}},
		}.figures()
		if !strings.Contains(got, want) {
			t.Errorf("%v throttled calls give:\n%s", value, got)
		}
	}
}

func TestFiguresKeepThreeDigitsWithoutExponents(t *testing.T) {
	for value, want := range map[float64]string{0: "0 ms", 0.01714: "17.1 ms", 0.9996: "1 s", 99.96: "100 s", 1234.5678: "1235 s"} {
		if got := seconds.format(value); got != want {
			t.Errorf("%v is shown as %q, want %q", value, got, want)
		}
	}
}
