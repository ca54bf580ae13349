package image

import (
	_ "crypto/sha256" // for package digest
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/sublet-sh/sublet/internal/guestapi"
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

// addGuest gives a generated layer a copy of the guest, so that no sandbox can write to the server's binary and an
// upgrade pulls nothing from under one. It shares the copy of an image that is still in use, to save disk space.
func addGuest(root string) error {
	target := root + guestapi.GuestPath
	images := filepath.Dir(filepath.Dir(root))
	earlier, _ := os.ReadDir(images) // without them, it is copied
	wanted := sync.OnceValue(guestDigest)
	for _, entry := range earlier {
		guest := filepath.Join(images, entry.Name(), generatedLayer, guestapi.GuestPath)
		if sum := digestOf(guest); sum != "" && sum == wanted() && os.Link(guest, target) == nil {
			return nil
		}
	}
	guest := EmbeddedGuest()
	if guest == nil {
		return copyFile(ownBinary, target, 0o555)
	}
	return writeProgram(target, guest)
}

// addSFTP gives a generated layer the SFTP server. If none is embedded, the guest is all of sublet, and has it.
func addSFTP(root string) error {
	if embeddedSFTP == "" {
		return os.Symlink(guestapi.GuestPath, root+guestapi.SFTPPath)
	}
	return writeProgram(root+guestapi.SFTPPath, strings.NewReader(embeddedSFTP))
}

func writeProgram(target string, program io.Reader) error {
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o555)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, program)
	return errors.Join(err, file.Close())
}

func guestDigest() digest.Digest {
	guest := EmbeddedGuest()
	if guest == nil {
		return digestOf(ownBinary)
	}
	sum, _ := digest.FromReader(guest)
	return sum
}

// digestOf returns "" for a file that cannot be read.
func digestOf(name string) digest.Digest {
	file, err := os.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	sum, _ := digest.FromReader(file)
	return sum
}
