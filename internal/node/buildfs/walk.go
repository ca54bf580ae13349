package buildfs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/patternmatcher"

	"github.com/sublet-sh/sublet/internal/node/disk"
)

// entryBytes is what an entry counts as beside its content.
const entryBytes = 4096

// Size returns the most disk that a copy of the selection in root takes.
func (s Selection) Size(ctx context.Context, root string) (bytes int64, err error) {
	// A copy keeps the hard links within one source.
	type inode struct {
		source         string
		device, number uint64
	}
	counted := map[inode]bool{}
	err = s.walk(ctx, root, func(name, _ string, info fs.FileInfo) error {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && stat.Nlink > 1 && !info.IsDir() {
			source, _, _ := strings.Cut(name, "\x00")
			file := inode{source, stat.Dev, stat.Ino}
			if counted[file] {
				return nil
			}
			counted[file] = true
		}
		bytes = min(bytes+entryBytes+min(info.Size(), 1<<60), 1<<61)
		return nil
	})
	return bytes, err
}

// Digest stands for the names, permissions and content of the selection in root, and not for its times or owners.
func (s Selection) Digest(ctx context.Context, root string) (string, error) {
	sum := sha256.New()
	err := s.walk(ctx, root, func(name, onHost string, info fs.FileInfo) error {
		fmt.Fprintf(sum, "%q %o ", name, info.Mode())
		switch info.Mode().Type() {
		case fs.ModeSymlink:
			target, err := os.Readlink(onHost)
			fmt.Fprintf(sum, "%q", target)
			return err
		case 0:
			file, err := os.Open(onHost)
			if err != nil {
				return err
			}
			defer file.Close()
			fmt.Fprint(sum, info.Size(), " ")
			_, err = io.Copy(sum, file)
			return err
		}
		return nil
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}

// walk visits, in order, all that a copy would read. A name starts with that of its source.
func (s Selection) walk(
	ctx context.Context, root string, visit func(name, onHost string, info fs.FileInfo) error,
) error {
	matches, err := s.matches(root)
	if err != nil {
		return err
	}
	excluded, err := patternmatcher.New(s.Exclude)
	if err != nil {
		return err
	}
	for i, m := range matches {
		top, err := Resolve(root, m.path)
		if err != nil {
			return err
		}
		included, err := patternmatcher.New(m.include)
		if err != nil {
			return err
		}
		var pending []string // the folders on the way, which count once something in them does
		err = filepath.WalkDir(top, func(onHost string, _ fs.DirEntry, err error) error {
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			below := strings.TrimPrefix(onHost[len(top):], "/")
			isLeftOut := below != "" && (holds(excluded, below) || m.include != nil && !holds(included, below))
			pending = slices.DeleteFunc(pending, func(folder string) bool { return !disk.Within(onHost, folder) })
			if pending = append(pending, onHost); isLeftOut {
				return nil
			}
			for _, onHost := range pending {
				info, err := os.Lstat(onHost)
				if err == nil {
					err = visit(fmt.Sprint(i, m.path, "\x00", onHost[len(top):]), onHost, info)
				}
				if err != nil {
					return err
				}
			}
			pending = nil
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func holds(patterns *patternmatcher.PatternMatcher, name string) bool {
	matches, _ := patterns.MatchesOrParentMatches(name) // the copy reports a malformed pattern
	return matches
}
