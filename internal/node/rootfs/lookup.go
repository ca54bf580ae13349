package rootfs

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// openExactly opens the place of a name and follows no link: one at the end is itself opened.
func openExactly(folder int, name string) (*os.File, error) {
	return resolve(folder, name, unix.OpenHow{Flags: unix.O_NOFOLLOW, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// lookUp is [openExactly] for a name in an open folder, and also says what is there.
func lookUp(folder *os.File, name string) (file *os.File, stat unix.Stat_t, err error) {
	if file, err = openExactly(int(folder.Fd()), name); err != nil {
		return nil, stat, fmt.Errorf("%s: %w", name, err)
	}
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		file.Close()
		return nil, stat, fmt.Errorf("%s: %w", name, err)
	}
	return file, stat, nil
}

// isAbsent reports whether a lookup found nothing, or a link or a file on its way.
func isAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOTDIR)
}

func readLink(link *os.File) (string, error) {
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(int(link.Fd()), "", target)
	if err != nil {
		return "", err
	}
	return string(target[:n]), nil
}
