package disk

import "strings"

// Within reports whether path is folder or lies in it. It compares the text of clean, absolute paths.
func Within(path, folder string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}
