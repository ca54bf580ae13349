package image

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// sudoLink is on every usual PATH, ahead of any sudo that an image has.
const sudoLink = "/usr/local/bin/sudo"

// usualSudo is where scripts that name a path expect it.
const usualSudo = "/usr/bin/sudo"

// maxAccountBytes bounds an image's passwd, group and shadow.
const maxAccountBytes = 4 << 20

const rootAccount, rootGroup = "root:x:0:0::/root:", "root:x:0:"

// networkFiles name a sandbox's host and its resolver.
var networkFiles = []string{"/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}

// Furnish gives a system what a sandbox needs: its mount points, its user, and the files
// that name its host and its resolver. The system's files have the given ids.
func Furnish(folder string, owner ids.Range, d Defaults) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	f := furnisher{root, owner.Host(0)}
	shell := "/bin/sh"
	for _, bash := range []string{"usr/bin/bash", "bin/bash"} {
		if _, err := root.Lstat(bash); err == nil {
			shell = "/" + bash
		}
	}
	// The sandbox's user is another name for the image's, unless that is root.
	user := guestapi.Account{Home: guestapi.UserHome, UID: guestapi.UserID, GID: guestapi.UserID}
	isAlias := d.User != nil && d.User.UID != 0
	if isAlias {
		user = *d.User
	}
	errs := []error{f.addEssentials(), f.folder("/tmp"), f.folder("/root"), f.addSearchPath(d.Env)}
	for _, name := range []string{guestapi.UserHome, guestapi.WorkDir} {
		errs = append(errs, f.folder(name))
	}
	f.addSudo()
	f.link(knownHostsLink, KnownHosts)
	for _, name := range browserPolicyLinks {
		f.link(name, browserPolicy)
	}
	account := fmt.Sprintf("%s:x:%d:%d::%s:%s", guestapi.UserName, user.UID, user.GID, user.Home, shell)
	if !d.KeepsUser {
		errs = append(errs, f.addAccount("/etc/passwd", rootAccount+shell, account, isAlias),
			f.addAccount("/etc/group", rootGroup, fmt.Sprintf("%s:x:%d:", guestapi.UserName, user.GID), isAlias))
	}
	return errors.Join(append(errs, f.addShadow())...)
}

// addSudo replaces an image's usual sudo, which needs a set-uid bit that has no effect here.
func (f furnisher) addSudo() {
	if !f.hasLinkAbove(usualSudo) {
		_ = f.root.Remove(usualSudo[1:]) // most images have none
	}
	f.link(sudoLink, guestapi.GuestPath)
	f.link(usualSudo, guestapi.GuestPath)
}

// addEssentials adds what no command can do without.
func (f furnisher) addEssentials() error {
	var errs []error
	for _, name := range []string{"/dev", "/proc", "/sys", "/etc", guestapi.OwnFolder} {
		errs = append(errs, f.folder(name))
	}
	for _, name := range networkFiles {
		errs = append(errs, f.write(name, generatedFiles[name]))
	}
	return errors.Join(errs...)
}

// addSearchPath keeps the image's PATH in a login shell, to which Debian's /etc/profile would give its own.
func (f furnisher) addSearchPath(env []string) error {
	if info, err := f.root.Lstat("etc/profile.d"); err != nil || !info.IsDir() {
		return nil //nolint:nilerr // it has no such profile
	}
	for _, variable := range slices.Backward(env) {
		if searchPath, found := strings.CutPrefix(variable, "PATH="); found {
			script := "export PATH=" + shellescape.Quote(searchPath+":"+path.Dir(guestapi.SudoPath)) + "\n"
			return f.write("/etc/profile.d/00-image-path.sh", script)
		}
	}
	return nil
}

