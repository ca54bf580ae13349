package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/sublet-sh/sublet/internal/guest/wire"
	"github.com/sublet-sh/sublet/internal/host/disk"
)

// Host is the name of the image that shows the machine's own programs.
const Host = "host"

// generatedLayer is the folder with all of the host image but the system folders.
const generatedLayer = "root"

const systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// systemFolders are shown whole. On most machines all but /usr are links into it.
var systemFolders = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// systemCredentials are where package managers keep tokens in files that anyone can read.
var systemCredentials = []string{"/usr/etc/npmrc", "/usr/local/etc/npmrc", "/usr/pip.conf", "/usr/local/pip.conf"}

// HostOptions says what the host image shows besides the system folders.
type HostOptions struct {
	// Toolchains adds the toolchains that are on this process's PATH.
	Toolchains bool
	// Expose lists more paths to show, read-only and at their own place.
	Expose []string
	// State is the server's state folder, which no sandbox may see.
	State string
	// Authority is a certificate, in PEM, that sandboxes are to trust.
	Authority []byte
	// Sudo gives sandboxes that command.
	Sudo bool
}

type hostBuilder struct {
	Image
	root  string // the generated layer
	state string
	shown []view
}

// A view is a place at which a sandbox sees a path of the host. The two differ where the host has a link.
type view struct{ at, source string }

// Locale returns the name of the host's plain UTF-8 locale, spelt as its folder is.
// Under the other spelling, every program would begin with a dozen failed lookups.
func Locale() string {
	if _, err := os.Stat("/usr/lib/locale/C.utf8"); err == nil {
		return "C.utf8"
	}
	return "C.UTF-8"
}

// BuildHost makes the host image in a new folder below parent.
func BuildHost(parent string, options HostOptions) (*Image, error) {
	folder, err := os.MkdirTemp(parent, Host+"-")
	if err != nil {
		return nil, err
	}
	b := &hostBuilder{root: filepath.Join(folder, generatedLayer)}
	b.Image = Image{Name: Host, Folder: folder, WritableSystem: true, Sudo: options.Sudo, Env: map[string]string{"PATH": systemPath, "LANG": Locale()}}
	b.Trees = append(userTrees(), scratchTree("/", 0, 0o755, Layer{Path: b.root}), b.ownTree())
	if err := b.build(options); err != nil {
		return nil, errors.Join(fmt.Errorf("building the host image: %w", err), os.RemoveAll(folder))
	}
	sortTrees(b.Trees)
	return &b.Image, nil
}

func (b *hostBuilder) build(options HostOptions) (err error) {
	if b.state, err = filepath.EvalSymlinks(options.State); err != nil {
		return err
	}
	if err := generate(b.root); err != nil {
		return err
	}
	if err := addTrust(b.root, options.Authority); err != nil {
		return err
	}
	for _, folder := range systemFolders {
		if err := b.addSystemFolder(folder); err != nil {
			return err
		}
	}
	if err := b.addPackageManager(); err != nil {
		return err
	}
	for _, path := range options.Expose {
		if err := b.expose(path); err != nil {
			return fmt.Errorf("cannot expose %s: %w", path, err)
		}
	}
	credentials := systemCredentials
	if options.Toolchains {
		credentials = slices.Concat(credentials, b.addToolchains(findToolchains(os.Getenv)))
	}
	// Without sudo, that is where pip puts programs.
	if b.Env["PATH"] += ":" + wire.UserHome + "/.local/bin"; b.Sudo {
		b.Env["PATH"] = filepath.Dir(wire.SudoPath) + ":" + b.Env["PATH"]
	}
	if b.Sudo {
		if err := errors.Join(os.MkdirAll(filepath.Dir(b.root+usualSudo), 0o755), os.Symlink(wire.GuestPath, b.root+usualSudo)); err != nil {
			return err
		}
	}
	b.dropShadowedViews()
	if err := b.hide(credentials); err != nil {
		return err
	}
	b.amendSystemFolders()
	return nil
}

