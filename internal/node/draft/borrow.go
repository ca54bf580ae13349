package draft

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/state"
)

// A draft borrows large ignored files and folders, and does not copy them. The whole draft is then one overlay, since
// a mount of its own could be neither removed nor renamed. Its lower layer shows the borrowed paths and nothing else:
//
//   - As a rule, a folder is a tree of hard links. An overlay never writes to a lower layer, so no write reaches the
//     host through such a link.
//   - For root, installed packages, which have nothing to hide, are an empty folder that redirects to the host's. That
//     is the layer beneath. An ordinary user's overlay follows no redirect.
//
// Drafts share a layer for as long as the folder would give the same. Each has a hard link to the layer's pin.
const (
	pinFile           = "pin"
	redirectAttribute = "trusted.overlay.redirect"
	opaqueAttribute   = "trusted.overlay.opaque"
	// unusedLayerLifetime is how long a layer waits for the next draft of its folder.
	unusedLayerLifetime = 24 * time.Hour
)

// A layerPlan is all that a lower layer holds.
type layerPlan struct {
	redirected []string
	linked     map[string]child
	hidden     []string
}

func (s *session) planLayer(borrowed []string) (plan layerPlan, err error) {
	plan.linked = map[string]child{}
	for _, name := range borrowed {
		stat, err := s.host.lstat(name)
		if isAbsent(err) {
			continue
		}
		hidden, hidingErr := s.source.hidesAnyOf(s.ctx, name, statusOf(&stat).Kind == folder)
		if err = errors.Join(err, hidingErr); err != nil {
			return plan, err
		}
		if hidden {
			continue
		}
		if statusOf(&stat).Kind != folder {
			plan.linked[name] = child{inode: stat.Ino}
		} else if err := s.planFolder(&plan, name); err != nil {
			return plan, err
		}
	}
	return plan, nil
}

func (s *session) planFolder(plan *layerPlan, name string) error {
	if redirects, err := s.redirects(name); redirects || err != nil {
		plan.redirected = append(plan.redirected, name)
		return err
	}
	found, err := s.source.survey(s.ctx, name, true)
	if err != nil {
		return err
	}
	if len(plan.linked) < len(found.shown) {
		plan.linked, found.shown = found.shown, plan.linked
	}
	for inner, c := range found.shown {
		plan.linked[inner] = c
	}
	plan.linked[name] = child{isFolder: true}
	plan.hidden = append(plan.hidden, found.hidden...)
	return nil
}

// redirects reports whether a folder is shown as it is on the host at any time, and so with any secret that it gains.
func (s *session) redirects(name string) (bool, error) {
	switch {
	case s.drafts.Rootless || s.Frozen || s.source.hiding.named != nil:
		return false, nil
	case isInPackages(name + "/"):
		return true, nil
	case !s.mustCopy():
		return false, nil
	}
	found, err := s.source.survey(s.ctx, name, false)
	return err == nil && len(found.hidden)+len(found.settings) == 0, err
}

// mustCopy reports whether no hard link can lead from the state folder to the folder.
func (s *session) mustCopy() bool { return mountOf(s.host.top) != mountOf(s.upper.top) }

func keyOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// nameLayer returns a name that changes whenever the layer would. A link has the content of its inode, which it keeps
// from being used again. Where the files must be copied, their stamps count too.
func (s *session) nameLayer(plan layerPlan) string {
	copies := s.mustCopy()
	var digest [sha256.Size]byte
	for name, c := range plan.linked {
		line := fmt.Append([]byte(name), "\x00", c.inode)
		if copies && !c.isFolder {
			now, _ := s.host.status(name)
			line = fmt.Append(line, now.stamp)
		}
		for i, b := range sha256.Sum256(line) {
			digest[i] ^= b // so that the order does not matter
		}
	}
	return keyOf(s.Folder) + "-" + keyOf(fmt.Sprintf("%x %q %v", digest, plan.redirected, s.host.owner))
}