// GiveWork gives a system's /work to the image's user, if that takes the place of the sandbox's.
func GiveWork(folder string, owner ids.Range, d Defaults) error {
	if d.Inside(owner) == owner {
		return nil
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	return errors.Join(furnisher{root, owner.Host(0)}.folder(guestapi.WorkDir),
		root.Lchown(guestapi.WorkDir[1:], owner.Host(d.User.UID), owner.Host(d.User.GID)))
}

// OpenWorkDir makes sure that a system has its WORKDIR, which has no link in it. An image that names no user has meant
// that for root, so there the sandbox's user gets the folder, and can reach it.
func OpenWorkDir(folder string, owner ids.Range, d Defaults) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	f := furnisher{root, owner.Host(0)}
	if err := f.folder(d.WorkDir); err != nil || d.User != nil {
		return err
	}
	var errs []error
	for name := d.WorkDir; name != "/"; name = path.Dir(name) {
		info, err := root.Lstat(name[1:])
		if err == nil && info.Mode()&0o001 == 0 {
			err = root.Chmod(name[1:], info.Mode()|0o001)
		}
		errs = append(errs, err)
	}
	if CheckPlace(d.WorkDir) == nil { // or else it is one of the system's own
		errs = append(errs, root.Lchown(d.WorkDir[1:], owner.Host(guestapi.UserID), -1))
	}
	return errors.Join(errs...)
}

type furnisher struct {
	root   *os.Root
	rootID int
}

// folder makes sure that a path is one of real folders. Whatever else is in the way goes.
func (f furnisher) folder(name string) error {
	if name == "/" {
		return nil
	}
	if err := f.folder(path.Dir(name)); err != nil {
		return err
	}
	if info, err := f.root.Lstat(name[1:]); err == nil && info.IsDir() {
		return nil
	}
	return errors.Join(
		f.root.RemoveAll(name[1:]),
		f.root.Mkdir(name[1:], 0o755),
		f.root.Lchown(name[1:], f.rootID, f.rootID),
	)
}

func (f furnisher) write(name, content string) error {
	return errors.Join(
		f.root.RemoveAll(name[1:]),
		f.root.WriteFile(name[1:], []byte(content), 0o644),
		f.root.Lchown(name[1:], f.rootID, f.rootID),
	)
}

// link adds a link, unless the image has something of its own there or has links on the way.
func (f furnisher) link(name, target string) {
	if !f.hasLinkAbove(name) && f.folder(path.Dir(name)) == nil && f.root.Symlink(target, name[1:]) == nil {
		_ = f.root.Lchown(name[1:], f.rootID, f.rootID) // a link's owner hardly matters
	}
}

// hasLinkAbove reports whether something on the way to a name is no folder.
func (f furnisher) hasLinkAbove(name string) bool {
	for parent := path.Dir(name); parent != "/"; parent = path.Dir(parent) {
		if info, err := f.root.Lstat(parent[1:]); err == nil && !info.IsDir() {
			return true
		}
	}
	return false
}

// addAccount adds the sandbox's user, and root if that is missing.
// Unless the user is an alias, it goes ahead of any other account with its id.
func (f furnisher) addAccount(name, root, user string, isAlias bool) error {
	content, err := f.read(name)
	if err != nil {
		return err
	}
	var others []string
	for line := range strings.Lines(content) {
		line = strings.TrimRight(line, "\r\n")
		switch {
		case strings.HasPrefix(line, "root:"):
			root = line
		case line != "" && !strings.HasPrefix(line, guestapi.UserName+":"):
			others = append(others, line)
		}
	}
	lines := slices.Concat([]string{root, user}, others)
	if isAlias {
		lines = slices.Concat([]string{root}, others, []string{user})
	}
	return f.write(name, strings.Join(lines, "\n")+"\n")
}

func (f furnisher) addShadow() error {
	shadow, shadowErr := f.read("/etc/shadow")
	passwd, passwdErr := f.read("/etc/passwd")
	return errors.Join(shadowErr, passwdErr,
		f.write("/etc/shadow", completeShadow(shadow, passwd)), f.root.Chmod("etc/shadow", 0o640))
}

// read follows links as a sandbox would.
func (f furnisher) read(name string) (string, error) {
	resolved, _ := securejoin.SecureJoin(f.root.Name(), name) // a loop of links is no file
	name = strings.TrimPrefix(resolved, f.root.Name()+"/")
	if info, err := f.root.Stat(name); err != nil || !info.Mode().IsRegular() {
		return "", nil //nolint:nilerr // the image has none that we can use
	}
	file, err := f.root.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxAccountBytes))
	return string(content), err
}
