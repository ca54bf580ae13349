package outlog

import (
	"bytes"
	"unicode/utf8"

	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/text"
)

// A Filter readies one stream for a log. It masks secrets, and holds an unfinished
// character so that the other stream cannot split it. The zero Filter is ready for use.
type Filter struct {
	masked  mask.Stream
	partial []byte
}

// MaskStarts has the filter hide shortened secrets too.
func (f *Filter) MaskStarts() { f.masked.MasksStarts = true }

// Pass returns what data releases.
func (f *Filter) Pass(secrets *mask.Set, data []byte) []byte {
	data = f.masked.Write(secrets, data)
	if len(f.partial) > 0 {
		data = append(f.partial, data...)
	}
	whole := text.Whole(data)
	if whole < len(data) && !utf8.Valid(data[:whole]) {
		whole = len(data) // not text, so nothing to keep together
	}
	f.partial = bytes.Clone(data[whole:])
	return data[:whole]
}

// Flush returns what is held.
func (f *Filter) Flush(secrets *mask.Set) []byte {
	held := f.partial
	f.partial = nil
	return append(held, f.masked.Flush(secrets)...)
}

// Held returns how many bytes are held.
func (f *Filter) Held() int { return len(f.partial) + f.masked.Held() }
