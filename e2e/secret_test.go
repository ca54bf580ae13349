package e2e

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func newValue() string { return "dummy-" + rand.Text() }

// holdsNone checks the state folder, the server's log and every process's arguments for the values, plain and in base64.
func (s *server) holdsNone(t *testing.T, values ...string) {
	t.Helper()
	files := append(must(filepath.Glob("/proc/[0-9]*/cmdline"))(t), string(s.state)+".log")
	_ = filepath.WalkDir(string(s.state), func(path string, entry fs.DirEntry, err error) error {
		if path == s.state.Path("images") {
			return fs.SkipDir // a large copy of the binary, made before any secret
		}
		if err == nil && entry.Type().IsRegular() && entry.Name() != "scratch.ext4" { // whose files are read from inside
			files = append(files, path)
		}
		return nil
	})
	for _, file := range files {
		content, _ := os.ReadFile(file) // it may be gone
		for _, value := range values {
			if bytes.Contains(content, []byte(value)) || bytes.Contains(content, base64.RawStdEncoding.AppendEncode(nil, []byte(value[:12]))) {
				t.Errorf("%s holds %s", file, value)
			}
		}
	}
}

func TestValueIsNowhereButInTheCommand(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s, value := startServer(t, m, "--spares", "1"), newValue()
		env := s.secret(t, "a/b", value)
		job := s.submit(t, api.RunJobRequest{Command: `printf %s "${S:0:9}"; sleep 1; echo "${S:9}"; echo "$S" >&2; sleep 600`, Env: env, Repeatable: key(t, "job")})
		b := s.rent(t, api.CreateSandboxRequest{Env: env})
		b.start(t, "sleep 600")
		s.awaitJobOutput(t, job, `\]\n.*\]\n`)
		equal(t, "across the pause", s.poll(t, job, 0).Output, "[masked:a/b]\n[masked:a/b]\n")

		// Callers who know the value, and write it where it does not belong.
		lacks(t, s.job(t, api.RunJobRequest{Command: ": " + value, Metadata: map[string]string{"key": value}}).Command, value)
		equal(t, "in a sandbox", b.sh(t, "echo "+value), "[masked:a/b]\n")
		refused(t, errorOf(b.read(t, value)), api.NotFound)
		lacks(t, s.asAdmin(t, "PUT", "/v1/projects/default/secrets/a/c", `{"value":"x","encoding":"`+value+`"}`).body, value)
		for _, path := range []string{"/secrets", "/secrets/a/b", "/audit", "/jobs"} {
			lacks(t, s.asAdmin(t, "GET", "/v1/projects/default"+path, "").body, value)
		}
		s.holdsNone(t, value)

		s.crash(t)
		equal(t, "after a restart", b.sh(t, "echo $S"), "[masked:a/b]\n")
		s.holdsNone(t, value)
	})
}

func TestValuesArriveByteForByte(t *testing.T) {
	s := oneProject(t, allGrants...)
	for _, value := range []string{" \t'\"$HOME`\\ é\xff\r\n\n", strings.Repeat("0123456789abcdef", 4096), "wxyz"} {
		job := s.job(t, api.RunJobRequest{Command: `printf %s "$S" | sha256sum`, Env: s.secret(t, "a/b", value)})
		equal(t, "the hash", job.Output, fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(value))))
	}
	refused(t, errorOf(s.tryJob(t, api.RunJobRequest{Command: "true", Env: s.secret(t, "a/b", "null\x00")})), api.InvalidArgument, "NUL")
	path := "/v1/projects/" + s.project.ProjectID + "/secrets/a/b"
	for body, status := range map[string]int{
		`{"value":""}`: 400, `{"value":"` + strings.Repeat("x", 64<<10+1) + `"}`: 413,
		`{"value":"x","hosts":[]}`: 400, `{"value":"x","hosts":["*"]}`: 400, `{"value":"x","hosts":["10.0.0.0/8"]}`: 400,
		`{"value":"x\ny","hosts":["a.test"]}`: 400, `{"value":"x","hosts":["a.test"],"sealed":true}`: 400,
	} {
		equal(t, body[:12], s.asAdmin(t, "PUT", path, body).StatusCode, status)
	}
}

