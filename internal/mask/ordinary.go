package mask

import (
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/redact"
)

// These tell a value's credentials from the rest of it, whose marks would be all over the output.

const (
	lowerLetters = "abcdefghijklmnopqrstuvwxyz"
	digits       = "0123456789"
)

// isCommonWord reports whether a part is too common to mask, even as a password.
func isCommonWord(part string) bool {
	const minWordBytes = 6
	lower := strings.ToLower(part)
	return len(part) < MinBytes || len(part) < minWordBytes && (isWords(part) || strings.Trim(part, digits) == "") ||
		slices.Contains([]string{
			"password", "secret", "postgres", "postgresql", "mongodb", "default", "example", "changeme", "localhost",
			"bearer", "required", "enabled", "disabled", "x-oauth-basic",
		}, lower)
}

// isPublicName reports whether a field's name says that it is no credential.
func isPublicName(name string) bool {
	lower := strings.ToLower(name)
	return strings.HasSuffix(lower, "project_id") || strings.HasSuffix(lower, "projectid") ||
		slices.Contains([]string{
			"host", "hostname", "server", "source", "domain", "endpoint", "region", "port", "user", "username", "email",
			"db", "dbname", "database", "catalog", "schema", "bucket", "project", "name", "type", "version", "driver",
			"mode", "sslmode", "charset", "encoding", "timezone", "mechanism", "set", "options",
		}, redact.LastWord(name))
}

// isOrdinary reports whether a value whose name says nothing is short, a few words, a date, a host, a path or a URL.
func isOrdinary(value string) bool {
	const maxWordsBytes = 20
	return len(value) < minPartBytes || len(value) < maxWordsBytes && isWords(value) ||
		isDate(value) || isHost(value) ||
		strings.Contains(value, "://") || value[0] == '/' && value == strings.ToLower(value)
}

// isWords reports whether a text has only words, each in lower case, in upper case or capitalised.
func isWords(text string) bool {
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" -_./,", r) }) {
		lower := strings.ToLower(word)
		if strings.Trim(lower, lowerLetters) != "" || word != strings.ToUpper(word) && word[1:] != lower[1:] {
			return false
		}
	}
	return true
}

func isDate(text string) bool {
	return len(text) >= len("2006-01-02") && text[4] == '-' && text[7] == '-' &&
		strings.Trim(text, digits+"-+:.TZ ") == ""
}

// isHost reports whether a text is an IPv4 address, a host's name or a mail address, with or without a port.
func isHost(text string) bool {
	const maxTopLevelBytes = 8
	name, port, _ := strings.Cut(text, ":")
	dot := strings.LastIndexByte(name, '.')
	if dot < 0 || strings.Trim(port, digits) != "" || strings.Trim(name, lowerLetters+digits+"-_.@") != "" {
		return false
	}
	topLevel := name[dot+1:]
	return strings.Trim(name, digits+".") == "" ||
		len(topLevel) <= maxTopLevelBytes && strings.Trim(topLevel, lowerLetters) == ""
}
