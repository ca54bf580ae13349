package copyout

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/gitsafe"
)

// settingsThatNameFiles matches the keys whose value is a file that git runs or reads settings from, or a folder of such.
const settingsThatNameFiles = `^(core\.hookspath|core\.fsmonitor|include\.path|includeif\..*\.path)$`

// noteNamedFiles remembers the files that a checkout's settings name, whether or not they exist.
// It asks the user's git, which knows all the places of settings, and runs nothing in order to list them.
func (g *gitGuard) noteNamedFiles(checkout string) {
	// Safety is waived since the checkout's owner may run git there, even if this user would be refused.
	list := exec.CommandContext(context.Background(), "git", "-c", "safe.directory=*", "-C", checkout,
		"config", "--null", "--show-origin", "--type=path", "--get-regexp", settingsThatNameFiles)
	output, _ := list.Output() // it fails if there is none, and without git nothing runs them
	for fields := strings.Split(string(output), "\x00"); len(fields) >= 2; fields = fields[2:] {
		key, name, _ := strings.Cut(fields[1], "\n")
		if name == "" {
			continue
		}
		// An included file is relative to the one that includes it.
		if origin := strings.TrimPrefix(fields[0], "file:"); strings.HasPrefix(key, "include") && !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(origin), name)
		}
		if !filepath.IsAbs(name) {
			name = filepath.Join(checkout, name)
		}
		g.named = append(g.named, gitsafe.Fold(resolveExisting(name)))
	}
}

// resolveExisting is [realPath] for a name whose last parts need not exist.
func resolveExisting(name string) string {
	if resolved, err := realPath(name); err == nil || name == filepath.Dir(name) {
		return resolved
	}
	return filepath.Join(resolveExisting(filepath.Dir(name)), filepath.Base(name))
}

// isNamed reports whether a file or link would be, lie in or lead to something that git's settings name.
func (c *copier) isNamed(name string) bool {
	name = gitsafe.Fold(filepath.Join(c.realRoot, name))
	return slices.ContainsFunc(c.git.named, func(named string) bool { return isWithin(name, named) || isWithin(named, name) })
}
