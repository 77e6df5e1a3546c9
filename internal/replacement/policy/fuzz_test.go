package policy

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// These call the parsers directly: a whole controller for each input would leave time for few.

func FuzzBudget(f *testing.F) {
	for _, seed := range []string{"1", "0", "10%", " 10 % ", "010", "0%", "100%", "101%", "-1", "1.5%", "%", "10%%", "9223372036854775807", ""} {
		f.Add(seed, uint16(25))
	}
	admitted := regexp.MustCompile(`^ *(?:([0-9]{1,5})|(100|[0-9]{1,2}) *%) *$`) // By the CRD.
	f.Fuzz(func(t *testing.T, text string, size uint16) {
		b, err := parseBudget(new(intstr.FromString(text)))
		if messy, messyErr := parseBudget(new(intstr.FromString(" '" + text + "'\r\n"))); messy != b || (messyErr == nil) != (err == nil) {
			t.Errorf("%q gives %+v, %v, but %+v, %v when messy", text, b, err, messy, messyErr)
		}
		nodes := int(size)
		limit := b.of(nodes)
		if limit < 0 || b.percent && limit > nodes || err != nil && (limit != 0 || !strings.Contains(err.Error(), "percentage")) {
			t.Errorf("%q allows %d of %d nodes, with the error %v", text, limit, nodes, err)
		}
		match := admitted.FindStringSubmatch(text)
		if match == nil {
			return
		}
		amount, _ := strconv.Atoi(match[1] + match[2])
		roundedUp := limit*100 >= amount*nodes && (limit-1)*100 < amount*nodes
		if err != nil || match[1] != "" && limit != amount || match[2] != "" && !roundedUp {
			t.Errorf("%q allows %d of %d nodes, with the error %v", text, limit, nodes, err)
		}
	})
}

func FuzzWindow(f *testing.F) {
	for _, schedule := range []string{
		"0 2 * * SAT", "@daily", "30 2 * * *", "0 0 * * 5-7", "0 0 * * sat-sun", "*/15 9-17 1,15 jan-jun ?", "0 0 29 2 *", "0 0 30 2 *", ", * * * *", "0 *-5 * * *",
		"@every 1h", "TZ=UTC", "",
	} {
		f.Add(schedule, "europe/berlin", uint16(240), uint32(0))
	}
	for _, zone := range []string{"", "Australia/Lord_Howe", "America/Santiago", "Pacific/Apia", "etc/gmt+5", "Local", "../UTC", "Mars/Olympus"} {
		f.Add("0 0 * * 7", zone, uint16(30), uint32(400_000))
	}
	f.Fuzz(func(t *testing.T, schedule, zone string, minutesOpen uint16, minutesLater uint32) {
		lasts := time.Duration(max(minutesOpen, 1)) * time.Minute
		parse := func(form string) (window, error) {
			return parseWindow(v1alpha1.Window{Schedule: fmt.Sprintf(form, schedule), TimeZone: fmt.Sprintf(form, zone), Duration: v1alpha1.Duration{Duration: lasts}})
		}
		w, err := parse("%s")
		messy, messyErr := parse("\ufeff \"%s\"\r\n")
		if (messyErr == nil) != (err == nil) {
			t.Fatalf("the error is %v, but %v when messy", err, messyErr)
		}
		if err != nil {
			if message := err.Error(); !strings.HasPrefix(message, fmt.Sprintf("schedule %q", schedule)) && !strings.HasPrefix(message, `timeZone "`) {
				t.Errorf("the error %q does not name the field and its value", err)
			}
			return
		}

		const tenYears = 10 * 365 * 24 * 60
		now := beforeLeapDay.Add(time.Duration(minutesLater%tenYears) * time.Minute)
		open, next := opening([]window{w}, now)
		if messyOpen, messyNext := opening([]window{messy}, now); messyOpen != open || !messyNext.Equal(next) {
			t.Errorf("at %s it is %t, %s, but %t, %s when messy", now, open, next, messyOpen, messyNext)
		}
		if open {
			return
		}
		if !next.After(now) {
			t.Fatalf("at %s it is closed, and opens at %s", now, next)
		}
		for offset, want := range map[time.Duration]bool{-time.Second: false, 0: true, lasts - time.Second: true} {
			if got, _ := opening([]window{w}, next.Add(offset)); got != want {
				t.Errorf("it opens at %s for %s, but open is %t %s from then", next, lasts, got, offset)
			}
		}
	})
}