func (b *hostBuilder) addSystemFolder(folder string) error {
	info, err := os.Lstat(folder)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.IsDir():
		return copyPublic(folder, b.root+folder)
	}
	b.Trees = append(b.Trees, scratchTree(folder, 0, 0o755, Layer{Path: folder, Shared: true}))
	b.shown = append(b.shown, view{folder, folder})
	// An overlay does not show what is mounted inside its layers.
	inner, err := mountinfo.GetMounts(mountinfo.PrefixFilter(folder))
	for _, mount := range inner {
		if mount.Mountpoint != folder {
			b.Trees = append(b.Trees, readOnlyTree(mount.Mountpoint, mount.Mountpoint))
		}
	}
	return errors.Join(err, os.Mkdir(b.root+folder, 0o755))
}

// expose shows a path of the host at its own place and, if that is a link, at its target.
func (b *hostBuilder) expose(path string) error {
	if !filepath.IsAbs(path) {
		return errors.New("the path must be absolute")
	}
	source, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	if within(b.state, source) || within(source, b.state) {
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
	for _, own := range []string{wire.WorkDir, "/proc", "/dev", wire.OwnFolder} {
		if within(at, own) || within(own, at) {
			return fmt.Errorf("a sandbox has its own %s", own)
		}
	}
	if within(wire.UserHome, at) || at == "/tmp" || at == "/etc" {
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
		b.Trees, b.shown = append(b.Trees, readOnlyTree(at, source)), append(b.shown, view{at, source})
	}
	return err
}

func (b *hostBuilder) shows(path string) bool {
	return slices.ContainsFunc(b.shown, func(v view) bool { return within(path, v.at) })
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

// addToolchains shows the toolchains that can be shown, and returns their credential files.
func (b *hostBuilder) addToolchains(toolchains []toolchain) (credentials []string) {
	var path []string
	for _, t := range toolchains {
		if slices.ContainsFunc(t.folders, func(folder string) bool { return b.expose(folder) != nil }) {
			continue
		}
		path = append(path, t.bin)
		credentials = append(credentials, t.credentials...)
		b.Toolchains = append(b.Toolchains, t.name+" ("+t.bin+")")
		for name, value := range t.env {
			if _, earlier := b.Env[name]; !earlier {
				b.Env[name] = value
			}
		}
	}
	b.Env["PATH"] = strings.Join(append(path, systemPath), ":")
	return credentials
}

// hide covers files, and the state folder if it lies in a system folder, with empty ones.
func (b *hostBuilder) hide(files []string) error {
	emptyFile, emptyFolder := filepath.Join(b.Folder, "empty-file"), filepath.Join(b.Folder, "empty-folder")
	errs := []error{os.WriteFile(emptyFile, nil, 0o644), os.Mkdir(emptyFolder, 0o755)}
	b.cover(b.state, emptyFolder)
	for _, file := range files {
		target, err := filepath.EvalSymlinks(file)
		if err != nil {
			continue
		}
		b.cover(target, emptyFile)
		// A snapshot can rename a system folder's folders, which takes their layers along and leaves mounts behind.
		if slices.ContainsFunc(b.Trees, func(t Tree) bool { return isSystemFolder(t) && within(target, t.At) }) {
			errs = append(errs, os.MkdirAll(filepath.Dir(b.root+target), 0o755), os.WriteFile(b.root+target, nil, 0o644))
		}
	}
	return errors.Join(errs...)
}

// cover mounts something on each place where a path of the host shows. A toolchain behind a link has two.
func (b *hostBuilder) cover(path, with string) {
	for _, v := range b.shown {
		if within(path, v.source) {
			b.Trees = append(b.Trees, Tree{At: v.at + strings.TrimPrefix(path, v.source), Layers: []Layer{{Path: with}}, Cover: true})
		}
	}
}

func isSystemFolder(t Tree) bool { return len(t.Layers) == 1 && t.Layers[0].Shared }

// amendSystemFolders lays over each system folder what the generated layer has at its place.
func (b *hostBuilder) amendSystemFolders() {
	for i, t := range b.Trees {
		if isSystemFolder(t) && !disk.Empty(b.root+t.At) {
			b.Trees[i].Layers = []Layer{{Path: b.root + t.At}, t.Layers[0]}
		}
	}
}
