package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
)

// Host is the name of the image that shows the machine's own programs.
const Host = "host"

// generatedLayer is the folder with all of the host image but the system folders.
const generatedLayer = "root"

// SystemPath is the usual PATH.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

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
	b.Image = Image{
		Name: Host, Folder: folder, WritableSystem: true, Sudo: options.Sudo,
		Env: map[string]string{"PATH": SystemPath, "LANG": Locale()},
	}
	b.Trees = append(rootTrees([]Layer{{Path: b.root}}, "/root", "/var/tmp"), b.ownTree())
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
	if err := b.addToOutline(usualOutline...); err != nil {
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
	if err := b.provide(); err != nil {
		return err
	}
	for _, path := range options.Expose {
		if err := b.expose(path); err != nil {
			return fmt.Errorf("cannot expose %s: %w", path, err)
		}
	}
	emptied := systemCredentials
	if options.Toolchains {
		emptied = slices.Concat(emptied, b.addToolchains(findToolchains(os.Getenv)))
	}
	if err := b.addAliases(); err != nil {
		return err
	}
	// Without sudo, that is where pip puts programs.
	b.Env["PATH"] += ":" + guestapi.UserHome + "/.local/bin"
	if b.Sudo {
		b.Env["PATH"] = filepath.Dir(guestapi.SudoPath) + ":" + b.Env["PATH"]
	}
	if b.Sudo {
		link := b.root + usualSudo
		err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o755), os.Symlink(guestapi.GuestPath, link))
		if err != nil {
			return err
		}
	}
	b.dropShadowedViews()
	if err := b.hide(emptied); err != nil {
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
		target, err := os.Readlink(folder)
		if err != nil {
			return err
		}
		return b.addToOutline(Seed{At: folder, Link: target})
	}
	b.Trees = append(b.Trees, scratchTree(folder, Layer{Path: folder, Shared: true}))
	b.shown = append(b.shown, view{folder, folder})
	// An overlay does not show what is mounted inside its layers.
	inner, err := mountinfo.GetMounts(mountinfo.PrefixFilter(folder))
	for _, mount := range inner {
		if mount.Mountpoint != folder {
			b.Trees = append(b.Trees, readOnlyTree(mount.Mountpoint, mount.Mountpoint))
		}
	}
	return errors.Join(err, os.MkdirAll(b.root+folder, 0o755))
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
