package bwrap_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/runtime"
)

func TestGitIsReadOnly(t *testing.T) {
	m := newMachine(t)
	const fixed = `refuse "mv .git moved"; refuse "rm -r .git"; refuse "touch .git/new"; touch other; `
	for setUp, script := range map[string]string{
		"mkdir .git; touch .git/config":  `refuse "echo > .git/config"`,
		"echo gitdir: /elsewhere > .git": `refuse "echo > .git"`,
		"mkdir -p a/git; ln -s a b; ln -s b/git .git": `refuse "mv a c"; refuse "rm b"
			refuse "mv a/git a/c"; touch a/new`,
		"mkdir git; ln -s $PWD/git .git":          `refuse "touch git/new"; refuse "mv git c"`,
		"mkdir git; ln -s ../${PWD##*/}/git .git": `refuse "touch git/new"`,
		"ln -s /nowhere .git":                     "",
		"ln -s .git .git":                         "",
	} {
		m.expect(m.create(m.host, foreign(t, "/app", setUp)), fixed+script, "")
	}
	open := foreign(t, "", "mkdir .git")
	open.WritableGit = true
	m.expect(m.create(m.host, open), "touch .git/new; mv .git moved", "")
}

func withSecrets(t *testing.T) runtime.Folder {
	t.Helper()
	folder := foreign(t, "/app", `mkdir -p .git keys src a/b; ln -s a link; ln -s src/file alias
		for name in .env .git/config keys/key a/b/.env; do echo secret > $name; done
		for name in top src/file a/b/file .git/HEAD; do echo plain > $name; done`)
	folder.Hidden = []string{".env", "keys", "keys/key", "a/b/.env", "gone", "gone/too", "link/b/file", "top/x"}
	folder.Replaced = map[string][]byte{".git/config": []byte("clean\n"), "absent": nil}
	return folder
}

func TestHiddenPathsOfAReadOnlyFolder(t *testing.T) {
	m := newMachine(t)
	folder := withSecrets(t)
	folder.ReadOnly = true
	s := m.create(m.host, folder)
	const script = `LC_ALL=C ls -A; ls -A a/b; cat .git/config .git/HEAD top a/b/file; grep -rl secret .
		for name in new top src/new a/b/new .git/config; do refuse "touch $name"; done`
	const want = ".git a alias link src top file clean plain plain plain"
	m.expect(s, script, want)
	onHost(t, folder.Path, `for name in .env a/b/.env .git/config; do echo secret > new; mv new $name; done
		echo changed > new; mv new src/file`)
	m.expect(s, script+"; cat alias", want+" changed")
}

func TestHiddenPathsOfAWritableFolder(t *testing.T) {
	m := newMachine(t)
	folder := withSecrets(t)
	s := m.create(m.host, folder)
	const script = `cat .git/config a/b/file; grep -rls secret .
		for name in .env keys a/b/.env .git/config; do
			refuse "touch $name"; refuse "chmod 700 $name"; refuse "mv $name moved"; refuse "rm -r $name"
		done; `
	m.expect(s, script+`refuse "cat .env"; refuse "ls keys"; refuse "chmod u+s top"; touch new`, "clean plain")
	if space.Mode != ids.Single {
		m.expectAs(s, "root", script, "clean plain")
	}
	onHost(t, folder.Path, `test "$(cat .env keys/key .git/config | uniq)" = secret; test -e new; test ! -e absent`)

	// The guard of .git mounts this folder again as a whole.
	folder = foreign(t, "", "ln -s . .git; echo secret > .env")
	folder.Hidden = []string{".env"}
	m.expect(m.create(m.host, folder), `refuse "cat .env"`, "")

	folder.Hidden = []string{"../outside"}
	if _, err := m.try(m.host, folder); err == nil {
		t.Error("a path outside the folder was accepted")
	}
}

func TestThousandsOfHiddenPaths(t *testing.T) {
	m := newMachine(t)
	folder := foreign(t, "/app", `seq 2000 | xargs mkdir
		for i in $(seq 2000); do echo secret > $i/.env; : > $i/file; done`)
	for i := range 2000 {
		folder.Hidden = append(folder.Hidden, fmt.Sprint(i+1, "/.env"))
	}
	for _, folder.ReadOnly = range []bool{false, true} {
		began := time.Now()
		s := m.create(m.host, folder)
		t.Log("read-only:", folder.ReadOnly, time.Since(began))
		m.expect(s, "grep -rls secret .; ls */file | wc -l", "2000")
	}
}

func TestHidingInAClosedFolderOfAnotherGroup(t *testing.T) {
	if space.Mode != ids.Root {
		return // only root's mounts map ids
	}
	m := newMachine(t)
	folder := foreign(t, "/app", `mkdir -m 700 a; echo secret > a/.env; echo plain > a/file; ln -s file a/link
		chown -hR 4000:4001 a; chown 4000:4000 .`)
	folder.Hidden = []string{"a/.env", "a/link"}
	for _, folder.ReadOnly = range []bool{false, true} {
		m.expect(m.create(m.host, folder), `cat a/file; refuse "cat a/.env"; refuse "cat a/link"`, "plain")
	}
}
