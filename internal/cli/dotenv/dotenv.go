// Package dotenv reads .env files without altering a value.
//
// The libraries for this expand $NAME, cut at any "#", or strip quotes from
// within a value, each of which silently corrupts a secret. Shells and those
// libraries also disagree on many lines. This package refuses such a line rather than guess.
package dotenv

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// An Entry is one assignment.
type Entry struct {
	Name, Value string
	Line        int
	// Problem says why the line's value is in doubt. Value is then empty, and the other lines still hold.
	Problem error
	// KeepsDollar is set if Value has a "$" that a shell would expand, but that is no reference, as in pa$word.
	KeepsDollar bool
}

// An assignment is an entry as it is written.
type assignment struct {
	name string
	line int
	// quote is the character around text, or 0 if there is none.
	quote byte
	text  string
}

var (
	ignored    = regexp.MustCompile(`^[ \t]*(?:#.*)?(?:\n|$)`)
	head       = regexp.MustCompile(`^[ \t]*(export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=`)
	quoted     = regexp.MustCompile(`^[ \t]*('[^']*'|"(?:[^"\\]|\\(?s:.))*"|\x60[^\x60]*\x60)`)
	opensQuote = regexp.MustCompile(`^[ \t]*['"\x60]`)
	afterQuote = regexp.MustCompile(`^(?:[ \t]*;)?(?:[ \t]+#.*|[ \t]*)(?:\n|$)`)
	// In a bare value, only a "#" after white space starts a comment.
	bare           = regexp.MustCompile(`^(.*?)(?:[ \t]#.*)?(?:\n|$)`)
	nextAssignment = regexp.MustCompile(`[ \t][A-Za-z_]\w*=`)
)

var (
	errNotAssignment  = errors.New("it is not NAME=VALUE; a value of several lines needs quotes")
	errTwoAssignments = errors.New("it has a second NAME=; give each a line of its own, or put the value in single quotes")
)

// Parse returns the assignments of a file whose lines end in LF. Of two to one name, the later counts.
// An error names a line, and nothing that is on it.
func Parse(file string) ([]Entry, error) {
	assignments, err := scan(file)
	if err != nil {
		return nil, err
	}
	lastLines := map[string]int{}
	for _, a := range assignments {
		lastLines[a.name] = a.line
	}
	isVariable := func(name string) bool { return lastLines[name] != 0 }
	var entries []Entry
	for _, a := range assignments {
		if a.line == lastLines[a.name] {
			entries = append(entries, a.entry(isVariable))
		}
	}
	return entries, nil
}

func scan(rest string) (assignments []assignment, err error) {
	var previous assignment // with nothing but blank lines after it
	for line := 1; rest != ""; {
		a, length, err := next(rest)
		first, _, _ := strings.Cut(rest, "\n")
		switch {
		case !utf8.ValidString(first) || !utf8.ValidString(a.text):
			err = errors.New("it is not UTF-8; save the file in that encoding")
		case errors.Is(err, errNotAssignment) && strings.ContainsFunc(first, isInvisible):
			err = errInvisible
		case err == nil && endsWrappedKey(previous, first):
			err = fmt.Errorf(`it may be the end of the value on line %d; `+
				`put a value of several lines in quotes, or write an empty one as NAME=""`, previous.line)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		a.line = line
		if a.name != "" {
			assignments = append(assignments, a)
		}
		if strings.TrimSpace(first) != "" {
			previous = a
		}
		line += strings.Count(rest[:length], "\n")
		rest = rest[length:]
	}
	return assignments, nil
}

// next reads a blank line, a comment or an assignment, and returns its length.
func next(text string) (a assignment, length int, err error) {
	if skipped := ignored.FindString(text); skipped != "" {
		return a, len(skipped), nil
	}
	start := head.FindStringSubmatch(text)
	if start == nil {
		return a, 0, errNotAssignment
	}
	a.name = start[2]
	if rest := text[len(start[0]):]; opensQuote.MatchString(rest) {
		length, err = a.readQuoted(rest)
	} else {
		length, err = a.readBare(rest, start[1] != "")
	}
	return a, len(start[0]) + length, err
}

func (a *assignment) readBare(text string, exported bool) (length int, err error) {
	value := bare.FindStringSubmatch(text)
	a.text = strings.Trim(value[1], " \t")
	switch {
	case a.text != "" && strings.Trim(a.text, "=") == "":
		return 0, errNotAssignment // but the last line of a wrapped key, with its padding
	case nextAssignment.MatchString(value[1]):
		return 0, errTwoAssignments
	case exported:
		// The line is for a shell, where a ";" ends it.
		a.text = strings.TrimRight(strings.TrimSuffix(a.text, ";"), " \t")
	}
	return len(value[0]), nil
}

func (a *assignment) readQuoted(text string) (length int, err error) {
	value := quoted.FindStringSubmatch(text)
	if value == nil {
		return 0, errors.New("its quote is never closed")
	}
	a.quote, a.text = value[1][0], value[1][1:len(value[1])-1]
	rest := text[len(value[0]):]
	end := afterQuote.FindStringIndex(rest)
	switch restOfLine, _, _ := strings.Cut(rest, "\n"); {
	case end != nil:
		return len(value[0]) + end[1], nil
	case strings.ContainsFunc(restOfLine, isInvisible):
		return 0, errInvisible
	case nextAssignment.MatchString(restOfLine):
		return 0, errTwoAssignments
	}
	return 0, errors.New("text follows the closing quote; to keep a quote in a value, put the other kind around it")
}

var (
	paddedLine = regexp.MustCompile(`^[ \t]*([\w.-]+)=[ \t]*(?:#.*)?$`)
	// Base64 almost never looks like these.
	variableName = regexp.MustCompile(`^(?:[A-Z][A-Z0-9]+(?:[_.][A-Z0-9]+)+|[a-z][a-z0-9]+(?:[_.][a-z0-9]+)+)$`)
	plainSetting = regexp.MustCompile(`^(?:[a-z]+|[0-9]+)$`)
	capitals     = regexp.MustCompile(`^[A-Z]+$`)
	// The standard and the URL-safe alphabet, after any prefix such as "base64:".
	base64Tails = []*regexp.Regexp{regexp.MustCompile(`[A-Za-z0-9+/]+$`), regexp.MustCompile(`[\w-]+$`)}
)

// endsWrappedKey reports whether a line that reads as NAME= may instead be the rest of the previous value,
// with one "=" of padding.
func endsWrappedKey(previous assignment, line string) bool {
	padded := paddedLine.FindStringSubmatch(line)
	if padded == nil || previous.quote != 0 || previous.text == "" {
		return false
	}
	word := padded[1]
	switch {
	case len(word) > 5 && variableName.MatchString(word):
		return false
	case !capitals.MatchString(word):
		return true
	case plainSetting.MatchString(previous.text):
		return false
	}
	// A word in capitals can be either. Padded base64 and base32 come in whole groups of four.
	return slices.ContainsFunc(base64Tails, func(tail *regexp.Regexp) bool {
		start := tail.FindString(previous.text)
		return start != "" && len(start+word+"=")%4 == 0
	})
}
