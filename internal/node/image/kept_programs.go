package image

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// An image of a sandbox's memory has the guest running, and so needs that very file, and the programs that go with it,
// even after an upgrade. It keeps hard links to them, each named after its path in [guestapi.OwnFolder].
const keptPrefix = "program."

var programs = []string{guestapi.GuestPath, guestapi.SFTPPath, guestapi.TranspilerPath, guestapi.DriversFolder}

func inOwnFolder(folder, program string) string {
	return filepath.Join(folder, strings.TrimPrefix(program, guestapi.OwnFolder))
}

// Programs returns the folder that has the guest of the image's sandboxes. It lies in the image's Folder.
func (i *Image) Programs() string {
	if i.keptPrograms != "" {
		return i.keptPrograms
	}
	return i.ownTree().Layers[0].Path
}

// KeepPrograms links the programs of a folder from [Image.Programs] into that of a memory image.
func KeepPrograms(from, into string) (err error) {
	keep := func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) || err == nil && !entry.Type().IsRegular() { // a link leads to the guest
			return nil
		} else if err != nil {
			return err
		}
		return os.Link(name, filepath.Join(into, keptPrefix+url.PathEscape(strings.TrimPrefix(name, from+"/"))))
	}
	for _, program := range programs {
		err = errors.Join(err, filepath.WalkDir(inOwnFolder(from, program), keep))
	}
	return err
}

// IsKeptProgram reports whether a file of a memory image is from [KeepPrograms].
func IsKeptProgram(name string) bool { return strings.HasPrefix(name, keptPrefix) }

// WithKeptPrograms returns the image with the programs that a memory image has kept.
func (i *Image) WithKeptPrograms(memory string) (*Image, error) {
	kept, err := fs.Glob(os.DirFS(memory), keptPrefix+"*")
	if err != nil {
		return nil, err
	}
	// Sandboxes with the same files share a folder, which outlasts the memory image and keeps those inodes in use.
	inodes := sha256.New()
	for n := range kept {
		kept[n] = filepath.Join(memory, kept[n])
		var stat syscall.Stat_t
		if err := syscall.Lstat(kept[n], &stat); err != nil {
			return nil, err
		}
		fmt.Fprintln(inodes, stat.Ino)
	}
	derived := *i
	derived.keptPrograms = filepath.Join(i.Folder, fmt.Sprintf("programs-%.12x", inodes.Sum(nil)))
	if _, err := os.Lstat(derived.keptPrograms); err != nil {
		if err := linkPrograms(kept, derived.keptPrograms); err != nil {
			return nil, err
		}
	}
	derived.Trees = slices.Clone(i.Trees)
	for _, program := range programs { // one that is missing is not mounted
		derived.Trees = append(derived.Trees, readOnlyTree(program, inOwnFolder(derived.keptPrograms, program)))
	}
	sortTrees(derived.Trees)
	return &derived, nil
}

func linkPrograms(kept []string, folder string) error {
	staged, err := os.MkdirTemp(filepath.Dir(folder), "staged-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	for _, file := range kept {
		name, err := url.PathUnescape(strings.TrimPrefix(filepath.Base(file), keptPrefix))
		if err != nil || !filepath.IsLocal(name) {
			return fmt.Errorf("%q names no program", file)
		}
		name = filepath.Join(staged, name)
		// A backup keeps no mode.
		err = errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.Link(file, name), os.Chmod(name, 0o555))
		if err != nil {
			return err
		}
	}
	if err := os.Rename(staged, folder); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
