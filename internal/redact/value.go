package redact

import (
	"slices"
	"strings"
)

const (
	// quoting are the bytes of which a quote is made, however many shells and encoders have escaped it.
	quoting = `'"\`
	// wordEnds end a word that is not in quotes.
	wordEnds = " \t\r\n;&|)<>`"
	// escapedApostrophe is how quoting libraries write one within single quotes.
	escapedApostrophe = `'"'"'`
)

// valueAt returns the bounds of the shell word or string at an offset, without its quotes.
// If the value's name follows an opening quote, as in "NAME=two words", enclosing is that quote.
func (s *scanner) valueAt(start int, enclosing byte) (from, to int) {
	opening := s.text[start:s.skip(start, quoting)]
	if quote := strings.TrimRight(opening, `\`); quote != "" {
		from = start + len(quote)
		if s.endsWord(from) && (enclosing != 0 || len(quote)%2 == 0 && quote[0] != '\\') {
			return start, start // it is empty
		}
		to, closed := s.closingQuote(from, quote[len(quote)-1])
		switch {
		case s.endsWord(from) && (!closed || holdsCommands(s.text[from:to])):
			return start, start // the quote ends a text such as "Password: "
		case closed && !holdsCommands(s.text[from:to]):
			return from, to
		}
		return from, s.wordEnd(from)
	}
	end := s.wordEnd(start)
	if enclosing != 0 && (end == start || !isHarmless(s.text[start:end])) {
		to, closed := s.closingQuote(start, enclosing)
		if closed && !holdsCommands(s.text[start:s.lineEnd(start, to)]) {
			return start, s.lineEnd(start, to)
		}
	}
	return start, end
}

// holdsCommands reports whether what seems to be one quoted value is more likely script between two strings.
// Redacting all of it would hide what was run, so only its first word is redacted.
func holdsCommands(value string) bool {
	isKey := strings.HasPrefix(value, "-----BEGIN")
	if strings.ContainsAny(value, "\n`") && !isKey || strings.Contains(value, "$(") {
		return true
	}
	// The separator of cookies is followed by a name and "=".
	for _, after := range strings.Split(value, "; ")[1:] {
		if word, _, _ := strings.Cut(after, " "); !strings.Contains(word, "=") || word != after {
			return true
		}
	}
	return strings.Contains(value, " && ") || strings.Contains(value, " | ") || strings.Contains(value, " || ")
}

// closingQuote finds the quote that ends a word. One in the middle of a word is part of an escape.
func (s *scanner) closingQuote(from int, quote byte) (at int, found bool) {
	for at = from; ; {
		next := strings.IndexByte(s.text[at:], quote)
		if next < 0 {
			s.searched += len(s.text) - from
			return 0, false
		}
		start, end := at+next, s.skip(at+next, quoting)
		for start > at && strings.IndexByte(quoting, s.text[start-1]) >= 0 {
			start--
		}
		run := s.text[start:end]
		escapes := s.text[from-1] == quote && !strings.ContainsAny(s.text[max(0, from-2):from-1], quoting) &&
			(run == escapedApostrophe || run == `'\''` || run == `\"`)
		if !escapes && (s.endsWord(end) || strings.IndexByte(",}]", s.text[end]) >= 0) {
			s.searched += end - from
			return start, true
		}
		at = end
	}
}

func (s *scanner) endsWord(at int) bool {
	return at == len(s.text) || strings.IndexByte(wordEnds, s.text[at]) >= 0
}

// wordEnd returns the end of an unquoted word, less the quotes that close something around it.
func (s *scanner) wordEnd(from int) int {
	to := from
	for !s.endsWord(to) && !strings.HasPrefix(s.text[to:], `",`) && !strings.HasPrefix(s.text[to:], `"}`) {
		if s.text[to] == '\\' && to+1 < len(s.text) && s.text[to+1] != '\n' {
			to++
		}
		to++
	}
	s.searched += to - from
	return from + len(strings.TrimRight(s.text[from:s.lineEnd(from, to)], quoting+","))
}

// lineEnd returns the first line end in a range, real or as printf's format has it, or else the range's end.
func (s *scanner) lineEnd(from, to int) int {
	for at := from; at < to; at++ {
		if s.text[at] == '\n' || s.text[at] == '\r' || strings.HasPrefix(s.text[at:], `\n`) {
			return at
		}
	}
	return to
}

// skip returns the first offset from at on whose byte is not in the set.
func (s *scanner) skip(at int, set string) int {
	for at < len(s.text) && strings.IndexByte(set, s.text[at]) >= 0 {
		at++
	}
	return at
}

// startsReference reports whether a text starts with something that a shell, a template or Sublet fills in.
func startsReference(text string) bool {
	text = strings.TrimLeft(text[:min(len(text), 32)], quoting)
	return slices.ContainsFunc(
		[]string{"$(", "${", "`", "{{", "vault://", "sublet-placeholder-"},
		func(start string) bool { return strings.HasPrefix(text, start) })
}

// isHarmless reports whether a value only stands for a credential, or is a setting.
func isHarmless(value string) bool {
	value = strings.Trim(value, quoting)
	if name, isVariable := strings.CutPrefix(value, "$"); isVariable && isVariableName(name) {
		return true
	}
	if name, isMask := strings.CutPrefix(value, maskPrefix); isMask && strings.IndexByte(name, ']') == len(name)-1 {
		return true
	}
	if name, isField := strings.CutPrefix(value, "{"); isField && isVariableName(strings.TrimSuffix(name, "}")) {
		return true
	}
	return startsReference(value) ||
		slices.Contains([]string{"", Mark, "%s", "0", "1", "true", "false", "yes", "no", "null", "None"}, value)
}

// isVariableName takes only names in one case, since a password such as $ecr3T can start with a dollar sign too.
func isVariableName(name string) bool {
	const caseless = "0123456789_"
	return name != "" && (strings.Trim(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"+caseless) == "" ||
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz"+caseless) == "")
}
