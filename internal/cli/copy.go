package cli

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/archive"
)

const copyBufferBytes = 256 << 10

// A place is where files are on the server: sandboxes or workspaces.
type place struct {
	download func(name, path string) (io.ReadCloser, error)
	upload   func(name, path string, archive io.Reader) (api.Unpacked, error)
}

func copyCommand(placeholder, noun, example string) *cobra.Command {
	return &cobra.Command{
		Use: "cp SOURCE DESTINATION", Short: "Copy a folder or a file to or from a " + noun, Args: takes(2, 2),
		Long: fmt.Sprintf(`Copy a folder or a file to or from a %s. One side is a local path. The other is
%s:PATH, where a relative or empty PATH starts at /work.

What is in a source folder goes into the destination folder, which is made if it is
missing. A source file goes into the destination if that is a folder or ends in "/",
and otherwise takes its name. Files of the same name are replaced, and others stay.
Links are copied as links; owners and special files are not copied.`, noun, placeholder),
		Example: fmt.Sprintf("  sublet %[1]s cp ./project %[2]s:\n  sublet %[1]s cp %[2]s:dist ./dist\n  sublet %[1]s cp notes.txt %[2]s:docs/", noun, example),
	}
}

// splitRemote splits NAME:PATH. A local path that holds a colon can be written with a slash before it.
func splitRemote(argument string) (name, path string, ok bool) {
	name, path, ok = strings.Cut(argument, ":")
	return name, cmp.Or(path, "."), ok && !strings.Contains(name, "/")
}

func (a *app) copy(args []string, at place) (err error) {
	fromName, fromPath, fromRemote := splitRemote(args[0])
	toName, toPath, toRemote := splitRemote(args[1])
	var copied api.Unpacked
	switch {
	case fromRemote == toRemote:
		return errors.New("exactly one side must be NAME:PATH, and the other a local path")
	case toRemote:
		copied, err = at.copyIn(args[0], toName, toPath)
	default:
		copied, err = at.copyOut(fromName, fromPath, args[1])
	}
	if err != nil {
		return err
	}
	return a.print(copied, fmt.Sprintf("Copied %s (%s) to %s", count(copied.Entries, "item"), humanize.IBytes(uint64(copied.Bytes)), copied.Path))
}

func (at place) copyIn(source, name, destination string) (api.Unpacked, error) {
	info, err := os.Stat(source)
	if err != nil {
		return api.Unpacked{}, err
	}
	if info.IsDir() {
		root, err := os.OpenRoot(source)
		if err != nil {
			return api.Unpacked{}, err
		}
		defer root.Close()
		return at.send(name, destination, sizeOf(root.FS()), func(w io.Writer) error { return archive.PackFolder(w, root) })
	}
	if !info.Mode().IsRegular() {
		return api.Unpacked{}, fmt.Errorf("%s is neither a regular file nor a folder", source)
	}
	file, err := os.Open(source)
	if err != nil {
		return api.Unpacked{}, err
	}
	defer file.Close()
	folder, base := destination, filepath.Base(source)
	if !at.isFolder(name, destination) {
		folder, base = path.Dir(destination), path.Base(destination)
	}
	copied, err := at.send(name, folder, info.Size(), func(w io.Writer) error { return archive.PackFile(w, file, base) })
	copied.Path = path.Join(copied.Path, base)
	return copied, err
}

func (at place) isFolder(name, remote string) bool {
	if strings.HasSuffix(remote, "/") || remote == "." || remote == "/work" {
		return true
	}
	body, err := at.download(name, remote)
	if err != nil {
		return false
	}
	defer body.Close()
	first, _, err := peek(body)
	return err == nil && first.Name == archive.Self
}

// send uploads the archive that pack writes.
func (at place) send(name, folder string, size int64, pack func(io.Writer) error) (api.Unpacked, error) {
	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		buffered := bufio.NewWriterSize(writer, copyBufferBytes)
		err := pack(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		packed <- err
		writer.CloseWithError(err)
	}()
	progress := showProgress(reader, size)
	defer progress.finish()
	copied, err := at.upload(name, folder, progress)
	reader.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return copied, packErr
	}
	return copied, err
}

func (at place) copyOut(name, source, destination string) (api.Unpacked, error) {
	body, err := at.download(name, source)
	if err != nil {
		return api.Unpacked{}, err
	}
	defer body.Close()
	progress := showProgress(bufio.NewReaderSize(body, copyBufferBytes), 0)
	defer progress.finish()
	first, whole, err := peek(progress)
	if err != nil {
		return api.Unpacked{}, err
	}
	if first.Name != archive.Self {
		return saveFile(whole, path.Base(source), destination)
	}
	root, err := makeRoot(destination)
	if err != nil {
		return api.Unpacked{}, err
	}
	defer root.Close()
	totals, err := archive.Unpack(whole, root)
	return api.Unpacked{Path: destination, Entries: totals.Entries, Bytes: totals.Bytes}, err
}

// saveFile writes the one file in an archive. Its name comes from the command
// line, never from the sandbox.
func saveFile(r io.Reader, base, destination string) (api.Unpacked, error) {
	if info, err := os.Stat(destination); err == nil && info.IsDir() || strings.HasSuffix(destination, "/") {
		destination = filepath.Join(destination, base)
	} else if err == nil && !info.Mode().IsRegular() {
		return api.Unpacked{}, fmt.Errorf("%s is neither a regular file nor a folder", destination)
	}
	root, err := makeRoot(filepath.Dir(destination))
	if err != nil {
		return api.Unpacked{}, err
	}
	defer root.Close()
	entries := tar.NewReader(r)
	header, err := entries.Next()
	if err != nil {
		return api.Unpacked{}, err
	}
	header.Name, header.Typeflag = filepath.Base(destination), tar.TypeReg
	return api.Unpacked{Path: destination, Entries: 1, Bytes: header.Size}, archive.Place(root, header, entries)
}

// peek returns the first header of an archive, and a reader of the whole of it.
func peek(r io.Reader) (*tar.Header, io.Reader, error) {
	var start bytes.Buffer
	first, err := tar.NewReader(io.TeeReader(r, &start)).Next()
	return first, io.MultiReader(&start, r), err
}

func makeRoot(folder string) (*os.Root, error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	return os.OpenRoot(folder)
}

// sizeOf estimates the size of a folder's archive, for the progress line.
func sizeOf(folder fs.FS) (size int64) {
	const headerBytes = 3 * 512
	_ = fs.WalkDir(folder, ".", func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err // packing reports it
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		size += headerBytes
		return nil
	})
	return size
}
