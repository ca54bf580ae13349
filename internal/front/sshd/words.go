package sshd

import (
	"strings"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

const (
	// shellSyntax is what, outside quotes, only a shell can carry out.
	shellSyntax = ";&|<>(){}$`\n"
	wildcards   = "*?["
)

// splitWords splits a command as a shell would. It returns nil unless the command
// has only words, with quotes, backslashes, wildcards and a leading ~.
func splitWords(script string) (words []guestapi.Word) {
	for rest := script; ; {
		rest = strings.TrimLeft(rest, " \t")
		if rest == "" {
			return words
		}
		var w wordBuilder
		var ok bool
		if rest, ok = w.read(rest); !ok {
			return nil
		}
		words = append(words, w.word())
	}
}

type wordBuilder struct {
	text, pattern       strings.Builder
	inHome, hasWildcard bool
}

// read takes one word from the start of script, and returns the rest.
func (w *wordBuilder) read(script string) (rest string, ok bool) {
	rest, w.inHome = strings.CutPrefix(script, "~")
	if script[0] == '#' || w.inHome && rest != "" && !strings.ContainsAny(rest[:1], "/ \t") {
		return "", false // a comment, or another user's home
	}
	for rest != "" && rest[0] != ' ' && rest[0] != '\t' {
		next := rest[:1]
		rest = rest[1:]
		switch {
		case next == `\` && (rest == "" || rest[0] == '\n'), strings.Contains(shellSyntax, next):
			return "", false
		case next == `\`:
			w.addLiteral(rest[:1])
			rest = rest[1:]
		case next == `'` || next == `"`:
			var quoted string
			quoted, rest, ok = strings.Cut(rest, next)
			if !ok || next == `"` && strings.ContainsAny(quoted, "$`\\") {
				return "", false
			}
			w.addLiteral(quoted)
		default:
			w.addUnquoted(next)
		}
	}
	return rest, true
}

func (w *wordBuilder) addLiteral(text string) {
	w.text.WriteString(text)
	w.pattern.WriteString(guestapi.QuoteWildcards(text))
}

func (w *wordBuilder) addUnquoted(next string) {
	w.text.WriteString(next)
	w.hasWildcard = w.hasWildcard || strings.Contains(wildcards, next)
	if next == "!" && strings.HasSuffix(w.pattern.String(), "[") && !strings.HasSuffix(w.pattern.String(), `\[`) {
		next = "^" // Go's way to negate a class
	}
	w.pattern.WriteString(next)
}

func (w *wordBuilder) word() guestapi.Word {
	word := guestapi.Word{Text: w.text.String(), InHome: w.inHome}
	if w.hasWildcard {
		word.Pattern = w.pattern.String()
	}
	return word
}