func TestSSHKeyWorksAndItsLinesAreMasked(t *testing.T) {
	testenv.NeedPrograms(t, "ssh-keygen")
	eachProject(t, func(t *testing.T, s *server) {
		file := filepath.Join(t.TempDir(), "key")
		check(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", file).Run())
		env := s.secret(t, "ssh/key", string(must(os.ReadFile(file))(t)))
		job := s.job(t, api.RunJobRequest{Command: `umask 077; printf %s "$S" >/tmp/k; ssh-keygen -yf /tmp/k; sed -n 3p /tmp/k; cat /tmp/k`, Env: env})
		equal(t, "output", job.Output, string(must(os.ReadFile(file+".pub"))(t))+"[masked:ssh/key]\n[masked:ssh/key]\n")
	})
}

func TestWhatRealEncodersPrintIsMasked(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{Env: s.secret(t, "a/b", `dummy p@ss/w"rd+é&0123456789~~~0123456789?>0123456789-0123456789`)})
	for cmd, want := range map[string]string{
		`echo "$S" | base64`:                                                                    "",
		`printf %s "$S" | base64 -w 20`:                                                         "",
		`printf 'user:%s' "$S" | base64`:                                                        "dXNlcjp",
		`printf %s "$S" | od -An -v -tx1`:                                                       " ",
		`printf %s "$S" | basenc --base16`:                                                      "",
		`python3 -c 'import json, os; print(json.dumps(os.environ["S"])[1:-1])'`:                "",
		`python3 -c 'import os, urllib.parse as p; print(p.quote(os.environ["S"]))'`:            "",
		`python3 -c 'import os, urllib.parse as p; print(p.urlencode({"k": os.environ["S"]}))'`: "k=",
	} {
		start, end, _ := strings.Cut(b.sh(t, cmd), "[masked:a/b]")
		if start != want || len(end) > len("x==\n") {
			t.Errorf("%s printed %q and %q around the mark", cmd, start, end)
		}
	}
}

func TestSecretUsedOnceIsMaskedInAllLaterOutput(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b, first := s.rent(t, api.CreateSandboxRequest{}), newValue()
		earlier := b.start(t, "until [ -s kept ]; do sleep 0.02; done; cat kept")
		keep := func(value string) {
			must(b.try(t, api.ExecRequest{Command: api.Command{Cmd: "echo $S >>kept", Env: s.secret(t, "a/b", value)}}))(t)
		}
		keep(first)
		equal(t, "a process from before", textOf(earlier.wait(t)), "[masked:a/b]\n")
		keep(newValue())
		must(s.admin(t).DeleteSecret(t.Context(), s.inSecret("a/b")))(t)
		equal(t, "both values, and no variable", b.sh(t, "cat kept; echo ${S-unset}"), "[masked:a/b]\n[masked:a/b]\nunset\n")

		prompt := b.startWithStdin(t, "printf 'ready\\nName: '; read; printf dummy-; read; printf dummy")
		equal(t, "a prompt", textOf(prompt.await(t, "Name: ")), "ready\nName: ")
		must(prompt.send(t, api.Input{Data: "\n\n"}))(t)
		equal(t, "what only began like a secret", textOf(prompt.wait(t)), "ready\nName: dummy-dummy")
	})
}

func TestFilesAreReadMaskedAndKeepTheirValues(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		value := newValue()
		b := s.rent(t, api.CreateSandboxRequest{Env: s.secret(t, "a/b", value)})
		b.sh(t, `printf 'A=1\nKEY=%s\nB=2\n' "$S" >env; echo plain >other`)
		const shown = "A=1\nKEY=[masked:a/b]\nB=2\n"
		size := int64(13 + len(value))
		equal(t, "the file", must(b.read(t, "env"))(t), api.FileContent{Path: "/work/env", Size: size, Content: shown, Encoding: "utf-8", NextOffset: size, Masked: true})
		equal(t, "another file", must(b.read(t, "other"))(t), api.FileContent{Path: "/work/other", Size: 6, Content: "plain\n", Encoding: "utf-8", NextOffset: 6})
		paged := ""
		for part := (api.FileContent{More: true}); part.More; paged += part.Content {
			part = must(b.ReadFile(t.Context(), api.ReadFileRequest{AtPath: b.at("env"), Offset: part.NextOffset, Bounded: api.Bounded{MaxBytes: 3}}))(t)
		}
		equal(t, "in pages", paged, shown)
		inside := must(b.ReadFile(t.Context(), api.ReadFileRequest{AtPath: b.at("env"), Offset: 20, Encoding: api.Base64}))(t)
		equal(t, "from within the value", string(must(base64.StdEncoding.DecodeString(inside.Content))(t)), "[masked:a/b]\nB=2\n")

		refused(t, errorOf(b.write(t, "env", shown+"C=3\n")), api.InvalidArgument, "[masked:a/b]", "rent_edit_file")
		refused(t, errorOf(b.EditFile(t.Context(), api.EditFileRequest{AtPath: b.at("env"), Old: "KEY=[masked:a/b]", New: "K=[masked:a/b]"})), api.InvalidArgument, "leave the mark out")
		must(b.write(t, "other", "[masked:not/ours]"))(t)
		must(b.EditFile(t.Context(), api.EditFileRequest{AtPath: b.at("env"), Old: "KEY=", New: "K="}))(t)
		equal(t, "the real bytes", b.http(t, "GET", b.rawPath("env"), "").body, "A=1\nK="+value+"\nB=2\n")
	})
}

