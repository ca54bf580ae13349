// Package patch writes how two stacks of layers differ, in git's format and without git.
package patch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/rogpeppe/go-internal/diff"

	"github.com/sublet-sh/sublet/internal/node/draft/ignore"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

// maxTextBytes is the size past which a file is named, and not shown.
const maxTextBytes = 4 << 20

// Options choose what a patch shows.
type Options struct {
	// Path, if set, is all that it shows, whether or not git would ignore it.
	Path string
	// Stat only counts each file's changed lines.
	Stat bool
}

// Write writes what has changed from one tree to another. It leaves out each .git, and what a .gitignore matches.
func Write(ctx context.Context, out io.Writer, old, now trees.Stack, o Options) error {
	if o.Path == "." {
		o.Path = ""
	}
	w := &writer{out: out, Options: o}
	if err := now.Compare(ctx, old, folder{writer: w}); err != nil || !o.Stat || w.files == 0 {
		return err
	}
	_, err := fmt.Fprintf(out, " %s changed, %s(+), %s(-)\n", english.Plural(w.files, "file", ""),
		english.Plural(w.added, "insertion", ""), english.Plural(w.removed, "deletion", ""))
	return err
}

type writer struct {
	out io.Writer
	Options
	files, added, removed int
}

// A folder visits the entries of one, with the rules that hold there.
type folder struct {
	*writer
	ignored *ignore.Rules
}

func (f folder) shows(name string, isFolder bool) bool {
	if f.Path != "" {
		return strings.HasPrefix(name+"/", f.Path+"/") || isFolder && strings.HasPrefix(f.Path, name+"/")
	}
	return path.Base(name) != ".git" && !f.ignored.Match(name, isFolder)
}

func (f folder) Enter(name string, file func(string) *trees.Version) trees.Visitor {
	if name != "." && !f.shows(name, true) {
		return nil
	}
	if rules := file(".gitignore"); rules != nil && rules.Mode().IsRegular() && rules.Size() <= maxTextBytes {
		text, _ := rules.Read() // and then more is shown
		f.ignored = f.ignored.With(name, string(text))
	}
	return f
}

func (f folder) Changed(name string, old, now *trees.Version) error {
	switch {
	case !f.shows(name, false):
		return nil
	case old != nil && now != nil && old.Mode().Type() != now.Mode().Type():
		if err := f.write(name, old, nil); err != nil {
			return err
		}
		return f.write(name, nil, now)
	}
	return f.write(name, old, now)
}

func (w *writer) write(name string, old, now *trees.Version) error {
	before, oldIsText, err := textOf(old)
	if err != nil {
		return err
	}
	after, isText, err := textOf(now)
	if err != nil {
		return err
	}
	var hunks []byte
	if isText = isText && oldIsText; isText {
		const headerLines = 3
		parts := bytes.SplitAfterN(diff.Diff("old", before, "now", after), []byte("\n"), headerLines+1)
		hunks = parts[len(parts)-1]
	}
	if w.Stat {
		return w.count(name, hunks, isText)
	}
	from, to := quote("a/"+name), quote("b/"+name)
	text := fmt.Appendf(nil, "diff --git %s %s\n", from, to)
	switch {
	case old == nil:
		from = "/dev/null"
		text = fmt.Appendf(text, "new file mode %s\n", modeOf(now))
	case now == nil:
		to = "/dev/null"
		text = fmt.Appendf(text, "deleted file mode %s\n", modeOf(old))
	case modeOf(old) != modeOf(now):
		text = fmt.Appendf(text, "old mode %s\nnew mode %s\n", modeOf(old), modeOf(now))
	case isText && len(hunks) == 0:
		return nil // only permissions that git does not keep
	}
	if !isText {
		text = fmt.Appendf(text, "Binary files %s and %s differ\n", from, to)
	} else if len(hunks) > 0 {
		text = fmt.Appendf(text, "--- %s\n+++ %s\n%s", from, to, hunks)
	}
	_, err = w.out.Write(text)
	return err
}

func (w *writer) count(name string, hunks []byte, isText bool) error {
	added, removed := bytes.Count(hunks, []byte("\n+")), bytes.Count(hunks, []byte("\n-"))
	w.files++
	w.added += added
	w.removed += removed
	summary := "binary"
	if isText {
		summary = fmt.Sprintf("+%d -%d", added, removed)
	}
	_, err := fmt.Fprintf(w.out, " %s | %s\n", quote(name), summary)
	return err
}

func textOf(v *trees.Version) (content []byte, isText bool, err error) {
	if v == nil || v.Size() > maxTextBytes {
		return nil, v == nil, nil
	}
	content, err = v.Read()
	return content, bytes.IndexByte(content, 0) < 0, err
}

func modeOf(v *trees.Version) string {
	switch {
	case v.Mode() == fs.ModeSymlink:
		return "120000"
	case v.Mode()&0o100 != 0:
		return "100755"
	}
	return "100644"
}

// quote writes a path as git does, so that no name can pass for a line of the patch.
func quote(name string) string {
	var quoted strings.Builder
	for _, b := range []byte(name) {
		switch {
		case b == '"' || b == '\\':
			quoted.Write([]byte{'\\', b})
		case b < ' ' || b > '~':
			fmt.Fprintf(&quoted, `\%03o`, b)
		default:
			quoted.WriteByte(b)
		}
	}
	if quoted.Len() == len(name) {
		return name
	}
	return `"` + quoted.String() + `"`
}
