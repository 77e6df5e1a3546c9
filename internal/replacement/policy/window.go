package policy

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"

	"github.com/berth-k8s/berth/api/v1alpha1"
	"github.com/berth-k8s/berth/internal/input"
)

// maxWindowDuration repeats a limit in the CRD. It is checked here too, because
// the API server lets a policy keep a longer window that it already has.
const maxWindowDuration = 366 * 24 * time.Hour

// window is a parsed maintenance window. It opens on a cron schedule in a time
// zone, and stays open for a duration.
type window struct {
	opens    *cron.SpecSchedule
	zone     *time.Location
	duration time.Duration
}

// beforeLeapDay is a time from which every schedule that can fire does so within cron's five-year search.
var beforeLeapDay = time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)

// misparsedSchedule matches schedules that the cron library accepts but gets
// wrong: it reads *-5 as *, and for "," it searches five years minute by
// minute.
var misparsedSchedule = regexp.MustCompile(`(^|[\s\pZ\v\x85,]),|,($|[\s\pZ\v\x85])|[*?]-`)

func parseWindow(in v1alpha1.Window) (window, error) {
	if err := in.Duration.Err(); err != nil {
		return window{}, fmt.Errorf("duration: %w", err)
	}
	if in.Duration.Duration > maxWindowDuration {
		return window{}, fmt.Errorf("duration %s is above the limit of 366d", in.Duration)
	}
	text := input.Clean(in.Schedule)
	if strings.Contains(text, "=") {
		return window{}, fmt.Errorf("schedule %q: a zone goes in timeZone", in.Schedule)
	}
	if misparsedSchedule.MatchString(text) {
		return window{}, fmt.Errorf("schedule %q has an empty item in a list, or a range from *", in.Schedule)
	}
	parsed, err := cron.ParseStandard(sundayAsZero(text))
	if err != nil {
		return window{}, fmt.Errorf("schedule %q: %w", in.Schedule, err)
	}
	opens, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return window{}, fmt.Errorf("schedule %q has no fixed start", in.Schedule)
	}
	w := window{opens: opens, duration: in.Duration.Duration}
	if w.zone, err = loadZone(in.TimeZone); err != nil {
		return window{}, err
	}
	if w.nextStart(beforeLeapDay).IsZero() {
		return window{}, fmt.Errorf("schedule %q never comes", in.Schedule)
	}
	return w, nil
}

// nextStart returns when the window first opens after the given time, or zero if that is not within five years.
//
// The library steps through the calendar by local dates, and never gets past a day that a zone skipped, as
// Pacific/Apia did in 2011. So it is only shown fixed offsets, one for each period between two changes of the clocks.
func (w window) nextStart(after time.Time) time.Time {
	horizon := after.AddDate(5, 0, 0)
	for from := after.Truncate(time.Second).Add(time.Second); from.Before(horizon); {
		local := from.In(w.zone)
		_, offset := local.Zone()
		_, end := local.ZoneBounds()
		if !end.IsZero() && !end.After(from) {
			// ZoneBounds can end a leap year one day early.
			end = from.Truncate(time.Hour).Add(time.Hour)
		}
		// If the clocks have just gone forward, a start in the time that they skipped comes now.
		if _, before := local.Add(-time.Second).Zone(); before < offset {
			if missed := w.firstStart(from, before); !missed.IsZero() && missed.Sub(from) < time.Duration(offset-before)*time.Second {
				return from
			}
		}
		if start := w.firstStart(from, offset); start.IsZero() || end.IsZero() || start.Before(end) {
			return start
		}
		from = end
	}
	return time.Time{}
}

// firstStart returns the window's first start at or after from, in a zone with
// a fixed offset of so many seconds from UTC.
func (w window) firstStart(from time.Time, offset int) time.Time {
	fixed := *w.opens
	fixed.Location = time.FixedZone("", offset)
	return fixed.Next(from.Add(-time.Second))
}

// sundayAsZero rewrites a schedule that uses 7 for Sunday, or a range that ends
// on Sunday. The cron library accepts neither.
func sundayAsZero(schedule string) string {
	const fieldCount = 5
	fields := strings.Fields(schedule)
	if len(fields) != fieldCount {
		return schedule
	}
	days := strings.Split(fields[fieldCount-1], ",")
	for i, day := range days {
		switch from, to, _ := strings.Cut(day, "-"); {
		case day == "7", day == "7-7":
			days[i] = "0"
		case to == "7", to == "sun" && from != "sun" && from != "0":
			days[i] = from + "-6,0"
		}
	}
	fields[fieldCount-1] = strings.Join(days, ",")
	return strings.Join(fields, " ")
}

var word = regexp.MustCompile(`[a-z]+`)

// loadZone loads an IANA time zone, trying the name as typed and then its usual
// capitalisations. An empty name means UTC.
func loadZone(name string) (*time.Location, error) {
	lower := cmp.Or(input.Clean(name), "utc")
	titled := word.ReplaceAllStringFunc(lower, func(w string) string { return strings.ToUpper(w[:1]) + w[1:] })
	abbreviated := strings.NewReplacer("Us/", "US/", "/Utc", "/UTC", "/Gmt", "/GMT").Replace(titled)
	// Refuse Local and localtime, whose meaning would depend on where the
	// controller runs.
	if lower != "local" && path.Base(lower) != "localtime" {
		for _, spelling := range []string{input.Unquote(name), abbreviated, strings.ToUpper(lower)} {
			if zone, err := time.LoadLocation(spelling); err == nil {
				return zone, nil
			}
		}
	}
	return nil, fmt.Errorf("timeZone %q is not an IANA name such as Europe/Berlin", name)
}

// opening reports whether any window is open now, and if not, when the next one
// opens. A policy with no windows is always open.
func opening(windows []window, now time.Time) (open bool, next time.Time) {
	first := wakeTime{now: now}
	for _, w := range windows {
		start := w.nextStart(now.Add(-w.duration))
		if !start.IsZero() && !start.After(now) {
			return true, time.Time{}
		}
		first.set(start)
	}
	return len(windows) == 0, first.at
}
