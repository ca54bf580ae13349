package mask

import (
	"encoding/binary"
	"strings"
)

// TriggerBytes is how much of a form's start [Set.Unfinished] compares.
const TriggerBytes = 8

// Unfinished returns the index from which the end of a text may yet become a guarded secret, or the text's length.
//
// It is for a reader who may be guessing, and who would learn a secret byte by byte if each right byte
// were held back and a wrong one let through. So it compares only the first [TriggerBytes] of a form,
// and then takes any word for that form until it has the form's length.
func (s *Set) Unfinished(text []byte) int {
	if len(s.byTrigger) == 0 {
		return len(text)
	}
	for start := max(0, len(text)-s.Reach()); start+TriggerBytes <= len(text); start++ {
		for _, f := range s.byTrigger[triggerOf(text[start:])] {
			if f.mayContinue(text[start:]) {
				return start
			}
		}
	}
	return len(text)
}

// triggerOf returns the first bytes of a text that are not line breaks, as one number.
func triggerOf(text []byte) uint64 {
	var trigger [TriggerBytes]byte
	n := 0
	for _, b := range text[:min(len(text), TriggerBytes*(1+maxGap))] {
		if isBreak(b) {
			continue
		}
		trigger[n] = b
		n++
		if n == TriggerBytes {
			break
		}
	}
	return binary.LittleEndian.Uint64(trigger[:])
}

// mayContinue reports whether a text that has the form's trigger is shorter than the form, and is one word.
func (f *form) mayContinue(text []byte) bool {
	length, gap := 0, 0
	for _, b := range text {
		switch {
		case isBreak(b) && f.wraps && length > 0 && gap < maxGap:
			gap++
			continue
		case length == len(f.text), !inWord(b) && strings.IndexByte(f.text, b) < 0:
			return false
		}
		length++
		gap = 0
	}
	return length >= TriggerBytes && length < len(f.text)
}

func inWord(b byte) bool {
	letter := b | 0x20
	return letter >= 'a' && letter <= 'z' || b >= '0' && b <= '9' || strings.IndexByte(`-_.~+/=%\`, b) >= 0
}