func TestReferenceInACommandIsRefused(t *testing.T) {
	s := oneProject(t, allGrants...)
	for _, err := range []error{
		errorOf(s.tryJob(t, command("curl -H 'Token: vault://a/b' localhost"))),
		errorOf(s.tryJob(t, api.RunJobRequest{Argv: []string{"echo", "vault://a/b"}})),
		errorOf(s.rent(t, api.CreateSandboxRequest{}).try(t, script("X=vault://a/b env"))),
	} {
		refused(t, err, api.InvalidArgument, `"env": {"NAME": "vault://a/b"}`)
	}
	equal(t, "a mere mention", s.job(t, api.RunJobRequest{Command: "echo vault:// $A", Env: map[string]string{"A": "see vault://a/b"}}).Output, "vault:// see vault://a/b\n")
}

// files returns the hash of each file at the top of the state folder.
func (s *server) files(t *testing.T) map[string][32]byte {
	hashes := map[string][32]byte{}
	for _, entry := range must(os.ReadDir(string(s.state)))(t) {
		content, _ := os.ReadFile(s.state.Path(entry.Name())) // a folder counts by its name
		hashes[entry.Name()] = sha256.Sum256(content)
	}
	return hashes
}

func TestMasterKey(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0")
		use := api.RunJobRequest{Command: "echo ${#S}", Env: s.secret(t, "a/b", "dummy")}
		file := s.state.Path("master.key")
		equal(t, "its mode", must(os.Stat(file))(t).Mode().Perm(), fs.FileMode(0o600))
		first := must(s.state.ReadLine("master.key"))(t)
		rotated := must(s.admin(t).RotateKey(t.Context()))(t)
		equal(t, "secrets rotated, and the old key", fmt.Sprint(rotated.Secrets, string(must(os.ReadFile(rotated.OldKeyFile))(t))), "1"+first+"\n")
		check(t, os.Remove(rotated.OldKeyFile))
		equal(t, "after the rotation", s.job(t, use).Output, "5\n")
		second := must(s.state.ReadLine("master.key"))(t)
		s.stop(t, syscall.SIGTERM)

		withEnv := func(variables ...string) { s.prepare = func(c *exec.Cmd) { c.Env = append(c.Env, variables...) } }
		check(t, os.Remove(file))
		before := s.files(t)
		for key, cause := range map[string]string{"": "is missing", first: "is not the one", "c2hvcnQ=": "32 bytes"} {
			withEnv("SUBLET_MASTER_KEY=" + key)
			result := finish(t, s.cli("serve"))
			equal(t, "status", result.status, 1)
			contains(t, result.stderr, cause)
			lacks(t, result.stderr, first, second)
			contains(t, finish(t, s.cli("doctor")).stdout, "failed   master key", cause)
		}
		equal(t, "the state folder afterwards", s.files(t), before)

		withEnv("SUBLET_MASTER_KEY="+first, "SUBLET_OLD_MASTER_KEY="+second)
		s.start(t)
		equal(t, "under the variable's key", s.job(t, use).Output, "5\n")
		lacks(t, s.job(t, command("env")).Output, first, second)
		s.holdsNone(t, first, second)
		s.stop(t, syscall.SIGTERM)

		withEnv()
		equal(t, "giving the secrets up", finish(t, s.cli("secret", "reset-vault", "--yes")).status, 0)
		s.start(t)
		refused(t, errorOf(s.tryJob(t, use)), api.NotFound, "a/b")
	})
}
