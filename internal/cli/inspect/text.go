package inspect

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/berth-k8s/berth/internal/cli/terminal"
	"github.com/berth-k8s/berth/internal/replacement/plan"
)

// page builds text for a terminal. Control characters are removed from
// everything that is added.
type page struct{ text strings.Builder }

func (p *page) String() string { return p.text.String() }

func (p *page) line(text string) { p.text.WriteString(terminal.Line(text) + "\n") }

// gap ends a paragraph.
func (p *page) gap() {
	if text := p.String(); text != "" && !strings.HasSuffix(text, "\n\n") {
		p.line("")
	}
}

// table aligns rows, and shows an empty cell as a dash.
func (p *page) table(rows [][]string) {
	w := tabwriter.NewWriter(&p.text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(terminal.Line(cell), "-")
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t")) // A Builder takes everything.
	}
	_ = w.Flush()
}

// section adds a table under a header of comma-separated titles. It adds nothing if there are no rows.
func (p *page) section(header string, rows [][]string) {
	if len(rows) > 0 {
		p.gap()
		p.table(append([][]string{strings.Split(header, ",")}, rows...))
	}
}

// longSection adds a section with at most shownRows rows, and says how many it left out.
func (p *page) longSection(header string, rows [][]string) {
	p.section(header, rows[:min(len(rows), shownRows)])
	if more := len(rows) - shownRows; more > 0 {
		p.line(fmt.Sprintf("and %d more, which -o json lists", more))
	}
}

// brief shortens a message for a table's last column.
func brief(text string) string {
	const most = 160
	if runes := []rune(text); len(runes) > most {
		return string(runes[:most]) + "..."
	}
	return text
}

// notes adds a paragraph with one line for each note.
func (p *page) notes(notes []string) {
	for i, note := range notes {
		if i == 0 {
			p.gap()
		}
		p.line("Note: " + sentence(note))
	}
}

// sentence makes text end with exactly one full stop.
func sentence(text string) string { return strings.TrimRight(text, ". ") + "." }

// some lists the first few items, and counts the rest.
func some(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}

// count formats a number with a noun, adding an s for the plural.
func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// age formats the time since a moment. A moment in the future, from clock skew,
// counts as now.
func age(since, now time.Time) string { return duration.HumanDuration(max(now.Sub(since), 0)) }

// withoutPreemption keeps the part of a scheduler's message that says why a pod
// does not fit. The rest only says that neither freeing ResourceClaims nor
// preempting pods would help.
func withoutPreemption(message string) string {
	for _, tail := range []string{" no new claims to deallocate", " preemption:"} {
		message, _, _ = strings.Cut(message, tail)
	}
	return message
}

// shellWord quotes text for a command that somebody will paste.
func shellWord(text string) string { return plan.ShellWord(text) }
