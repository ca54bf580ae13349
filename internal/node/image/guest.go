package image

import (
	_ "crypto/sha256" // for package digest
	"os"
	"path/filepath"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// addGuest gives a generated layer a copy of the binary, so that no sandbox can write to the server's and an upgrade
// pulls nothing from under one. It shares the copy of an image that is still in use, so a restart needs little disk.
func addGuest(root string) error {
	const own = "/proc/self/exe"
	images := filepath.Dir(filepath.Dir(root))
	earlier, _ := os.ReadDir(images) // without them, it is copied
	ownDigest := sync.OnceValue(func() digest.Digest { return digestOf(own) })
	for _, entry := range earlier {
		guest := filepath.Join(images, entry.Name(), generatedLayer, guestapi.GuestPath)
		if sum := digestOf(guest); sum != "" && sum == ownDigest() && os.Link(guest, root+guestapi.GuestPath) == nil {
			return nil
		}
	}
	return copyFile(own, root+guestapi.GuestPath, 0o555)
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