func mountOf(opened *os.File) uint64 {
	var stat unix.Statx_t
	_ = unix.Statx(int(opened.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat) // it is open
	return stat.Mnt_id
}

func (s *Store) layerPath(name string) string {
	return filepath.Join(s.State.Path(state.Borrowed), name)
}

// borrow gives the draft a lower layer with some paths as they are now, and returns what it has left out of them.
// Its overlay must not be mounted.
func (s *session) borrow(paths []string) (hidden []string, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	plan, err := s.planLayer(paths)
	if err == nil {
		err = s.useLayer(plan)
	}
	if err == nil {
		s.Borrowed = paths
	}
	return plan.hidden, err
}

func (s *session) useLayer(plan layerPlan) error {
	name := s.nameLayer(plan)
	layer := s.drafts.layerPath(name)
	s.drafts.layersMu.Lock()
	defer s.drafts.layersMu.Unlock()
	if _, err := os.Stat(layer); errors.Is(err, fs.ErrNotExist) {
		s.drafts.removeUnusedLayers(keyOf(s.Folder), 0)
		if err := s.buildLayer(plan, layer); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(s.path(pinFile)); err != nil {
		return err
	}
	if err := os.Link(filepath.Join(layer, pinFile), s.path(pinFile)); err != nil {
		return err
	}
	s.Layer = name
	return nil
}

func (s *session) buildLayer(plan layerPlan, layer string) error {
	if err := s.checkCopies(plan); err != nil {
		return err
	}
	staged, err := os.MkdirTemp(s.drafts.State.Path(state.Trash), "layer-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staged)
	owner := s.host.owner
	if s.drafts.Rootless {
		owner = account{}
	}
	top, err := openOwn(staged, owner)
	if err != nil {
		return err
	}
	defer top.close()
	if err := errors.Join(top.top.Chown(owner.uid, owner.gid), top.writeText(pinFile, ""), top.makeFolder(treeName, 0o755)); err != nil {
		return err
	}
	files, err := top.sub(treeName)
	if err != nil {
		return err
	}
	defer files.close()
	if err := errors.Join(s.redirect(files, plan.redirected), s.linkAll(files, plan.linked)); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(layer), 0o700); err != nil {
		return err
	}
	return os.Rename(staged, layer)
}

func (s *session) checkCopies(plan layerPlan) error {
	if !s.mustCopy() {
		return nil
	}
	var total int64
	for name := range plan.linked {
		now, _ := s.host.status(name) // what has gone takes nothing
		total += now.Size
	}
	return s.checkSize(total)
}

func (s *session) redirect(layer tree, folders []string) error {
	if s.drafts.Rootless {
		return nil
	}
	// Otherwise a folder of the host that is named like the layer's top would show through.
	if err := unix.Fsetxattr(int(layer.top.Fd()), opaqueAttribute, []byte("y"), 0); err != nil {
		return fmt.Errorf("%w: %w", errNoOverlay, err)
	}
	for _, name := range folders {
		if err := s.makeLike(layer, name); err != nil {
			return err
		}
		if err := unix.Setxattr(descriptorPath(layer.top)+"/"+name, redirectAttribute, []byte("/"+name), 0); err != nil {
			return fmt.Errorf("%w: %w", errNoOverlay, err)
		}
	}
	return nil
}

// makeLike makes a folder with the permissions of the host's.
func (s *session) makeLike(layer tree, name string) error {
	now, err := s.host.status(name)
	if err == nil {
		err = layer.makeFolders(path.Dir(name))
	}
	if err != nil {
		return err
	}
	return layer.makeFolder(name, now.Perm)
}

func (s *session) linkAll(layer tree, linked map[string]child) error {
	byFolder := map[string][]string{}
	var folders []string
	for name, c := range linked {
		if c.isFolder {
			folders = append(folders, name)
		} else {
			byFolder[path.Dir(name)] = append(byFolder[path.Dir(name)], name)
		}
	}
	slices.Sort(folders)
	for _, name := range folders {
		if err := s.makeLike(layer, name); err != nil {
			return err
		}
	}
	parents := sorted(byFolder)
	return inParallel(s.ctx, len(parents), func(i int) error {
		return layer.linkFolder(s.host, parents[i], byFolder[parents[i]])
	})
}

// linkFolder links files of one folder at the same paths. It leaves out those that have gone, or cannot be read.
func (t tree) linkFolder(source tree, folder string, names []string) error {
	from, err := source.open(folder, unix.O_PATH|unix.O_DIRECTORY)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer from.Close()
	if err := t.makeFolders(folder); err != nil {
		return err
	}
	return t.at(names[0], func(p place) error {
		for _, name := range names {
			p.name = path.Base(name)
			if err := p.linkFrom(source, from, name); err != nil && !isAbsent(err) && !errors.Is(err, unix.EACCES) {
				return err
			}
		}
		return nil
	})
}

// removeUnusedLayers takes the layers whose names have a prefix, and that no draft has used for some time.
// The caller holds layersMu.
func (s *Store) removeUnusedLayers(prefix string, unusedFor time.Duration) {
	layers, _ := os.ReadDir(s.layerPath("")) // there may be none
	for _, layer := range layers {
		var pin syscall.Stat_t
		_ = syscall.Stat(filepath.Join(s.layerPath(layer.Name()), pinFile), &pin) // without one, it is of no use
		if pin.Nlink > 1 || time.Since(time.Unix(pin.Ctim.Unix())) < unusedFor || !strings.HasPrefix(layer.Name(), prefix) {
			continue
		}
		s.discard(s.layerPath(layer.Name()))
	}
}

// discard deletes a folder of the state folder in the background. What a crash leaves, the next start deletes.
func (s *Store) discard(name string) {
	trash, err := os.MkdirTemp(s.State.Path(state.Trash), "removed-")
	if err != nil {
		trash = name
	}
	_ = os.Rename(name, filepath.Join(trash, "folder"))
	go os.RemoveAll(trash) //nolint:errcheck // as above
}

// learnBorrowed adds to the base the borrowed paths that a sandbox has changed or deleted, as the host has them.
// It leaves out those that the host has changed too, which then can be neither overwritten nor deleted.
func (s *session) learnBorrowed(l *listing, withIgnored bool) error {
	var names []string
	for name := range l.files {
		if _, known := s.Base[name]; !known && s.borrows(name) {
			names = append(names, name)
		}
	}
	if s.Layer == "" || len(names) == 0 && !withIgnored {
		return nil
	}
	if err := s.openHost(); errors.Is(err, ErrNoFolder) {
		return nil
	} else if err != nil {
		return err
	}
	if withIgnored {
		deleted, err := s.deletedBorrowed(l)
		if err != nil {
			return err
		}
		names = append(names, deleted...)
	}
	layer, err := openOwn(filepath.Join(s.drafts.layerPath(s.Layer), treeName), account{})
	if err != nil {
		return err
	}
	defer layer.close()
	originals := make([]status, len(names))
	err = inParallel(s.ctx, len(names), func(i int) (err error) {
		originals[i], err = s.original(layer, names[i])
		return err
	})
	for i, name := range names {
		if originals[i].Kind != absent {
			s.Base[name] = record{Entry: originals[i].entry, Ignored: true}
		}
	}
	return err
}

// deletedBorrowed returns the host's borrowed paths that are neither in the draft nor in the base.
func (s *session) deletedBorrowed(l *listing) (names []string, err error) {
	visit := func(name string, c child) error {
		hidden, err := s.source.hides(s.ctx, name, c.isFolder)
		if err != nil {
			return err
		}
		if hidden || l.skipped[name] || isReserved(path.Base(name)) {
			return fs.SkipDir
		}
		_, listed := l.files[name]
		if _, known := s.Base[name]; !listed && !known {
			names = append(names, name)
		}
		return nil
	}
	for _, name := range s.Borrowed {
		now, err := s.host.status(name)
		if err == nil {
			err = visit(name, child{isFolder: now.Kind == folder})
		}
		if err == nil && !l.skipped.covers(name) {
			err = s.host.each(name, visit)
		}
		if err != nil && !errors.Is(err, fs.SkipDir) && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
	}
	return names, nil
}

// original returns the host's file if the draft has borrowed just that, and otherwise the zero status.
func (s *session) original(layer tree, name string) (status, error) {
	now, err := s.host.status(name)
	if err != nil || now.Kind == absent || now.Kind == special {
		return status{}, unlessClosed(err)
	}
	since := s.Since.UnixNano()
	lent, err := layer.status(name)
	switch {
	case lent.Kind == folder && now.Kind == folder:
	case lent.Kind != absent:
		// Linking changes a file's ctime.
		if lent.Kind != now.Kind || lent.Size != now.Size || lent.Modified != now.Modified || now.Modified > since {
			return status{}, nil
		}
	case err != nil || !isRedirected(layer, name):
		return status{}, err
	case now.Kind != folder && now.Changed > since:
		// A file that was unpacked has an old time, but its folder has not. One that has only gained a link is no news.
		if parent, err := s.host.status(path.Dir(name)); err != nil || max(now.Modified, parent.Modified) > since {
			return status{}, err
		}
	}
	now, err = s.host.identify(s.Format, name, now)
	if err != nil {
		return status{}, unlessClosed(err)
	}
	return now, nil
}

func unlessClosed(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	return err
}

func isRedirected(layer tree, name string) bool {
	for above := range upwards(path.Dir(name)) {
		if _, err := unix.Lgetxattr(descriptorPath(layer.top)+"/"+above, redirectAttribute, nil); err == nil {
			return true
		}
	}
	return false
}
