package mask

import (
	"encoding/binary"
	"strings"
)

// minStartBytes is the shortest start of a secret that [Set.MaskStarts] hides. Keys of one kind share shorter ones.
const minStartBytes = 20

// MaskStarts hides what is left of secrets that have been shortened, as libraries do to show a long value.
// It passes over guarded ones, which a reader could otherwise guess byte by byte.
func (s *Set) MaskStarts(text string) string {
	if s == nil {
		return text
	}
	return withMarks(text, s.findStarts([]byte(text)))
}

// A startIndex has the forms whose starts are hidden.
type startIndex struct {
	forms map[string][]form // by their first minStartBytes
	// opens is set for their first two bytes, which spares nearly every byte of a text a lookup in forms.
	opens [1 << 16]bool
}

func (s *Set) findStarts(text []byte) (spans []Span) {
	index := s.starts()
	for at := 0; len(index.forms) > 0 && at+minStartBytes <= len(text); at++ {
		if !index.opens[binary.LittleEndian.Uint16(text[at:])] {
			continue
		}
		var longest Span
		for _, f := range index.forms[string(text[at:at+minStartBytes])] {
			end := at + minStartBytes
			for end < len(text) && end-at < len(f.text) && text[end] == f.text[end-at] {
				end++
			}
			if end > longest.To {
				longest = Span{at, end, f.name}
			}
		}
		if longest.Name != "" {
			spans = append(spans, longest)
			at = longest.To - 1
		}
	}
	return spans
}

func indexStarts(forms []form) *startIndex {
	index := &startIndex{forms: map[string][]form{}}
	for _, f := range forms {
		if f.text = withoutPublicStart(f.text); !f.guarded && len(f.text) > minStartBytes {
			start := f.text[:minStartBytes]
			index.forms[start] = append(index.forms[start], f)
			index.opens[binary.LittleEndian.Uint16([]byte(start))] = true
		}
	}
	return index
}

// withoutPublicStart removes a key's armour or a URL's host, with which ordinary text starts too.
func withoutPublicStart(text string) string {
	if title, isArmoured := strings.CutPrefix(text, "-----"); isArmoured {
		if _, body, found := strings.Cut(title, "-----"); found {
			return body
		}
	}
	for _, scheme := range []string{"https://", "http://"} {
		if rest, isURL := strings.CutPrefix(text, scheme); isURL && !strings.Contains(rest, "@") {
			if end := strings.IndexAny(rest, "/?#"); end >= 0 {
				return rest[end:]
			}
		}
	}
	return text
}
