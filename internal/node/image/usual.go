package image

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/disk"
)

// A provision is what a program's package makes outside /usr, and the host image must make in its place.
// It is written anew, since the host's own may hold a credential or be closed to a sandbox's user.
type provision struct {
	// marks are patterns, of which one matches on a host that has the program.
	marks   []string
	folders []Seed
	files   map[string]string
	links   map[string]string
}

var postgresFolders = []string{"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin"}

const utc = "/usr/share/zoneinfo/Etc/UTC"

var provisions = []provision{
	{
		marks:   append([]string{"/usr/bin/postgres"}, postgresFolders...),
		folders: []Seed{{At: "/run/postgresql", Mode: sharedMode}},
	},
	{
		marks:   []string{"/usr/sbin/mysqld", "/usr/sbin/mariadbd"},
		folders: []Seed{{At: "/run/mysqld", Mode: sharedMode}},
	},
	{marks: []string{"/usr/sbin/sshd"}, folders: []Seed{{At: "/run/sshd", Mode: 0o755}}},
	{
		// Debian's script fails if there is no such file. Its own ones hold API keys.
		marks: []string{"/usr/lib/chromium"},
		files: map[string]string{"/etc/chromium.d/sublet": chromiumFlags},
	},
	{
		marks: []string{utc},
		files: map[string]string{"/etc/timezone": "Etc/UTC\n"},
		links: map[string]string{"/etc/localtime": utc},
	},
}

// chromiumFlags turns the browser's own sandbox off where that cannot work.
const chromiumFlags = `[ "$(id -u)" != 0 ] && unshare --user true 2>/dev/null ||
	CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"
`

// builtFolders have what packages build as they are installed, and their programs cannot run without.
var builtFolders = []string{"/var/lib/texmf", "/var/lib/ghostscript"}

// provide adds what the host's programs need in /etc, /run and /var.
func (b *hostBuilder) provide() error {
	id := make([]byte, 16)
	rand.Read(id)
	errs := []error{
		addBrowserPolicy(b.root), os.WriteFile(b.root+"/etc/machine-id", fmt.Appendf(nil, "%x\n", id), 0o444),
	}
	for _, p := range provisions {
		if len(glob("/", p.marks...)) == 0 {
			continue
		}
		errs = append(errs, b.addToOutline(p.folders...))
		for name, content := range p.files {
			errs = append(errs, os.MkdirAll(filepath.Dir(b.root+name), 0o755),
				os.WriteFile(b.root+name, []byte(content), 0o644))
		}
		for name, target := range p.links {
			errs = append(errs, os.Symlink(target, b.root+name))
		}
	}
	for _, folder := range builtFolders {
		if info := entryIn("", folder); info != nil && info.IsDir() && !disk.Empty(folder) {
			errs = append(errs, b.addSystemFolder(folder))
		}
	}
	return errors.Join(errs...)
}

// aliasFolder has links to programs that the host has, but not under their usual names or not on its PATH.
const aliasFolder = guestapi.OwnFolder + "/aliases"

// addAliases needs PATH to have every folder with programs of the host.
func (b *hostBuilder) addAliases() error {
	aliases := map[string]string{"python": b.find("python3"), "pip": b.find("pip3")}
	// Of version numbers, a longer one is the later.
	byVersion := func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
	if folders := glob("/", postgresFolders...); len(folders) > 0 {
		for _, program := range glob(slices.MaxFunc(folders, byVersion), "*") {
			aliases[filepath.Base(program)] = program
		}
	}
	errs := []error{os.Mkdir(b.root+aliasFolder, 0o755)}
	for name, target := range aliases {
		if target != "" && b.find(name) == "" {
			errs = append(errs, os.Symlink(target, filepath.Join(b.root, aliasFolder, name)))
		}
	}
	b.Env["PATH"] += ":" + aliasFolder
	return errors.Join(errs...)
}

// find returns the program of a name that a sandbox would run, or "".
func (b *hostBuilder) find(name string) string {
	for _, folder := range filepath.SplitList(b.Env["PATH"]) {
		program := filepath.Join(folder, name)
		// A link may lead to a folder that no sandbox sees.
		if target, err := filepath.EvalSymlinks(program); err == nil && b.shows(target) {
			return program
		}
	}
	return ""
}
