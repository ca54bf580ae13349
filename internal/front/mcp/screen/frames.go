package screen

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// ReturnMark shows a carriage return that redraws nothing.
const ReturnMark = "␍"

// minRun is how many frames in a row must be alike to be a progress bar.
// Two are what a program makes of a line that ended in CRLF.
const minRun = 3

var (
	delimiter = lazily(`\t|[,;]\S`)
	gauge     = lazily(`\d%(?:[\s|\])]|$)|(?:B|it)/s\b|s/it\b|--:--:--|\d:\d\d:\d\d +\d+:\d\d:\d\d`)
	fraction  = lazily(`(?:^|[^\d/])\d+/(\d+)(?:[^\d/]|$)`)
)

// lazily keeps a pattern out of the start of the CLI, which is the same binary.
func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// A shape is what stays the same from one frame of a progress bar to the next.
type shape struct {
	// words are its letters, less the units after numbers, and total is the 9 of a count such as 4/9.
	words, total string
	// isRecord says that it has fields, as a row of a CSV file does.
	isRecord, hasGauge, hasDigits bool
}

func shapeOf(frame string) (s shape) {
	var words strings.Builder
	inNumber := false
	for _, r := range frame {
		inNumber = unicode.IsDigit(r) || inNumber && unicode.IsLetter(r)
		s.hasDigits = s.hasDigits || inNumber
		if unicode.IsLetter(r) && !inNumber {
			words.WriteRune(r)
		}
	}
	s.words = words.String()
	s.hasGauge = strings.ContainsAny(frame, "%/:") && gauge().MatchString(frame)
	isPaddedBar := s.hasGauge && strings.Contains(frame, "  ") // whose commas may be within numbers
	s.isRecord = !isPaddedBar && strings.ContainsAny(frame, "\t,;") && delimiter().MatchString(frame)
	if strings.Contains(frame, "/") {
		if count := fraction().FindStringSubmatch(frame); count != nil {
			s.total = count[1]
		}
	}
	return s
}

func (s shape) resembles(other shape) bool {
	switch {
	case s.isRecord || other.isRecord:
		return false
	case s.hasGauge && other.hasGauge, s.total != "" && s.total == other.total:
		return true
	}
	isSpinner := !s.hasDigits && !other.hasDigits
	return s.words == other.words && (s.words != "" || isSpinner)
}

// joinFrames returns a line whose frames had carriage returns between them. Only the last of a progress bar's is
// kept. A line that began with a return is likely to be a bar, so there two frames are enough.
func joinFrames(frames []string, beganWithReturn bool) (shown Shown) {
	var kept []string
	for from := 0; from < len(frames); {
		to := from + 1
		for last := shapeOf(frames[from]); to < len(frames) && strings.TrimSpace(frames[to]) != ""; to++ {
			next := shapeOf(frames[to])
			if !last.resembles(next) {
				break
			}
			last = next
		}
		run := frames[from:to]
		isBar := len(run) >= minRun || beganWithReturn
		if isBar {
			shown.Dropped = shown.Dropped || len(run) > 1
			run = run[len(run)-1:]
		}
		kept = append(kept, run...)
		from = to
		if to < len(frames) && blanksOut(frames[to], frames[to-1]) {
			shown.Dropped = true
			kept = kept[:len(kept)-1]
			from++
		} else if isBar && to == len(frames)-1 && frames[to] == "" {
			break // it waits for its next frame
		}
	}
	shown.Text, shown.HasReturns = strings.Join(kept, ReturnMark), len(kept) > 1
	return shown
}

// blanksOut reports whether a frame is only spaces, and enough of them to erase the one before.
func blanksOut(frame, before string) bool {
	return frame != "" && strings.Trim(frame, " ") == "" &&
		len(frame) >= utf8.RuneCountInString(strings.TrimRight(before, " "))
}
