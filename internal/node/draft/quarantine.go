package draft

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// strictly has git check each object, and that all it refers to is there.
// It lets pass what old and honest commits have.
const strictly = "--strict=zeroPaddedFilemode=ignore,badTimezone=ignore,missingSpaceBeforeDate=ignore," +
	"missingSpaceBeforeEmail=ignore,missingNameBeforeEmail=ignore,badEmail=ignore,missingEmail=ignore," +
	"zeroPaddedDate=ignore,badFilemode=ignore,missingTaggerEntry=ignore,badTagName=ignore"

// quarantine returns a repository with a copy of a checkout's objects, and none of its settings.
// Each object there has its true id.
func (s *session) quarantine(c checkout, f format) (q objectStore, err error) {
	var alternates []string
	for _, slot := range s.slotsIn(f) {
		alternates = append(alternates, s.path(slotPath(slot)+"/objects"))
	}
	q, copies, err := s.scratchRepository(f, alternates)
	if err != nil {
		return q, err
	}
	err = c.gitDir.each("objects", func(name string, found child) error {
		inner := strings.TrimPrefix(name, "objects/")
		if found.isFolder && strings.Contains(inner, "/") {
			return fs.SkipDir
		}
		now, err := c.gitDir.status(name)
		if err != nil || now.Kind != file || !isObjectFile(inner) || path.Ext(name) == ".idx" {
			return err
		}
		if err := s.spend(now.Size); err != nil {
			return err
		}
		if path.Ext(name) != ".pack" {
			if err := copies.copyFrom(c.gitDir, name, name); err != nil {
				return err
			}
			return s.checkLoose(copies, name, f)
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

// checkLoose removes a loose object whose content does not have the id that its name says, as after a power cut.
func (s *session) checkLoose(copies tree, name string, f format) error {
	packed, _, err := copies.content(name, file)
	if err != nil {
		return named(name, errChanged)
	}
	defer packed.Close()
	sum := f.newHash()
	if content, err := zlib.NewReader(packed); err == nil {
		size, _ := io.Copy(sum, io.LimitReader(content, s.MaxBytes())) // an error leaves another id
		if err := s.spend(size); err != nil {
			return err
		}
	}
	if strings.ReplaceAll(strings.TrimPrefix(name, "objects/"), "/", "") == hexOf(sum) {
		return nil
	}
	return copies.remove(name, file)
}

// spend counts bytes of history against one limit for the whole call, since many checkouts can name one repository.
func (s *session) spend(bytes int64) error {
	return errors.Join(s.checkSize(s.spent.Add(bytes)), s.ctx.Err())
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
	if info, err := pack.Stat(); err != nil || s.spend(info.Size()) != nil {
		return cmp.Or(err, s.spend(0))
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
	// A ref may name an object that the draft lacks.
	return to.stream(s.ctx, strings.NewReader(strings.Join(wanted, "\n")+"\n"), nil,
		"rev-list", "--objects", "--quiet", "--stdin", "--not", "--all")
}

// copyLFSObjects copies those that the other repository lacks, and whose content is what their name says.
func (s *session) copyLFSObjects(from, to tree) error {
	return from.each("lfs/objects", func(name string, found child) error {
		id := path.Base(name)
		if found.isFolder || !formatSHA256.isID(id) || name != path.Join("lfs/objects", id[:2], id[2:4], id) ||
			to.has(name) {
			return nil
		}
		content, now, err := from.content(name, file)
		if err != nil {
			return err
		}
		defer content.Close()
		if err := errors.Join(s.spend(now.Size), to.makeFolders(path.Dir(name))); err != nil {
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
