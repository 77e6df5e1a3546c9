// Package terminal keeps text that others wrote from controlling a terminal, and draws on one.
package terminal

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Line turns whatever is not printable, line ends and tabs included, into spaces.
func Line(text string) string { return keeping("", text) }

// Text is Line for text that has lines and indents of its own.
func Text(text string) string { return keeping("\n\t", text) }

func keeping(also, text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) || strings.ContainsRune(also, c) {
			return c
		}
		return ' '
	}, text)
}

// JSON escapes what encoding/json lets through, such as C1 controls and changes of direction. The value stays the same.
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
