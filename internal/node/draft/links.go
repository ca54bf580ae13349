package draft

import (
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
)

// maxAlternates is how deep git follows them.
const maxAlternates = 5

// linkHistory links the objects that the draft lacks. With links of its own, it survives any git gc on the host.
func (s *session) linkHistory(top string, r repository, host *hostRepository) error {
	slot, err := openOwn(s.path(slotPath(r.Slot)), account{})
	if err != nil {
		return err
	}
	defer slot.close()
	if err := errors.Join(slot.top.Chmod(0o755), slot.chmod("objects", 0o755)); err != nil {
		return err
	}
	// Git LFS looks for its objects beside those of an alternate.
	if err := s.linkObjects(slot, host.commonDir+"/lfs/objects", "lfs/objects"); err != nil {
		return err
	}
	if tainted, err := s.hasHiddenObjects(top, host); tainted || err != nil {
		return errors.Join(err, s.packHistory(r, host))
	}
	var linkWithAlternates func(objects string, depth int) error
	linkWithAlternates = func(objects string, depth int) error {
		err := s.linkObjects(slot, objects, "objects")
		for line := range strings.Lines(s.source.readAnywhere(objects + "/info/alternates")) {
			if line = strings.TrimSpace(line); err == nil && depth < maxAlternates && line != "" && line[0] != '#' {
				err = linkWithAlternates(absolute(objects, line), depth+1)
			}
		}
		return err
	}
	return linkWithAlternates(host.commonDir+"/objects", 0)
}

func (s *session) linkObjects(slot tree, from, to string) error {
	from, err := filepath.EvalSymlinks(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	original, err := openAs(s.host.owner, from)
	if err != nil {
		return err
	}
	defer original.close()
	if err := slot.makeFolders(to); err != nil {
		return err
	}
	links, err := slot.sub(to)
	if err != nil {
		return err
	}
	defer links.close()
	return links.linkObjects(original, ".")
}

func (t tree) linkObjects(original tree, folder string) error {
	children, err := original.children(folder)
	present, presentErr := t.children(folder)
	if err = errors.Join(err, presentErr); err != nil {
		return err
	}
	has := pathSet{}
	for _, c := range present {
		has[c.name] = true
	}
	var names []string
	for _, c := range children {
		switch name := join(folder, c.name); {
		case c.isFolder && (name == "pack" || len(c.name) == 2 && len(name) <= len("aa/bb")):
			err = t.linkObjects(original, name)
		case c.isFolder || has[c.name] || !isObjectFile(name):
		case isPublic(original, name):
			names = append(names, name)
		default: // the sandbox's user could not read a link
			err = t.copyFrom(original, name, name)
		}
		if err != nil {
			return err
		}
	}
	if len(names) == 0 {
		return nil
	}
	return t.linkFolder(original, folder, names)
}

func isObjectFile(name string) bool {
	folder, base := path.Split(name)
	if folder == "pack/" {
		return base[0] != '.' && !strings.HasPrefix(base, "tmp_") &&
			(path.Ext(base) == ".pack" || path.Ext(base) == ".idx")
	}
	return folder != "" && isHex(base)
}

func isPublic(t tree, name string) bool {
	now, err := t.status(name)
	return err == nil && now.Kind == file && now.Perm&0o004 != 0
}
