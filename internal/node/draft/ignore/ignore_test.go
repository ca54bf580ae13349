package ignore

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sublet-sh/sublet/internal/testenv"
)

func init() { _ = flag.Set("rapid.seed", "1") } // -rapid.seed=0 draws a new one

func TestRulesAgreeWithGit(t *testing.T) {
	testenv.NeedPrograms(t, "git")
	top := t.TempDir()
	git := func(stdin string, args ...string) string {
		command := exec.Command("git", args...)
		command.Dir, command.Stdin = top, strings.NewReader(stdin)
		command.Env = []string{"HOME=" + top, "GIT_CONFIG_NOSYSTEM=1"}
		output, _ := command.Output() // check-ignore fails if nothing matches
		return string(output)
	}
	git("", "init", "-q", "--template=")
	isFolder := map[string]bool{"a": true, "a/b": true, "a/b/a": true, "b": true, "b/a.o": true}
	paths := []string{"a", "a/b", "a/b/a", "b", "b/a.o"}
	for _, folder := range append([]string{"."}, paths...) {
		testenv.Check(t, os.MkdirAll(filepath.Join(top, folder), 0o755))
		for _, name := range []string{"c.o", "c", "7", "#d", "e ", "!f", "-"} {
			paths = append(paths, filepath.Join(folder, name))
			testenv.Check(t, os.WriteFile(filepath.Join(top, folder, name), nil, 0o644))
		}
	}
	part := rapid.SampledFrom([]string{
		"a", "b", "c", "*", "**", "*.o", "?", "[ab]", "[!a]", "[a-c]*", "[[:digit:]]", "[a-]", `\#d`, "#d", `e\ `, `\!f`, "c*o",
	})
	line := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "!", "/", "!/"}).Draw(t, "start") +
			strings.Join(rapid.SliceOfN(part, 1, 3).Draw(t, "parts"), "/") +
			rapid.SampledFrom([]string{"\n", "\n", "/\n", "  \n", "\r\n", "\n\n"}).Draw(t, "end")
	})
	rapid.Check(t, func(t *rapid.T) {
		outer := rapid.SampledFrom([]string{"", "\uFEFF"}).Draw(t, "mark") + strings.Join(rapid.SliceOfN(line, 1, 4).Draw(t, "outer"), "")
		inner := strings.Join(rapid.SliceOfN(line, 0, 2).Draw(t, "inner"), "")
		for name, text := range map[string]string{".gitignore": outer, "a/.gitignore": inner} {
			if err := os.WriteFile(filepath.Join(top, name), []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		ignored := strings.Split(git(strings.Join(paths, "\x00"), "check-ignore", "-z", "--stdin"), "\x00")
		atTop := (*Rules)(nil).With(".", outer)
		got := map[string]bool{}
		for _, name := range paths { // which has each folder before its content
			rules := atTop
			if strings.HasPrefix(name, "a/") {
				rules = rules.With("a", inner)
			}
			got[name] = got[filepath.Dir(name)] || rules.Match(name, isFolder[name])
			if want := slices.Contains(ignored, name); got[name] != want {
				t.Fatalf("%q: ignored is %t, and for git %t", name, got[name], want)
			}
		}
	})
}

func TestRulesFromAboveTheFolderKeepTheirAnchor(t *testing.T) {
	rules := (*Rules)(nil).WithOuter(".", "apps/web", "/apps/web/dist\n/build\n*.log\n")
	for name, want := range map[string]bool{"dist": true, "build": false, "src/dist": false, "src/x.log": true} {
		testenv.Equal(t, name, rules.Match(name, false), want)
	}
}
