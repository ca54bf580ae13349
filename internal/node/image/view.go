package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
)

// A view is a place at which a sandbox sees a path of the host. The two differ where the host has a link.
type view struct{ at, source string }

// expose shows a path of the host at its own place and, if that is a link, at its target.
func (b *hostBuilder) expose(path string) error {
	if !filepath.IsAbs(path) {
		return errors.New("the path must be absolute")
	}
	source, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	if disk.Within(b.state, source) || disk.Within(source, b.state) {
		return errors.New("it overlaps the state folder, which holds the tokens")
	}
	for _, at := range []string{source, filepath.Clean(path)} {
		if err := b.show(at, source); err != nil {
			return err
		}
	}
	return nil
}

func (b *hostBuilder) show(at, source string) error {
	if b.shows(at) {
		return nil
	}
	for _, own := range []string{guestapi.WorkDir, "/proc", "/dev", guestapi.OwnFolder} {
		if disk.Within(at, own) || disk.Within(own, at) {
			return fmt.Errorf("a sandbox has its own %s", own)
		}
	}
	if disk.Within(guestapi.UserHome, at) || at == "/tmp" || at == "/etc" {
		return errors.New("a sandbox has its own folder there; expose what is inside")
	}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if b.hasLink(filepath.Dir(at)) || info.IsDir() && b.hasLink(at) {
		if at == source {
			return errors.New("a sandbox has a link there")
		}
		return nil // like the host's, it leads to the source
	}
	if info.IsDir() {
		err = os.MkdirAll(b.root+at, 0o755)
	} else if err = os.MkdirAll(filepath.Dir(b.root+at), 0o755); err == nil {
		_ = os.Remove(b.root + at) // a link here would be followed
		err = os.WriteFile(b.root+at, nil, 0o644)
	}
	if err == nil {
		b.Trees = append(b.Trees, readOnlyTree(at, source))
		b.shown = append(b.shown, view{at, source})
	}
	return err
}

func (b *hostBuilder) shows(path string) bool {
	return slices.ContainsFunc(b.shown, func(v view) bool { return disk.Within(path, v.at) })
}

// hasLink reports whether a path is, or leads through, a link of the generated layer.
func (b *hostBuilder) hasLink(path string) bool {
	info, err := os.Lstat(b.root + path)
	return path != "/" && (err == nil && info.Mode().Type() == fs.ModeSymlink || b.hasLink(filepath.Dir(path)))
}

// dropShadowedViews drops the views that stand in for a link, where a later one shows the link itself.
func (b *hostBuilder) dropShadowedViews() {
	for _, v := range slices.Clone(b.shown) {
		if v.at != v.source && b.shows(filepath.Dir(v.at)) {
			b.shown = slices.DeleteFunc(b.shown, func(other view) bool { return other == v })
			b.Trees = slices.DeleteFunc(b.Trees, func(t Tree) bool { return t.At == v.at })
		}
	}
}

// hide covers files, and the state folder if it lies in a system folder, with empty ones.
func (b *hostBuilder) hide(files []string) error {
	emptyFile := filepath.Join(b.Folder, "empty-file")
	emptyFolder := filepath.Join(b.Folder, "empty-folder")
	errs := []error{os.WriteFile(emptyFile, nil, 0o644), os.Mkdir(emptyFolder, 0o755)}
	b.cover(b.state, emptyFolder)
	for _, file := range files {
		target, err := filepath.EvalSymlinks(file)
		if err != nil {
			continue
		}
		b.cover(target, emptyFile)
		// A snapshot can rename a system folder's folders, which takes their layers along and leaves mounts behind.
		if slices.ContainsFunc(b.Trees, func(t Tree) bool { return isSystemFolder(t) && disk.Within(target, t.At) }) {
			errs = append(errs,
				os.MkdirAll(filepath.Dir(b.root+target), 0o755), os.WriteFile(b.root+target, nil, 0o644))
		}
	}
	return errors.Join(errs...)
}

// cover mounts something on each place where a path of the host shows. A toolchain behind a link has two.
func (b *hostBuilder) cover(path, with string) {
	for _, v := range b.shown {
		if disk.Within(path, v.source) {
			cover := Tree{At: v.at + strings.TrimPrefix(path, v.source), Layers: []Layer{{Path: with}}, Cover: true}
			b.Trees = append(b.Trees, cover)
		}
	}
}
