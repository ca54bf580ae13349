package image

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/user"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

var emptyFolders = []string{"/dev", "/etc/ssh", "/etc/profile.d", filepath.Dir(guestapi.SudoPath)}

// usualOutline is what programs expect of any system's root.
var usualOutline = []Seed{
	{At: "/proc", Mode: 0o755}, {At: "/sys", Mode: 0o755}, {At: "/root", Mode: 0o755},
	{At: "/opt", Mode: 0o755}, {At: "/mnt", Mode: 0o755}, {At: "/srv", Mode: 0o755},
	{At: "/run", Mode: 0o755}, {At: "/run/lock", Mode: sharedMode},
	{At: "/var", Mode: 0o755}, {At: "/var/tmp", Mode: sharedMode},
	{At: "/var/log", Mode: 0o755}, {At: "/var/lib", Mode: 0o755},
	{At: "/var/cache", Mode: 0o755}, {At: "/var/spool", Mode: 0o755},
	{At: "/var/run", Link: "/run"}, {At: "/var/lock", Link: "/run/lock"},
}

var generatedFiles = map[string]string{
	"/etc/hostname":    guestapi.Hostname + "\n",
	"/etc/hosts":       "127.0.0.1\tlocalhost " + guestapi.Hostname + "\n::1\tlocalhost ip6-localhost ip6-loopback\n",
	"/etc/resolv.conf": "nameserver 198.18.0.1\n", // the relay, where there is a network
	"/etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\n" +
		"hosts: files dns\nservices: files\nprotocols: files\n",
	"/etc/environment": "",
	"/etc/fstab":       "",
	// Unlike a distribution's, it leaves PATH alone. Installers put their settings in that folder.
	"/etc/profile": "for script in /etc/profile.d/*.sh; do\n" +
		"\tif [ -r \"$script\" ]; then . \"$script\"; fi\ndone\nunset script\n",
}

// KnownHosts lies where it can be written in every mode. Root finds it by a link.
const KnownHosts = guestapi.UserHome + "/.ssh/known_hosts"

var generatedLinks = map[string]string{
	"/etc/mtab": "/proc/self/mounts", knownHostsLink: KnownHosts, guestapi.SudoPath: guestapi.GuestPath,
}

const knownHostsLink = "/etc/ssh/ssh_known_hosts"

// copiedFromEtc is what programs in /usr need from /etc and link into. It leaves
// out whatever can hold a credential, such as gitconfig, pip.conf and Maven's settings.
var copiedFromEtc = []string{
	"alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*",
	"ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies",
	"pki/ca-trust", "pki/java", "pki/tls/cert.pem", "pki/tls/certs/ca-bundle*", "pki/tls/openssl.cnf",
	"os-release", "debian_version", "lsb-release", "shells", "login.defs",
	"services", "protocols", "rpc", "gai.conf", "mime.types", "magic", "locale.alias",
	"terminfo", "inputrc", "fonts", "groff", "manpath.config", "vim", "xml", "sgml", "texmf",
	"java", "java-*", "maven/m2.conf", "maven/logging", "python3*", "matplotlibrc", "perl", "php", "R",
	"ImageMagick-*", "ghostscript", "papersize", "libreoffice/*rc", "libreoffice/registry", "dotnet/install_location*",
	"networks", "netconfig", "ethertypes", "iproute2", "magic.mime", "mke2fs.conf", "xattr.conf", "gnutls/config",
	"X11/rgb.txt", "ssh/moduli", "postgresql-common/createcluster.conf", "postgresql-common/supported_versions",
}

// generate writes the layer that holds all of the host image but the system folders.
func generate(root string) error {
	var errs []error
	for _, folder := range emptyFolders {
		errs = append(errs, os.MkdirAll(root+folder, 0o755))
	}
	for name, content := range generatedFiles {
		errs = append(errs, os.WriteFile(root+name, []byte(content), 0o644))
	}
	for name, target := range generatedLinks {
		errs = append(errs, os.Symlink(target, root+name))
	}
	return errors.Join(append(errs,
		copyFromEtc(root, copiedFromEtc),
		writeAccounts(root),
		addPrograms(root),
	)...)
}

