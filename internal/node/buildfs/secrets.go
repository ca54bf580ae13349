package buildfs

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/mask"
)

const (
	// A file is searched in chunks, which overlap by more than a secret takes in any encoding.
	chunkBytes, overlapBytes = 4 << 20, 512 << 10
	// Any large file has every short sequence by chance, so one counts only in a small file.
	minFoundBytes, smallFileBytes = 8, 16 << 10
)

// A Leak is a secret in a file.
type Leak struct {
	// File is a path below the folder that was searched.
	File, Secret string
}

// FindSecret searches the names, links, attributes and content of the files in a folder that have changed since a time.
// It returns nil if they have none of the secrets.
func FindSecret(ctx context.Context, folder string, secrets *mask.Set, since time.Time) (leak *Leak, err error) {
	if secrets == nil {
		return nil, nil
	}
	s := searcher{secrets, make([]byte, chunkBytes)}
	err = filepath.WalkDir(folder, func(name string, _ fs.DirEntry, err error) error {
		var stat unix.Stat_t
		if err = cmp.Or(err, ctx.Err(), unix.Lstat(name, &stat)); err != nil || name == folder {
			return err
		} else if time.Unix(stat.Ctim.Unix()).Before(since) {
			return nil
		}
		secret, err := s.inEntry(ctx, name, &stat)
		if secret != "" {
			leak = &Leak{File: secrets.Mask(name[len(folder):]), Secret: secret}
			return fs.SkipAll
		}
		return err
	})
	return leak, err
}

type searcher struct {
	secrets *mask.Set
	buffer  []byte
}

// inEntry returns the name of a secret that an entry has, or "".
func (s searcher) inEntry(ctx context.Context, name string, stat *unix.Stat_t) (string, error) {
	target, _ := os.Readlink(name) // most are no link
	if secret := s.in([]byte(path.Base(name)+"\x00"+target+s.attributesOf(name)), minFoundBytes); secret != "" {
		return secret, nil
	} else if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return "", nil
	}
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	least := minFoundBytes
	if stat.Size <= smallFileBytes {
		least = 0
	}
	for offset := int64(0); ctx.Err() == nil; offset += chunkBytes - overlapBytes {
		if offset, err = file.Seek(offset, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
			return "", nil
		}
		n, err := file.ReadAt(s.buffer, offset)
		if secret := s.in(s.buffer[:n], least); secret != "" || errors.Is(err, io.EOF) {
			return secret, nil
		} else if err != nil {
			return "", err
		}
	}
	return "", ctx.Err()
}

// attributesOf returns the names and values of a file's extended attributes, in which curl can note a URL.
func (s searcher) attributesOf(name string) string {
	var all strings.Builder
	size, _ := unix.Llistxattr(name, s.buffer) // some file systems have none
	for attribute := range strings.SplitSeq(string(s.buffer[:max(size, 0)]), "\x00") {
		if strings.HasPrefix(attribute, "user.") {
			size, _ := unix.Lgetxattr(name, attribute, s.buffer)
			all.WriteString("\x00" + attribute + "\x00" + string(s.buffer[:max(size, 0)]))
		}
	}
	return all.String()
}

func (s searcher) in(content []byte, leastBytes int) string {
	for _, span := range s.secrets.Find(content) {
		if span.To-span.From >= leastBytes {
			return span.Name
		}
	}
	return ""
}
