package mask

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"sync"
)

const (
	gramBytes = 4
	maxStride = 29
)

// A Set finds secrets in text. It never changes, and is safe for concurrent use.
//
// It does not look at every byte. It samples four bytes at each stride, which is
// so short that a sample falls within the start of any form, and compares only
// where the sample is a piece of one.
type Set struct {
	stride int
	// filter has a bit for the hash of each key of places.
	filter []uint64
	shift  uint32
	places map[uint32][]place
	// short forms are searched for one by one, since they would cut the stride to nothing.
	short []*form
	// byFirst finds the forms of which the end of a text has too little for a sample.
	byFirst [256][]*form
	// byTrigger has the guarded forms.
	byTrigger map[uint64][]*form
	longest   int
	names     map[string]bool
	// wholes returns the set without the secrets' parts.
	wholes func() *Set
	// starts returns the forms for [Set.MaskStarts].
	starts func() *startIndex
}

// A place is where in a form four bytes occur.
type place struct {
	form   *form
	offset uint8
	first  byte // of the form
}

// NewSet returns a set of secrets, or nil if none of them can be masked.
func NewSet(secrets []Secret) *Set { return newSet(secrets, formsOf) }

// Wholes returns a set that finds the same secrets, but not their [Parts] by themselves.
func (s *Set) Wholes() *Set {
	if s == nil {
		return nil
	}
	return s.wholes()
}

func newSet(secrets []Secret, derive func(Secret) []form) *Set {
	s := &Set{
		stride:    maxStride,
		places:    map[uint32][]place{},
		byTrigger: map[uint64][]*form{},
		names:     map[string]bool{},
	}
	s.wholes = sync.OnceValue(func() *Set { return newSet(secrets, formsOfWhole) })
	var forms []form
	for _, secret := range secrets {
		s.names[secret.Name] = true
		for _, f := range derive(secret) {
			f.guarded = secret.Guarded
			forms = append(forms, f)
		}
	}
	if forms == nil {
		return nil
	}
	s.starts = sync.OnceValue(func() *startIndex { return indexStarts(forms) })
	for _, f := range forms {
		s.longest = max(s.longest, len(f.text))
		if !f.isShort() {
			s.stride = min(s.stride, len(f.text)-gramBytes+1)
		}
	}
	hashBits := min(max(bits.Len(uint(len(forms)*s.stride))+7, 12), 24)
	s.filter = make([]uint64, 1<<(hashBits-6))
	s.shift = uint32(32 - hashBits)
	for i := range forms {
		f := &forms[i]
		s.byFirst[f.text[0]] = append(s.byFirst[f.text[0]], f)
		if f.guarded && len(f.text) > TriggerBytes {
			trigger := triggerOf([]byte(f.text[:TriggerBytes]))
			s.byTrigger[trigger] = append(s.byTrigger[trigger], f)
		}
		if f.isShort() {
			s.short = append(s.short, f)
			continue
		}
		for offset := range s.stride {
			gram := binary.LittleEndian.Uint32([]byte(f.text[offset : offset+gramBytes]))
			s.places[gram] = append(s.places[gram], place{f, uint8(offset), f.text[0]})
			s.filter[s.hash(gram)/64] |= 1 << (s.hash(gram) % 64)
		}
	}
	return s
}

func (f *form) isShort() bool { return !f.wraps && len(f.text) < minPartBytes }

// Reach is the most bytes that a secret covers, even with a CRLF after each character.
func (s *Set) Reach() int { return 3 * s.longest }

func (s *Set) hash(gram uint32) uint32 { return gram * 0x9e3779b1 >> (s.shift & 31) }

// findings are the secrets in a text, and those that its continuation could complete.
type findings struct {
	spans []Span
	// Text from hold on may yet be masked, and text from keep on may be part of a secret.
	hold, keep int
}

func (s *Set) scanBytes(text []byte) *findings {
	found := &findings{hold: len(text), keep: len(text)}
	s.sample(text, found)
	for _, f := range s.short {
		for start, wanted := 0, []byte(f.text); ; start++ {
			skipped := bytes.Index(text[start:], wanted)
			if skipped < 0 {
				break
			}
			start += skipped
			found.compare(text, start, f)
		}
	}
	start := len(text)
	for range max(s.stride+gramBytes, minPartBytes) - 1 {
		if start = stepBack(text, start); start < 0 {
			break
		}
		for _, f := range s.byFirst[text[start]] {
			found.compare(text, start, f)
		}
	}
	return found
}

func (s *Set) sample(text []byte, found *findings) {
	for at := 0; at+gramBytes <= len(text); at += s.stride {
		gram, first := binary.LittleEndian.Uint32(text[at:]), at
		if mayHaveBreak(gram) {
			gram, first = gramAcrossBreaks(text, at)
		}
		if hash := s.hash(gram); s.filter[hash/64]&(1<<(hash%64)) == 0 || first < 0 {
			continue
		}
		places := s.places[gram]
		if places == nil {
			continue
		}
		// A run of one letter can fit many places, so each must be cheap to rule out.
		var before [maxStride]int
		before[0] = first
		for offset := 1; offset < s.stride; offset++ {
			before[offset] = stepBack(text, before[offset-1])
		}
		for _, p := range places {
			if start := before[p.offset]; start >= 0 && text[start] == p.first {
				found.compare(text, start, p.form)
			}
		}
	}
}

// mayHaveBreak tests four bytes at once for one from LF to CR, or one that differs from those in its lowest three bits.
func mayHaveBreak(gram uint32) bool {
	x := gram&0xf8f8f8f8 ^ 0x08080808
	return (x-0x01010101)&^x&0x80808080 != 0
}

// gramAcrossBreaks returns the four bytes from at on that are not line breaks,
// and the index of the first. That is -1 if no form can be there.
func gramAcrossBreaks(text []byte, at int) (gram uint32, first int) {
	for n, gap := 0, 0; at < len(text) && gap <= maxGap; at++ {
		if isBreak(text[at]) {
			gap++
			continue
		}
		if n == 0 {
			first = at
		}
		gram |= uint32(text[at]) << (8 * n)
		gap = 0
		n++
		if n == gramBytes {
			return gram, first
		}
	}
	return 0, -1
}

// stepBack returns the index of the last byte before at that is not a line break, or -1.
func stepBack(text []byte, at int) int {
	for before := at - 1; before >= max(0, at-1-maxGap); before-- {
		if !isBreak(text[before]) {
			return before
		}
	}
	return -1
}

// compare notes a form that starts at start, or that the text ends in the middle of.
func (found *findings) compare(text []byte, start int, f *form) {
	from, at := start, start
	for matched, gap := 0, 0; matched < len(f.text); at++ {
		switch {
		case at == len(text):
			found.keep = min(found.keep, start)
			if !f.guarded {
				found.hold = min(found.hold, from)
			}
			return
		case text[at] == f.text[matched]:
			matched++
			gap = 0
		case !isBreak(text[at]) || gap == maxGap || !f.mayBreakAfter(matched):
			return
		default:
			gap++
			if matched <= f.lead {
				from = at + 1
			}
		}
	}
	found.spans = append(found.spans, Span{from, at, f.name})
}
