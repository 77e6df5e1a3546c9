// Package terminal removes control characters from untrusted text, so that it
// is safe to print, and draws a live display on a terminal.
package terminal

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Line turns whatever is not printable, line ends and tabs included, into spaces.
func Line(text string) string { return keeping("", text) }

// Text is like Line, but keeps newlines and tabs.
func Text(text string) string { return keeping("\n\t", text) }

func keeping(also, text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) || strings.ContainsRune(also, c) {
			return c
		}
		return ' '
	}, text)
}

// JSON escapes the unprintable characters that encoding/json leaves as they
// are, such as C1 controls and bidirectional overrides. The decoded value stays
// the same.
func JSON(encoded []byte) []byte {
	out := make([]byte, 0, len(encoded))
	for _, c := range string(encoded) {
		if c == '\n' || unicode.IsPrint(c) {
			out = append(out, string(c)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, c) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}
