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
	shown []string // the host's paths that a sandbox sees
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
	return b.hide(credentials)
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
	b.shown = append(b.shown, folder)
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
	if info.IsDir() {
		err = os.MkdirAll(b.root+at, 0o755)
	} else if err = os.MkdirAll(filepath.Dir(b.root+at), 0o755); err == nil {
		_ = os.Remove(b.root + at) // a link here would be followed
		err = os.WriteFile(b.root+at, nil, 0o644)
	}
	if err == nil {
		b.Trees, b.shown = append(b.Trees, readOnlyTree(at, source)), append(b.shown, at)
	}
	return err
}

func (b *hostBuilder) shows(path string) bool {
	return slices.ContainsFunc(b.shown, func(folder string) bool { return within(path, folder) })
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
	cover := func(at, with string) {
		if b.shows(at) {
			b.Trees = append(b.Trees, Tree{At: at, Layers: []Layer{{Path: with}}, Cover: true})
		}
	}
	cover(b.state, emptyFolder)
	for _, file := range files {
		// A toolchain behind a link is mounted twice.
		if target, err := filepath.EvalSymlinks(file); err == nil {
			for _, at := range slices.Compact([]string{file, target}) {
				cover(at, emptyFile)
			}
		}
	}
	return errors.Join(os.WriteFile(emptyFile, nil, 0o644), os.Mkdir(emptyFolder, 0o755))
}
