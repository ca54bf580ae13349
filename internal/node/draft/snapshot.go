package draft

import (
	"bytes"
	"encoding/gob"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/trees"
)

// A snapshot has a draft's whole home. Without the base of that time, all that
// the user has changed since would look as if the draft had taken it back.

// FilesFolder is where a draft's home has the files that sandboxes change.
const FilesFolder = filesFolder

// HomeShape says how a draft's home is kept in layers.
func HomeShape(overlay trees.Overlay) trees.Shape {
	kept := []string{upperLayer, historyFolder, storeFolder, stateFile, pinFile}
	isIn := func(name, folder string) bool { return strings.HasPrefix(name, folder+"/") }
	return trees.Shape{
		Overlay: overlay,
		Owner:   ids.Plain,
		Omits:   func(name string) bool { return !strings.Contains(name, "/") && !slices.Contains(kept, name) },
		Immutable: func(name string) bool {
			return name == pinFile || isIn(name, historyFolder) && name != historyFolder+"/"+systemSettingsFile
		},
		// The undo of a later apply needs its objects.
		Accrues: func(name string) bool { return isIn(name, historyFolder) || isIn(name, storeFolder) },
	}
}

// notes are what a copy of a home's files would lack.
type notes struct {
	HistoryID string
	Marks     []mark
}

// A Home is a draft's own folder, while no other call uses the draft.
type Home struct {
	Path string
	// Notes must be kept with a copy of the files.
	Notes []byte

	draft *Draft
	marks []mark
}

// WithHome calls f with the draft's home.
func (d *Draft) WithHome(f func(*Home) error) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return errDeleted
	}
	h := &Home{Path: d.home, draft: d}
	if d.Layer != "" {
		if h.marks, err = findMarks(d.home); err != nil {
			return err
		}
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(notes{d.historyID, h.marks}); err != nil {
		return err
	}
	h.Notes = encoded.Bytes()
	return f(h)
}

// Replace calls restore to give the home the files of a copy, which has these notes. No sandbox may have the draft.
// It is safe to repeat after any failure.
func (h *Home) Replace(encoded []byte, mayBorrow bool, restore func() error) error {
	d := h.draft
	d.dropOverlay()
	lock, err := d.lockOutHolder()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := os.Link(d.path(stateFile), d.path(lastStateFile)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := errors.Join(syncFolder(d.home), d.clearMarks(h.marks)); err != nil {
		return err
	}
	if err := restore(); err != nil {
		return err
	}
	d.source, d.borrowedStamps = nil, nil
	if err := d.takeNotes(encoded, mayBorrow); err != nil {
		return err
	}
	return errors.Join(os.Remove(d.path(lastStateFile)), syncFolder(d.home))
}

// takeLastState lets a draft open after a [Home.Replace] that was cut short, so that this can be repeated.
func (d *Draft) takeLastState() error {
	if err := os.Rename(d.path(lastStateFile), d.path(stateFile)); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return os.RemoveAll(d.path(lastStateFile)) // a rename does nothing to two names of one file
}

// FinishCopy makes a draft of a home that has the files of a copy with these notes. The caller may then move it.
func (s *Store) FinishCopy(home string, id Identity, encoded []byte, mayBorrow bool) error {
	return (&Draft{Identity: id, drafts: s, home: home}).takeNotes(encoded, mayBorrow)
}

func (d *Draft) takeNotes(encoded []byte, mayBorrow bool) error {
	var n notes
	if err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&n); err != nil {
		return err
	}
	if err := d.load(); err != nil {
		return err
	}
	d.HistoryID, d.historyID = n.HistoryID, n.HistoryID
	if !mayBorrow {
		d.Borrowed, d.Layer, d.UntouchedUntil, d.NoOverlays = nil, "", nil, true
		return errors.Join(os.RemoveAll(d.path(pinFile)), d.save())
	}
	return errors.Join(d.setMarks(n.Marks), d.save())
}

func (d *Draft) clearMarks(marks []mark) error {
	upper, err := openOwn(d.Files(), d.user())
	if err != nil {
		return err
	}
	defer upper.close()
	for _, m := range marks {
		if err := clearMark(upper, m); err != nil {
			return err
		}
	}
	return nil
}

func clearMark(upper tree, m mark) error {
	if m.Whiteout {
		return upper.at(m.Path, func(p place) error { return unix.Unlinkat(p.fd(), p.name, 0) })
	}
	opened, err := upper.open(m.Path, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer opened.Close()
	for _, name := range []string{opaqueAttribute, userOpaqueAttribute, redirectAttribute} {
		if upper.attribute(m.Path, name) != "" {
			err = errors.Join(err, unix.Fremovexattr(int(opened.Fd()), name))
		}
	}
	return err
}

// DistrustState is for the scan of a home after [Home.Replace], which has written the state anew.
func DistrustState(index *trees.Index) {
	for _, entry := range index.Entries {
		if entry.Name == stateFile {
			entry.Changed = 0
		}
	}
}
