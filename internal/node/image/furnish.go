package image

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// sudoLink is on every usual PATH, ahead of any sudo that an image has.
const sudoLink = "/usr/local/bin/sudo"

// usualSudo is where scripts that name a path expect it.
const usualSudo = "/usr/bin/sudo"

// maxAccountBytes bounds an image's passwd, group and shadow.
const maxAccountBytes = 4 << 20

// Furnish gives an unpacked system what a sandbox needs: its mount points, its
// user, and the files that name its host and its resolver. The system's files have the given ids.
func Furnish(folder string, owner ids.Range, env []string) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	f := furnisher{root, owner.Host(0)}
	var errs []error
	folders := []string{
		"/dev", "/proc", "/tmp", "/etc", "/root", guestapi.UserHome, guestapi.WorkDir, guestapi.OwnFolder,
	}
	for _, name := range folders {
		errs = append(errs, f.folder(name))
	}
	for _, name := range []string{"/etc/hostname", "/etc/hosts", "/etc/resolv.conf"} {
		errs = append(errs, f.write(name, generatedFiles[name]))
	}
	shell := "/bin/sh"
	for _, bash := range []string{"usr/bin/bash", "bin/bash"} {
		if _, err := root.Lstat(bash); err == nil {
			shell = "/" + bash
		}
	}
	for _, variable := range env {
		// Debian's /etc/profile would give a login shell its own PATH.
		info, err := root.Lstat("etc/profile.d")
		if searchPath, found := strings.CutPrefix(variable, "PATH="); found && err == nil && info.IsDir() {
			script := "export PATH=" + shellescape.Quote(searchPath+":"+path.Dir(guestapi.SudoPath)) + "\n"
			errs = append(errs, f.write("/etc/profile.d/00-image-path.sh", script))
		}
	}
	f.link(sudoLink, guestapi.GuestPath)
	f.link(usualSudo, guestapi.GuestPath)
	f.link(knownHostsLink, KnownHosts)
	return errors.Join(append(errs,
		f.addAccount("/etc/passwd", "root:x:0:0::/root:"+shell,
			fmt.Sprintf("%s:x:%d:%[2]d::%s:%s", guestapi.UserName, guestapi.UserID, guestapi.UserHome, shell)),
		f.addAccount("/etc/group", "root:x:0:", fmt.Sprintf("%s:x:%d:", guestapi.UserName, guestapi.UserID)),
		f.addShadow(),
	)...)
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
	for parent := path.Dir(name); parent != "/"; parent = path.Dir(parent) {
		if info, err := f.root.Lstat(parent[1:]); err == nil && !info.IsDir() {
			return
		}
	}
	if f.folder(path.Dir(name)) == nil && f.root.Symlink(target, name[1:]) == nil {
		_ = f.root.Lchown(name[1:], f.rootID, f.rootID) // a link's owner hardly matters
	}
}

// addAccount puts the sandbox's user ahead of any other account with its id, and adds root if that is missing.
func (f furnisher) addAccount(name, root, user string) error {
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
			others = append(others, line+"\n")
		}
	}
	return f.write(name, root+"\n"+user+"\n"+strings.Join(others, ""))
}

func (f furnisher) addShadow() error {
	shadow, shadowErr := f.read("/etc/shadow")
	passwd, passwdErr := f.read("/etc/passwd")
	return errors.Join(shadowErr, passwdErr,
		f.write("/etc/shadow", completeShadow(shadow, passwd)), f.root.Chmod("etc/shadow", 0o640))
}

func (f furnisher) read(name string) (string, error) {
	if info, err := f.root.Stat(name[1:]); err != nil || !info.Mode().IsRegular() {
		return "", nil //nolint:nilerr // the image has none that we can use
	}
	file, err := f.root.Open(name[1:])
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxAccountBytes))
	return string(content), err
}
