package draft

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// maxStoredBytes is the size past which a file is compared and copied, but neither merged nor shown in a diff.
const maxStoredBytes = 32 << 20

// An objectStore is a bare repository that only Sublet writes to.
type objectStore struct {
	git
	format format
}

func openStore(repository string, f format) objectStore {
	return objectStore{privateGit(repository), f}
}

// create makes the repository, which also finds the objects in the folders that alternates names.
func (s objectStore) create(alternates []string) error {
	in := func(name string) string { return filepath.Join(s.folder, name) }
	return errors.Join(
		os.MkdirAll(in("refs"), 0o700), os.MkdirAll(in("objects/info"), 0o700), os.MkdirAll(in("objects/pack"), 0o700),
		os.WriteFile(in("HEAD"), []byte("ref: refs/heads/main\n"), 0o600),
		os.WriteFile(in("config"), []byte(s.format.settings(true)), 0o600),
		os.WriteFile(in("objects/info/alternates"), []byte(strings.Join(alternates, "\n")+"\n"), 0o600))
}

var compressors = sync.Pool{New: func() any {
	w, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed) // which is a valid level
	return w
}}

// put stores an object, as git hash-object would without the cost of a process for each.
func (s objectStore) put(objectType string, content []byte) (id string, err error) {
	header := fmt.Appendf(nil, "%s %d\x00", objectType, len(content))
	sum := s.format.newHash()
	sum.Write(header)
	sum.Write(content)
	id = hexOf(sum)
	name := filepath.Join(s.folder, "objects", id[:2], id[2:])
	if info, err := os.Stat(name); err == nil && info.Size() > 0 {
		return id, nil
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return "", err
	}
	var packed bytes.Buffer
	compressor, _ := compressors.Get().(*zlib.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(&packed)
	_, _ = compressor.Write(header) // Close returns any error
	_, _ = compressor.Write(content)
	if err := compressor.Close(); err != nil {
		return "", err
	}
	return id, writeAtomically(name, packed.Bytes(), false)
}

// putFiles stores the trees that hold some files, and returns the id of the top one.
func (s objectStore) putFiles(files map[string]entry) (string, error) {
	return s.putFolder(files, sorted(files), "")
}

// A clashError is a path that is to be both a file and a folder.
type clashError string

func (e clashError) Error() string { return string(e) + " is both a file and a folder" }

// putFolder takes the sorted paths below a prefix. Git orders a tree's entries in the same way.
func (s objectStore) putFolder(files map[string]entry, names []string, prefix string) (string, error) {
	var content []byte
	for len(names) > 0 {
		name, _, nested := strings.Cut(names[0][len(prefix):], "/")
		e, count := files[names[0]], 1
		if nested {
			if _, clashes := files[prefix+name]; clashes {
				return "", clashError(prefix + name)
			}
			count, _ = slices.BinarySearch(names, prefix+name+"0") // the character after the slash
			id, err := s.putFolder(files, names[:count], prefix+name+"/")
			if err != nil {
				return "", err
			}
			e = entry{Kind: folder, ID: id}
		}
		content = fmt.Appendf(content, "%s %s\x00", e.gitMode(), name)
		content, _ = hex.AppendDecode(content, []byte(e.ID)) // an id is hexadecimal
		names = names[count:]
	}
	return s.put("tree", content)
}

// missing returns those of the ids that the store has no object for.
func (s objectStore) missing(ctx context.Context, ids []string) (map[string]bool, error) {
	lacking := map[string]bool{}
	if len(ids) == 0 {
		return lacking, nil
	}
	output, err := s.feed(ctx, strings.Join(ids, "\n")+"\n", "cat-file", "--batch-check")
	for line := range strings.Lines(output) {
		if id, found := strings.CutSuffix(line, " missing\n"); found {
			lacking[id] = true
		}
	}
	return lacking, err
}

// mergeText merges three versions of a file.
// It returns "" for a conflict, and for content that is binary or not stored.
func (s objectStore) mergeText(ctx context.Context, base, ours, theirs string, flags ...string) (id string, err error) {
	scratch, err := os.MkdirTemp(s.folder, "merge-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	args := append([]string{"merge-file", "--stdout", "--quiet"}, flags...)
	for _, version := range []string{ours, base, theirs} {
		text, err := s.feed(ctx, "", "cat-file", "blob", version)
		if err != nil {
			return "", unlessGitFailed(err)
		}
		if err := os.WriteFile(filepath.Join(scratch, version), []byte(text), 0o600); err != nil {
			return "", err
		}
		args = append(args, filepath.Join(scratch, version))
	}
	merged, err := s.feed(ctx, "", args...)
	if err != nil {
		return "", unlessGitFailed(err)
	}
	return s.put("blob", []byte(merged))
}

// mergeOurs merges three versions of a path as a commit has it. Ours stands wherever they conflict.
func (s objectStore) mergeOurs(ctx context.Context, base, ours, theirs entry) (entry, error) {
	if merged, ok := pick(base, ours, theirs); ok || base.Kind != file || ours.Kind != file || theirs.Kind != file {
		return merged, nil
	}
	merged := ours
	merged.Perm, _ = pick(base.Perm, ours.Perm, theirs.Perm)
	if id, ok := pick(base.ID, ours.ID, theirs.ID); ok {
		merged.ID = id
		return merged, nil
	}
	id, err := s.mergeText(ctx, base.ID, ours.ID, theirs.ID, "--ours")
	merged.ID = cmp.Or(id, ours.ID)
	return merged, err
}

// vote returns a file that is like first, except in the places where the voter is like second.
func (s objectStore) vote(ctx context.Context, first, second, voter entry) (entry, error) {
	// A merge takes the side that differs from its base. So this one has the losers, and the next one the winners.
	losers, err := s.mergeOurs(ctx, voter, second, first)
	if err != nil {
		return entry{}, err
	}
	return s.mergeOurs(ctx, losers, second, first)
}

func unlessGitFailed(err error) error {
	if _, failed := errors.AsType[*gitError](err); failed {
		return nil
	}
	return err
}

// compare runs git diff-tree on the two sides of some changes.
func (s objectStore) compare(ctx context.Context, c changes, out io.Writer, flags ...string) error {
	var ids []string
	for _, step := range c {
		for _, e := range []entry{step.Old, step.New} {
			if e.hasContent() {
				ids = append(ids, e.ID)
			}
		}
	}
	lacking, err := s.missing(ctx, ids)
	if err != nil || len(ids) == 0 {
		return err
	}
	args := append([]string{"diff-tree", "-r", "--find-renames"}, flags...)
	for _, pick := range []func(change) entry{
		func(step change) entry { return step.Old }, func(step change) entry { return step.New },
	} {
		files := map[string]entry{}
		for name, step := range c {
			e := pick(step)
			if !e.hasContent() {
				continue
			}
			if lacking[e.ID] {
				// Git takes this for a binary file, and for a rename only if the ids are the same.
				if e.ID, err = s.put("blob", []byte("\x00"+e.ID)); err != nil {
					return err
				}
			}
			files[name] = e
		}
		id, err := s.putFiles(files)
		if err != nil {
			return err
		}
		args = append(args, id)
	}
	return s.stream(ctx, nil, out, args...)
}

// renames returns the new path of each file that was deleted and has a likeness among those added.
func (s objectStore) renames(ctx context.Context, c changes) (map[string]string, error) {
	var output strings.Builder
	err := s.compare(ctx, c, &output, "-z", "--name-status", "--diff-filter=R")
	renamed := map[string]string{}
	for rest := fields(output.String()); len(rest) >= 3; rest = rest[3:] {
		renamed[rest[1]] = rest[2]
	}
	return renamed, err
}
