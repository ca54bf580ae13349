package draft

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/gitsafe"
	"github.com/sublet-sh/sublet/internal/node/disk"
	"github.com/sublet-sh/sublet/internal/node/draft/ignore"
)

const (
	// maxListed bounds the entries of one listing.
	maxListed = 2_000_000
	// maxPatternBytes bounds the patterns that one path is matched against.
	maxPatternBytes = 512 << 10
)

var parallelism = min(runtime.GOMAXPROCS(0), 8)

// goOrRun starts f in the group if that has room, and otherwise runs it.
func goOrRun(group *errgroup.Group, f func() error) error {
	if group.TryGo(f) {
		return nil
	}
	return f()
}

// A listing is the state of one side. It has nothing that is in a .git.
type listing struct {
	mu    sync.Mutex
	files map[string]status
	// skipped has the paths that are there, and that were passed over with all that is in them.
	skipped pathSet
	// checkouts has the folders that have a .git.
	checkouts []string
	// These are the reasons for skipping a path of the host.
	hidden, large []string
}

// A scope is what holds in one folder.
type scope struct {
	rules        *ignore.Rules
	patternBytes int
	// excluded says that a pattern matches the folder or one above it.
	excluded bool
	// repository and top are set on the host.
	repository *hostRepository
	top        string
}

// A lister is what differs between listings of the two sides.
type lister interface {
	// enter adjusts the scope for a folder, before its .gitignore is read.
	enter(name string, hasGit bool, in *scope) error
	// tracks reports whether a path counts even if a pattern matches it.
	tracks(name string, in scope) bool
	// admits reports whether a path is to be listed.
	admits(l *listing, name string, s status, in scope) (bool, error)
}

type walk struct {
	lister
	*listing
	ctx   context.Context
	tree  tree
	group *errgroup.Group
}

func list(ctx context.Context, t tree, by lister, expected int) (*listing, error) {
	w := &walk{lister: by, tree: t, listing: &listing{files: make(map[string]status, expected), skipped: pathSet{}}}
	w.group, w.ctx = errgroup.WithContext(ctx)
	w.group.SetLimit(parallelism)
	w.group.Go(func() error { return w.visit(".", scope{top: "."}) })
	err := w.group.Wait()
	for _, names := range [][]string{w.checkouts, w.hidden, w.large} {
		slices.Sort(names)
	}
	return w.listing, err
}

func (l *listing) add(names *[]string, name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	*names = append(*names, name)
}

// A found is a path that a walk has come upon.
type found struct {
	name string
	status
	admitted, excluded bool
}

func (w *walk) visit(name string, in scope) error {
	if strings.Count(name, "/") > disk.MaxDepth {
		return refusal("folders are nested more than %d deep in %s", disk.MaxDepth, name[:strings.IndexByte(name, '/')])
	}
	all, err := w.readOne(name, &in)
	if err != nil {
		return err
	}
	if err := w.keep(all); err != nil {
		return err
	}
	for _, f := range all {
		if !f.admitted || f.Kind != folder {
			continue
		}
		inner := in
		inner.excluded = f.excluded
		if err := goOrRun(w.group, func() error { return w.visit(f.name, inner) }); err != nil {
			return err
		}
	}
	return w.ctx.Err()
}

func (w *walk) keep(all []found) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, f := range all {
		if f.admitted {
			w.files[f.name] = f.status
		} else {
			w.skipped[f.name] = true
		}
	}
	if len(w.files) > maxListed {
		return refusal("there are more than %d files, which is the most that a draft can compare", maxListed)
	}
	return nil
}

// readOne returns what is in one folder, and makes the scope that folder's.
func (w *walk) readOne(name string, in *scope) (all []found, err error) {
	opened, err := w.tree.open(name, unix.O_DIRECTORY)
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer opened.Close()
	children, err := w.tree.read(name, opened)
	if err != nil {
		return nil, err
	}
	if err := w.adjust(name, children, in); err != nil {
		return nil, err
	}
	all = make([]found, 0, len(children))
	for _, c := range children {
		if isReserved(c.name) {
			continue
		}
		f, err := w.examine(opened, join(name, c.name), c.name, *in)
		if err = cmp.Or(err, w.ctx.Err()); err != nil {
			return nil, err
		}
		if f.Kind != absent && f.Kind != special {
			all = append(all, f)
		}
	}
	return all, nil
}

func isReserved(name string) bool {
	// Folding is slow, and only these can start a name that folds to .git.
	mayBeGit := name[0] == '.' || name[0] == 'g' || name[0] == 'G' || name[0] >= 0x80
	return mayBeGit && (gitsafe.IsGitName(name) || strings.HasPrefix(name, temporaryPrefix))
}

func (w *walk) adjust(name string, children []child, in *scope) error {
	has := func(wanted string) bool {
		return slices.ContainsFunc(children, func(c child) bool { return c.name == wanted })
	}
	if has(".git") {
		w.add(&w.checkouts, name)
	}
	if err := w.enter(name, has(".git"), in); err != nil || in.excluded || !has(".gitignore") {
		return err
	}
	patterns, err := w.tree.text(join(name, ".gitignore"), maxPatternBytes)
	if in.patternBytes += len(patterns); in.patternBytes > maxPatternBytes {
		return refusal("the .gitignore files of %s and the folders above it have more than %d KiB", name,
			maxPatternBytes>>10)
	}
	in.rules = in.rules.With(name, patterns)
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

func (w *walk) examine(parent *os.File, name, base string, in scope) (f found, err error) {
	var stat unix.Stat_t
	if err := lstatAt(parent, base, &stat); isAbsent(err) {
		return f, nil
	} else if err != nil {
		return f, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	f = found{name: name, status: statusOf(&stat)}
	tracked := w.tracks(name, in)
	// What a pattern says of a tracked folder still holds for the other files in it.
	if !tracked || f.Kind == folder {
		f.excluded = in.excluded || in.rules.Match(name, f.Kind == folder)
	}
	f.ignored = f.excluded && !tracked
	needed := uint32(unix.R_OK)
	if f.Kind == folder {
		needed |= unix.X_OK
	}
	if w.tree.foreign && !w.tree.owner.may(&stat, needed) {
		w.add(&w.hidden, name)
		return f, nil
	}
	f.admitted, err = w.admits(w.listing, name, f.status, in)
	return f, err
}

func rulesAt(top string, files []ruleFile) (rules *ignore.Rules) {
	for _, f := range files {
		rules = rules.WithOuter(top, f.Way, f.Text)
	}
	return rules
}
