// Package input reads single values as people type them and as editors and templates leave them.
// Flags, annotations and the ConfigMap all go through it, so that each takes what the others do.
package input

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/berth-k8s/berth/api/v1alpha1"
)

// Trim removes the spaces, line ends and invisible marks around a value.
func Trim(text string) string { return strings.TrimFunc(text, isBlank) }

func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }

// Unquote is Trim for a value in which quotes mean nothing.
func Unquote(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return isBlank(r) || unicode.Is(unicode.Quotation_Mark, r) })
}

// Clean is Unquote for a value in which letter case means nothing.
func Clean(text string) string { return strings.ToLower(Unquote(text)) }

// Bool reads true or false, in YAML's spellings too.
func Bool(text string) (bool, error) {
	switch Clean(text) {
	case "true", "t", "1", "yes", "on":
		return true, nil
	case "false", "f", "0", "no", "off":
		return false, nil
	}
	return false, errors.New("not true or false")
}

// Int reads a decimal number. A leading zero does not make it octal.
func Int(text string) (int, error) {
	n, err := strconv.Atoi(Clean(text))
	if err != nil {
		return 0, errors.New("not a whole number")
	}
	return n, nil
}

// A space may part a number from its unit, but may not split either: "1m s" is not a millisecond.
var spacedDuration = regexp.MustCompile(`^[-+]?([0-9.]+ *\pL+ *)+$`)

// Duration reads a duration that is not negative and may begin with days, or a whole number of seconds.
func Duration(text string) (time.Duration, error) {
	text = Clean(text)
	if _, err := strconv.Atoi(text); err == nil {
		text += "s"
	}
	d, err := v1alpha1.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || d < 0 || !spacedDuration.MatchString(text) {
		return 0, errors.New("not a duration such as 90s, 15m or 2d")
	}
	return d, nil
}
