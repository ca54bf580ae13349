package image

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// In these cases, ~ is a made-up home folder.
func TestToolchainsOnPath(t *testing.T) {
	for _, c := range []struct {
		name, files, path, rustupHome string
		want                          []string // name, folders shown, credentials hidden, variables
	}{
		{
			name: "Go, once however it is spelled", files: "go/bin/go go/pkg/tool/compile", path: "~/go/bin/:~/missing/bin::~/go/./bin",
			want: []string{"Go [~/go] [] map[]"},
		},
		{
			name: "in the order of PATH", files: "a/bin/java a/release b/bin/deno b/bin/deploy", path: "~/b/bin:~/a/bin",
			want: []string{"Deno [~/b/bin/deno] [] map[]", "Java [~/a] [] map[JAVA_HOME:~/a]"},
		},
		{
			name: "Node without its credentials", files: "n/bin/node n/include/node/v8.h n/etc/npmrc n/lib/node_modules/npm/npmrc", path: "~/n/bin",
			want: []string{"Node [~/n/bin ~/n/lib ~/n/include] [~/n/lib/node_modules/npm/npmrc] map[]"},
		},
		{
			name: "pyenv", files: ".pyenv/shims/python3 .pyenv/versions/3.13/pip.conf .pyenv/cache/x", path: "~/.pyenv/shims",
			want: []string{"pyenv [~/.pyenv/shims ~/.pyenv/versions] [~/.pyenv/versions/3.13/pip.conf] map[PYENV_ROOT:~/.pyenv]"},
		},
		{
			name: "conda before the Python in it", files: "c/conda-meta/history c/bin/python3 c/lib/python3.13/os.py c/.condarc", path: "~/c/bin",
			want: []string{"conda [~/c/bin ~/c/lib] [] map[]"},
		},
		{
			name: "rustup", files: ".cargo/bin/rustup .cargo/credentials.toml", path: "~/.cargo/bin",
			want: []string{"rustup [~/.cargo/bin ~/.rustup] [] map[RUSTUP_HOME:~/.rustup]"},
		},
		{
			name: "rustup moved", files: ".cargo/bin/rustup", path: "~/.cargo/bin", rustupHome: "~/rust",
			want: []string{"rustup [~/.cargo/bin ~/rust] [] map[RUSTUP_HOME:~/rust]"},
		},
		{name: "private scripts", files: "tools/bin/deploy tools/bin/go", path: "~/tools/bin"},
		{name: "a virtual environment", files: "venv/bin/python3 venv/lib/python3.13/site-packages/x", path: "~/venv/bin"},
		{name: "installed in the home folder", files: "bin/go pkg/tool/compile", path: "~/bin"},
		{name: "installed above it", files: "../bin/go ../pkg/tool/compile", path: "~/../bin"},
		{name: "installed in .local", files: ".local/bin/node .local/include/node/v8.h", path: "~/.local/bin"},
		{name: "a relative entry", files: "go/bin/go go/pkg/tool/compile", path: "go/bin"},
		{name: "the system's folders", files: "unused", path: SystemPath},
	} {
		t.Run(c.name, func(t *testing.T) {
			home := filepath.Join(t.TempDir(), "home")
			for name := range strings.FieldsSeq(c.files) {
				file := filepath.Join(home, name)
				if err := errors.Join(os.MkdirAll(home, 0o755), os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, nil, 0o644)); err != nil {
					t.Fatal(err)
				}
			}
			t.Chdir(home)
			env := map[string]string{"HOME": "~", "PATH": c.path, "RUSTUP_HOME": c.rustupHome}
			var got []string
			for _, found := range findToolchains(func(name string) string { return strings.ReplaceAll(env[name], "~", home) }) {
				got = append(got, strings.ReplaceAll(fmt.Sprintf("%s %v %v %v", found.name, found.folders, found.credentials, found.env), home, "~"))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
