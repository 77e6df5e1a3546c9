package main

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

type unit int

const (
	count unit = iota
	seconds
	mebibytes
)

func (u unit) format(v float64) string {
	switch {
	case u == seconds && v < 0.9995:
		return threeDigits(v*1000) + " ms"
	case u == seconds:
		return threeDigits(v) + " s"
	case u == mebibytes:
		return fmt.Sprintf("%.1f MiB", v)
	}
	return threeDigits(v)
}

// threeDigits rounds to three significant digits, but never past whole numbers.
func threeDigits(v float64) string {
	if math.Abs(v) >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

// ratio divides two figures. Memory under 1 MiB is noise, and counts as 1 MiB.
func (u unit) ratio(a, b float64) (float64, bool) {
	if u == mebibytes {
		a, b = max(a, 1), max(b, 1)
	}
	return a / b, b > 0
}

// report renders results as Markdown.
type report struct {
	options options
	machine string
	results map[trial]result
}

func (r report) String() string {
	parts := []string{r.conditions(), r.figures(), r.growth(), r.durations()}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n")
}

func (r report) conditions() string {
	var kubernetes string
	for _, res := range r.results {
		kubernetes = cmp.Or(kubernetes, res.kubernetes)
	}
	text := fmt.Sprintf("%s; %s; Kubernetes %s.\n", r.machine, runtime.Version(), cmp.Or(kubernetes, "did not start"))
	if flags := r.options.berthFlags; len(flags) > 0 {
		text += fmt.Sprintf("Berth ran with `%s`.\n", strings.Join(flags, " "))
	}
	if flags := r.options.upstreamFlags; len(flags) > 0 {
		text += fmt.Sprintf("Upstream ran with `%s`.\n", strings.Join(flags, " "))
	}
	return text
}

func (r report) figures() string {
	withBerth, withUpstream := r.options.needsBerth(), slices.Contains(r.options.subjects, upstream)
	columns := func(name, label string, ours []string, theirs, ratio string) []string {
		cells := []string{name, label}
		if withBerth {
			cells = append(cells, ours...)
		}
		if withUpstream {
			cells = append(cells, theirs)
		}
		if withBerth && withUpstream {
			cells = append(cells, ratio)
		}
		return cells
	}
	lines := [][]string{columns("Case", "Figure", []string{"Berth", "Target", "Met"}, "Upstream", "Upstream ÷ Berth")}
	for _, c := range r.options.cases {
		ours, theirs := r.results[trial{c, berth}], r.results[trial{c, upstream}]
		for i, row := range c.rows {
			var name, target, met string
			if i == 0 {
				name = "`" + c.name + "`"
			}
			if row.target > 0 || row.mustBeZero {
				value, measured := ours.figures[row]
				target, met = row.unit.format(row.target), yesOrNo(measured && ours.err == nil && value <= row.target)
			}
			ratio, _ := divide(theirs, row, ours, row)
			lines = append(lines, columns(name, row.label, []string{ours.cell(row), target, met}, theirs.cell(row), ratio))
		}
	}
	return table(lines)
}

// growth compares each case that ran at two sizes.
func (r report) growth() string {
	lines := [][]string{{"Ten times the size", "Figure", "Grew by", "At most 10×"}}
	for _, t := range r.options.trials() {
		c := t.benchCase
		if c.tenth == nil {
			continue
		}
		large, small := r.results[t], r.results[trial{c.tenth, t.subject}]
		for i, row := range c.rows {
			if text, ratio := divide(large, row, small, c.tenth.rows[i]); text != "" {
				lines = append(lines, []string{fmt.Sprintf("`%s` ÷ `%s`, %s", c.name, c.tenth.name, t.subject), row.label, text, yesOrNo(ratio <= 10)})
			}
		}
	}
	return table(lines)
}

func (r report) durations() string {
	var parts []string
	for _, t := range r.options.trials() {
		if res, ran := r.results[t]; ran {
			parts = append(parts, fmt.Sprintf("%s %s", t, res.took.Round(time.Second)))
		}
	}
	return "Run time: " + strings.Join(parts, ", ") + ".\n"
}

func (res result) cell(r *row) string {
	value, measured := res.figures[r]
	switch {
	case res.err != nil && measured:
		return r.unit.format(value) + " (failed)"
	case res.err != nil:
		return "failed"
	case measured:
		return r.unit.format(value)
	}
	return ""
}

// divide returns the ratio of two figures, and its text for the table. The text
// is empty unless both come from trials that succeeded.
func divide(a result, aRow *row, b result, bRow *row) (text string, ratio float64) {
	x, haveX := a.figures[aRow]
	y, haveY := b.figures[bRow]
	ratio, defined := aRow.unit.ratio(x, y)
	if !haveX || !haveY || !defined || a.err != nil || b.err != nil {
		return "", 0
	}
	return threeDigits(ratio) + "×", ratio
}

func yesOrNo(met bool) string {
	if met {
		return "yes"
	}
	return "**no**"
}

// table pads its cells, so that it also reads well in a terminal. One with only a heading is left out.
func table(lines [][]string) string {
	if len(lines) < 2 {
		return ""
	}
	widths := make([]int, len(lines[0]))
	for _, cells := range lines {
		for i, cell := range cells {
			widths[i] = max(widths[i], len([]rune(cell)))
		}
	}
	rule := make([]string, len(widths))
	for i, width := range widths {
		rule[i] = strings.Repeat("-", width)
	}
	var text []byte
	for _, cells := range slices.Insert(lines, 1, rule) {
		for i, cell := range cells {
			text = fmt.Appendf(text, "| %-*s ", widths[i], cell)
		}
		text = append(text, "|\n"...)
	}
	return string(text)
}
