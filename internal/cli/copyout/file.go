package copyout

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"time"

	"github.com/sublet-sh/sublet/internal/archive"
)

// clockSkew is how far the server's clock may be ahead before a fresh file counts as one from the future.
const clockSkew = 5 * time.Second

// copyFile writes a file or link that lies outside any .git.
func (c *copier) copyFile(header *tar.Header, content io.Reader) error {
	if held, err := c.holdHead(header, content); held || err != nil {
		return err
	}
	return c.copyFileNow(header, content)
}

func (c *copier) copyFileNow(header *tar.Header, content io.Reader) error {
	local, err := c.root.Lstat(header.Name)
	if errors.Is(err, fs.ErrNotExist) {
		switch {
		case c.isNamed(header.Name):
			c.leaveOut(header.Name, usedByGit)
		case c.completesRepository(header.Name):
			c.leaveOut(header.Name, bareRepository)
		default:
			return c.place(header, content)
		}
		return nil
	} else if err != nil {
		return err
	}
	reason := c.whyKeep(local, header)
	if reason == "" {
		return c.place(header, content)
	}
	same, err := c.isSame(local, header, content)
	if same {
		c.count(header)
	} else if err == nil {
		c.leaveOut(header.Name, reason)
	}
	return err
}

// whyKeep returns the reason, if there is one, not to replace a local file by an entry.
func (c *copier) whyKeep(local fs.FileInfo, header *tar.Header) Reason {
	switch {
	case local.IsDir():
		return otherKind
	case c.git.isLinked(local), c.isNamed(header.Name):
		return usedByGit
	case c.force:
		return ""
	case isPostdated(header):
		return postdated
	case local.ModTime().After(header.ModTime):
		return newerHere
	}
	return ""
}

// isPostdated reports whether an entry's time is in the future, or was when it was set. It then says nothing of its age.
func isPostdated(header *tar.Header) bool {
	latest := time.Now()
	if !header.ChangeTime.IsZero() && header.ChangeTime.Before(latest) {
		latest = header.ChangeTime
	}
	return header.ModTime.After(latest.Add(clockSkew))
}

// isSame reports whether a local file or link has what an entry has, so that keeping it loses nothing.
func (c *copier) isSame(local fs.FileInfo, header *tar.Header, content io.Reader) (bool, error) {
	if header.Typeflag == tar.TypeSymlink {
		link, err := c.root.Readlink(header.Name)
		return err == nil && link == header.Linkname, nil
	}
	const executable = 0o100
	sameMode := local.Mode()&executable == archive.Permissions(header)&executable
	if !local.Mode().IsRegular() || local.Size() != header.Size || !sameMode {
		return false, nil
	}
	file, err := c.root.Open(header.Name)
	if err != nil {
		return false, nil //nolint:nilerr // what cannot be read is kept, and named
	}
	defer file.Close()
	_, err = io.Copy(comparer{file}, content)
	if errors.Is(err, errDiffers) {
		return false, nil
	}
	return err == nil, err
}

var errDiffers = errors.New("the contents differ")

// A comparer fails at the first write that is not what comes next in its reader.
type comparer struct{ want io.Reader }

func (c comparer) Write(p []byte) (int, error) {
	want := make([]byte, len(p))
	if _, err := io.ReadFull(c.want, want); err != nil || !bytes.Equal(want, p) {
		return 0, errDiffers
	}
	return len(p), nil
}

// place gives a file no time in the future, which would make it newer than every later copy.
func (c *copier) place(header *tar.Header, content io.Reader) error {
	if now := time.Now(); header.ModTime.After(now.Add(clockSkew)) {
		header.ModTime = now
	}
	if err := archive.Place(c.root, header, content); err != nil {
		return err
	}
	c.count(header)
	return nil
}

func (c *copier) count(header *tar.Header) {
	c.result.Entries++
	c.result.Bytes += header.Size
}
