// Package screen shows a program's output as plain text, with only the last state of what it has redrawn.
package screen

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sublet-sh/sublet/internal/text"
)

// screenRows is how far up a program can go to draw again.
const screenRows = 200

// Shown is output as [LastState] shows it.
type Shown struct {
	Text string
	// Dropped says that printable text is left out, and HasReturns that a [ReturnMark] was put in.
	Dropped, HasReturns bool
}

// Draws reports whether output has anything that [LastState] would change.
func Draws(output string) bool { return strings.ContainsAny(output, "\r\b\x1b") }

// LastState returns output without colours, and with only the last state of what was redrawn, as a progress bar is.
// Unlike on a terminal, a carriage return alone covers nothing, since data has those too, and nor does clearing
// the screen.
func LastState(output string) Shown {
	if !Draws(output) {
		return Shown{Text: output}
	}
	s := screen{rows: []row{{}}, blanksLeft: len(output)}
	for afterColour := false; output != ""; {
		character, size := utf8.DecodeRuneInString(output)
		switch character {
		case text.Esc:
			size, _ = text.Escape(output)
			// grep and gcc erase after each colour, only so that it does not fill the row.
			endsColour := afterColour && output[:size] == "\x1b[K"
			if size > 2 && output[1] == '[' && !endsColour {
				s.obey(output[size-1], output[2:size-1])
			}
		case '\r':
			s.carriageReturn()
		case '\b':
			s.moveTo(s.row, s.column-1)
		case '\n':
			s.nextRow()
		default:
			s.put(character)
		}
		afterColour = character == text.Esc && output[size-1] == 'm'
		output = output[size:]
	}
	return s.finish()
}

// A screen is the part of a terminal that progress bars use. Its rows have no end, and so never wrap.
type screen struct {
	scrolled    strings.Builder
	shown       Shown
	rows        []row
	row, column int
	// wrote says that the cursor has come to its place by text, and returned by text and then a carriage return.
	wrote, returned bool
	// blanksLeft bounds the blanks that moves of the cursor add, so that a short text cannot become a huge one.
	blanksLeft int
}

type row struct {
	cells []rune
	// earlier are the frames that a carriage return has ended, and that nothing has erased.
	earlier         []string
	beganWithReturn bool
}

func (r *row) endFrame() {
	r.earlier = append(r.earlier, string(r.cells))
	r.cells = r.cells[:0]
}

func (s *screen) put(character rune) {
	r := &s.rows[s.row]
	if s.returned {
		r.endFrame()
	} else if s.column == 0 {
		s.erase(r, 0) // or the end of a longer text would seem to be part of the new one
	}
	s.wrote, s.returned = true, false
	for ; len(r.cells) < s.column && s.blanksLeft > 0; s.blanksLeft-- {
		r.cells = append(r.cells, ' ')
	}
	if s.column < len(r.cells) {
		s.shown.Dropped = s.shown.Dropped || r.cells[s.column] != character && r.cells[s.column] != ' '
		r.cells[s.column] = character
		s.column++
	} else {
		r.cells = append(r.cells, character)
		s.column = len(r.cells)
	}
}

func (s *screen) carriageReturn() {
	if r := &s.rows[s.row]; len(r.cells) == 0 {
		r.beganWithReturn = true
	}
	s.column, s.returned = 0, s.wrote
}

func (s *screen) moveTo(row, column int) {
	s.row, s.column = min(max(0, row), len(s.rows)-1), max(0, column)
	s.wrote, s.returned = false, false
}

func (s *screen) nextRow() {
	if s.row == len(s.rows)-1 {
		s.rows = append(s.rows, row{})
	}
	s.moveTo(s.row+1, 0)
	if len(s.rows) > screenRows {
		s.scroll(s.rows[0], "\n")
		s.rows = s.rows[1:]
		s.row--
	}
}

// obey carries out a control sequence that moves the cursor or erases, and ignores any other.
func (s *screen) obey(command byte, parameters string) {
	first, second, _ := strings.Cut(parameters, ";")
	count := max(1, numberIn(first))
	switch command {
	case 'A':
		s.moveTo(s.row-count, s.column)
	case 'B':
		s.moveTo(s.row+count, s.column)
	case 'C':
		s.moveTo(s.row, s.column+count)
	case 'D':
		s.moveTo(s.row, s.column-count)
	case 'E':
		s.moveTo(s.row+count, 0)
	case 'F':
		s.moveTo(s.row-count, 0)
	case 'G':
		s.moveTo(s.row, count-1)
	case 'H', 'f': // The top of the real screen is unknown, so this goes to a new row, where it covers nothing.
		s.row = len(s.rows) - 1
		if len(s.rows[s.row].cells) > 0 {
			s.nextRow()
		}
		s.moveTo(s.row, numberIn(second)-1)
	case 'J':
		if numberIn(first) == 0 {
			for i := s.row + 1; i < len(s.rows); i++ {
				s.erase(&s.rows[i], 0)
			}
			s.rows = s.rows[:s.row+1]
			s.eraseInRow(0)
		}
	case 'K':
		s.eraseInRow(numberIn(first))
	}
}

func (s *screen) eraseInRow(mode int) {
	const toEnd, toCursor, whole = 0, 1, 2
	r := &s.rows[s.row]
	switch {
	case mode == toEnd:
		s.erase(r, s.column)
	case mode == whole, mode == toCursor && s.column >= len(r.cells)-1:
		s.erase(r, 0)
	}
	if len(r.cells) == 0 {
		s.wrote, s.returned = false, false
	}
}

// erase empties a row from a column on.
func (s *screen) erase(r *row, column int) {
	column = min(column, len(r.cells))
	s.shown.Dropped = s.shown.Dropped || r.earlier != nil || strings.TrimSpace(string(r.cells[column:])) != ""
	r.cells, r.earlier = r.cells[:column], nil
}

func (s *screen) scroll(r row, end string) {
	line := Shown{Text: string(r.cells)}
	if r.earlier != nil {
		line = joinFrames(append(r.earlier, line.Text), r.beganWithReturn)
	}
	s.scrolled.WriteString(line.Text + end)
	s.shown.Dropped = s.shown.Dropped || line.Dropped
	s.shown.HasReturns = s.shown.HasReturns || line.HasReturns
}

func (s *screen) finish() Shown {
	if s.returned {
		s.rows[s.row].endFrame()
	}
	last := len(s.rows) - 1
	for _, r := range s.rows[:last] {
		s.scroll(r, "\n")
	}
	s.scroll(s.rows[last], "")
	s.shown.Text = s.scrolled.String()
	return s.shown
}

// numberIn returns a parameter of a control sequence, which is 0 if it is absent.
func numberIn(parameter string) int {
	number, _ := strconv.ParseUint(parameter, 10, 16)
	return int(number)
}
