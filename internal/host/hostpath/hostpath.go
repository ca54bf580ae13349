// Package hostpath compares clean, absolute paths by their text. It follows no link.
package hostpath

import "strings"

// Within reports whether path is folder or lies in it.
func Within(path, folder string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}
