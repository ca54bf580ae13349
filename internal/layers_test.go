// Package internal_test holds the rules for which package may import which.
package internal_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const module = "github.com/sublet-sh/sublet/"

// layers run from the top down. A package may import those in its own entry
// and those in lower layers. An entry covers the packages below it too.
var layers = [][]string{
	{"cmd", "e2e", "bench", "gvisor"},
	{"internal/cli"},
	{"internal/server"},
	{"internal/front"},
	{"internal/op"},
	{"internal/control"},
	{"internal/node", "internal/store", "client", "internal/guest", "internal/sftpserver", "internal/transpiler"},
	{"internal/state", "internal/guestapi", "internal/gvisorapi", "internal/bridge"},
	{"internal/outlog", "internal/archive", "internal/dockerfile"},
	{"internal/mask"},
	{"internal/text", "internal/duplex", "internal/trace", "internal/testenv", "internal/procfs", "internal/gitsafe"},
	{"api", "internal/redact", "internal/mcpclient"},
}

// guestMayImport is all that runs inside a sandbox, apart from the standard library.
var guestMayImport = []string{
	module + "internal/guest", module + "internal/guestapi", module + "internal/outlog", module + "internal/archive",
	module + "internal/mask", module + "internal/procfs", module + "internal/text", module + "internal/duplex",
	module + "internal/redact", module + "internal/bridge", module + "api",
	"golang.org/x/sys", "golang.org/x/term", "github.com/moby/sys/user", "github.com/spf13/pflag", "github.com/creack/pty",
}

func TestImportsPointDown(t *testing.T) {
	for pkg, imports := range importsByPackage(t) {
		entry, depth := layerOf(pkg)
		if depth < 0 {
			t.Errorf("%s is in no layer; add it to one", pkg)
			continue
		}
		for _, imported := range imports {
			imported, ours := strings.CutPrefix(imported, module)
			if otherEntry, otherDepth := layerOf(imported); ours && otherEntry != entry && otherDepth <= depth {
				t.Errorf("%s imports %s, which is not below it", pkg, imported)
			}
		}
	}
}

func TestGuestAndServerShareOnlyTheirProtocol(t *testing.T) {
	for pkg, imports := range importsByPackage(t) {
		for _, imported := range imports {
			domain, _, _ := strings.Cut(imported, "/")
			switch name := strings.TrimPrefix(imported, module); {
			case within(pkg, "internal/guest"):
				if strings.Contains(domain, ".") && !within(imported, guestMayImport...) {
					t.Errorf("%s runs in the sandbox, and imports %s", pkg, imported)
				}
			case within(name, "internal/guest") && !within(pkg, "cmd"):
				t.Errorf("%s imports %s, which is for the inside of a sandbox", pkg, name)
			}
		}
	}
}

func TestGuestStartsWithoutRegexp(t *testing.T) {
	if reachedFrom("internal/guest", importsByPackage(t))["regexp"] {
		t.Error("internal/guest leads to regexp, which would add to the start of every sandbox")
	}
}

// keyHolders are the packages by which code gets at the database, the master key or a project's policy.
var keyHolders = []string{module + "internal/store", module + "internal/control", "database/sql", "modernc.org", "github.com/jackc"}

func TestCodeThatRunsSandboxesHoldsNoDatabaseAndNoKey(t *testing.T) {
	imports := importsByPackage(t)
	for pkg := range imports {
		if !within(pkg, "internal/node", "internal/guest") {
			continue
		}
		for imported := range reachedFrom(pkg, imports) {
			if within(imported, keyHolders...) {
				t.Errorf("%s leads to %s, which is for the control side", pkg, imported)
			}
		}
	}
}

func TestOnlyTheServerChoosesARuntime(t *testing.T) {
	for pkg, imports := range importsByPackage(t) {
		// Package diagnose explains their errors, and gVisor runs in one of bubblewrap's jails.
		const runtimes = module + "internal/node/runtime/"
		if (slices.Contains(imports, runtimes+"bwrap") || slices.Contains(imports, runtimes+"gvisor")) &&
			!within(pkg, "internal/server", "internal/node/diagnose", "internal/node/runtime/gvisor") {
			t.Errorf("%s imports a runtime; use the interface of package runtime", pkg)
		}
	}
}

// reachedFrom returns all that a package imports, itself or by way of other packages of ours.
func reachedFrom(pkg string, imports map[string][]string) map[string]bool {
	reached := map[string]bool{}
	for queue := slices.Clone(imports[pkg]); len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; !reached[next] {
			reached[next] = true
			queue = append(queue, imports[strings.TrimPrefix(next, module)]...)
		}
	}
	return reached
}

func layerOf(pkg string) (entry string, depth int) {
	for depth, layer := range layers {
		for _, entry := range layer {
			if within(pkg, entry) {
				return entry, depth
			}
		}
	}
	return "", -1
}

func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(pkg+"/", tree+"/") })
}

// importsByPackage reads the sources and not a build, so it sees the files of every architecture. Tests are left out.
func importsByPackage(t *testing.T) map[string][]string {
	t.Helper()
	imports := map[string][]string{}
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch base := path.Base(name); {
		case err != nil:
			return err
		case entry.IsDir() && (base == "testdata" || base == "node_modules" || name != "." && base[0] == '.'):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join("..", name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		found := imports[path.Dir(name)]
		for _, spec := range file.Imports {
			if imported, _ := strconv.Unquote(spec.Path.Value); !slices.Contains(found, imported) {
				found = append(found, imported)
			}
		}
		imports[path.Dir(name)] = found
		return nil
	})
	if err != nil || len(imports["internal/guest"]) == 0 {
		t.Fatalf("found %d packages, and the error %v", len(imports), err)
	}
	return imports
}
