package draft

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// strictly has git check each object, and that all it refers to is there. It lets pass what old and honest commits have.
const strictly = "--strict=zeroPaddedFilemode=ignore,badTimezone=ignore,missingSpaceBeforeDate=ignore," +
	"missingSpaceBeforeEmail=ignore,missingNameBeforeEmail=ignore,badEmail=ignore,missingEmail=ignore," +
	"zeroPaddedDate=ignore,badFilemode=ignore,missingTaggerEntry=ignore,badTagName=ignore"

// quarantine returns a repository with a copy of a checkout's objects, and none of its settings.
// Those objects may lie about their ids, which [session.sendObjects] finds out.
func (s *session) quarantine(c checkout, f format) (q objectStore, err error) {
	name, err := s.scratch()
	if err != nil {
		return q, err
	}
	q = openStore(name, f)
	var alternates []string
	for _, slot := range s.slotsIn(f) {
		alternates = append(alternates, s.path(slotPath(slot)+"/objects"))
	}
	if err := q.create(alternates); err != nil {
		return q, err
	}
	copies, err := openOwn(name, account{})
	if err != nil {
		return q, err
	}
	defer copies.close()
	var total int64
	err = c.gitDir.each("objects", func(name string, found child) error {
		inner := strings.TrimPrefix(name, "objects/")
		if found.isFolder && strings.Contains(inner, "/") {
			return fs.SkipDir
		}
		now, err := c.gitDir.status(name)
		if err != nil || now.Kind != file || !isObjectFile(inner) || path.Ext(name) == ".idx" {
			return err
		}
		total += now.Size
		if err := s.checkSize(total); err != nil {
			return err
		}
		if path.Ext(name) != ".pack" {
			return copies.copyFrom(c.gitDir, name, name)
		}
		pack, _, err := c.gitDir.content(name, file)
		if err != nil {
			return named(name, errChanged)
		}
		defer pack.Close()
		return q.stream(s.ctx, pack, nil, "index-pack", "--stdin")
	})
	if err != nil {
		return q, err
	}
	shallow, err := c.shallowCommits(f)
	if err != nil || shallow == "" {
		return q, err
	}
	return q, copies.writeText("shallow", shallow)
}

// shallowCommits returns the lines of the commits whose parents a shallow repository lacks.
func (c checkout) shallowCommits(f format) (string, error) {
	content, err := c.gitDir.text("shallow", maxRefsBytes)
	var lines strings.Builder
	for id := range strings.FieldsSeq(content) {
		if f.isID(id) {
			lines.WriteString(id + "\n")
		}
	}
	return lines.String(), err
}

// sendObjects gives another repository what some objects need, and the others do not. That repository checks it all.
func (s *session) sendObjects(from objectStore, to git, wanted, others []string) error {
	pack, err := os.Create(filepath.Join(from.folder, "outgoing.pack"))
	if err != nil {
		return err
	}
	defer pack.Close()
	lacking, err := from.missing(s.ctx, others)
	if err != nil {
		return err
	}
	revisions := strings.Join(wanted, "\n") + "\n"
	for _, id := range others {
		if !lacking[id] {
			revisions += "^" + id + "\n"
		}
	}
	err = from.stream(s.ctx, strings.NewReader(revisions), pack, "pack-objects", "--revs", "--stdout", "--quiet")
	if err != nil {
		return err
	}
	// The pack ends its header with the number of objects.
	var header [12]byte
	if _, err := pack.ReadAt(header[:], 0); err != nil {
		return err
	}
	if !bytes.Equal(header[8:], make([]byte, 4)) {
		_, err := pack.Seek(0, io.SeekStart)
		if err = cmp.Or(err, to.stream(s.ctx, pack, nil, "index-pack", "--stdin", strictly)); err != nil {
			return err
		}
	}
	// An object that lied about its id has arrived under its true one, and is missed here.
	return to.stream(s.ctx, strings.NewReader(strings.Join(wanted, "\n")+"\n"), nil,
		"rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
}

// copyLFSObjects copies those that the other repository lacks, and whose content is what their name says.
func (s *session) copyLFSObjects(from, to tree) error {
	var total int64
	return from.each("lfs/objects", func(name string, found child) error {
		id := path.Base(name)
		if found.isFolder || !formatSHA256.isID(id) || name != path.Join("lfs/objects", id[:2], id[2:4], id) || to.has(name) {
			return nil
		}
		content, now, err := from.content(name, file)
		if err != nil {
			return err
		}
		defer content.Close()
		total += now.Size
		if err := errors.Join(s.checkSize(total), to.makeFolders(path.Dir(name))); err != nil {
			return err
		}
		copied := newFile{entry: entry{Kind: file, Perm: 0o644}, durable: true, fill: func(w io.Writer) error {
			sum := formatSHA256.newHash()
			_, err := io.Copy(io.MultiWriter(w, sum), io.LimitReader(content, now.Size))
			if err == nil && hexOf(sum) != id {
				err = refusal("%s in the draft is damaged; delete it there", name)
			}
			return err
		}}
		return to.replace(name, id, copied, nil)
	})
}
