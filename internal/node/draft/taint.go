package draft

import (
	"compress/zlib"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A repository can have a hidden file among its objects and in none of its commits: after git add and git reset, or
// git stash --all. Links to all its objects would then give the secret away, so the draft gets a pack of the others.

const (
	maxHiddenChecked = 1000
	maxSecretBytes   = 64 << 10
	minSecretLine    = 12
)

// hasHiddenObjects reports whether a repository has a hidden file, as it is or was, or a stash with one.
func (s *session) hasHiddenObjects(top string, host *hostRepository) (bool, error) {
	ids, lines, err := s.readHidden(host.format)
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
	if found, err := s.hasLooseBlobWith(lines, host); found || err != nil {
		return found, err
	}
	if !exists(host.commonDir+"/logs/"+stashRef) && !exists(host.commonDir+"/reftable") {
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

// readHidden returns the ids of the hidden files, and their lines that are long enough to have a secret.
func (s *session) readHidden(f format) (ids, lines map[string]bool, err error) {
	ids, lines = map[string]bool{}, map[string]bool{}
	add := func(name string, _ child) error {
		if len(ids) == maxHiddenChecked {
			return fs.SkipDir
		}
		content, _ := s.host.text(name, maxSecretBytes) // what is larger, or cannot be read, is no key
		if content == "" {
			return nil
		}
		id, err := f.copyBlob(io.Discard, strings.NewReader(content), int64(len(content)))
		ids[id] = true
		example, _ := s.host.text(name+".example", maxSecretBytes)
		for line := range strings.Lines(content) {
			if line = strings.TrimSpace(line); len(line) >= minSecretLine && !strings.ContainsAny(line[:1], "#-") &&
				!strings.Contains(example, line) {
				lines[line] = true
			}
		}
		return err
	}
	for _, name := range s.Hidden {
		err := errors.Join(add(name, child{}), unlessClosed(s.host.each(name, add)))
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return nil, nil, err
		}
	}
	return ids, lines, nil
}

// hasLooseBlobWith looks for some lines where git keeps what was staged and never committed.
func (s *session) hasLooseBlobWith(lines map[string]bool, host *hostRepository) (found bool, err error) {
	if len(lines) == 0 {
		return false, nil
	}
	folder, err := filepath.EvalSymlinks(host.commonDir + "/objects")
	if err != nil {
		return false, err
	}
	objects, err := openAs(s.host.owner, folder)
	if err != nil {
		return false, err
	}
	defer objects.close()
	staged := pathSet{}
	for _, e := range host.staged {
		staged[e.ID[:2]+"/"+e.ID[2:]] = true
	}
	err = objects.each(".", func(name string, c child) error {
		if found || c.isFolder || staged[name] || !isHex(c.name) {
			return nil
		}
		packed, _ := objects.text(name, maxSecretBytes)
		content, err := zlib.NewReader(strings.NewReader(packed))
		if err != nil {
			return nil //nolint:nilerr // it is large, or gone
		}
		object, _ := io.ReadAll(io.LimitReader(content, maxSecretBytes))
		_, body, _ := strings.Cut(string(object), "\x00")
		for line := range strings.Lines(body) {
			found = found || lines[strings.TrimSpace(line)]
		}
		return nil
	})
	return found, err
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
