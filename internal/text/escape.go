package text

import "bytes"

// Esc starts a terminal's escape.
const Esc = '\x1b'

// Escape returns the length of the escape that data starts with: a control sequence, a string such as a window's
// title, or a short one. If it is unfinished, it runs to the end of data, and later bytes may belong to it.
func Escape[T string | []byte](data T) (length int, unfinished bool) {
	at := 1
	skip := func(low, high byte) {
		for at < len(data) && data[at] >= low && data[at] <= high {
			at++
		}
	}
	switch {
	case len(data) == 1:
	case data[1] == ']' || data[1] == 'P' || data[1] == '_':
		return stringEscape(data)
	case data[1] == '[':
		at++
		skip('0', '?')
	}
	skip(' ', '/')
	if at < len(data) && data[at] >= '0' && data[at] <= '~' {
		return at + 1, false
	}
	return at, at == len(data)
}

// stringEscape takes a string that does not end on its line for text, apart from its opening.
func stringEscape[T string | []byte](data T) (length int, unfinished bool) {
	const opening = 2
	for at := opening; at < len(data); at++ {
		switch {
		case data[at] == '\a':
			return at + 1, false
		case data[at] == Esc && at+1 == len(data):
		case data[at] == Esc && data[at+1] == '\\':
			return at + 2, false
		case data[at] == Esc || data[at] == '\n':
			return opening, false
		}
	}
	return len(data), true
}

// BetweenEscapes calls visit with the bounds of each stretch of data that is outside escapes.
// It returns the length of data without the unfinished escape, if any, at its end.
func BetweenEscapes(data []byte, visit func(from, to int)) int {
	for from := 0; from < len(data); {
		plain := bytes.IndexByte(data[from:], Esc)
		if plain < 0 {
			visit(from, len(data))
			break
		} else if plain > 0 {
			visit(from, from+plain)
		}
		length, unfinished := Escape(data[from+plain:])
		if unfinished {
			return from + plain
		}
		from += plain + length
	}
	return len(data)
}
