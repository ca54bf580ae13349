package gitsafe

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// plainKeys has, by section, the settings of git that name neither a program nor a folder.
var plainKeys = map[string][]string{
	"core": {
		"repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "precomposeunicode",
		"symlinks", "autocrlf", "eol",
	},
	"extensions": {"objectformat", "refstorage"},
	"user":       {"name", "email"},
	"remote":     {"url", "fetch", "tagopt", "promisor", "partialclonefilter"},
	"branch":     {"remote", "merge"},
}

// A setting is one line of a config, with the header of its section.
type setting struct{ section, subsection, key, value string }

// PlainSettings returns the plain settings of a repository's config, and whether there were others. It writes
// each anew, in characters that have no meaning to git, so git cannot read into them what this parser did not.
func PlainSettings(config string) (plain string, dropped bool) {
	settings := parseConfig(config)
	// Git takes the name of a remote that has no address for a path, and runs the hooks of the repository there.
	remotes := map[string]bool{}
	for _, s := range settings {
		if s.section == "remote" && s.key == "url" && s.isPlain() {
			remotes[s.subsection] = true
		}
	}
	var text strings.Builder
	var lastHeader string
	for _, s := range settings {
		lacksRemote := s.section == "remote" && !remotes[s.subsection] || s.key == "remote" && !remotes[s.value]
		if !s.isPlain() || lacksRemote {
			dropped = true
			continue
		}
		if header := s.header(); header != lastHeader {
			text.WriteString(header)
			lastHeader = header
		}
		fmt.Fprintf(&text, "\t%s = %s\n", s.key, s.value)
	}
	return text.String(), dropped
}

// parseConfig knows only the form that git itself writes. Any other line becomes a setting that is not plain.
func parseConfig(config string) (settings []setting) {
	var current setting
	for line := range strings.Lines(config) {
		line = strings.TrimSpace(line)
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case line[0] == '[' && strings.HasSuffix(line, "]"):
			section, subsection, _ := strings.Cut(line[1:len(line)-1], " ")
			current = setting{section: strings.ToLower(section), subsection: strings.Trim(subsection, `"`)}
		default:
			key, value, _ := strings.Cut(line, "=")
			current.key, current.value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
			settings = append(settings, current)
		}
	}
	return settings
}

func (s setting) header() string {
	if s.subsection == "" {
		return "[" + s.section + "]\n"
	}
	return "[" + s.section + ` "` + s.subsection + "\"]\n"
}

func (s setting) isPlain() bool {
	hasSyntax := strings.ContainsFunc(s.subsection+s.value, func(r rune) bool {
		return !unicode.IsPrint(r) || strings.ContainsRune(`"\#;[]`, r)
	})
	if hasSyntax || s.value == "" || !slices.Contains(plainKeys[s.section], s.key) {
		return false
	}
	return s.key != "url" || isNetworkURL(s.value)
}

// isNetworkURL is false for a path, and for an address that has git run a helper of its choice.
func isNetworkURL(url string) bool {
	if strings.ContainsAny(url, " $`") || strings.Contains(url, "::") || strings.HasPrefix(url, "-") {
		return false
	}
	if scheme, _, found := strings.Cut(url, "://"); found {
		return slices.Contains([]string{"https", "http", "ssh", "git"}, scheme)
	}
	host, _, found := strings.Cut(url, ":") // as in git@host:path
	return found && host != "" && !strings.Contains(host, "/")
}
