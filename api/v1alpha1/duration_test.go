package v1alpha1_test

import (
	"encoding/json"
	"strconv"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

func TestADurationIsWrittenBackAsItWasRead(t *testing.T) {
	for text, want := range map[string]string{
		"30d": "30d", "1d12h": "1d12h", "1.5d": "1d12h", "720h0m0s": "30d", "90m": "1h30m", "1d30s": "1d30s", "0s": "0s", "0d": "0s",
		"1D": "1d", "1d 12h": "1d12h", "1 D 2 H 3 m 4 S": "1d2h3m4s", "1500ms": "1.5s", "10m": "10m", "2562047h": "106751d23h",
	} {
		var d v1alpha1.Duration
		if err := json.Unmarshal([]byte(strconv.Quote(text)), &d); err != nil || d.Err() != nil || d.String() != want {
			t.Errorf("%s reads as %s, %v, %v; want %s", text, d, err, d.Err(), want)
		}
		if written, _ := json.Marshal(d); string(written) != strconv.Quote(text) {
			t.Errorf("%s is written back as %s", text, written)
		}
		d.Duration = time.Minute
		if written, _ := json.Marshal(d); string(written) != `"1m0s"` {
			t.Errorf("%s, changed to a minute, is written as %s", text, written)
		}
	}
}

func TestOneBadDurationDoesNotBreakAList(t *testing.T) {
	for _, bad := range []string{`"soon"`, `""`, `"d"`, `"1d-1h"`, `"1h1d"`, `"1M"`, `"1 2h"`, `"106752d"`, `"106751d24h"`, `5`, `{}`} {
		var list v1alpha1.ReplacementPolicyList
		if err := json.Unmarshal([]byte(`{"items":[{"spec":{"maxAge":`+bad+`}},{"spec":{"maxAge":"1d"}}]}`), &list); err != nil {
			t.Fatalf("%s: %v", bad, err)
		}
		if first, second := list.Items[0].Spec.MaxAge, list.Items[1].Spec.MaxAge; first.Err() == nil || second.Duration != 24*time.Hour {
			t.Errorf("%s reads as %s, and its neighbour as %s", bad, first, second)
		}
		// This comparison, which controllers make, panics on a field that is not exported.
		if !equality.Semantic.DeepEqual(&list, list.DeepCopy()) {
			t.Errorf("%s: a copy differs", bad)
		}
	}
}
