// Package modes notes what a program's output turns on in a terminal, so that
// it can be turned off when the program is left or killed before it has tidied up.
//
// Only what was seen is undone, since undoing is not harmless otherwise: leaving an
// alternate screen that was never entered moves the cursor.
package modes

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// maxEscapeBytes is more than any escape that matters here.
const maxEscapeBytes = 64

// maxKeyboards is more than a terminal stacks.
const maxKeyboards = 1024

// escape matches a control sequence, with its marker, parameters and ending, or a choice of keypad.
var escape = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\x1b(?:\[([?<>]?)([0-9;:]*)( ?[a-z])|([=>]))`)
})

// private has the DEC private modes that a shell minds, and how each is set in a new terminal.
var private = map[string]string{
	"1": "l", "5": "l", "7": "h", "25": "h", // cursor keys, reverse video, wrapping, the cursor
	"47": "l", "1047": "l", "1049": "l", // the alternate screen
	"9": "l", "1000": "l", "1002": "l", "1003": "l", "1005": "l", "1006": "l", "1015": "l", "1016": "l", // the mouse
	"1004": "l", "2004": "l", "2026": "l", // focus reports, bracketed paste, held-back drawing
}

// A Tracker follows one terminal's output. Its zero value has seen nothing.
type Tracker struct {
	undo       map[string]string // the escapes that are owed, each with the one that it takes back
	keyboards  []string          // kitty's stack of keyboard modes, as the escapes that pushed them
	unfinished []byte            // the output's end, if that may be the start of an escape
}

// Watch reads the next part of the output, which may be cut anywhere.
func (t *Tracker) Watch(output []byte) {
	if len(t.unfinished) > 0 {
		output, t.unfinished = append(t.unfinished, output...), nil
	}
	for {
		start := bytes.IndexByte(output, '\x1b')
		if start < 0 {
			return
		}
		output = output[start:]
		if parts := escape().FindSubmatch(output[:min(len(output), maxEscapeBytes)]); parts != nil {
			t.note(string(parts[1]), string(parts[2]), string(parts[3])+string(parts[4]))
		} else if len(output) < maxEscapeBytes && bytes.LastIndexByte(output, '\x1b') == 0 {
			t.unfinished = bytes.Clone(output)
		}
		output = output[1:]
	}
}

func (t *Tracker) note(marker, parameters, ending string) {
	plain := strings.Trim(parameters, "0") == ""
	whole := "\x1b[" + marker + parameters + ending
	switch marker + ending {
	case "?h", "?l":
		for mode := range strings.SplitSeq(parameters, ";") {
			if usual, minded := private[mode]; minded {
				t.owe("\x1b[?"+mode+usual, "\x1b[?"+mode+ending, ending != usual)
			}
		}
	case "=", ">": // the keypad
		t.owe("\x1b>", "\x1b=", ending == "=")
	case "m": // colours
		t.owe("\x1b[m", "", !plain)
	case " q": // the cursor's shape
		t.owe("\x1b[0 q", whole, !plain)
	case "r": // the region that scrolls, whose change moves the cursor
		t.owe("\x1b7\x1b[r\x1b8", "", !plain)
	case ">m": // xterm's encoding of keys with modifiers
		if level, ok := strings.CutPrefix(parameters, "4"); ok {
			t.owe("\x1b[>4m", whole, strings.Trim(level, ";0") != "")
		}
	case ">u":
		t.keyboards = append(t.keyboards[max(0, len(t.keyboards)-maxKeyboards):], whole)
	case "<u":
		popped, _ := strconv.Atoi(parameters)
		t.keyboards = t.keyboards[:max(0, len(t.keyboards)-max(1, popped))]
	}
}

func (t *Tracker) owe(undo, redo string, owed bool) {
	if t.undo == nil {
		t.undo = map[string]string{}
	}
	if delete(t.undo, undo); owed {
		t.undo[undo] = redo
	}
}

// Undo returns the escapes that turn off what is still on.
func (t *Tracker) Undo() string {
	// The alternate screen is left last: it has a stack of keyboards of its own, and brings back the cursor's place.
	var first, last string
	if len(t.keyboards) > 0 {
		first = "\x1b[<" + strconv.Itoa(len(t.keyboards)) + "u"
	}
	for _, undo := range slices.Sorted(maps.Keys(t.undo)) {
		if leavesAlternateScreen(undo) {
			last += undo
		} else {
			first += undo
		}
	}
	return first + last
}

// Redo returns the escapes that turn on, in another terminal, what is still on.
// It leaves out colours and the region that scrolls, which come with the program's next drawing.
func (t *Tracker) Redo() string {
	var first, last string
	for _, undo := range slices.Sorted(maps.Keys(t.undo)) {
		if leavesAlternateScreen(undo) {
			first += t.undo[undo]
		} else if undo != "\x1b[?2026l" { // which would hold back all drawing
			last += t.undo[undo]
		}
	}
	return first + last + strings.Join(t.keyboards, "")
}

func leavesAlternateScreen(undo string) bool {
	return strings.HasSuffix(undo, "47l") || strings.HasSuffix(undo, "1049l")
}
