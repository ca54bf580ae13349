// Package mask replaces secrets in output with marks that name them.
//
// Make a [Set] of secrets, then mask a text with it, or a [Stream] as it arrives.
// The result does not depend on how a stream is cut into writes. Masking stops
// accidents; a program that holds a secret can always disguise it.
package mask

import (
	"cmp"
	"slices"
	"strings"
)

// MinBytes is the length of the shortest value that is masked. A shorter one
// occurs in any text, where its marks would both ruin the text and reveal it.
const MinBytes = 4

// MarkPrefix starts every mark.
const MarkPrefix = "[masked:"

// MaxMarkBytes has room for the mark of the longest name.
const MaxMarkBytes = 256

// A Secret is a value to hide.
type Secret struct {
	Name  string `json:"name"`
	Value []byte `json:"value"`
	// Guarded says that whoever reads a stream may not know the value, and must not learn it from what is held back.
	// Up to 7 bytes of it can then show; see [Set.Unfinished].
	Guarded bool `json:"guarded,omitempty"`
}

// Mark returns what stands in place of the named secret.
func Mark(name string) string { return MarkPrefix + name + "]" }

// A Span is a stretch of text that shows a secret.
type Span struct {
	From, To int
	Name     string
}

// Find returns the stretches of text to hide, in order and with no overlap.
func (s *Set) Find(text []byte) []Span {
	if s == nil {
		return nil
	}
	var merged []Span
	for _, span := range s.scan(text).sorted() {
		switch last := len(merged) - 1; {
		case last < 0 || span.From >= merged[last].To:
			merged = append(merged, span)
		case span.To <= merged[last].To:
		case span.Name == merged[last].Name:
			merged[last].To = span.To
		default:
			merged = append(merged, Span{merged[last].To, span.To, span.Name})
		}
	}
	return merged
}

// Mask returns text with every secret replaced. A nil Set hides nothing.
func (s *Set) Mask(text string) string { return s.MaskIf(text, func(Span) bool { return true }) }

// MaskIf is like Mask, for the spans that hide selects.
func (s *Set) MaskIf(text string, hide func(Span) bool) string {
	if s == nil {
		return text
	}
	return withMarks(text, slices.DeleteFunc(s.Find([]byte(text)), func(span Span) bool { return !hide(span) }))
}

// withMarks replaces spans, which are in order and do not overlap.
func withMarks(text string, spans []Span) string {
	var masked []byte
	done := 0
	for _, span := range spans {
		masked = append(masked, text[done:span.From]...)
		masked = append(masked, Mark(span.Name)...)
		done = span.To
	}
	return string(masked) + text[done:]
}

// Remask is like Mask for text that may have marks already.
// It leaves those alone, though a name in one may be another secret's value.
func (s *Set) Remask(text string) string {
	return s.MaskIf(text, func(span Span) bool {
		before := text[max(0, span.From-MaxMarkBytes):span.From]
		after := text[span.To:min(len(text), span.To+MaxMarkBytes)]
		opened := strings.LastIndex(before, MarkPrefix)
		closed := strings.IndexByte(after, ']')
		if opened < 0 || closed < 0 {
			return true
		}
		name := before[opened+len(MarkPrefix):] + text[span.From:span.To] + after[:closed]
		return !s.names[name]
	})
}

// sorted orders the spans so that, of those that start together, the longest decides.
func (f *findings) sorted() []Span {
	slices.SortFunc(f.spans, func(a, b Span) int {
		return cmp.Or(a.From-b.From, b.To-a.To, cmp.Compare(a.Name, b.Name))
	})
	return f.spans
}
