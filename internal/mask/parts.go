package mask

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/redact"
)

const (
	// maxDepth is how many structures deep a part is found. A URL in a JSON string is two.
	maxDepth = 3
	// maxShortParts bounds a value's parts that are too short to be sampled, since each takes a search of its own.
	maxShortParts = 4
)

// Parts returns the credentials within a value that is a URL, JSON, a connection string or a user:password pair.
// Those that their place or name marks as credentials come first.
func Parts(value []byte) (parts []string) {
	whole := string(bytes.TrimSpace(value))
	var found splitter
	found.split(whole, maxDepth)
	// Parts can overlap, so their sum needs a bound of its own.
	seen := map[string]bool{whole: true}
	short := 0
	room := 4 * len(whole)
	for _, part := range append(found.certain, found.likely...) {
		part = strings.TrimSpace(part)
		isShort := len(part) < minPartBytes
		if seen[part] || isCommonWord(part) || len(part) > room || isShort && short == maxShortParts {
			continue
		}
		if isShort {
			short++
		}
		seen[part] = true
		room -= len(part)
		parts = append(parts, part)
	}
	return parts
}

// A splitter collects parts.
type splitter struct{ certain, likely []string }

func (s *splitter) split(text string, depth int) {
	if depth == 0 || len(text) <= MinBytes {
		return
	}
	if strings.IndexByte(`{["`, text[0]) >= 0 && json.Valid([]byte(text)) {
		s.splitJSON(text, depth)
		return
	}
	for _, line := range linesOf([]byte(text)) {
		line = strings.TrimSpace(line)
		s.splitURLs(line)
		s.splitAssignments(line, depth)
		s.splitPair(line)
	}
}

// field takes a value with a name, in each of its spellings.
func (s *splitter) field(name string, spellings ...string) {
	switch value := spellings[0]; {
	case redact.IsSecretName(name),
		slices.Contains([]string{"key", "auth", "pin"}, redact.LastWord(name)) && !strings.Contains(value, "://"):
		s.certain = append(s.certain, spellings...)
	case !isPublicName(name) && !isOrdinary(value):
		s.likely = append(s.likely, spellings...)
	}
}

func (s *splitter) splitJSON(text string, depth int) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	// The elements of an array go by the array's name.
	var name string
	var outer []string
	for {
		start := decoder.InputOffset()
		token, err := decoder.Token()
		if err != nil {
			return
		}
		switch token := token.(type) {
		case json.Delim:
			if token == '{' || token == '[' {
				outer = append(outer, name)
			} else {
				name, outer = outer[len(outer)-1], outer[:len(outer)-1]
			}
		case json.Number:
			if redact.IsSecretName(name) {
				s.field(name, token.String())
			}
		case string:
			end := decoder.InputOffset()
			if strings.HasPrefix(strings.TrimLeft(text[end:], " \t\r\n"), ":") {
				name = token
				continue
			}
			_, escaped, _ := strings.Cut(text[start:end-1], `"`)
			s.field(name, token, escaped)
			s.split(strings.TrimSpace(token), depth-1)
		}
	}
}

func (s *splitter) splitURLs(line string) {
	pieces := strings.Split(line, "://")
	for i, rest := range pieces[1:] {
		login := redact.UserInfo(rest)
		rest = rest[len(login):]
		if end := strings.IndexAny(rest, " \t\"'"); end >= 0 {
			rest = rest[:end]
		}
		place, query, _ := strings.Cut(strings.Replace(rest, "#", "?", 1), "?")
		user, password, _ := strings.Cut(login, ":")
		if redact.LooksLikeToken(user) {
			s.certain = append(s.certain, decodings(user)...)
		}
		// A word that is also the user's name or the scheme is no secret, and is all over the output.
		if password != user && !strings.HasSuffix(pieces[i], password) || !isWords(password) {
			s.certain = append(s.certain, decodings(password)...)
		}
		for _, parameter := range strings.FieldsFunc(query, func(r rune) bool { return r == '&' || r == '?' }) {
			name, value, _ := strings.Cut(parameter, "=")
			s.field(name, decodings(value)...)
		}
		// A webhook has its token in the path, where other schemes have a database's name.
		if strings.HasSuffix(pieces[i], "https") || strings.HasSuffix(pieces[i], "http") {
			for _, segment := range strings.Split(place, "/")[1:] {
				if redact.LooksLikeToken(segment) && !isOrdinary(segment) {
					s.likely = append(s.likely, segment)
				}
			}
		}
	}
}

