package guest

import (
	"slices"
	"strings"
)

// setUpWords are the first words of the commands that may come before a lone program.
var setUpWords = []string{"cd", "export", "source", "."}

// finalCommand returns the last command of a script that only names a program and its arguments, perhaps after
// "cd folder &&" and the like. For any other script it returns "". A regexp would cost each guest 0.2 ms to compile.
func finalCommand(script string) string {
	for {
		length := plainLength(script)
		if length == len(script) {
			break
		}
		first, _, hasSpace := strings.Cut(script[:length], " ")
		rest, continues := strings.CutPrefix(script[length:], "&&")
		if !continues || !hasSpace || !slices.Contains(setUpWords, first) {
			return ""
		}
		script = strings.TrimLeft(rest, " ")
	}
	if script == "" || !isWordByte(script[0]) && !strings.ContainsAny(script[:1], "./~") {
		return ""
	}
	return script
}

// plainLength returns the length of the words at the start of script that run no command of their own.
func plainLength(script string) int {
	length := 0
	for length < len(script) {
		next := plainTokenLength(script[length:])
		if next == 0 {
			break
		}
		length += next
	}
	return length
}

// plainTokenLength returns the length of the quotation or byte that text starts with, or 0 if that is not plain.
func plainTokenLength(text string) int {
	switch text[0] {
	case ';', '&', '|', '<', '>', '(', ')', '\\', '\n', '`':
		return 0
	case '$':
		if !startsWithVariable(text) {
			return 0
		}
	case '\'', '"':
		quoted, _, closed := strings.Cut(text[1:], text[:1])
		if !closed || text[0] == '"' && !expandsOnlyVariables(quoted) {
			return 0
		}
		return len(quoted) + 2
	}
	return 1
}

func expandsOnlyVariables(quoted string) bool {
	for i, c := range quoted {
		if c == '\\' || c == '`' || c == '$' && !startsWithVariable(quoted[i:]) {
			return false
		}
	}
	return true
}

func startsWithVariable(text string) bool { return len(text) > 1 && isWordByte(text[1]) }

func isWordByte(c byte) bool {
	return c == '_' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
