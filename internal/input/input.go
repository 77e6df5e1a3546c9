// Package input parses single values leniently, allowing for the spaces, quotes
// and letter case that people, editors and templates add. Flags, annotations
// and the ConfigMap all use it, so they accept the same spellings.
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

// Trim removes white space, byte order marks and zero-width spaces from both
// ends of a value.
func Trim(text string) string { return strings.TrimFunc(text, isBlank) }

func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' }

// Unquote is like Trim, but also removes quotation marks.
func Unquote(text string) string {
	return strings.TrimFunc(text, func(r rune) bool { return isBlank(r) || unicode.Is(unicode.Quotation_Mark, r) })
}

// Clean is like Unquote, but also converts the value to lower case.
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

// spacedDuration allows a space between a number and its unit, but not inside
// either, so that "1m s" is not read as a millisecond.
var spacedDuration = regexp.MustCompile(`^[-+]?([0-9.]+ *\pL+ *)+$`)

// Duration parses a non-negative duration such as 90s, 15m or 2d12h. A whole
// number with no unit means seconds.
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
