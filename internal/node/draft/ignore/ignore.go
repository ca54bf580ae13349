// Package ignore matches paths against patterns in the format of .gitignore.
//
// Git could do this, but it must not run in a folder that a sandbox has written to.
package ignore

import (
	"path"
	"slices"
	"strings"
)

// Rules are the patterns that hold in one folder. They are never changed, and nil matches nothing.
type Rules struct {
	outer    *Rules
	patterns []pattern
	// A path loses the prefix below and gains the prefix above, and is then relative to the patterns' folder.
	below, above string
}

// With returns the rules and, ahead of them, those of a file in a folder. The top folder is ".".
func (r *Rules) With(folder, text string) *Rules { return r.WithOuter(folder, "", text) }

// WithOuter is [Rules.With] for a file further up, from whose folder the path way leads down to this one.
func (r *Rules) WithOuter(folder, way, text string) *Rules {
	more := &Rules{outer: r, below: asPrefix(folder), above: asPrefix(way)}
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		if p, ok := parse(line); ok {
			more.patterns = append(more.patterns, p)
		}
	}
	if more.patterns == nil {
		return r
	}
	return more
}

func asPrefix(folder string) string {
	if folder == "." || folder == "" {
		return ""
	}
	return folder + "/"
}

// Match reports whether the last pattern that matches a path is not negated. It does not look at the folders above.
func (r *Rules) Match(name string, isFolder bool) bool {
	base := name[strings.LastIndexByte(name, '/')+1:]
	for ; r != nil; r = r.outer {
		var parts []string
		for _, p := range slices.Backward(r.patterns) {
			if p.anchored && parts == nil {
				parts = strings.Split(r.above+strings.TrimPrefix(name, r.below), "/")
			}
			if (isFolder || !p.foldersOnly) && p.matches(base, parts) {
				return !p.negated
			}
		}
	}
	return false
}

// Covers reports whether the rules match a path or a folder above it.
func (r *Rules) Covers(name string, isFolder bool) bool {
	for ; r != nil && name != "."; name, isFolder = path.Dir(name), true {
		if r.Match(name, isFolder) {
			return true
		}
	}
	return false
}

type pattern struct {
	globs []glob // one for each part of the path
	// An anchored pattern is matched against the whole path, and any other against its last part.
	anchored, negated, foldersOnly bool
}

func parse(line string) (p pattern, ok bool) {
	line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && trimmed != line {
		trimmed += " "
	}
	if strings.HasPrefix(trimmed, "#") {
		return p, false
	}
	trimmed, p.negated = strings.CutPrefix(trimmed, "!")
	trimmed, p.foldersOnly = strings.CutSuffix(trimmed, "/")
	p.anchored = strings.Contains(trimmed, "/")
	for part := range strings.SplitSeq(strings.TrimPrefix(trimmed, "/"), "/") {
		p.globs = append(p.globs, newGlob(part))
	}
	return p, trimmed != ""
}

func (p pattern) matches(base string, parts []string) bool {
	if !p.anchored {
		return p.globs[0].matches(base)
	}
	// As with * in a name, only the last ** needs a second try. So no pattern takes exponential time.
	retryGlob, retryPart := -1, 0
	for g, n := 0, 0; g < len(p.globs) || n < len(parts); {
		switch {
		case g < len(p.globs) && p.globs[g].anyFolders && g == len(p.globs)-1:
			return n < len(parts)
		case g < len(p.globs) && p.globs[g].anyFolders:
			g++
			retryGlob, retryPart = g, n
		case g < len(p.globs) && n < len(parts) && p.globs[g].matches(parts[n]):
			g++
			n++
		case retryGlob >= 0 && retryPart < len(parts):
			retryPart++
			g, n = retryGlob, retryPart
		default:
			return false
		}
	}
	return true
}

// A glob matches one name. Its plain start and end rule out most names quickly.
type glob struct {
	text, start, end  string
	plain, anyFolders bool
}

// dialect turns git's syntax into that of [path.Match].
var dialect = strings.NewReplacer(`\\`, `\\`, `\[`, `\[`, "[!", "[^", "-]", `\-]`, "[-", `[\-`,
	"[:digit:]", "0-9", "[:alpha:]", "a-zA-Z", "[:alnum:]", "a-zA-Z0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z",
	"[:xdigit:]", "0-9a-fA-F", "[:space:]", " \t\r\n")

func newGlob(text string) glob {
	const special = `*?[]\`
	first := strings.IndexAny(text, special)
	if first < 0 {
		return glob{text: text, plain: true}
	}
	return glob{
		text:       dialect.Replace(text),
		start:      text[:first],
		end:        text[strings.LastIndexAny(text, special)+1:],
		anyFolders: len(text) > 1 && strings.Trim(text, "*") == "",
	}
}

func (g glob) matches(name string) bool {
	if g.plain {
		return name == g.text
	}
	if !strings.HasPrefix(name, g.start) || !strings.HasSuffix(name, g.end) {
		return false
	}
	matched, _ := path.Match(g.text, name) // a malformed pattern matches nothing, as in git
	return matched
}
