package image

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
)

const packageDatabase = "/var/lib/dpkg"

// copiedForPackages leaves out apt.conf and auth.conf, which hold proxies' and repositories' passwords.
var copiedForPackages = []string{
	"apt/keyrings", "apt/trusted.gpg", "apt/trusted.gpg.d", "apt/preferences", "apt/preferences.d",
	"dpkg/dpkg.cfg", "dpkg/dpkg.cfg.d", "dpkg/origins", "debconf.conf", "ucf.conf", "adduser.conf", "deluser.conf",
	"ca-certificates.conf", "pam.d", "security", "skel",
}

var foldersForPackages = []string{
	"/etc/apt/apt.conf.d", "/etc/apt/preferences.d", "/etc/apt/sources.list.d",
	"/etc/default", "/etc/init.d",
	"/var/lib/apt/lists/partial", "/var/cache/apt/archives/partial",
	"/var/cache/debconf", "/var/log/apt", "/var/lib/pam",
	packageDatabase + "/triggers",
}

// locks are closed to all but the host's root, so a sandbox gets its own.
var locks = []string{"lock", "lock-frontend", "triggers/Lock"}

// login is the user and password in a URL.
var login = regexp.MustCompile(`://[^/\s]*@`)

// addPackageManager adds what apt and dpkg need beside /usr, on a host that has them.
func (b *hostBuilder) addPackageManager() error {
	if _, err := os.Stat(packageDatabase + "/status"); err != nil {
		return nil //nolint:nilerr // it has another, or none
	}
	errs := []error{copyFromEtc(b.root, copiedForPackages)}
	for _, folder := range foldersForPackages {
		errs = append(errs, os.MkdirAll(b.root+folder, 0o755))
	}
	for _, lock := range locks {
		errs = append(errs, os.WriteFile(filepath.Join(b.root, packageDatabase, lock), nil, 0o640))
	}
	patterns := []string{"/etc/apt/sources.list", "/etc/apt/sources.list.d/*.list", "/etc/apt/sources.list.d/*.sources"}
	for _, pattern := range patterns {
		lists, _ := filepath.Glob(pattern)
		for _, list := range lists {
			errs = append(errs, copySources(list, b.root+list))
		}
	}
	b.Trees = append(b.Trees, scratchTree(packageDatabase,
		Layer{Path: b.root + packageDatabase}, Layer{Path: packageDatabase, Shared: true}))
	// Nothing here outlasts a power cut, so dpkg need not sync each file.
	const settings = "Dpkg::Options:: \"--force-unsafe-io\";\n"
	errs = append(errs, os.WriteFile(b.root+"/etc/apt/apt.conf.d/50sublet", []byte(settings), 0o644))
	return errors.Join(errs...)
}

// copySources copies a list of repositories that anyone may read, without the logins in it.
func copySources(from, to string) error {
	if info, err := os.Stat(from); err != nil || info.Mode()&0o004 == 0 || !info.Mode().IsRegular() {
		return nil //nolint:nilerr // a link that leads nowhere
	}
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, login.ReplaceAll(content, []byte("://")), 0o644)
}
