package oauth

import (
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"sync"
)

const maxURLBytes = 512

var plainHost = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([A-Za-z0-9_-][A-Za-z0-9._-]*|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?$`)
})

// parsePlainURL takes only a URL whose host a browser, Go and a person all read alike.
func parsePlainURL(text string) (*url.URL, bool) {
	isOdd := func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' || r == '#' }
	if len(text) > maxURLBytes || strings.ContainsFunc(text, isOdd) {
		return nil, false
	}
	u, err := url.Parse(text)
	return u, err == nil && u.User == nil && plainHost().MatchString(u.Host)
}

// parseRedirect takes a URL to which a code may be sent: one with TLS, or one on the browser's own machine.
func parseRedirect(text string) (*url.URL, bool) {
	u, isPlain := parsePlainURL(text)
	return u, isPlain && (u.Scheme == "https" || u.Scheme == "http" && IsLoopback(u.Hostname()))
}

// IsLoopback reports whether a host name is that of the caller's own machine.
func IsLoopback(name string) bool {
	address, _ := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || address.IsLoopback()
}

// redirectMatches compares exactly, but for the port on loopback, where a program takes any that is free.
func redirectMatches(registered, given string) bool {
	withoutLoopbackPort := func(text string) string {
		u, usable := parseRedirect(text)
		if !usable || u.Scheme != "http" || u.Port() == "" {
			return text
		}
		return strings.Replace(text, u.Host, strings.TrimSuffix(u.Host, ":"+u.Port()), 1)
	}
	_, usable := parseRedirect(given)
	return usable && withoutLoopbackPort(registered) == withoutLoopbackPort(given)
}
