package v1alpha1

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"
)

const day = 24 * time.Hour

// Duration is a length of time in d, h, m, s and ms, such as 90s, 1h30m or 30d. A day is 24 hours, and days come first.
// Spaces may surround a unit. D, H and S may be capitals, but M may not, since it could be meant as months.
//
// +kubebuilder:validation:Type=string
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule=`self != "" && self.matches('^([0-9]+([.][0-9]+)? *[dD] *)?([0-9]+([.][0-9]+)? *(ms|[sSmhH]) *)*$') && (self.matches('[dD]') ? double(self.find('[0-9.]+')) * 86400.0 : 0.0) + double(duration('0s' + self.substring(self.lowerAscii().indexOf('d') + 1).lowerAscii().replace(' ', "")).getSeconds()) < 9223372036.0`,message="must be a duration such as 90s, 1h30m or 30d"
type Duration struct {
	time.Duration `json:"-"`
	// Text is the stored value, if Go would format it differently. It is written
	// back as long as it still equals Duration, because the API server would
	// treat 720h0m0s in place of 30d as a change to the spec. Callers should
	// leave it empty.
	Text string `json:"-"`
}

// leadingDays splits off a number of days, the one unit that time.ParseDuration
// lacks.
var leadingDays = regexp.MustCompile(`^([0-9.]+)d([0-9.].*)?$`)

// looseUnit matches a unit with the spaces and capitals that Duration allows.
var looseUnit = regexp.MustCompile(` *(ms|[dDhHmsS]) *`)

// ParseDuration reads what time.ParseDuration does, with or without a number of days in front, and
// with the spaces and capitals that Duration allows.
func ParseDuration(text string) (time.Duration, error) {
	days, rest := "0", looseUnit.ReplaceAllStringFunc(text, func(unit string) string { return strings.ToLower(strings.TrimSpace(unit)) })
	if parts := leadingDays.FindStringSubmatch(rest); parts != nil {
		days, rest = parts[1], parts[2]
		if rest == "" {
			rest = "0"
		}
	}
	hourADay, daysErr := time.ParseDuration(days + "h")
	d, err := time.ParseDuration(rest)
	if daysErr != nil || err != nil || hourADay > (math.MaxInt64-max(d, 0))/24 {
		return 0, fmt.Errorf("%q is not a duration such as 90s, 1h30m or 30d", text)
	}
	return 24*hourADay + d, nil
}

// Err says why the stored text could not be read. Duration is then zero, and must not be used.
func (d Duration) Err() error {
	if d.Text == "" || d.Duration != 0 {
		return nil
	}
	_, err := ParseDuration(d.Text)
	return err
}

// String gives the duration as people write it: 1d12h, and not 36h0m0s.
func (d Duration) String() string {
	var text string
	rest := d.Duration
	if rest >= day {
		text, rest = fmt.Sprintf("%dd", rest/day), rest%day
		if rest == 0 {
			return text
		}
	}
	text += rest.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// UnmarshalJSON never fails, because one object with a bad value would then
// make every list of its kind fail. Call Err to find out whether the value was
// valid.
func (d *Duration) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil || text == "" {
		text = string(data)
	}
	parsed, _ := ParseDuration(text)
	*d = Duration{Duration: parsed}
	if text != parsed.String() {
		d.Text = text
	}
	return nil
}

// MarshalJSON writes the stored text, unless Duration has been changed since it was read.
func (d Duration) MarshalJSON() ([]byte, error) {
	if parsed, _ := ParseDuration(d.Text); d.Text != "" && parsed == d.Duration {
		return json.Marshal(d.Text)
	}
	return json.Marshal(d.Duration.String())
}
