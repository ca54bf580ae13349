// Package procfs reads the text files of /proc and of cgroups.
package procfs

import (
	"os"
	"strconv"
	"strings"
)

// Counter returns the number after a key in a file such as a cgroup's, or with no key its first word.
func Counter(content []byte, key string) (int64, bool) {
	for line := range strings.Lines(string(content)) {
		rest, found := strings.CutPrefix(line, key)
		if words := strings.Fields(rest); found && len(words) > 0 && (key == "" || rest[0] == ' ') {
			number, err := strconv.ParseInt(words[0], 10, 64)
			return number, err == nil
		}
	}
	return 0, false
}

// ChildFolder returns the folder in /proc of a process that has just been started, once its files there
// are the child's own. Go reports a start when the kernel is only part of the way through the exec. Until
// that ends, the child is as undumpable as its parent, and so its files belong to root.
func ChildFolder(pid int) string {
	folder := "/proc/" + strconv.Itoa(pid)
	_, _ = os.ReadFile(folder + "/stat") // the kernel makes this read wait for the exec
	return folder
}
