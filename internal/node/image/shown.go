package image

import "slices"

// NeedsWritableSystem reports whether a folder of a scratch area, if it has files, has changes
// to the host image that [Image.ReadOnly] does not show.
func NeedsWritableSystem(folder string) bool {
	isItsTree := func(at string) bool { return folder == scratchTree(at).Scratch }
	fixed := slices.Concat(systemFolders, builtFolders, []string{packageDatabase})
	return folder == RootTree+"/etc" || slices.ContainsFunc(fixed, isItsTree)
}
