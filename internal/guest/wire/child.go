package wire

import (
	"os"
	"strconv"
)

// ChildFolder returns the folder in /proc of a process that has just been started, once its files there
// are the child's own. Go reports a start when the kernel is only part of the way through the exec. Until
// that ends, the child is as undumpable as its parent, and so its files belong to root.
func ChildFolder(pid int) string {
	folder := "/proc/" + strconv.Itoa(pid)
	_, _ = os.ReadFile(folder + "/stat") // the kernel makes this read wait for the exec
	return folder
}
