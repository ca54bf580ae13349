package guest

import (
	"bytes"
	"errors"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
)

const (
	attributePrefix = "user."
	// maxAttributeBytes is about what ext4 has room for, and keeps a reply within its frame.
	maxAttributeBytes = 4096
)

// attributesOf returns a file's user attributes, except those that are unreadable or past maxAttributeBytes.
func attributesOf(
	name string, list func(string, []byte) (int, error), get func(string, string, []byte) (int, error),
) map[string]string {
	size, _ := list(name, nil)
	if size <= 0 {
		return nil
	}
	found := map[string]string{}
	names := make([]byte, size)
	value := make([]byte, maxAttributeBytes)
	total := 0
	size, _ = list(name, names)
	for full := range bytes.SplitSeq(names[:max(size, 0)], []byte{0}) {
		key, ours := strings.CutPrefix(string(full), attributePrefix)
		if n, err := get(name, string(full), value); ours && err == nil && total+len(key)+n <= maxAttributeBytes {
			found[key] = string(value[:n])
			total += len(key) + n
		}
	}
	return found
}

func attributesOfOpen(file *os.File) map[string]string {
	return attributesOf(descriptorPath(file), unix.Listxattr, unix.Getxattr)
}

func setAttributes(file *os.File, attributes map[string]string) error {
	total := 0
	for name, value := range attributes {
		total += len(name) + len(value)
		err := unix.Fsetxattr(int(file.Fd()), attributePrefix+name, []byte(value), 0)
		switch {
		case total > maxAttributeBytes ||
			errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ERANGE) || errors.Is(err, unix.E2BIG):
			return api.Errorf(api.InvalidArgument,
				"attributes are more than a file has room for, which is under %d bytes", maxAttributeBytes)
		case err != nil:
			return err
		}
	}
	return nil
}
