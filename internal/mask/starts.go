package mask

import "strings"

// minStartBytes is the shortest start of a secret that [Set.MaskStarts] hides. Keys of one kind share shorter ones.
const minStartBytes = 20

// MaskStarts hides what is left of secrets that have been shortened, as libraries do to show a long value.
// It passes over guarded ones, which a reader could otherwise guess byte by byte.
func (s *Set) MaskStarts(text string) string {
	if s == nil {
		return text
	}
	byStart := s.byStart()
	var masked strings.Builder
	done := 0
	for at := 0; len(byStart) > 0 && at+minStartBytes <= len(text); at++ {
		var longest Span
		for _, f := range byStart[text[at:at+minStartBytes]] {
			end := at + minStartBytes
			for end < len(text) && end-at < len(f.text) && text[end] == f.text[end-at] {
				end++
			}
			if end > longest.To {
				longest = Span{at, end, f.name}
			}
		}
		if longest.Name != "" {
			masked.WriteString(text[done:at] + Mark(longest.Name))
			done, at = longest.To, longest.To-1
		}
	}
	return masked.String() + text[done:]
}

func indexStarts(forms []form) map[string][]*form {
	byStart := map[string][]*form{}
	for i, f := range forms {
		if !f.guarded && len(f.text) > minStartBytes {
			start := f.text[:minStartBytes]
			byStart[start] = append(byStart[start], &forms[i])
		}
	}
	return byStart
}
