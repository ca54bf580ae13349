package redact

import "strings"

// UserInfo returns the "user:password" or "user" that the rest of a URL after its "://" starts with, if any.
// Unlike net/url it takes a password whose "@", "/", "?" or "#" is not escaped, as many programs do.
func UserInfo(rest string) string {
	end, authorityEnd := 0, -1
	for ; end < len(rest) && rest[end] > ' ' && !strings.HasPrefix(rest[end:], "://"); end++ {
		switch {
		case strings.HasPrefix(rest[end:], maskPrefix): // which has a slash of its own
			end += max(0, strings.IndexByte(rest[end:min(len(rest), end+maxMaskBytes)], ']'))
		case authorityEnd < 0 && strings.IndexByte("/?#", rest[end]) >= 0:
			authorityEnd = end
		case strings.HasPrefix(rest[end:], `",`): // the end of a JSON string
			rest = rest[:end]
			end--
		}
	}
	if authorityEnd < 0 {
		authorityEnd = end
	}
	if at := strings.LastIndexByte(rest[:authorityEnd], '@'); at >= 0 {
		return rest[:at]
	}
	// In host:8080/@scope and [::1]/@scope, the "@" belongs to the path.
	_, port, hasColon := strings.Cut(rest[:authorityEnd], ":")
	isPort := port != "" && strings.Trim(port, "0123456789") == "" || strings.HasPrefix(port, "$")
	if !hasColon || isPort || rest[0] == '[' {
		return ""
	}
	return rest[:max(0, strings.LastIndexByte(rest[:end], '@'))]
}