// decodings returns a piece of a URL decoded, in both ways, and as it stands.
func decodings(piece string) []string {
	inPath, err := url.PathUnescape(piece)
	if err != nil {
		return []string{piece}
	}
	inQuery, _ := url.QueryUnescape(piece)
	return []string{inPath, inQuery, piece}
}

// splitAssignments reads name=value pairs as libpq, ODBC, .NET, a form and an INI file have them.
func (s *splitter) splitAssignments(line string, depth int) {
	for {
		before, rest, found := strings.Cut(line, "=")
		if !found {
			return
		}
		before = strings.TrimRight(before, " \t")
		start := len(before)
		for start > 0 && redact.InName(before[start-1]) {
			start--
		}
		var spellings []string
		spellings, line = cutValue(strings.TrimLeft(rest, " \t"))
		if start < len(before) {
			s.field(before[start:], spellings...)
			s.split(spellings[0], depth-1)
		}
	}
}

// cutValue returns the spellings of the value that a text starts with, and what follows it.
func cutValue(text string) (spellings []string, rest string) {
	if text != "" && strings.IndexByte(`'"{`, text[0]) >= 0 {
		closing := strings.Replace(text[:1], "{", "}", 1)
		unescape := strings.NewReplacer(closing+closing, closing, `\`+closing, closing, `\\`, `\`).Replace
		for at := 1; at < len(text); at++ {
			if text[at] == '\\' || strings.HasPrefix(text[at:], closing+closing) {
				at++
			} else if text[at] == closing[0] {
				return []string{unescape(text[1:at]), text[1:at]}, text[at+1:]
			}
		}
		return []string{text}, ""
	}
	// A password may hold any separator, so one counts only where another name follows it.
	for at := range len(text) {
		if strings.IndexByte(";&, \t", text[at]) >= 0 && startsAssignment(text[at+1:], text[at] == ';') {
			return []string{strings.TrimRight(text[:at], ";, \t")}, text[at+1:]
		}
	}
	return []string{strings.TrimRight(text, ";")}, ""
}

func startsAssignment(text string, nameMayHaveSpaces bool) bool {
	const maxNameBytes = 64
	end := 0
	for end < min(len(text), maxNameBytes) && (redact.InName(text[end]) || nameMayHaveSpaces && text[end] == ' ') {
		end++
	}
	return end > 0 && strings.HasPrefix(strings.TrimPrefix(text[end:], " "), "=")
}

// passwordBeforeHost reads user:password@host and user/password@host, as MySQL's driver for Go and Oracle have them.
// It uses no regexp, since that package would add to the start-up of every guest.
func passwordBeforeHost(line string) (password string, found bool) {
	const userBytes = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
	userEnd, at := strings.IndexAny(line, ":/"), strings.LastIndexByte(line, '@')
	if userEnd <= 0 || at <= userEnd+1 || at == len(line)-1 {
		return "", false
	}
	user, password := line[:userEnd], line[userEnd+1:at]
	if strings.Trim(user, userBytes) != "" || password[0] == '/' || strings.ContainsAny(line, " \t\n\f\r") {
		return "", false
	}
	return password, true
}

// splitPair reads user:password, a line of .pgpass, a header or a line of YAML, and "Bearer token".
func (s *splitter) splitPair(line string) {
	first, second, found := strings.Cut(line, " ")
	if name, isLabel := strings.CutSuffix(first, ":"); found && isLabel {
		s.field(name, strings.Trim(second, ` '"`))
		first, second, found = strings.Cut(second, " ")
	}
	if found && slices.Contains([]string{"bearer", "basic", "token"}, strings.ToLower(first)) {
		s.certain = append(s.certain, second)
	}
	if password, found := passwordBeforeHost(line); found {
		s.certain = append(s.certain, password)
	}
	user, password, found := strings.Cut(line, ":")
	if !found || strings.ContainsAny(user, " =") || strings.HasPrefix(password, " ") ||
		strings.Contains(line, "://") || isDate(line) {
		return
	}
	if fields := strings.SplitN(line, ":", 5); len(fields) == 5 && strings.Trim(fields[1], "0123456789*") == "" {
		user, password = fields[3], fields[4]
	}
	if redact.LooksLikeToken(user) && !isOrdinary(user) {
		s.certain = append(s.certain, user)
	}
	if password != user {
		s.certain = append(s.certain, password)
	}
}
