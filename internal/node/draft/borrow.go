package draft

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
	if s.drafts.Rootless || s.Frozen || s.source.hiding.named != nil || !isInPackages(name+"/") && !s.mustCopy() {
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
		s.Borrowed, s.LayerPatterns = paths, s.source.hiding.patterns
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
