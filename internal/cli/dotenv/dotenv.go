// Package dotenv reads .env files without altering a value.
//
// The libraries for this expand $NAME, cut at any "#", or strip quotes from
// within a value, each of which silently corrupts a secret.
package dotenv

import (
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
}

var (
	ignored    = regexp.MustCompile(`^[ \t]*(?:#.*)?(?:\n|$)`)
	assignment = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=`)
	quoted     = regexp.MustCompile(`^[ \t]*('[^']*'|"(?:[^"\\]|\\(?s:.))*"|\x60[^\x60]*\x60)`)
	opensQuote = regexp.MustCompile(`^[ \t]*['"\x60]`)
	// In a bare value, only a "#" after white space starts a comment.
	bare    = regexp.MustCompile(`^(.*?)(?:[ \t]#.*)?(?:\n|$)`)
	escapes = strings.NewReplacer(`\n`, "\n", `\r`, "\r", `\t`, "\t", `\"`, `"`, `\\`, `\`, `\$`, `$`)
)

// Parse returns the assignments of a file. Of two to one name, the later counts.
// An error names a line, and nothing that is on it.
func Parse(file string) ([]Entry, error) {
	rest := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(file, "\uFEFF"))
	var entries []Entry
	for line := 1; rest != ""; {
		entry, length, problem := next(rest)
		if first, _, _ := strings.Cut(rest, "\n"); !utf8.ValidString(first) || !utf8.ValidString(entry.Value) {
			problem = "it is not UTF-8; save the file in that encoding"
		}
		if problem != "" {
			return nil, fmt.Errorf("line %d: %s", line, problem)
		}
		if entry.Line = line; entry.Name != "" {
			entries = append(slices.DeleteFunc(entries, func(e Entry) bool { return e.Name == entry.Name }), entry)
		}
		line, rest = line+strings.Count(rest[:length], "\n"), rest[length:]
	}
	return entries, nil
}

const notAnAssignment = "it is not NAME=VALUE; a value of several lines needs quotes"

// next reads a blank line, a comment or an assignment, and returns its length.
func next(text string) (entry Entry, length int, problem string) {
	if skipped := ignored.FindString(text); skipped != "" {
		return entry, len(skipped), ""
	}
	head := assignment.FindStringSubmatch(text)
	if head == nil {
		return entry, 0, notAnAssignment
	}
	entry.Name, length = head[1], len(head[0])
	if !opensQuote.MatchString(text[length:]) {
		value := bare.FindStringSubmatch(text[length:])
		if entry.Value = strings.Trim(value[1], " \t"); entry.Value != "" && strings.Trim(entry.Value, "=") == "" {
			return entry, 0, notAnAssignment // but the last line of a wrapped key, with its padding
		}
		return entry, length + len(value[0]), ""
	}
	value := quoted.FindStringSubmatch(text[length:])
	if value == nil {
		return entry, 0, "its quote is never closed"
	}
	if entry.Value, length = value[1][1:len(value[1])-1], length+len(value[0]); value[1][0] == '"' {
		entry.Value = escapes.Replace(entry.Value)
	}
	end := ignored.FindStringIndex(text[length:])
	if end == nil {
		return entry, 0, "text follows the closing quote; to keep a quote in a value, put the other kind around it"
	}
	return entry, length + end[1], ""
}
