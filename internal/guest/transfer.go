package guest

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// withoutSecrets returns the variables in which nothing would be masked.
func (s *secrets) withoutSecrets(env map[string]string) map[string]string {
	set := s.set.Load()
	plain := maps.Clone(env)
	maps.DeleteFunc(plain, func(_, value string) bool { return set.Mask(value) != value })
	return plain
}

// expandWords does for a transfer's arguments what scp and rsync expect of a shell: it expands ~ and wildcards.
func expandWords(words []guestapi.Word, home, cwd string) (argv []string) {
	for _, word := range words {
		if word.InHome {
			word.Text = home + word.Text
		}
		if word.InHome && word.Pattern != "" {
			word.Pattern = guestapi.QuoteWildcards(home) + word.Pattern
		}
		if matches := matchPaths(word.Pattern, cwd); len(matches) > 0 {
			argv = append(argv, matches...)
		} else {
			argv = append(argv, word.Text)
		}
	}
	return argv
}

// matchPaths returns the paths that match a pattern, spelt as the pattern is, since rsync gives
// a meaning to "/./" and to a final slash. As in a shell, only a dot matches a name's leading dot.
func matchPaths(pattern, cwd string) []string {
	if pattern == "" {
		return nil
	}
	matches := []string{""}
	for part := range strings.SplitAfterSeq(pattern, "/") {
		var longer []string
		for _, folder := range matches {
			for _, name := range matchNames(folder, part, cwd) {
				longer = append(longer, folder+name)
			}
		}
		matches = longer
	}
	for i, match := range matches {
		if strings.HasPrefix(match, "-") {
			matches[i] = "./" + match // or a file's name would be an option
		}
	}
	return matches
}

// matchNames returns the names in a folder that match one part of a pattern, each with the part's final slash, if any.
func matchNames(folder, part, cwd string) []string {
	pattern, wantsFolder := strings.CutSuffix(part, "/")
	if slices.Contains([]string{"", ".", ".."}, pattern) {
		return []string{part}
	}
	if !path.IsAbs(folder) {
		folder = cwd + "/" + folder
	}
	entries, _ := os.ReadDir(folder) // one that cannot be read has no matches
	var names []string
	for _, entry := range entries {
		name := entry.Name()
		matches, _ := path.Match(pattern, name) // nor has a malformed pattern
		switch {
		case !matches || name[0] == '.' && pattern[0] != '.':
		case !wantsFolder:
			names = append(names, name)
		case isFolder(folder + name):
			names = append(names, name+"/")
		}
	}
	return names
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}
