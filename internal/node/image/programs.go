package image

import (
	_ "crypto/sha256" // for package digest
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/opencontainers/go-digest"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/image/drivers"
)

// EmbeddedGuest returns the guest's binary, or nil if this build has none.
// Sandboxes then run a copy of the server's own binary, which starts slower and takes more memory.
func EmbeddedGuest() *strings.Reader {
	if embeddedGuest == "" {
		return nil
	}
	return strings.NewReader(embeddedGuest)
}

const ownBinary = "/proc/self/exe"

// addPrograms gives a generated layer copies of Sublet's own programs, so that no sandbox can write to the server's
// binary and an upgrade pulls nothing from under one.
func addPrograms(root string) error {
	copied := errors.Join(os.CopyFS(root+guestapi.DriversFolder, drivers.Files),
		os.WriteFile(root+guestapi.DriversFolder+"/"+drivers.ReseederPath, drivers.Reseeder(), 0o644))
	if embeddedGuest != "" {
		return errors.Join(copied,
			addProgram(root, guestapi.GuestPath, strings.NewReader(embeddedGuest)),
			addProgram(root, guestapi.SFTPPath, strings.NewReader(embeddedSFTP)),
			addProgram(root, guestapi.TranspilerPath, strings.NewReader(embeddedTranspiler)))
	}
	// The guest is then all of sublet, which has the others too.
	own, err := os.Open(ownBinary)
	if err != nil {
		return err
	}
	defer own.Close()
	return errors.Join(copied, addProgram(root, guestapi.GuestPath, own),
		os.Symlink(guestapi.GuestPath, root+guestapi.SFTPPath),
		os.Symlink(guestapi.GuestPath, root+guestapi.TranspilerPath))
}

// addProgram shares the copy of an image that is still in use, to save disk space.
func addProgram(root, name string, program io.ReaderAt) error {
	content := func() io.Reader { return io.NewSectionReader(program, 0, math.MaxInt64) }
	wanted := sync.OnceValue(func() digest.Digest {
		sum, _ := digest.FromReader(content())
		return sum
	})
	images := filepath.Dir(filepath.Dir(root))
	earlier, _ := os.ReadDir(images) // without them, it is copied
	for _, entry := range earlier {
		other := filepath.Join(images, entry.Name(), generatedLayer, name)
		if sum := digestOf(other); sum != "" && sum == wanted() && os.Link(other, root+name) == nil {
			return nil
		}
	}
	file, err := os.OpenFile(root+name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o555)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content())
	return errors.Join(err, file.Close())
}

// digestOf returns "" for a file that cannot be read, and for a link, which would lead out of its layer.
func digestOf(name string) digest.Digest {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum, _ := digest.FromReader(file)
	return sum
}
