package draft

import (
	"bytes"
	"slices"
	"strings"
)

// The user's settings can make a file in a commit differ from the one in the folder, as with LFS or core.autocrlf.

// stage stores a file as the user's git add would, through their filters. It fails if one of those does.
func (d *delivery) stage(name string, raw entry, content []byte) (e entry, err error) {
	if raw.Kind == file {
		var id strings.Builder
		strict := d.repo.withSettings(settings{}.withRequired(nil, d.repo.settings))
		err := strict.stream(d.ctx, bytes.NewReader(content), &id, "hash-object", "-w", "--stdin", "--path", name)
		if err != nil {
			return e, err
		}
		filtered, err := d.repo.feed(d.ctx, "", "cat-file", "blob", strings.TrimSpace(id.String()))
		if err != nil {
			return e, err
		}
		content = []byte(filtered)
	}
	id, err := d.q.put("blob", content)
	return entryOf(raw.gitMode(), id), err
}

// inGitsTerms keeps of an entry what a commit has.
func (e entry) inGitsTerms() entry {
	if !e.hasContent() {
		return entry{}
	}
	return entryOf(e.gitMode(), e.ID)
}

// asCommitted returns a stored file as git would commit it, unless it is too large or its filter fails.
// It needs no filter if it is one of some committed files already.
func (d *delivery) asCommitted(name string, raw entry, committed ...entry) (e entry, found bool, err error) {
	if e = raw.inGitsTerms(); e.Kind == absent || slices.Contains(committed, e) {
		return e, true, nil
	}
	content, err := d.store.feed(d.ctx, "", "cat-file", "blob", raw.ID)
	if err == nil {
		e, err = d.stage(name, raw, []byte(content))
	}
	return e, err == nil, unlessGitFailed(err)
}

// committedFormIn is asCommitted for the file that one side has now.
func (d *delivery) committedFormIn(side *view, name string, committed ...entry) (e entry, found bool, err error) {
	raw, err := side.current(join(d.top, name))
	if err == nil && !slices.Contains(committed, raw.inGitsTerms()) {
		err = side.keep(join(d.top, name))
	}
	if err != nil {
		return e, false, err
	}
	return d.asCommitted(name, raw, committed...)
}

// asCheckedOut stores a file of the host's history as the user's git checkout would write it.
func (d *delivery) asCheckedOut(name string, e entry) (raw entry, err error) {
	if e.Kind == absent {
		return e, nil
	}
	args := []string{"cat-file", "blob", e.ID}
	if e.Kind == file {
		args = []string{"cat-file", "--filters", "--path=" + name, e.ID}
	}
	content, err := d.repo.feed(d.ctx, "", args...)
	if err == nil {
		e.ID, err = d.store.put("blob", []byte(content))
	}
	return e, err
}
