package guestapi

import "strings"

// A Session ties a command to an SSH client. The server follows its start with [Request.Pipes] and then
// [Request.Tether]. Until then the command is held back and does not end, so the client misses none of its output.
type Session struct {
	// Transfer, if set, is run in place of the script, with no shell and with no secret in its environment.
	// Its stdout is neither masked nor logged.
	Transfer []Word `json:"transfer,omitempty"`
}

// A Word is one argument of a transfer, without its quotes.
type Word struct {
	Text string `json:"text"`
	// Pattern is set if the word has wildcards. The paths that match it, if any do, take the place of Text.
	Pattern string `json:"pattern,omitempty"`
	// InHome puts the user's home folder before Text and Pattern.
	InHome bool `json:"in_home,omitempty"`
}

// IsTransfer reports whether the command's stdout bypasses masking and the log.
func (s *Start) IsTransfer() bool { return s.Session != nil && len(s.Session.Transfer) > 0 }

// QuoteWildcards returns the [Word.Pattern] that matches only the given text.
func QuoteWildcards(text string) string {
	var pattern strings.Builder
	for _, next := range []byte(text) {
		if strings.IndexByte(`\*?[`, next) >= 0 {
			pattern.WriteByte('\\')
		}
		pattern.WriteByte(next)
	}
	return pattern.String()
}
