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
	"strings"

	"github.com/moby/patternmatcher"
)

// entryBytes is what an entry counts as beside its content.
const entryBytes = 4096

// Size returns the most disk that a copy of the selection in root takes.
func (s Selection) Size(ctx context.Context, root string) (bytes int64, err error) {
	err = s.walk(ctx, root, func(_, _ string, info fs.FileInfo) error {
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
func (s Selection) walk(ctx context.Context, root string, visit func(name, onHost string, info fs.FileInfo) error) error {
	matches, err := s.matches(root)
	if err != nil {
		return err
	}
	excluded, err := patternmatcher.New(s.Exclude)
	if err != nil {
		return err
	}
	for _, m := range matches {
		top, err := Resolve(root, m.path)
		if err != nil {
			return err
		}
		included, err := patternmatcher.New(m.include)
		if err != nil {
			return err
		}
		err = filepath.WalkDir(top, func(onHost string, entry fs.DirEntry, err error) error {
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			below := strings.TrimPrefix(onHost[len(top):], "/")
			isLeftOut := below != "" && (holds(excluded, below) || m.include != nil && !holds(included, below))
			if isLeftOut && !entry.IsDir() { // a folder may be on the way to something that is not
				return nil
			}
			info, err := entry.Info()
			if err != nil {
				return err
			}
			return visit(m.path+"\x00"+below, onHost, info)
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
