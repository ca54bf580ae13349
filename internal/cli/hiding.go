package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/sublet-sh/sublet/api"
)

// A value of --hide or --show is a pattern, relative to the folder. But a shell completes paths, which are relative to
// the current folder or absolute, and as a pattern such a one would hide nothing. So it counts as both.

// hidingIn adds a pattern for each value that is the path of a file in a folder.
func hidingIn(folder string, given api.Hiding) api.Hiding {
	return api.Hiding{Hide: withPathsIn(folder, given.Hide), Show: withPathsIn(folder, given.Show)}
}

var wildcards = regexp.MustCompile(`[*?[\\]`)

func withPathsIn(folder string, patterns []string) []string {
	all := slices.Clone(patterns)
	folder, _ = filepath.EvalSymlinks(folder) // the server refuses one that is not there
	for _, pattern := range patterns {
		inside, err := filepath.Rel(folder, existingPath(pattern))
		exact := wildcards.ReplaceAllString(inside, `\$0`)
		if err == nil && filepath.IsLocal(inside) && inside != "." && exact != filepath.Clean(pattern) {
			all = append(all, "/"+exact)
		}
	}
	return all
}

// withAbsolutePaths adds a value that holds in any folder for each one that is a relative path.
func withAbsolutePaths(patterns []string) []string {
	all := slices.Clone(patterns)
	for _, pattern := range patterns {
		if path := existingPath(pattern); path != "" && !filepath.IsAbs(pattern) {
			all = append(all, path)
		}
	}
	return all
}

// existingPath returns the real path of a file, which may itself be a link, or "" if there is none.
func existingPath(name string) string {
	absolute, _ := filepath.Abs(name) // without it, there is no such file
	parent, err := filepath.EvalSymlinks(filepath.Dir(absolute))
	if _, absent := os.Lstat(absolute); err != nil || absent != nil {
		return ""
	}
	return filepath.Join(parent, filepath.Base(absolute))
}

func warnHidden(paths []string) {
	if len(paths) > 0 {
		warn("hidden from the sandbox: %s; --show PATTERN lets a file in", someOf(paths))
	}
}
