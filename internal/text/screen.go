package text

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// screenRows is how far up a program can go to draw again.
const screenRows = 200

// leadingEscape matches a control sequence, a string such as a window's title, or a short escape.
// Each may be cut off by the end of the text.
var leadingEscape = regexp.MustCompile(
	`^\x1b(?:\[([0-?]*)[ -/]*([@-~]?)|[\]P_][^\a\x1b\n]*(?:\a|\x1b\\)?|[ -/]*[0-~]?)`)

// LastState returns output as a terminal would show it in the end: without colours, and with only
// the last state of what was drawn over, as a progress bar is. Clearing the screen loses nothing.
func LastState(output string) string {
	if !strings.ContainsAny(output, "\r\b\x1b") {
		return output
	}
	s := screen{rows: [][]rune{nil}, blanksLeft: len(output)}
	for output != "" {
		character, size := utf8.DecodeRuneInString(output)
		switch character {
		case '\x1b':
			escape := leadingEscape.FindStringSubmatch(output)
			size = len(escape[0])
			s.obey(escape[2], escape[1])
		case '\r':
			s.column = 0
		case '\b':
			s.column = max(0, s.column-1)
		case '\n':
			s.nextRow()
		case '\a':
		default:
			s.put(character)
		}
		output = output[size:]
	}
	return s.String()
}

// A screen is the part of a terminal that progress bars use. Its rows have no end, and so never wrap.
type screen struct {
	scrolled    strings.Builder
	rows        [][]rune
	row, column int
	// blanksLeft bounds the blanks that moves of the cursor add, so that a short text cannot become a huge one.
	blanksLeft int
}

func (s *screen) put(character rune) {
	row := s.rows[s.row]
	for ; len(row) < s.column && s.blanksLeft > 0; s.blanksLeft-- {
		row = append(row, ' ')
	}
	if s.column < len(row) {
		row[s.column] = character
		s.column++
	} else {
		row = append(row, character)
		s.column = len(row)
	}
	s.rows[s.row] = row
}

func (s *screen) nextRow() {
	s.column = 0
	s.row++
	if s.row == len(s.rows) {
		s.rows = append(s.rows, nil)
	}
	if len(s.rows) > screenRows {
		s.scrolled.WriteString(string(s.rows[0]) + "\n")
		s.rows = s.rows[1:]
		s.row--
	}
}

// obey carries out a control sequence that moves the cursor or erases, and ignores any other.
func (s *screen) obey(command, parameters string) {
	first, second, _ := strings.Cut(parameters, ";")
	count := max(1, numberIn(first))
	switch command {
	case "A":
		s.row = max(0, s.row-count)
	case "B":
		s.row = min(len(s.rows)-1, s.row+count)
	case "C":
		s.column += count
	case "D":
		s.column = max(0, s.column-count)
	case "E":
		s.row, s.column = min(len(s.rows)-1, s.row+count), 0
	case "F":
		s.row, s.column = max(0, s.row-count), 0
	case "G":
		s.column = count - 1
	case "H", "f": // The top of the real screen is unknown, so this goes to a new row, where it covers nothing.
		s.row = len(s.rows) - 1
		if len(s.rows[s.row]) > 0 {
			s.nextRow()
		}
		s.column = max(1, numberIn(second)) - 1
	case "J":
		if numberIn(first) == 0 {
			s.rows = s.rows[:s.row+1]
			s.eraseInRow(0)
		}
	case "K":
		s.eraseInRow(numberIn(first))
	}
}

func (s *screen) eraseInRow(mode int) {
	const toEnd, toCursor, whole = 0, 1, 2
	switch row := s.rows[s.row]; {
	case mode == toEnd:
		s.rows[s.row] = row[:min(s.column, len(row))]
	case mode == whole, mode == toCursor && s.column >= len(row)-1:
		s.rows[s.row] = row[:0]
	}
}

func (s *screen) String() string {
	for i, row := range s.rows {
		if i > 0 {
			s.scrolled.WriteByte('\n')
		}
		s.scrolled.WriteString(string(row))
	}
	return s.scrolled.String()
}

// numberIn returns a parameter of a control sequence, which is 0 if it is absent.
func numberIn(parameter string) int {
	number, _ := strconv.ParseUint(parameter, 10, 16)
	return int(number)
}