// addToOutline adds folders and links to the generated layer, and to the root of the read-only image.
func (b *hostBuilder) addToOutline(seeds ...Seed) error {
	var errs []error
	for _, seed := range seeds {
		if name := b.root + seed.At; seed.Link != "" {
			errs = append(errs, os.Symlink(seed.Link, name))
		} else {
			errs = append(errs, os.MkdirAll(name, 0o755), os.Chmod(name, seed.Mode))
		}
	}
	b.outline = append(b.outline, seeds...)
	return errors.Join(errs...)
}

func copyFromEtc(root string, patterns []string) error {
	var errs []error
	for _, pattern := range patterns {
		matches, _ := filepath.Glob("/etc/" + pattern)
		for _, match := range matches {
			errs = append(errs, os.MkdirAll(filepath.Dir(root+match), 0o755), copyPublic(match, root+match))
		}
	}
	return errors.Join(errs...)
}

// writeAccounts keeps the host's system accounts, which own files in /usr, and none of its people.
func writeAccounts(root string) error {
	keep := func(name string, id int) bool {
		return id > 0 && name != guestapi.UserName && (id < guestapi.UserID || id == ids.Nobody)
	}
	users, _ := user.ParsePasswdFileFilter("/etc/passwd", func(u user.User) bool { return keep(u.Name, u.Uid) })
	groups, _ := user.ParseGroupFileFilter("/etc/group", func(g user.Group) bool { return keep(g.Name, g.Gid) })

	var passwd, group strings.Builder
	passwd.WriteString("root:x:0:0::/root:/bin/bash\n")
	group.WriteString("root:x:0:\n")
	sandboxUser := user.User{
		Name: guestapi.UserName, Uid: guestapi.UserID, Gid: guestapi.UserID,
		Home: guestapi.UserHome, Shell: "/bin/bash",
	}
	for _, u := range append(users, sandboxUser) {
		fmt.Fprintf(&passwd, "%s:x:%d:%d::%s:%s\n", u.Name, u.Uid, u.Gid, u.Home, u.Shell)
	}
	for _, g := range append(groups, user.Group{Name: guestapi.UserName, Gid: guestapi.UserID}) {
		fmt.Fprintf(&group, "%s:x:%d:\n", g.Name, g.Gid)
	}
	return errors.Join(
		os.WriteFile(root+"/etc/passwd", []byte(passwd.String()), 0o644),
		// It holds no password, and where ids are not mapped the sandbox's root is not its owner.
		os.WriteFile(root+"/etc/shadow", []byte(completeShadow("", passwd.String())), 0o644),
		os.WriteFile(root+"/etc/group", []byte(group.String()), 0o644))
}

// completeShadow adds an entry without a password for each account that has none,
// and that PAM would refuse to su and cron.
func completeShadow(shadow, passwd string) string {
	var all strings.Builder
	known := map[string]bool{}
	for line := range strings.Lines(shadow) {
		name, _, _ := strings.Cut(line, ":")
		known[name] = true
		all.WriteString(strings.TrimRight(line, "\r\n") + "\n")
	}
	for line := range strings.Lines(passwd) {
		if name, _, isEntry := strings.Cut(line, ":"); isEntry && !known[name] {
			all.WriteString(name + ":*:::::::\n")
		}
	}
	return all.String()
}

// copyPublic copies the links, and the files and folders that anyone may read.
func copyPublic(from, to string) error {
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		target := to + strings.TrimPrefix(path, from)
		mode := info.Mode()
		switch {
		case mode.Type() == fs.ModeSymlink:
			link, err := os.Readlink(path)
			return errors.Join(err, os.Symlink(link, target))
		case mode.IsDir() && mode&0o005 != 0o005:
			return fs.SkipDir
		case mode.IsDir():
			return os.Mkdir(target, 0o755)
		case mode.IsRegular() && mode&0o004 != 0:
			// By its time, a memory image knows a file that a process has mapped, even after the next start.
			return errors.Join(copyFile(path, target, mode.Perm()), os.Chtimes(target, info.ModTime(), info.ModTime()))
		}
		return nil
	})
}

func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
