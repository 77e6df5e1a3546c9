package request

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/berth-k8s/berth/internal/cli/terminal"
)

// mostNames is how many nodes a sentence names.
const mostNames = 10

// some lists the first few items, and counts the rest.
func some(items []string, most int) string {
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", some(items[:most], most), len(items)-most)
	}
	return terminal.Line(strings.Join(items, ", "))
}

// count formats a number with a noun, adding an s for the plural.
func count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// table aligns the cells of consecutive lines, and removes control characters
// from them.
type table struct{ writer *tabwriter.Writer }

func newTable(text *strings.Builder) table { return table{tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)} }

func (t table) line(cells ...string) {
	for i := range cells {
		cells[i] = terminal.Line(cells[i])
	}
	_, _ = io.WriteString(t.writer, strings.Join(cells, "\t")+"\n") // A Builder takes every write.
}

// end closes a paragraph.
func (t table) end() {
	t.line()
	_ = t.writer.Flush()
}
