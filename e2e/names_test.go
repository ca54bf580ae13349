package e2e

import (
	"fmt"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestListedNamesThatAreNotUTF8CanBeOpened(t *testing.T) {
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
	// Two differ only in a stray byte, and the last is in UTF-8 but reads like the spelling of the first.
	b.sh(t, `mkdir $'d\xff'; cd d*; echo 1 >$'caf\xe9'; echo 2 >$'caf\xe8'; echo 3 >$'caf\xef\xbf\xbdE9'`)
	listing := decode[api.Listing](t, b.files(t, "GET", "/list", "/work", "depth=2").body).Entries
	equal(t, "the spelling", listing[2].Path, "/work/d\uFFFDFF/caf\uFFFDE9")
	inFolder := api.ExecRequest{Command: api.Command{Cmd: "ls | wc -l", Cwd: listing[0].Path}}
	equal(t, "a command in the folder", must(b.try(t, inFolder))(t).Stdout, "3\n")

	for i, want := range []string{"2\n", "1\n", "3\n"} {
		name := listing[i+1].Path
		read := must(b.read(t, name))(t)
		equal(t, "a read", []string{read.Path, read.Content}, []string{name, want})
		arguments := fmt.Sprintf(`{"sandbox_id": %q, "path": %q}`, b.SandboxID, name)
		contains(t, b.tool(t, "rent_read_file", arguments).Content[0].Text, want)
		equal(t, "its name", decode[api.FileInfo](t, b.files(t, "GET", "/stat", name).body).Name, listing[i+1].Name)
		moved := must(b.MoveFile(t.Context(), api.MoveRequest{AtPath: b.at(name), To: name + "\uFFFD80"}))(t)
		equal(t, "the real bytes", b.sh(t, `cat d*/*$'\x80'`), want)
		equal(t, "removed", decode[api.Removed](t, b.files(t, "DELETE", "", moved.Path).body).Existed, true)
	}
	equal(t, "what is left", b.sh(t, "ls d*"), "")
}
