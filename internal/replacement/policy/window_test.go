package policy

import (
	"testing"
	"time"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// This calls nextStart directly: a controller's virtual time cannot go back to the days that zones skipped.
func TestWindowsOpenAcrossChangesOfTheClocks(t *testing.T) {
	for _, tc := range []struct{ name, zone, schedule, after, want string }{
		{"past a skipped day", "Pacific/Apia", "0 2 * * SAT", "2011-12-26T00:00:00-10:00", "2011-12-31T02:00:00+14:00"},
		{"on a skipped day", "Pacific/Apia", "0 2 30 12 *", "2011-12-01T00:00:00-10:00", "2011-12-31T00:00:00+14:00"},
		{"past another skipped day", "Pacific/Kiritimati", "0 0 2 * *", "1994-12-20T00:00:00-10:00", "1995-01-02T00:00:00+14:00"},
		{"in a skipped hour", "Europe/Berlin", "30 2 * * *", "2030-03-30T12:00:00+01:00", "2030-03-31T03:00:00+02:00"},
		{"a second before a skipped hour", "Europe/Berlin", "0 2 * * *", "2030-03-31T01:59:59+01:00", "2030-03-31T03:00:00+02:00"},
		{"only once for a skipped hour", "Europe/Berlin", "*/20 2 * * *", "2030-03-31T03:00:00+02:00", "2030-04-01T02:00:00+02:00"},
		{"not for a skipped hour of another day", "Europe/Berlin", "30 2 * * MON", "2030-03-30T12:00:00+01:00", "2030-04-01T02:30:00+02:00"},
		{"in a skipped midnight", "America/Havana", "@weekly", "2030-03-09T12:00:00-05:00", "2030-03-10T01:00:00-04:00"},
		{"in a skipped half hour", "Australia/Lord_Howe", "15 2 * * *", "2030-10-05T12:00:00+10:30", "2030-10-06T02:30:00+11:00"},
		{"as the clocks change", "Europe/Berlin", "0 3 * * *", "2030-03-30T12:00:00+01:00", "2030-03-31T03:00:00+02:00"},
		{"in a repeated hour", "Europe/Berlin", "30 2 * * *", "2030-10-27T02:30:00+02:00", "2030-10-27T02:30:00+01:00"},
		{"after half an hour is skipped", "Australia/Lord_Howe", "0 4 * * *", "2030-10-05T12:00:00+10:30", "2030-10-06T04:00:00+11:00"},
		{"on the last day of a leap year", "Europe/Berlin", "0 12 31 12 *", "2040-06-01T00:00:00Z", "2040-12-31T12:00:00+01:00"},
		{"past the last day of a leap year", "Europe/Berlin", "0 12 2 1 *", "2040-12-31T06:00:00Z", "2041-01-02T12:00:00+01:00"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w, err := parseWindow(v1alpha1.Window{Schedule: tc.schedule, TimeZone: tc.zone})
			if err != nil {
				t.Fatal(err)
			}
			after, err := time.Parse(time.RFC3339, tc.after)
			if err != nil {
				t.Fatal(err)
			}
			if got := w.nextStart(after).In(w.zone).Format(time.RFC3339); got != tc.want {
				t.Errorf("it opens at %s, want %s", got, tc.want)
			}
		})
	}
}
