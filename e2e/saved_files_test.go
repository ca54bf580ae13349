package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"

	"github.com/sublet-sh/sublet/api"
)

// asNotepadSavesIt adds a byte order mark and CRLF line ends.
func asNotepadSavesIt(text string) string { return "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n") }

// asPowerShellSavesIt does the same in UTF-16.
func asPowerShellSavesIt(text string) string {
	var saved []byte
	for _, unit := range utf16.Encode([]rune(asNotepadSavesIt(text))) {
		saved = append(saved, byte(unit), byte(unit>>8))
	}
	return string(saved)
}

func (s *server) givesValue(t *testing.T, name, want string) {
	t.Helper()
	hash := printSecret(name)
	hash.Command += " | sha256sum"
	equal(t, "the hash of "+name, s.job(t, hash).Output, fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(want))))
}

func TestSecretsAndHostsFromFilesAsPeopleSaveThem(t *testing.T) {
	s := oneProject(t, allGrants...)
	succeeds := func(stdin string, args ...string) {
		t.Helper()
		if result := s.cliWithStdin(t, stdin, args...); result.status != 0 {
			t.Fatalf("%v: %s", args, result.stderr)
		}
	}
	key, hostKey := newSSHKey(t)
	declare := []string{"ssh-host", "set", "web", "user@web.test", "--secret", "a/key", "--host-key", "-"}
	succeeds(asNotepadSavesIt("web.test "+hostKey), declare...)
	succeeds(asNotepadSavesIt(key), "secret", "set", "a/key")
	succeeds(asNotepadSavesIt("dummy-value\n"), "secret", "set", "a/text", "--trim")
	s.givesValue(t, "a/text", "dummy-value")
	succeeds(asNotepadSavesIt("ENV=\"dummy\nlines\"\n"), "secret", "import", "a", "-")
	s.givesValue(t, "a/ENV", "dummy\nlines")
	succeeds("\uFEFF\x80\xff\r\n\x01", "secret", "set", "a/binary")
	s.givesValue(t, "a/binary", "\uFEFF\x80\xff\r\n\x01")
	succeeds("\xff\xfe\x80\x81\x82\x83", "secret", "set", "a/binary", "--binary")
	s.givesValue(t, "a/binary", "\xff\xfe\x80\x81\x82\x83")

	for content, args := range map[string][]string{
		"dummy-other": {"secret", "set", "a/text"}, "A=dummy-other": {"secret", "import", "a", "-"}, hostKey: declare,
	} {
		withMark := asPowerShellSavesIt(content)
		for _, saved := range []string{withMark, withMark[2:]} {
			result := s.cliWithStdin(t, saved, args...)
			equal(t, "the status", result.status, 1)
			contains(t, result.stderr, "in UTF-16")
		}
	}
	s.givesValue(t, "a/text", "dummy-value")
	for _, event := range s.events(t, api.EventFilter{}) {
		lacks(t, event.Outcome, string(api.NotFound))
	}
}

func TestRefusedImportStoresNothing(t *testing.T) {
	s := oneProject(t, allGrants...)
	key, _ := newSSHKey(t)
	must(s.putSecret(t, "app/KEY", api.SetSecretRequest{Value: key, Confinement: api.Confinement{Sealed: true}}))(t)
	for rest, cause := range map[string]string{
		"B=ZHVtbXktZmlyc3Qt\nbGluZS0=": "line 3: it may be the end of the value on line 2",
		"B=dummy${A}":                  "line 2: a shell would expand",
		"KEY=dummy-no-key":             "line 2: ", // which only the server can refuse
	} {
		result := s.cliWithStdin(t, "A=dummy-first\n"+rest, "secret", "import", "app", "-")
		equal(t, "the status", result.status, 1)
		contains(t, result.stderr, cause)
		lacks(t, result.stderr+result.stdout, "dummy", "ZHVt", "bGlu")
	}
	equal(t, "the secrets", must(s.Overview(t.Context(), s.project))(t).Secrets, []string{"vault-agent://app/KEY"})

	equal(t, "with --only", s.cliWithStdin(t, "A=dummy-first\nB=${A}", "secret", "import", "app", "-", "--only", "A").status, 0)
	s.givesValue(t, "app/A", "dummy-first")
	lacks(t, fmt.Sprint(s.events(t, api.EventFilter{})), "dummy-")
}

func TestStateFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	s.secret(t, "a/b", "dummy-value")
	s.stop(t, syscall.SIGTERM)
	clean := map[string]string{}
	save := func(name string, as func(string) string) string {
		check(t, os.WriteFile(s.state.Path(name), []byte(as(clean[name])), 0o600))
		return as(clean[name])
	}
	read := func(name string) string { return string(must(os.ReadFile(s.state.Path(name)))(t)) }
	for _, name := range []string{"master.key", "node.key", "admin.token", "default.token"} {
		clean[name] = read(name)
		save(name, asNotepadSavesIt)
	}
	for _, name := range []string{"master.key", "node.key"} {
		saved := save(name, asPowerShellSavesIt)
		contains(t, finish(t, s.cli("serve")).stderr, s.state.Path(name)+": it is in UTF-16")
		equal(t, name+" afterwards", read(name), saved)
		save(name, asNotepadSavesIt)
	}

	inUTF16 := save("default.token", asPowerShellSavesIt)
	withComment := save("admin.token", func(token string) string { return "# for the admin\n" + token })
	s.start(t)
	contains(t, s.log(), "default.token: it is in UTF-16")
	contains(t, finish(t, s.cli("job", "ls")).stderr, "default.token: it is in UTF-16")
	contains(t, finish(t, s.cli("secret", "ls")).stderr, "admin.token: it must hold one token")
	equal(t, "the files", []string{read("default.token"), read("admin.token")}, []string{inUTF16, withComment})
	s.givesValue(t, "a/b", "dummy-value") // with the token from before

	save("admin.token", asNotepadSavesIt)
	contains(t, finish(t, s.cli("secret", "ls")).stdout, "vault://a/b")
	for _, url := range []string{"", s.url} {
		withToken := func(token string) *exec.Cmd {
			command := s.cli("job", "ls")
			command.Env = append(command.Env, "SUBLET_URL="+url, "SUBLET_TOKEN="+strings.ReplaceAll(token, "\x00", "")) // as a shell does
			return command
		}
		equal(t, "a variable with a mark", finish(t, withToken(asNotepadSavesIt(clean["default.token"]))).status, 0)
		contains(t, finish(t, withToken(inUTF16)).stderr, "SUBLET_TOKEN comes from a file in UTF-16")
	}
}
