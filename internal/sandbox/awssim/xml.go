package awssim

import (
	"bytes"
	"encoding/xml"
	"strconv"
	"time"
)

// xmlWriter builds replies without reflection: the simulator shares its cores with the controller
// that it measures, and a page holds a thousand interfaces.
type xmlWriter struct{ buf bytes.Buffer }

func newXMLWriter() *xmlWriter {
	w := &xmlWriter{}
	w.buf.WriteString(xml.Header)
	return w
}

func (w *xmlWriter) tag(opening, name string) {
	w.buf.WriteString(opening)
	w.buf.WriteString(name)
	w.buf.WriteByte('>')
}

func (w *xmlWriter) root(name, namespace string, children func()) {
	w.tag("<", name+` xmlns="`+namespace+`"`)
	children()
	w.tag("</", name)
}

func (w *xmlWriter) element(name string, children func()) {
	w.tag("<", name)
	children()
	w.tag("</", name)
}

func (w *xmlWriter) text(name, value string) {
	w.tag("<", name)
	_ = xml.EscapeText(&w.buf, []byte(value)) // a bytes.Buffer does not fail
	w.tag("</", name)
}

func (w *xmlWriter) optional(name, value string) {
	if value != "" {
		w.text(name, value)
	}
}

func (w *xmlWriter) number(name string, n int) { w.text(name, strconv.Itoa(n)) }
func (w *xmlWriter) flag(name string, b bool)  { w.text(name, strconv.FormatBool(b)) }

func (w *xmlWriter) time(name string, t time.Time) {
	w.text(name, t.UTC().Format(millisecondTime))
}

func writeSet[T any](w *xmlWriter, name string, items []T, item func(T)) {
	w.element(name, func() {
		for _, it := range items {
			w.element("item", func() { item(it) })
		}
	})
}
