package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// Size returns the columns and rows of the terminal that out writes to. It
// returns zeros if out is not a terminal, or is a dumb one.
func Size(out io.Writer) (width, height int) {
	file, ok := out.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" {
		return 0, 0
	}
	width, height, err := term.GetSize(int(file.Fd()))
	if err != nil {
		return 0, 0
	}
	return width, height
}

// Screen prints permanent lines and, on a terminal, keeps a live display below
// them that can be redrawn. Every line goes through Line. Write errors are
// ignored, so that they do not stop a command from watching.
type Screen struct {
	Out io.Writer
	// Size is asked before each drawing, since a window can be resized. It returns zeros if Out is no terminal.
	Size func() (width, height int)

	drawn int
}

// NewScreen returns a Screen for out, whether that is a terminal or not.
func NewScreen(out io.Writer) *Screen {
	return &Screen{Out: out, Size: func() (int, int) { return Size(out) }}
}

// Live reports whether Draw shows anything.
func (s *Screen) Live() bool {
	width, _ := s.Size()
	return width > 0
}

// Print erases what was drawn, and prints a line that stays.
func (s *Screen) Print(line string) { _, _ = io.WriteString(s.Out, s.erase()+Line(line)+"\n") }

// Draw replaces what was drawn with as much of these lines as fits. With none, it only erases.
func (s *Screen) Draw(lines ...string) {
	// With wrapping off, a line takes one row however wide its characters are.
	const noWrap, wrap = "\x1b[?7l", "\x1b[?7h"
	text := s.erase()
	if width, height := s.Size(); width > 0 {
		s.drawn = max(0, min(len(lines), height-1))
		for _, line := range lines[:s.drawn] {
			text += fmt.Sprintf("%s%.*s%s\n", noWrap, width-1, strings.TrimRight(Line(line), " "), wrap)
		}
	}
	_, _ = io.WriteString(s.Out, text)
}

func (s *Screen) erase() string {
	rows := s.drawn
	if s.drawn = 0; rows == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", rows)
}
