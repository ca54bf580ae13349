package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// minPartBytes is the length of the shortest line of a value that is masked, and of the shortest form
	// that may be wrapped.
	minPartBytes = 8
	// maxGap is the most line-break bytes in a row that a wrapped form can span.
	maxGap = 8
	// leadBytes of a wrapped form may show if a line ends right after them. Nearly
	// every line ends in the first character of some encoding, and would be held back.
	leadBytes = 3
	// These bound the parts of one value that get their encodings. The others are masked only as they stand.
	maxEncodedParts = 16
	maxEncodedBytes = 16 << 10
)

// A form is one way in which a secret can appear. Its text has no line breaks.
type form struct {
	name, text string
	// wraps lets line breaks fall within it: after each offset in lineEnds, or anywhere if that is nil.
	wraps    bool
	lineEnds []int
	// lead is how much of it stays unmasked before a line break.
	lead    int
	guarded bool
}

func (f *form) mayBreakAfter(offset int) bool {
	_, isLineEnd := slices.BinarySearch(f.lineEnds, offset)
	return f.wraps && (f.lineEnds == nil || isLineEnd)
}

func isBreak(b byte) bool { return b == '\n' || b == '\r' }

// Maskable reports whether a value is long enough to be masked.
func Maskable(value []byte) bool {
	return len(strings.Join(linesOf(bytes.TrimSpace(value)), "")) >= MinBytes
}

func linesOf(value []byte) []string {
	return strings.FieldsFunc(string(value), func(r rune) bool { return r == '\n' || r == '\r' })
}

// formsOf returns the forms of a secret and of its parts.
func formsOf(secret Secret) []form {
	forms := formsOfWhole(secret)
	encodable := maxEncodedBytes
	for i, part := range Parts(secret.Value) {
		if i < maxEncodedParts && len(part) <= encodable {
			encodable -= len(part)
			forms = append(forms, formsOfWhole(Secret{Name: secret.Name, Value: []byte(part)})...)
			continue
		}
		for _, line := range maskedLines([]byte(part)) {
			forms = append(forms, form{name: secret.Name, text: line})
		}
	}
	return forms
}

// maskedLines returns those lines of a value that are masked on their own.
func maskedLines(value []byte) (lines []string) {
	for _, line := range linesOf(value) {
		if line = strings.TrimSpace(line); len(line) >= minPartBytes && !isArmour(line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func formsOfWhole(secret Secret) []form {
	// White space around a value is no secret, and programs often drop it.
	value := bytes.TrimSpace(secret.Value)
	lines := linesOf(value)
	whole := form{name: secret.Name, text: strings.Join(lines, ""), wraps: len(lines) > 1}
	if len(whole.text) < MinBytes {
		return nil
	}
	end := 0
	for _, line := range lines {
		end += len(line)
		whole.lineEnds = append(whole.lineEnds, end)
	}
	forms := []form{whole}
	seen := map[string]bool{whole.text: true}
	add := func(text string, wraps bool) {
		if len(text) >= MinBytes && !seen[text] && !strings.ContainsAny(text, "\r\n") {
			seen[text] = true
			forms = append(forms, form{
				name:  secret.Name,
				text:  text,
				wraps: wraps && len(text) >= minPartBytes,
				lead:  leadBytes,
			})
		}
	}
	for _, line := range maskedLines(value) {
		add(line, false)
	}
	for _, text := range escapedForms(value) {
		add(text, false)
	}
	inHex := []string{hex.EncodeToString(value), fmt.Sprintf("%X", value), fmt.Sprintf("% x", value)}
	for _, text := range append(inHex, base64Forms(value, secret.Value)...) {
		add(text, true)
	}
	return forms
}

// isArmour reports whether a line is only a title between dashes, which is the same in every key.
func isArmour(line string) bool {
	rest, opens := strings.CutPrefix(line, "-----")
	return opens && strings.HasSuffix(rest, "-----") && !strings.Contains(strings.TrimRight(rest, "-"), "-")
}

func base64Forms(value, untrimmed []byte) (forms []string) {
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		// Within other data: the characters that depend on the value alone, at each alignment.
		for before := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, before), value...))
			forms = append(forms, encoded[(before*8+5)/6:(before+len(value))*8/6])
		}
		// On its own, or from echo.
		for _, alone := range [][]byte{value, untrimmed, []byte(string(untrimmed) + "\n")} {
			forms = append(forms, encoding.EncodeToString(alone))
		}
	}
	return forms
}

