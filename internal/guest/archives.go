package guest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/archive"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

// pack sends a file, or what is in a folder, as a tar archive.
func pack(conn *wire.Conn, name string) error {
	file, _, err := openRegular(name, os.O_RDONLY)
	if err == nil {
		defer file.Close()
		return sendArchive(conn, func(w io.Writer) error { return archive.PackFile(w, file, path.Base(name)) })
	}
	if !errors.Is(err, errFolder) {
		return err
	}
	root, err := openFolder(name)
	if err != nil {
		return err
	}
	defer root.Close()
	if isTop(root) {
		return api.Errorf(api.InvalidArgument, "path is the root of the sandbox, with /proc and /dev in it; name a folder below it")
	}
	return sendArchive(conn, func(w io.Writer) error { return archive.PackFolder(w, root) })
}

func isTop(root *os.Root) bool {
	folder, _ := root.Stat(".")
	top, _ := os.Stat("/")
	return os.SameFile(folder, top)
}

func sendArchive(conn *wire.Conn, write func(io.Writer) error) error {
	if err := conn.Send(wire.Reply{}); err != nil {
		return err
	}
	body := conn.BodyWriter()
	sink := &watchedWriter{Writer: body}
	buffered := bufio.NewWriterSize(sink, wire.CopyBytes)
	err := write(buffered)
	// A failure that comes before the first byte can still be an ordinary refusal.
	if err == nil || sink.used {
		err = errors.Join(err, buffered.Flush())
	}
	return errors.Join(nameEntry(err), body.Close())
}

type watchedWriter struct {
	io.Writer
	used bool
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	w.used = true
	return w.Writer.Write(p)
}

func unpack(body io.Reader, name string) (wire.Reply, error) {
	if err := makeFolders(name); err != nil {
		return wire.Reply{}, err
	}
	root, err := openFolder(name)
	if err != nil {
		return wire.Reply{}, err
	}
	defer root.Close()
	totals, err := archive.Unpack(bufio.NewReaderSize(body, wire.CopyBytes), root)
	if err == nil {
		_, err = io.Copy(io.Discard, body) // tar pads its end
	}
	return wire.Reply{Count: totals.Entries, File: api.FileInfo{Path: path.Clean(name), Size: totals.Bytes}}, nameEntry(err)
}

func openFolder(name string) (*os.Root, error) {
	folder, _, err := open(name, os.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return os.OpenRoot(descriptorPath(folder))
}

// nameEntry says which entry of an archive an error is about.
func nameEntry(err error) error {
	failed, ok := errors.AsType[*fs.PathError](err)
	if !ok {
		return err
	}
	entry := fmt.Sprintf("the entry %.512q", failed.Path)
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return explainErrno(entry, errno)
	}
	return api.Errorf(api.InvalidArgument, "%s cannot be copied: %.512v", entry, failed.Err)
}
