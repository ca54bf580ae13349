// Package gitsafe tells which files from a sandbox git would act on, and which of a repository's settings are harmless.
package gitsafe

import (
	"strings"
	"unicode"
)

// Fold returns a name as the file systems of macOS and Windows compare it: without case, invisible
// characters, or dots and spaces at its end.
func Fold(name string) string {
	visible := strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
	return strings.TrimRight(visible, ". ")
}

// IsGitName reports whether some file system takes a name for .git. That includes the short name that Windows gives it.
func IsGitName(name string) bool {
	folded := Fold(name)
	return folded == ".git" || folded == "git~1"
}

// LooksLikeRepository is git's own test of a folder, which may have any name.
func LooksLikeRepository(has func(name string) bool) bool {
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}
