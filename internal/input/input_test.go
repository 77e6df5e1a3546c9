package input_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth-k8s/berth/internal/input"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "90": 90 * time.Second, `"90"`: 90 * time.Second, " 15M\r\n": 15 * time.Minute, "15 m": 15 * time.Minute,
		"1h 30m": 90 * time.Minute, "1 h 30 m": 90 * time.Minute, "1.5h": 90 * time.Minute, "0": 0, "010": 10 * time.Second, "“2m”": 2 * time.Minute,
		"30d": 720 * time.Hour, "1 D 12 H": 36 * time.Hour,
	} {
		if got, err := input.Duration(text); got != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "soon", "-5", "-5s", "-1d", "1h1d", "1w", "1.5", "1,5h", "1 5s", "1m s", "1h 30", "99999999999999"} {
		if got, err := input.Duration(text); err == nil {
			t.Errorf("%q: got %s, want an error", text, got)
		}
	}
}

func TestBooleansAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[string][]string{
		"true <nil>": {"true", "T", "1", "Yes", "'on'"}, "false <nil>": {"\ufeffFALSE\r\n", "f", "0", "no", "Off"},
		"false not true or false": {"", "ture", "2", "true false"},
	} {
		for _, text := range texts {
			if got := fmt.Sprintln(input.Bool(text)); got != want+"\n" {
				t.Errorf("%q: got %q, want %q", text, got, want)
			}
		}
	}
}

// readsAlike checks that what is around a value, and its letter case, change nothing, and that a refusal says what is expected.
func readsAlike[T comparable](t *testing.T, read func(string) (T, error), text, expected string) (value T, ok bool) {
	t.Helper()
	value, err := read(text)
	if err != nil && !strings.Contains(err.Error(), expected) {
		t.Errorf("%q: the error %q does not say %q", text, err, expected)
	}
	shouted := []byte(text)
	for i, c := range shouted {
		if 'a' <= c && c <= 'z' {
			shouted[i] -= 'a' - 'A'
		}
	}
	for _, form := range []string{" %s\t", "%s\r\n", "\ufeff%s\u00a0", `"%s"`, "' %s '\n", "“%s”\u200b"} {
		messy := fmt.Sprintf(form, shouted)
		if got, messyErr := read(messy); got != value || (messyErr == nil) != (err == nil) {
			t.Errorf("%q gives %v, %v, but %q gives %v, %v", text, value, err, messy, got, messyErr)
		}
	}
	return value, err == nil
}

func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"90", "1h 30m", "1.5h", "1m s", "-0", "-1s", "1µs", "9223372036", "9223372037", "2562047h47m16.854775807s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, ok := readsAlike(t, input.Duration, text, "such as 90s")
		if plain, err := time.ParseDuration(text); err == nil && (ok != (plain >= 0) || ok && d != plain) {
			t.Errorf("%q gives %s, %t; Go reads it as %s", text, d, ok, plain)
		}
		if seconds, err := strconv.ParseUint(text, 10, 32); err == nil && d != time.Duration(seconds)*time.Second {
			t.Errorf("%q gives %s, want that many seconds", text, d)
		}
		if again, err := input.Duration(d.String()); d < 0 || again != d || err != nil {
			t.Errorf("%q gives %s, which reads back as %s, %v", text, d, again, err)
		}
	})
}

func FuzzIntAndBool(f *testing.F) {
	for _, seed := range []string{"7", "010", "0x10", "1_000", "-3", "1.0", "9223372036854775808", "True", "0", "off", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		n, isInt := readsAlike(t, input.Int, text, "whole number")
		digits := func(s string) string { return strings.TrimLeft(s, "+-0") }
		if isInt && digits(strconv.Itoa(n)) != digits(input.Clean(text)) {
			t.Errorf("%q gives %d", text, n)
		}
		b, isBool := readsAlike(t, input.Bool, text, "true or false")
		if plain, err := strconv.ParseBool(text); err == nil && (!isBool || b != plain) {
			t.Errorf("%q gives %t, %t; Go reads it as %t", text, b, isBool, plain)
		}
	})
}
