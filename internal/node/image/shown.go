package image

import "slices"

// IsUserTree reports whether every sandbox, on any server, mounts the tree of this name from its scratch area.
func IsUserTree(scratch string) bool { return hasTree(userTrees(), scratch) }

// IsReadOnlyHostTree reports whether a sandbox on the host image does so where system folders cannot be changed.
func IsReadOnlyHostTree(scratch string) bool {
	return hasTree((&Image{Trees: userTrees()}).ReadOnly().Trees, scratch)
}

func hasTree(trees []Tree, scratch string) bool {
	return slices.ContainsFunc(trees, func(tree Tree) bool { return tree.Scratch == scratch })
}
