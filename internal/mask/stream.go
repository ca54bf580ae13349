package mask

import "bytes"

// A Stream masks output as it arrives. It holds back only what may be the start
// of a secret. Each call names the set, which can grow in between. The zero
// Stream is ready for use.
type Stream struct {
	// MasksStarts also hides what [Set.MaskStarts] does.
	MasksStarts bool

	pending []byte // the end of the input, where a secret may have begun
	done    int    // how much of it has been passed on or masked
	last    string // the secret whose mark ends the output so far
}

// Write returns the output that data releases, which may be a part of data.
func (w *Stream) Write(s *Set, data []byte) []byte { return w.advance(s, data, false) }

// Flush returns what is held back. If the rest of that secret still comes, it is masked.
func (w *Stream) Flush(s *Set) []byte { return w.advance(s, nil, true) }

// Held returns how many bytes are held back.
func (w *Stream) Held() int { return len(w.pending) - w.done }

func (w *Stream) advance(s *Set, text []byte, flush bool) (out []byte) {
	if s == nil {
		return text
	}
	// After a full buffer more is due at once, so its end can wait, whatever that is.
	const pageBytes = 4096
	moreIsDue := len(text) > 0 && len(text)%pageBytes == 0
	if len(w.pending) > 0 {
		text = append(w.pending, text...)
	}
	found := s.scan(text)
	if w.MasksStarts {
		found.spans = append(found.spans, s.findStarts(text)...)
	}
	switch {
	case flush:
		found.hold = len(text)
	case moreIsDue && len(s.byTrigger) > 0 && inWord(text[len(text)-1]):
		found.hold = min(found.hold, s.Unfinished(text), len(text)-TriggerBytes+1)
	default:
		found.hold = min(found.hold, s.Unfinished(text))
	}
	for _, span := range found.sorted() {
		if span.From >= found.hold || span.To <= w.done {
			continue
		}
		if span.From >= w.done || span.Name != w.last {
			out = append(append(out, text[w.done:max(w.done, span.From)]...), Mark(span.Name)...)
		}
		w.done = span.To
		w.last = span.Name
	}
	if plain := text[w.done:max(w.done, found.hold)]; len(plain) > 0 {
		w.done = found.hold
		w.last = ""
		if out == nil {
			out = plain // the usual case, with no copy
		} else {
			out = append(out, plain...)
		}
	}
	if found.hold < len(text) {
		// A span that was put off is found again only with its lead.
		found.keep = max(0, min(found.keep, found.hold-leadBytes*(1+maxGap)))
	}
	w.pending = bytes.Clone(text[found.keep:])
	w.done -= found.keep
	return out
}
