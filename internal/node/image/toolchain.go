package image

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/node/disk"
)

// A toolchain is a compiler or runtime that was installed outside the system folders.
type toolchain struct {
	name        string
	bin         string // for PATH
	folders     []string
	credentials []string
	hooks       []string
	env         map[string]string
}

// A layout recognises one kind of toolchain. Its patterns are relative to the
// root, which is the parent of the folder that is on PATH.
type layout struct {
	name  string
	bin   string   // the name of the folder on PATH
	marks []string // each matches something
	show  []string // the parts to show; nil for the whole root
	// rootVariable, if set, tells the toolchain its root.
	rootVariable string
}

var versionManager = []string{"shims", "versions", "version", "bin", "libexec", "plugins", "*env.d"}

// layouts are tried in order. Any other folder on PATH stays hidden: a private
// bin folder is where people keep scripts with keys in them.
var layouts = []layout{
	{name: "Go", bin: "bin", marks: []string{"bin/go", "pkg/tool"}},
	{
		name: "pyenv", bin: "shims", marks: []string{"versions", "shims/python*"},
		show: versionManager, rootVariable: "PYENV_ROOT",
	},
	{
		name: "rbenv", bin: "shims", marks: []string{"versions", "shims/ruby"},
		show: versionManager, rootVariable: "RBENV_ROOT",
	},
	{
		name: "nodenv", bin: "shims", marks: []string{"versions", "shims/node"},
		show: versionManager, rootVariable: "NODENV_ROOT",
	},
	{name: "rustup", bin: "bin", marks: []string{"bin/rustup"}, show: []string{"bin"}},
	{
		name:  "conda",
		bin:   "bin",
		marks: []string{"conda-meta"},
		show:  []string{"bin", "lib", "libexec", "include", "share", "ssl", "*-conda-*"},
	},
	{name: "Node", bin: "bin", marks: []string{"bin/node", "include/node"}, show: []string{"bin", "lib", "include"}},
	{
		name:  "Python",
		bin:   "bin",
		marks: []string{"bin/python3", "lib/python3*/os.py"},
		show:  []string{"bin", "lib", "include"},
	},
	{name: "Ruby", bin: "bin", marks: []string{"bin/ruby", "lib/ruby"}, show: []string{"bin", "lib", "include"}},
	{name: "Java", bin: "bin", marks: []string{"bin/java", "release"}, rootVariable: "JAVA_HOME"},
	{name: "Gradle", bin: "bin", marks: []string{"bin/gradle", "lib/gradle-*"}, show: []string{"bin", "lib"}},
	{
		name:  "Maven",
		bin:   "bin",
		marks: []string{"bin/mvn", "boot"},
		show:  []string{"bin", "boot", "lib", "conf/logging"},
	},
	{name: "Bun", bin: "bin", marks: []string{"bin/bun", "install"}, show: []string{"bin/bun", "bin/bunx"}},
	{name: "Deno", bin: "bin", marks: []string{"bin/deno"}, show: []string{"bin/deno"}},
}

// toolchainCredentials can hold registry tokens within the parts that are shown.
var toolchainCredentials = []string{
	"lib/node_modules/npm/npmrc", "lib/node_modules/npm/.npmrc",
	"versions/*/pip.conf", "versions/*/etc/npmrc", "versions/*/etc/gemrc", "versions/*/.condarc",
}

// rehashHooks would make each installation of a package fail at its end, since they write to the read-only shims.
var rehashHooks = []string{"pyenv.d/exec/pip-rehash.bash", "rbenv.d/exec/gem-rehash.bash"}

// findToolchains returns the toolchains on PATH, in its order.
func findToolchains(getenv func(string) string) []toolchain {
	var found []toolchain
	home := filepath.Clean(cmp.Or(getenv("HOME"), "/"))
	for _, bin := range filepath.SplitList(getenv("PATH")) {
		bin = filepath.Clean(bin)
		root := filepath.Dir(bin)
		// These roots hold much more than a toolchain, whatever is installed in them.
		general := disk.Within(home, root) || root == filepath.Join(home, ".local") ||
			slices.Contains(strings.Split(SystemPath, ":"), bin)
		sameBin := func(t toolchain) bool { return t.bin == bin }
		if !filepath.IsAbs(bin) || general || slices.ContainsFunc(found, sameBin) {
			continue
		}
		index := slices.IndexFunc(layouts, func(l layout) bool { return l.matches(bin) })
		if index < 0 {
			continue
		}
		t := layouts[index].at(bin)
		if t.name == "rustup" {
			// Its programs are proxies for toolchains in a second folder.
			rustup := cmp.Or(getenv("RUSTUP_HOME"), filepath.Join(home, ".rustup"))
			t.folders = append(t.folders, rustup)
			t.env = map[string]string{"RUSTUP_HOME": rustup}
		}
		found = append(found, t)
	}
	return found
}

func (l layout) matches(bin string) bool {
	missing := func(mark string) bool { return len(glob(filepath.Dir(bin), mark)) == 0 }
	return filepath.Base(bin) == l.bin && !slices.ContainsFunc(l.marks, missing)
}

func (l layout) at(bin string) toolchain {
	root := filepath.Dir(bin)
	t := toolchain{name: l.name, bin: bin, folders: []string{root}, credentials: glob(root, toolchainCredentials...)}
	t.hooks = glob(root, rehashHooks...)
	if l.show != nil {
		t.folders = glob(root, l.show...)
	}
	if l.rootVariable != "" {
		t.env = map[string]string{l.rootVariable: root}
	}
	return t
}

func glob(root string, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(filepath.Join(root, pattern))
		paths = append(paths, matches...)
	}
	return paths
}

// addToolchains shows the toolchains that can be shown, and returns those of their files that must be empty.
func (b *hostBuilder) addToolchains(toolchains []toolchain) (emptied []string) {
	var path []string
	for _, t := range toolchains {
		if slices.ContainsFunc(t.folders, func(folder string) bool { return b.expose(folder) != nil }) {
			continue
		}
		path = append(path, t.bin)
		emptied = slices.Concat(emptied, t.credentials, t.hooks)
		b.Toolchains = append(b.Toolchains, t.name+" ("+t.bin+")")
		for name, value := range t.env {
			if _, earlier := b.Env[name]; !earlier {
				b.Env[name] = value
			}
		}
	}
	b.Env["PATH"] = strings.Join(append(path, SystemPath), ":")
	return emptied
}
