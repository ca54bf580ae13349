package e2e

import (
	"crypto/ed25519"
	"encoding/pem"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
)

// newSSHKey returns the contents of a key's two files.
func newSSHKey(t *testing.T) (private, public string) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	private = string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, ""))(t)))
	return private, string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(key.Public()))(t)))
}

func (s *server) putSecret(t *testing.T, name string, r api.SetSecretRequest) (api.Secret, error) {
	r.InSecret = s.inSecret(name)
	return s.admin(t).SetSecret(t.Context(), r)
}

func (s *server) putHost(t *testing.T, ref, secret, hostKey string) (api.SSHHost, error) {
	return s.admin(t).SetSSHHost(t.Context(), api.SetSSHHostRequest{
		InSSHHost: s.inHost(ref), Address: ref + ".test", User: "user", Secret: secret, HostKey: hostKey,
	})
}

// cliWithStdin runs a command in the server's project.
func (s *server) cliWithStdin(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	command := s.cli(append(args, "--project", s.project.ProjectID)...)
	command.Stdin = strings.NewReader(stdin)
	return finish(t, command)
}

func printSecret(name string) api.RunJobRequest {
	return api.RunJobRequest{Command: `printf %s "$S"`, Env: map[string]string{"S": api.VaultScheme + name}}
}

func TestNewValueKeepsASecretOutside(t *testing.T) {
	s := oneProject(t, allGrants...)
	key, _ := newSSHKey(t)
	path := "/v1/projects/" + s.project.ProjectID + "/secrets/a/token"
	s.confined(t, "a/token", newValue(), "a.test")
	for _, body := range []string{`{"value":"dummy-1"}`, `{"value":"dummy-2","hosts":null,"sealed":false,"plain":false}`} {
		equal(t, body, decode[api.Secret](t, s.asAdmin(t, "PUT", path, body).body).Hosts, []string{"a.test"})
	}
	contains(t, s.job(t, printSecret("a/token")).Output, "sublet-placeholder-")
	contains(t, s.asAdmin(t, "PUT", path, `{"value":"dummy-3","hosts":["a.test"],"plain":true}`).body, "only one of")
	for value, cause := range map[string]string{"two\nlines": "one line", "\t\n\t": "one line", "\uFEFFdummy": "byte order mark"} {
		refused(t, errorOf(s.putSecret(t, "a/token", api.SetSecretRequest{Value: value})), api.InvalidArgument, cause)
	}
	must(s.putSecret(t, "a/token", api.SetSecretRequest{Value: newValue(), Plain: true}))(t)
	equal(t, "once opened", s.job(t, printSecret("a/token")).Output, "[masked:a/token]")

	must(s.putSecret(t, "a/key", api.SetSecretRequest{Value: key, Confinement: api.Confinement{Sealed: true}}))(t)
	sealed := must(s.putSecret(t, "a/key", api.SetSecretRequest{Value: key}))(t)
	refused(t, errorOf(s.tryJob(t, printSecret("a/key"))), api.PermissionDenied, "sealed")
	refused(t, errorOf(s.putSecret(t, "a/key", api.SetSecretRequest{Value: newValue()})), api.InvalidArgument, "not a private key")
	equal(t, "after the refusal", must(s.admin(t).GetSecret(t.Context(), s.inSecret("a/key")))(t), sealed)
}

