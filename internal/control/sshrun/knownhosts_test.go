package sshrun

import (
	"crypto/ed25519"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// publicKey returns the nth test key, as in a .pub file.
func publicKey(n int) string {
	seed := make([]byte, ed25519.SeedSize)
	seed[0] = byte(n)
	key, _ := ssh.NewPublicKey(ed25519.NewKeyFromSeed(seed).Public())
	return HostKeys{key}.String()
}

func TestSelectsTheLinesThatOpenSSHDoes(t *testing.T) {
	testenv.NeedPrograms(t, "ssh-keygen")
	var file string
	for i, hosts := range []string{
		"web", "WEB.test,192.0.2.1", "[web]:2222", "db", "webby", "*.test,!db.test", "w?b", "*,!web*", "[*.test]:2222", "[w]eb",
		"2001:db8::1", "[2001:db8::1]:2222", "!db", knownhosts.HashHostname("web"), knownhosts.HashHostname("[web]:2222"),
	} {
		file += hosts + " " + publicKey(i) + " a comment of several words\n"
	}
	path := filepath.Join(t.TempDir(), "known_hosts")
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, address := range []string{
		"web:22", "web:2222", "web.test:22", "web.test:2222", "db.test:22", "192.0.2.1:22", "[2001:db8::1]:22", "[2001:db8::1]:2222",
	} {
		found, err := exec.Command("ssh-keygen", "-q", "-f", path, "-F", knownhosts.Normalize(address)).Output()
		if err != nil {
			t.Fatal(address, err)
		}
		var want []string
		for line := range strings.Lines(string(found)) {
			want = append(want, strings.Join(strings.Fields(line)[1:3], " "))
		}
		if got, err := SelectHostKeys(file, address); got.String() != strings.Join(want, "\n") {
			t.Errorf("%s: got %v and\n%s\nwant\n%s", address, err, got, found)
		}
	}
}

func TestHostKeyFiles(t *testing.T) {
	own, other := publicKey(1), publicKey(2)
	for _, file := range []string{
		own + " root@somewhere\n",
		"\uFEFF# web:22 SSH-2.0\r\n\r\nweb " + own + "\r\nweb\t" + own + "\r\n",
		"old 1024 35 1234\nnew ssh-future AAAAunknown\nweb " + own,
		"web " + other + "\nweb " + own + "\n@revoked elsewhere " + other,
		"@cert-authority * " + other + "\nweb " + own,
	} {
		got, err := SelectHostKeys(file, "web:22")
		if got.String() != own || err != nil {
			t.Errorf("%q: got %q and %v", file, got, err)
		}
	}
	var many string
	for i := range maxHostKeys + 1 {
		many += publicKey(i) + "\n"
	}
	for file, want := range map[string]string{
		"# nothing":                             "no key",
		"db " + other + "\n[web]:2222 " + other: "none of its lines is for web",
		"web " + own + "\n@revoked * " + own:    "revoked",
		"web " + own + "\n@revoked " + own:      "line 2 is not a public key",
		"@Revoked web " + own:                   "line 1 has a marker",
		"@cert-authority web " + own:            "only a @cert-authority",
		"db " + own + "\n" + other:              "a key with no host",
		"web " + own[:40]:                       "line 1 is not a public key",
		"-----BEGIN OPENSSH PRIVATE KEY-----":   "private key",
		"\xff\xfew\x00e\x00b\x00":               "UTF-16",
		many:                                    "limit of 32 keys",
	} {
		if got, err := SelectHostKeys(file, "web:22"); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %q and %v, want %q", file, got, err, want)
		}
	}
}