// escapedForms has a form for each common encoder, since no two agree on what to escape.
func escapedForms(value []byte) (forms []string) {
	for _, url := range []struct{ keeps, space, format string }{
		{"-_.~", "%20", "%%%02X"},                 // RFC 3986
		{"-_.~", "%20", "%%%02x"},                 // curl, .NET
		{"-_.~", "+", "%%%02X"},                   // Go's and Python's queries
		{"-_.~/", "%20", "%%%02X"},                // Python's quote
		{"-_.~$&+=:@", "%20", "%%%02X"},           // Go's paths
		{"-_.*", "+", "%%%02X"},                   // HTML forms, Java
		{"-_.~!*'()", "%20", "%%%02X"},            // encodeURIComponent
		{"-_.~!*'();/?:@&=+$,#", "%20", "%%%02X"}, // encodeURI
	} {
		forms = append(forms, percentEncode(value, url.keeps, url.space, url.format))
	}
	// Within single quotes, as from set -x and from quoting libraries.
	forms = append(forms,
		strings.ReplaceAll(string(value), `'`, `'\''`),
		strings.ReplaceAll(string(value), `'`, `'"'"'`))
	forms = append(forms, strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`).Replace(string(value))) // Python's repr
	for _, quotes := range [][2]string{
		{`"`, `'`},           // pandas
		{"&quot;", "&#x27;"}, // Python's html
		{"&quot;", "&#39;"},  // lodash
		{"&#34;", "&#39;"},   // Go, Jinja
	} {
		inHTML := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, quotes[0], `'`, quotes[1])
		forms = append(forms, inHTML.Replace(string(value)))
	}
	if !utf8.Valid(value) {
		return forms
	}
	return append(forms,
		jsonEscape(value, func(rune) bool { return false }),                                        // JavaScript, jq
		jsonEscape(value, func(r rune) bool { return r >= 0x7f }),                                  // Python
		jsonEscape(value, func(r rune) bool { return r > 0x7f || r == '/' }),                       // PHP
		jsonEscape(value, func(r rune) bool { return strings.ContainsRune("<>&\u2028\u2029", r) })) // Go
}

func percentEncode(value []byte, keeps, space, format string) string {
	var encoded []byte
	for _, b := range value {
		switch {
		case 'a' <= b|0x20 && b|0x20 <= 'z' || '0' <= b && b <= '9' || strings.IndexByte(keeps, b) >= 0:
			encoded = append(encoded, b)
		case b == ' ':
			encoded = append(encoded, space...)
		default:
			encoded = fmt.Appendf(encoded, format, b)
		}
	}
	return string(encoded)
}

// jsonEscape escapes what JSON requires, and what also selects.
func jsonEscape(value []byte, also func(rune) bool) string {
	const special, letters = "\"\\/\b\f\n\r\t", `"\/bfnrt`
	var escaped []byte
	for _, r := range string(value) {
		switch short := strings.IndexRune(special, r); {
		case r >= ' ' && r != '"' && r != '\\' && !also(r):
			escaped = utf8.AppendRune(escaped, r)
		case short >= 0:
			escaped = append(escaped, '\\', letters[short])
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				escaped = fmt.Appendf(escaped, `\u%04x`, unit)
			}
		}
	}
	return string(escaped)
}