func TestNewValuesThatRaceWithConfinementOpenNothing(t *testing.T) {
	s := oneProject(t, allGrants...)
	var racing sync.WaitGroup
	for i := range 12 {
		r := api.SetSecretRequest{Value: newValue()}
		if i == 3 {
			r.Hosts = []string{"a.test"}
		}
		racing.Go(func() {
			if _, err := s.putSecret(t, "a/b", r); err != nil {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	equal(t, "its hosts", must(s.admin(t).GetSecret(t.Context(), s.inSecret("a/b")))(t).Hosts, []string{"a.test"})
}

func TestHostsKeyStaysClosedUntilItIsOpened(t *testing.T) {
	s := oneProject(t, allGrants...)
	key, hostKey := newSSHKey(t)
	s.secret(t, "key/first", key)
	must(s.putHost(t, "web", "key/first", hostKey))(t)
	must(s.putHost(t, "web", "key/second", hostKey))(t)
	refused(t, errorOf(s.putSecret(t, "key/second", api.SetSecretRequest{Value: newValue()})), api.InvalidArgument, "not a private key")
	s.secret(t, "key/second", key)
	refused(t, errorOf(s.putSecret(t, "key/second", api.SetSecretRequest{Value: key, Plain: true})), api.Conflict, "ssh-host rm web")
	equal(t, "deleting the host", s.cliWithStdin(t, "", "ssh-host", "rm", "web"), outcome{stdout: "web\n"})
	s.secret(t, "key/second", key)

	for _, reference := range []string{"vault://key/first", "vault://key/second", "vault-agent://key/second"} {
		use := api.RunJobRequest{Command: "true", Env: map[string]string{"S": reference}}
		refused(t, errorOf(s.tryJob(t, use)), api.PermissionDenied, "SSH host")
	}
	equal(t, "in the list", strings.Count(s.cliWithStdin(t, "", "secret", "ls").stdout, "SSH hosts"), 2)
	o := must(s.Overview(t.Context(), s.project))(t)
	equal(t, "in the overview", [][]string{o.Secrets, o.SSHOnlySecrets}, [][]string{{}, {"key/first", "key/second"}})

	equal(t, "opening it", s.cliWithStdin(t, key, "secret", "set", "key/first", "--plain").status, 0)
	equal(t, "once opened", s.job(t, printSecret("key/first")).Output, "[masked:key/first]\n")

	s.secret(t, "other/token", newValue())
	refused(t, errorOf(s.putHost(t, "web", "other/token", hostKey)), api.InvalidArgument, "other/token is not a private key")
	equal(t, "a secret that was named by mistake", s.job(t, printSecret("other/token")).Output, "[masked:other/token]")
}

func TestOnlyAHostsOwnLinesArePinned(t *testing.T) {
	s := oneProject(t, allGrants...)
	_, own := newSSHKey(t)
	_, foreign := newSSHKey(t)
	knownHosts := strings.Repeat("db.test "+foreign, 500) + "web.test " + own
	equal(t, "the pinned keys", must(s.putHost(t, "web", "a/key", knownHosts))(t).HostKey+"\n", own)
	equal(t, "what a sandbox trusts", s.job(t, command("cat /etc/ssh/ssh_known_hosts")).Output, "web.test "+own)
	refused(t, errorOf(s.putHost(t, "mail", "a/key", knownHosts)), api.InvalidArgument, "none of its lines is for mail.test")

	equal(t, "warnings", s.cliWithStdin(t, "", "ssh-host", "ls").stderr, "")
	must(s.putHost(t, "mixed", "a/key", own+foreign))(t)
	contains(t, s.cliWithStdin(t, "", "ssh-host", "ls").stderr, "mixed trusts several ssh-ed25519 keys")
}

func TestValueThatCannotBeMaskedStaysOutside(t *testing.T) {
	s := oneProject(t, allGrants...)
	for _, value := range []string{"abc", " abc \n", "a\r\nb\nc", "    "} {
		refused(t, errorOf(s.putSecret(t, "a/pin", api.SetSecretRequest{Value: value})), api.InvalidArgument, "too short to be masked")
	}
	s.confined(t, "a/pin", "abc", "a.test")
	refused(t, errorOf(s.putSecret(t, "a/pin", api.SetSecretRequest{Value: "abc", Plain: true})), api.InvalidArgument, "too short")
	contains(t, s.job(t, printSecret("a/pin")).Output, "sublet-placeholder-")

	imported := s.cliWithStdin(t, "pin=xyz\nDEBUG=' 1  '\nKEY=dummy-long-value\n", "secret", "import", "a", "-")
	contains(t, imported.stderr, "line 2 is skipped", "stored 2 secrets", "vault://a/pin is too short")
	refused(t, errorOf(s.tryJob(t, printSecret("a/DEBUG"))), api.NotFound)
}

func TestShortValueFromAnEarlierVersionWorksAndIsMarked(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	s.confined(t, "a/pin", "abc", "a.test")
	s.stop(t, syscall.SIGTERM)
	records := must(store.Open(t.Context(), s.state.Path(state.Database)))(t)
	record := must(records.Secret(t.Context(), "default", "a/pin"))(t)
	record.Hosts = nil
	keyCheck := must(records.KeyCheck(t.Context()))(t)
	check(t, records.WriteSecrets(keyCheck, api.Event{}, func(w store.SecretWriter) error { return w.Put(record) }))
	check(t, records.Close())
	s.start(t)

	must(s.admin(t).RotateKey(t.Context()))(t)
	s.givesValue(t, "a/pin", "abc")
	equal(t, "in the overview", must(s.Overview(t.Context(), s.project))(t).UnmaskedSecrets, []string{"vault://a/pin"})
	contains(t, finish(t, s.cli("secret", "ls")).stdout, "no, too short")
	contains(t, s.log(), "too short to be masked")
}

func TestDashboardShowsAndKeepsConfinement(t *testing.T) {
	s := oneProject(t, allGrants...)
	admin, member := s.linkFor(t, s.admin(t).Token).signIn(t), s.linkFor(t, s.Token).signIn(t)
	set := func(body string) string { return admin.ask(t, "POST", "actions"+s.uiPath()+"/secrets/set", body).body }
	key, _ := newSSHKey(t)
	must(s.putSecret(t, "a/key", api.SetSecretRequest{Value: key, Confinement: api.Confinement{SSHOnly: true}}))(t)
	contains(t, set(`{"name":"a/key","value":"dummy-value"}`), "not a private key")
	contains(t, admin.ask(t, "GET", "views"+s.uiPath()+"/secrets", "").body, ">Nothing: it serves only SSH hosts\n")
	contains(t, member.ask(t, "GET", "views"+s.uiPath()+"/secrets", "").body, ">Nothing: it serves only SSH hosts\n")
	contains(t, set(`{"name":"a/key","value":"dummy-value","delivery":"value"}`), "Stored")
	equal(t, "once opened", s.job(t, printSecret("a/key")).Output, "[masked:a/key]")
}
