package guest

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/archive"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// pack sends a file, or what is in a folder, as a tar archive.
func pack(conn *guestapi.Conn, name string) error {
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
		return api.Errorf(api.InvalidArgument,
			"path is the root of the sandbox, with /proc and /dev in it; name a folder below it")
	}
	return sendArchive(conn, func(w io.Writer) error { return archive.PackFolder(w, root) })
}

// packLink sends a link as a tar archive.
func packLink(conn *guestapi.Conn, name string) error {
	at, err := openPlace(name)
	if err != nil {
		return err
	}
	defer at.close()
	return sendArchive(conn, func(w io.Writer) error { return archive.PackLink(w, at.path(), at.base) })
}

func isTop(root *os.Root) bool {
	folder, _ := root.Stat(".")
	top, _ := os.Stat("/")
	return os.SameFile(folder, top)
}

func sendArchive(conn *guestapi.Conn, write func(io.Writer) error) error {
	if err := conn.Send(guestapi.Reply{}); err != nil {
		return err
	}
	body := conn.BodyWriter()
	sink := &watchedWriter{Writer: body}
	buffered := bufio.NewWriterSize(sink, guestapi.CopyBytes)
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

// unpack adds the entries of an archive to a folder: all of them, or none.
func unpack(body io.Reader, name string) (guestapi.Reply, error) {
	b, err := newBatch(name)
	if err != nil {
		return guestapi.Reply{}, err
	}
	defer b.close()
	entries := archive.NewReader(bufio.NewReaderSize(body, guestapi.CopyBytes))
	for {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = b.add(entryOf(header), entries)
		}
		if err != nil {
			return guestapi.Reply{}, nameEntry(err)
		}
	}
	// The transfer can still break off in the padding at the archive's end.
	if _, err := io.Copy(io.Discard, body); err != nil {
		return guestapi.Reply{}, err
	}
	if err := transact(b.commit); err != nil {
		return guestapi.Reply{}, nameEntry(err)
	}
	return guestapi.Reply{Count: entries.Entries, File: api.FileInfo{Path: path.Clean(name), Size: entries.Bytes}}, nil
}

func entryOf(header *tar.Header) entry {
	return entry{
		kind: header.Typeflag, size: header.Size, mode: archive.Permissions(header), modified: header.ModTime,
		// These may be slices of a much larger header.
		name: strings.Clone(header.Name), link: strings.Clone(header.Linkname),
	}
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
