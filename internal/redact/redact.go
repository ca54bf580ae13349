// Package redact takes credentials out of commands and messages before they are recorded.
//
// Masking hides the values that the vault holds. This knows no values, only the places where
// credentials stand: in a URL, in a header, after a flag, and after a name such as PGPASSWORD.
// It runs for every command, so it is one pass with no regular expression.
package redact

import "strings"

// Mark stands in place of a credential.
const Mark = "[redacted]"

// These repeat constants of package mask, which imports this package. A mask's mark names a secret, and is kept.
const (
	maskPrefix   = "[masked:"
	maxMaskBytes = 256
)

// maxSearches bounds how many times over a text is searched for the ends of values. Only a text
// that was made to be slow gets there, and the rest of it is redacted.
const maxSearches = 32

// Text returns a text with its credentials replaced by [Mark]. References such as $TOKEN stay.
func Text(text string) string {
	s := scanner{text: text}
	for at := 0; at < len(text); {
		if s.searched > maxSearches*len(text) {
			return string(s.out) + text[s.done:at] + Mark
		}
		at = max(s.step(at), s.done)
	}
	if s.done == 0 {
		return text
	}
	return string(s.out) + text[s.done:]
}

// Named is like [Text] for a value whose name is given apart, as a label's is.
func Named(name, value string) string {
	if IsSecretName(name) && !isHarmless(value) {
		return Mark
	}
	return Text(value)
}

type scanner struct {
	text string
	out  []byte
	done int // how much of text is in out

	previous string // the word before this one
	program  string // the last word of this command that has short flags for passwords
	searched int    // bytes, for maxSearches
}

func (s *scanner) hide(from, to int) {
	if from >= s.done && !isHarmless(s.text[from:to]) {
		s.out = append(append(s.out, s.text[s.done:from]...), Mark...)
		s.done = to
	}
}

// step looks at the word or the byte at an offset, and returns the offset after it.
func (s *scanner) step(start int) (end int) {
	rest := s.text[start:]
	switch {
	case InName(rest[0]):
	case strings.HasPrefix(rest, "://"):
		from := start + len("://")
		end = from + len(UserInfo(s.text[from:]))
		s.hideLogin(from, end)
		return end
	case strings.HasPrefix(rest, maskPrefix):
		return start + 1 + max(0, strings.IndexByte(rest[:min(len(rest), maxMaskBytes)], ']'))
	case strings.HasPrefix(rest, "; "), strings.HasPrefix(rest, "&&"), strings.HasPrefix(rest, "| "),
		rest[0] == '\n' && s.program != "curl" && !strings.HasSuffix(s.text[:start], `\`):
		s.program = ""
		return start + 1
	default:
		return start + 1
	}
	for end = start; end < len(s.text) && InName(s.text[end]); {
		end++
	}
	word := s.text[start:end]
	switch word {
	case "curl", "mysql", "mysqldump", "mysqladmin", "mariadb", "mongosh", "sshpass", "login", "redis-cli":
		s.program = word
	}
	if word[0] == '-' {
		s.flag(start, end)
	}
	if s.done <= start {
		s.assignment(start, end)
	}
	s.previous = word
	return end
}
