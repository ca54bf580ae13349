package draft

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

// A repository can have a hidden file among its objects and in none of its commits: after git add and git reset, or
// git stash --all. Links to all its objects would then give the secret away, so the draft gets a pack of the others.

const (
	maxHiddenChecked = 1000
	maxSecretBytes   = 1 << 20
)

// hasHiddenObjects reports whether a repository has the present content of a hidden file, or a stash with such a file.
func (s *session) hasHiddenObjects(top string, host *hostRepository) (bool, error) {
	ids, err := s.hiddenIDs(host.format)
	if err != nil {
		return false, err
	}
	// A .env that was copied from a tracked example is no secret yet.
	for _, staged := range host.staged {
		delete(ids, staged.ID)
	}
	lacking, err := objectStore{git: host.git}.missing(s.ctx, sorted(ids))
	if err != nil || len(lacking) < len(ids) {
		return err == nil, err
	}
	if readAs(s.host.owner, host.commonDir+"/logs/"+stashRef) == "" && stampsOf([]string{host.commonDir + "/reftable"})[0] == (stamp{}) {
		return false, nil
	}
	stashes, err := host.feed(s.ctx, "", "rev-list", "--walk-reflogs", "--ignore-missing", stashRef)
	if err != nil {
		return false, unlessGitFailed(err)
	}
	for id := range strings.FieldsSeq(stashes) {
		// Its third parent, if it has one, holds the untracked files.
		untracked, err := host.files(s.ctx, id+"^3")
		if unlessGitFailed(err) != nil {
			return false, err
		}
		for name := range untracked {
			if hidden, err := s.source.hidesAnyOf(s.ctx, join(top, name), false); hidden || err != nil {
				return hidden, err
			}
		}
	}
	return false, nil
}

func (s *session) hiddenIDs(f format) (map[string]bool, error) {
	ids := map[string]bool{}
	add := func(name string, _ child) error {
		now, err := s.host.status(name)
		if len(ids) == maxHiddenChecked {
			return fs.SkipDir
		}
		if err == nil && now.Kind == file && now.Size > 0 && now.Size <= maxSecretBytes {
			if now, err = s.host.identify(f, name, now); now.ID != "" {
				ids[now.ID] = true
			}
		}
		return unlessClosed(err)
	}
	for _, name := range s.Hidden {
		err := errors.Join(add(name, child{}), unlessClosed(s.host.each(name, add)))
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return nil, err
		}
	}
	return ids, nil
}

// packHistory gives the draft what the host's refs and index lead to, and that it lacks.
func (s *session) packHistory(r repository, host *hostRepository) error {
	name, err := s.scratch()
	if err != nil {
		return err
	}
	receiver := openStore(name, r.Format)
	if err := receiver.create(nil); err != nil {
		return err
	}
	objects := s.path(slotPath(r.Slot) + "/objects")
	receiver.git = receiver.with("GIT_OBJECT_DIRECTORY=" + objects)
	tips := slices.Collect(maps.Values(host.refs))
	for _, head := range []string{"HEAD", "MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD"} {
		if id, _ := host.ask(s.ctx, "rev-parse", "--quiet", "--verify", head); id != "" {
			tips = append(tips, id)
		}
	}
	ids := slices.Clone(tips)
	for _, staged := range host.staged {
		if staged.hasContent() && staged.ID != r.Format.emptyID() {
			ids = append(ids, staged.ID)
		}
	}
	lacking, err := receiver.missing(s.ctx, ids)
	if err != nil || len(lacking) == 0 {
		return err
	}
	revisions := strings.Join(sorted(lacking), "\n") + "\n"
	for _, id := range tips {
		if !lacking[id] {
			revisions += "^" + id + "\n"
		}
	}
	pack, err := os.Create(name + "/incoming.pack")
	if err != nil {
		return err
	}
	defer pack.Close()
	args := []string{"pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset", "--missing=allow-promisor"}
	if err := host.stream(s.ctx, strings.NewReader(revisions), pack, args...); err != nil {
		return err
	}
	if _, err := pack.Seek(0, 0); err != nil {
		return err
	}
	if err := receiver.stream(s.ctx, pack, nil, "index-pack", "--stdin"); err != nil {
		return err
	}
	return makePublic(objects + "/pack")
}

// makePublic lets a sandbox's user read the packs in a folder, whatever the server's umask.
func makePublic(packs string) error {
	errs := []error{os.Chmod(packs, 0o755)}
	for _, name := range entriesIn(packs) {
		// A link that is there from before is public already, and must keep the host's mode.
		if info, err := os.Stat(name); err == nil && info.Mode()&0o004 == 0 {
			errs = append(errs, os.Chmod(name, 0o444))
		}
	}
	return errors.Join(errs...)
}
