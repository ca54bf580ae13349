package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/archive"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

// writeFile replaces a file, by calling rename once all of the content is there.
func writeFile(name string, r *wire.Write, content io.Reader, rename func(from, to string) error) (wire.Reply, error) {
	if r.Mode != nil && *r.Mode&(syscall.S_ISUID|syscall.S_ISGID) != 0 && setIDForbidden.Load() {
		return wire.Reply{}, api.Errorf(api.PermissionDenied, "mode has a set-id bit, which a sandbox that writes to a folder of the host cannot set")
	}
	file, old, err := openRegular(name, os.O_WRONLY)
	isNew := errors.Is(err, fs.ErrNotExist)
	if isNew {
		file, old, err = create(name)
	}
	if err != nil {
		return wire.Reply{}, err
	}
	defer file.Close()
	realName, err := os.Readlink(descriptorPath(file))
	if err != nil {
		return wire.Reply{}, err
	}

	target := file
	if !isNew {
		if twin := createTwin(realName, old); twin != nil {
			defer twin.Close()
			defer os.Remove(twin.Name()) // gone already, unless the write failed
			target = twin
		}
	}
	var info fs.FileInfo
	if err = setAttributes(target, r.Attributes); err == nil {
		info, err = fill(target, content, r.Mode)
	}
	if err == nil && target != file {
		err = rename(target.Name(), realName)
	}
	if err != nil {
		if isNew {
			_ = os.Remove(realName)
		}
		return wire.Reply{}, err
	}
	written := describe(name, info)
	written.Attributes = r.Attributes
	return wire.Reply{File: written}, nil
}

func create(name string) (*os.File, fs.FileInfo, error) {
	folder, base := path.Split(name)
	if base == "" {
		return nil, nil, api.Errorf(api.InvalidArgument, "path ends in a slash; add the name of the file")
	}
	if err := makeFolders(folder); err != nil {
		return nil, nil, err
	}
	return openRegular(name, os.O_WRONLY|os.O_CREATE)
}

// createTwin creates an empty file that can take the place of an old one, so
// that a write which fails halfway loses nothing. It returns nil where a rename
// would change more than the content, and the old file must be written in place.
func createTwin(name string, old fs.FileInfo) *os.File {
	stat, ok := old.Sys().(*syscall.Stat_t)
	if !ok || stat.Nlink > 1 {
		return nil
	}
	twin, err := os.OpenFile(path.Join(path.Dir(name), archive.TemporaryName()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil
	}
	if errors.Join(twin.Chown(int(stat.Uid), int(stat.Gid)), twin.Chmod(old.Mode().Perm())) != nil {
		twin.Close()
		_ = os.Remove(twin.Name())
		return nil
	}
	return twin
}

func fill(file *os.File, content io.Reader, mode *uint32) (fs.FileInfo, error) {
	// The bare Writer keeps os.File from choosing its own, small buffer.
	size, err := io.CopyBuffer(struct{ io.Writer }{file}, content, make([]byte, wire.CopyBytes))
	if err == nil {
		err = file.Truncate(size)
	}
	if err == nil && mode != nil {
		err = syscall.Fchmod(int(file.Fd()), *mode)
	}
	if err != nil {
		return nil, err
	}
	return file.Stat()
}
