package cli

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/archive"
	"github.com/sublet-sh/sublet/internal/cli/copyout"
)

const copyBufferBytes = 256 << 10

// untilInterrupted lets a copy remove its temporary file at Ctrl-C.
func untilInterrupted(run action) action {
	return func(ctx context.Context, s *session, args []string) error {
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		return run(ctx, s, args)
	}
}

var linksAsLinks = api.LinkChoice{NoFollow: true}

// A place is where files are on the server: sandboxes or workspaces.
type place struct {
	download func(name, path string) (io.ReadCloser, error)
	upload   func(name, path string, archive io.Reader) (api.Unpacked, error)
}

const copyHelp = `Copy a folder, a file or a link to or from a %s. One side is a local path. The
other is %s:PATH, where a relative or empty PATH starts at /work.

What is in a source folder goes into the destination folder, which is made if it is
missing. A source file or link goes into the destination if that is a folder or ends
in "/", and otherwise takes its name. Files of the same name are replaced, and others
stay. Links are copied as links; to copy the folder that a link leads to, add a "/".
Owners and special files are not copied.

Copying out names what it leaves out:
  - A local file that differs and is newer stays, unless you pass --force. So does
    one whose source is dated in the future. The exit status is then 1.
  - Nothing is written into a git repository that exists, and no .git is added to a
    checkout. Elsewhere a .git comes with its history, and without hooks or any
    setting that could run a program.
  - Files that the checkout's settings have git run or read, as under core.hooksPath, stay.`

func copyCommand(placeholder, noun, example string) (command *cobra.Command, force *bool) {
	command = &cobra.Command{
		Use: "cp SOURCE DESTINATION", Short: "Copy a folder or a file to or from a " + noun, Args: takes(2, 2),
		Long:    fmt.Sprintf(copyHelp, noun, placeholder),
		Example: fmt.Sprintf("  sublet %[1]s cp ./project %[2]s:\n  sublet %[1]s cp %[2]s:dist ./dist\n  sublet %[1]s cp notes.txt %[2]s:docs/", noun, example),
	}
	return command, command.Flags().Bool("force", false, "when copying out, replace newer local files too")
}

// splitRemote splits NAME:PATH. A local path that holds a colon can be written with a slash before it.
func splitRemote(argument string) (name, path string, ok bool) {
	name, path, ok = strings.Cut(argument, ":")
	return name, cmp.Or(path, "."), ok && !strings.Contains(name, "/")
}

func (a *app) copy(args []string, force bool, at place) error {
	fromName, fromPath, fromRemote := splitRemote(args[0])
	toName, toPath, toRemote := splitRemote(args[1])
	var result copyout.Result
	var err error
	switch {
	case fromRemote == toRemote:
		return errors.New("exactly one side must be NAME:PATH, and the other a local path")
	case toRemote:
		result.Unpacked, err = at.copyIn(args[0], toName, toPath)
	default:
		result, err = at.copyOut(fromName, fromPath, args[1], force)
	}
	warnLeftOut(result)
	if err != nil {
		return err
	}
	summary := fmt.Sprintf("Copied %s (%s) to %s", count(result.Entries, "item"), humanize.IBytes(uint64(result.Bytes)), result.Path)
	if err := a.print(result, summary); err != nil {
		return err
	}
	return result.Incomplete()
}

func warnLeftOut(result copyout.Result) {
	const maxLines = 100
	shown := result.LeftOut[:min(len(result.LeftOut), maxLines)]
	for _, omission := range shown {
		warn("left out %q: %s", omission.Path, omission.Reason)
	}
	if more := result.LeftOutCount - len(shown); more > 0 {
		warn("left out %d more; --json names up to %d", more, copyout.MaxListed)
	}
}

func (at place) copyIn(source, name, destination string) (api.Unpacked, error) {
	info, err := os.Lstat(source)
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
	isLink := info.Mode().Type() == fs.ModeSymlink
	if !isLink && !info.Mode().IsRegular() {
		return api.Unpacked{}, fmt.Errorf("%s is not a regular file, a link or a folder", source)
	}
	folder, base := destination, filepath.Base(source)
	// A link replaces a link to a folder, so that copying it twice is the same as copying it once.
	if !at.isFolder(name, destination, !isLink) {
		folder, base = path.Dir(destination), path.Base(destination)
	}
	copied, err := at.send(name, folder, info.Size(), func(w io.Writer) error {
		if isLink {
			return archive.PackLink(w, source, base)
		}
		return packFile(w, source, base)
	})
	copied.Path = path.Join(copied.Path, base)
	return copied, err
}

func packFile(w io.Writer, source, name string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	return archive.PackFile(w, file, name)
}

func (at place) isFolder(name, remote string, followLink bool) bool {
	if strings.HasSuffix(remote, "/") || remote == "." || remote == "/work" {
		return true
	}
	if followLink {
		remote += "/"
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

func (at place) copyOut(name, source, destination string, force bool) (copyout.Result, error) {
	body, err := at.download(name, source)
	if err != nil {
		return copyout.Result{}, err
	}
	defer body.Close()
	progress := showProgress(bufio.NewReaderSize(body, copyBufferBytes), 0)
	defer progress.finish()
	first, whole, err := peek(progress)
	if err != nil {
		return copyout.Result{}, err
	}
	if first.Name == archive.Self {
		return copyout.Folder(whole, destination, force)
	}
	return copyout.Single(whole, path.Base(source), destination, force)
}

// peek returns the first header of an archive, and a reader of the whole of it.
func peek(r io.Reader) (*tar.Header, io.Reader, error) {
	var start bytes.Buffer
	first, err := tar.NewReader(io.TeeReader(r, &start)).Next()
	return first, io.MultiReader(&start, r), err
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
