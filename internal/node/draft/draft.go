// Package draft keeps private copies of folders of the host, and merges what sandboxes do in them back.
//
// A draft has files, which sandboxes change, and a base: the state that it last had in common with the folder. Either
// side's changes are its difference from the base. [Draft.Apply] merges the draft's into the folder, [Draft.Sync] the
// folder's into the draft, and both move the base on.
//
// All that is in a draft is hostile. It is read with no link followed, and git never runs in it: objects are copied to
// a quarantine, and reach the folder's repository only as a pack that git has checked.
//
// A draft's own folder, its home, has:
//
//	upper/tree   the files, with a repository of their own for each one in the folder
//	history/N    hard links to the objects of the folder's repositories, which sandboxes see read-only
//	store        the content of the base, where history lacks it
//	state        the base, and all else that Sublet remembers
//	pin, work    only if it borrows large ignored folders through an overlay; see borrow.go
package draft

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/state"
)

// Names in a draft's home.
const (
	upperLayer    = "upper"
	treeName      = "tree"
	filesFolder   = upperLayer + "/" + treeName
	historyFolder = "history"
	storeFolder   = "store"
	stateFile     = "state"
	// nextStateFile takes the place of stateFile once its apply has finished.
	nextStateFile = "state.next"
	// lastStateFile stands in for stateFile if a rollback, which writes that in place, is cut short.
	lastStateFile = "state.last"
)

// A Store has what the drafts of one state folder share. It is safe for concurrent use.
type Store struct {
	State state.Folder
	// Rootless says that the server is root only of a user namespace.
	Rootless bool

	locks    folderLocks
	layersMu sync.Mutex
}

// Options say what a draft is of.
type Options struct {
	// Folder is absolute, and has no link in it.
	Folder string
	api.Hiding
	api.GitUser
	// Frozen keeps even what the draft borrows as it is now, which makes it slower to create.
	Frozen bool
	// ReadOnly says that it is only there to show the folder, so that it copies and follows more of what is ignored.
	ReadOnly bool
}

// An Identity is what the server's records say of a draft.
type Identity struct {
	ID, Name string
	// User is the host id of the user of its sandboxes.
	User int
	// MaxBytes bounds what one call reads or copies.
	MaxBytes func() int64
}

// A Draft is safe for concurrent use. Its methods take turns.
type Draft struct {
	Identity
	drafts *Store
	home   string
	// These are Folder and HistoryID, for those who do not hold mu. The second changes only while no sandbox has it.
	folder, historyID string
	// following is set between [Draft.Follow] and [Draft.Unfollow].
	following atomic.Pointer[watcher]

	mu sync.Mutex
	saved
	// read has the files that differ from the base, as they were when last read.
	read   [2]map[string]status
	source *source
	// followed has the state of each repository of the host that the draft has last been given.
	followed           map[string]*hostRepository
	overlay            *overlay
	wasMounted, closed bool
	borrowedStamps     []stamp
	// mayBeDamaged is set until the files of an earlier server have been checked.
	mayBeDamaged bool
}

// saved is the content of the state file, in gob, which takes any bytes as a name. Later versions may only add fields.
type saved struct {
	Options
	Format format
	Since  time.Time
	Base   map[string]record
	// Repositories and Excludes are by the path of a repository's top folder.
	Repositories map[string]repository
	Excludes     map[string][]ruleFile
	Slots        int
	Hidden       []string
	// Patterns is the .subletignore by which the copies were last chosen, and LayerPatterns that of the layer.
	Patterns, LayerPatterns string
	// Borrowed has the large ignored files and folders, and Layer names the lower layer that shows them.
	Borrowed   []string
	Layer      string
	NoOverlays bool
	// UntouchedUntil has a time, in nanoseconds, at which no sandbox had changed a borrowed path yet.
	UntouchedUntil map[string]int64
	// Branched is the digest of the work that was last put on a branch of its own, as the commit BranchedTip.
	Branched, BranchedTip string
	// HistoryID is the id of the draft that this one is a copy of, if any. Its repositories name that one's history.
	HistoryID string
	// Journal is the apply that the state is for, while that is the next state.
	Journal string
}

// A side is the folder or the draft.
type side int

const (
	hostSide side = iota
	draftSide
)

// A record is one path of the base.
type record struct {
	Entry   entry
	Ignored bool
	// Stamps has, for each side, one that the file had there while it was this entry.
	Stamps [2]stamp
}

var serverStart = time.Now()

// Open returns the draft in a folder that [Store.Create] has filled. Call [Draft.Close] afterwards.
func (s *Store) Open(home string, id Identity) (*Draft, error) {
	d := &Draft{Identity: id, drafts: s, home: home}
	err := d.takeLastState()
	if err == nil {
		err = d.load()
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, api.Errorf(api.Unavailable,
			"the draft's files are missing from the server's state folder; restore them, or delete it by force")
	}
	if err != nil {
		return nil, err
	}
	d.mayBeDamaged = d.Since.Before(serverStart)
	return d, nil
}

// load reads the state, and first settles the one of an apply that was cut short.
func (d *Draft) load() error {
	var next saved
	err := readGob(d.path(nextStateFile), &next)
	if err == nil {
		if _, err = os.Stat(filepath.Join(d.drafts.appliesOf(next.Folder), next.Journal, finishedJournal)); err == nil {
			err = os.Rename(d.path(nextStateFile), d.path(stateFile))
		} else {
			err = os.Remove(d.path(nextStateFile))
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var loaded saved
	if err := readGob(d.path(stateFile), &loaded); err != nil {
		return err
	}
	d.saved = loaded
	d.start()
	return nil
}

func (d *Draft) start() {
	if d.folder == "" {
		d.folder, d.historyID = d.Folder, cmp.Or(d.HistoryID, d.ID)
	}
	d.read = [2]map[string]status{{}, {}}
	d.followed = map[string]*hostRepository{}
	d.Base = orEmpty(d.Base)
	d.Repositories = orEmpty(d.Repositories)
	d.Excludes = orEmpty(d.Excludes)
}

func orEmpty[T any](m map[string]T) map[string]T {
	if m == nil {
		return map[string]T{}
	}
	return m
}

// Close stops all that the draft does in the background. Later calls fail.
func (d *Draft) Close() {
	d.Unfollow()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	d.dropOverlay()
}

// Files returns the folder that has what the draft takes of the disk.
func (d *Draft) Files() string { return FilesIn(d.home) }

// FilesIn is [Draft.Files] for a draft that is not open.
func FilesIn(home string) string { return filepath.Join(home, filesFolder) }

// History returns the folder whose objects the draft's repositories need, and where a sandbox must see it.
func (d *Draft) History() (folder, place string) {
	return d.path(historyFolder), "/.history/" + d.historyID
}

// LeftOut returns the paths that were hidden when the folder was last read.
func (d *Draft) LeftOut() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return firstNamed(d.Hidden)
}

func (d *Draft) path(name string) string { return filepath.Join(d.home, name) }

func (d *Draft) user() account { return account{uid: d.User, gid: d.User} }

func (d *Draft) save() error { return writeGob(d.path(stateFile), d.saved) }
