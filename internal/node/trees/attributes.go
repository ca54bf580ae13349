package trees

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// isData tells the extended attributes that a sandbox's programs have set.
func isData(attribute string) bool {
	return strings.HasPrefix(attribute, "user.") && !strings.HasPrefix(attribute, string(UserOverlay))
}

// isDataOrMark leaves out what ties a file to the overlay that it was made in.
func isDataOrMark(attribute string) bool {
	_, name, _ := strings.Cut(attribute, ".")
	return isData(attribute) || name == "overlay.opaque" || name == "overlay.redirect"
}

func attributesOf(file int, wanted func(attribute string) bool) (all map[string]string, err error) {
	size, err := unix.Flistxattr(file, nil)
	if size <= 0 || err != nil {
		return all, nil //nolint:nilerr // the file system has none
	}
	const maxBytes = 64 << 10 // the kernel's limit, of the list and of a value
	names := make([]byte, size)
	if size, err = unix.Flistxattr(file, names); err != nil {
		return nil, err
	}
	var value []byte
	for name := range bytes.SplitSeq(names[:size], []byte{0}) {
		if !wanted(string(name)) {
			continue
		}
		if all == nil {
			all, value = map[string]string{}, make([]byte, maxBytes)
		}
		n, err := unix.Fgetxattr(file, string(name), value)
		if err != nil {
			return nil, fmt.Errorf("the attribute %s: %w", name, err)
		}
		all[string(name)] = string(value[:n])
	}
	return all, nil
}

func copyAttributes(from, to int, wanted func(attribute string) bool) error {
	all, err := attributesOf(from, wanted)
	return cmp.Or(err, setAttributes(to, all))
}

// setAttributes sets all that it can. A file has so little room for them that they may fit in one order only.
func setAttributes(file int, all map[string]string) (err error) {
	largestFirst := slices.SortedFunc(maps.Keys(all), func(a, b string) int {
		return cmp.Or(len(b)+len(all[b])-len(a)-len(all[a]), strings.Compare(a, b))
	})
	for _, name := range largestFirst {
		if failure := unix.Fsetxattr(file, name, []byte(all[name]), 0); failure != nil && err == nil {
			err = fmt.Errorf("the attribute %q: %w", name, failure)
		}
	}
	return err
}

func clearAttributes(file int) error {
	all, err := attributesOf(file, isData)
	for name := range all {
		if err := unix.Fremovexattr(file, name); err != nil {
			return fmt.Errorf("the attribute %s: %w", name, err)
		}
	}
	return err
}
