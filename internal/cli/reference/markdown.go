// Package reference writes the generated pages of the manual, in docs/reference.
package reference

import (
	"fmt"
	"regexp"
	"strings"
)

const lineWidth = 120

// page is Markdown, built a block at a time.
type page struct{ strings.Builder }

func newPage(title, source string) *page {
	p := &page{}
	p.block("<!-- Written by make generate from " + source + ". Do not edit. -->")
	p.heading(1, title)
	return p
}

func (p *page) block(text string) {
	if p.Len() > 0 {
		p.WriteString("\n")
	}
	p.WriteString(text + "\n")
}

func (p *page) heading(level int, title string) { p.block(strings.Repeat("#", level) + " " + title) }

func (p *page) fenced(language, text string) { p.block("```" + language + "\n" + text + "\n```") }

func (p *page) paragraph(markdown string) {
	var lines []string
	for _, word := range strings.Fields(markdown) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < lineWidth {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	p.block(strings.Join(lines, "\n"))
}

// table writes a table whose cells are already Markdown. It writes nothing if
// there are no rows.
func (p *page) table(head []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	line := func(cells []string) string {
		var b strings.Builder
		for _, cell := range cells {
			fmt.Fprintf(&b, "| %s ", strings.ReplaceAll(cell, "|", `\|`))
		}
		return b.String() + "|"
	}
	lines := []string{line(head), strings.Repeat("|---", len(head)) + "|"}
	for _, row := range rows {
		lines = append(lines, line(row))
	}
	p.block(strings.Join(lines, "\n"))
}

var (
	// markup matches the characters that Markdown would interpret. An underscore
	// inside a word is not one of them.
	markup   = regexp.MustCompile("[\\\\`*<[$~]|\\b_|_\\b")
	flagName = regexp.MustCompile(`\B--[a-z][a-z-]*[a-z]`)
)

// prose turns plain text into one line of Markdown.
func prose(text string) string {
	text = markup.ReplaceAllString(strings.Join(strings.Fields(text), " "), `\$0`)
	return flagName.ReplaceAllStringFunc(text, code)
}

func code(text string) string { return "`" + text + "`" }

func codeList(items []string) string { return code(strings.Join(items, "`, `")) }

func capitalize(text string) string {
	if text == "" {
		return ""
	}
	return strings.ToUpper(text[:1]) + text[1:]
}
