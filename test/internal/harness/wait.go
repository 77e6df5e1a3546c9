package harness

import (
	"cmp"
	"fmt"
	"os"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
)

// Patience bounds every wait. It is long so that a loaded machine passes; set
// BERTH_E2E_PATIENCE to a duration such as 20s to see a failure sooner.
func Patience() time.Duration {
	given, _ := time.ParseDuration(os.Getenv("BERTH_E2E_PATIENCE")) // Unset or malformed gives 0.
	return cmp.Or(given, 3*time.Minute)
}

const firstPoll, slowestPoll = 25 * time.Millisecond, 400 * time.Millisecond

// Eventually repeats check until it returns nil. If that takes longer than
// Patience, it ends the test with check's last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience())
	for pause := firstPoll; ; pause = min(pause*3/2, slowestPoll) {
		late := time.Now().After(deadline)
		err := check()
		if err == nil {
			return
		}
		if late {
			t.Fatalf("waited %s until %s: %v", Patience(), what, err)
		}
		time.Sleep(pause)
	}
}

// Consistently ends the test unless check returns nil throughout the period, and once after it.
func Consistently(t testing.TB, what string, period time.Duration, check func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(slowestPoll) {
		elapsed := time.Since(began)
		if err := check(); err != nil {
			t.Fatalf("after %s it no longer holds that %s: %v", elapsed.Round(time.Millisecond), what, err)
		}
		if elapsed >= period {
			return
		}
	}
}

// Await ends the test unless the channel is closed in time.
func Await(t testing.TB, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(Patience()):
		t.Fatalf("waited %s until %s", Patience(), what)
	}
}

// Equal returns an error that shows the difference if two values are not the
// same.
func Equal[T any](got, want T, options ...gocmp.Option) error {
	if diff := gocmp.Diff(want, got, options...); diff != "" {
		return fmt.Errorf("(-want +got)\n%s", diff)
	}
	return nil
}

// That returns nil if holds is true, and otherwise an error with the formatted
// message, which should say what was found instead.
func That(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}
