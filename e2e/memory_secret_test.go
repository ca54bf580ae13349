package e2e

import (
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// obeyer runs each line of its input, with the env that it started with.
const obeyer = `while read -r line; do eval "$line" </dev/null; echo; echo "over $((++n))"; done`

// obey returns what a line has printed.
func (p proc) obey(t *testing.T, line string) string {
	t.Helper()
	printed, _, _ := strings.Cut(p.typeAndAwait(t, line+"\n", `^over \d+$`), "\nover ")
	return printed
}

func (b box) startObeyer(t *testing.T, env map[string]string) proc {
	t.Helper()
	return b.startWith(t, api.StartProcessRequest{Command: api.Command{Cmd: obeyer, Env: env}, Stdin: true})
}

func TestMemoryImageIsEncryptedAndEachCopyUsesItsSecrets(t *testing.T) {
	eachGVisorMode(t, func(t *testing.T, m mode) {
		s, value, typed := startGVisorServer(t, m, "--spares", "0").newProject(t, allGrants...), newValue(), newValue()
		s.grant(t, api.GrantSecrets, api.SetGrantRequest{Limit: new(3)})
		b := s.inGVisor(t, api.CreateSandboxRequest{})
		b.startObeyer(t, s.secret(t, "a/b", value)).obey(t, "ulimit -m 4000000; typed="+typed) // that limit is its tag
		snapshot := b.snapshotWithMemory(t)
		b.hibernate(t)
		s.holdsNone(t, value, typed)
		b.resume(t)
		equal(t, "uses left after a pause", s.left(t, api.GrantSecrets), 2)

		for _, copied := range []box{s.from(t, snapshot), b.forkWithMemory(t)} {
			p := copied.theOne(t, obeyer)
			equal(t, "the value is there", p.obey(t, `printf %s ${#S}`), "32")
			lacks(t, p.obey(t, `echo "$S"`), value)
			equal(t, "the trail", len(s.events(t, api.EventFilter{Kind: api.KindSecretUse, SandboxID: copied.SandboxID})), 1)
		}
		refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{SnapshotID: snapshot})), api.QuotaExceeded, "secrets")

		s.grant(t, api.GrantSecrets, api.SetGrantRequest{})
		must(s.admin(t).DeleteSecret(t.Context(), s.inSecret("a/b")))(t)
		copied := s.from(t, snapshot)
		contains(t, copied.sandbox.Note, "they hold vault://a/b")
		equal(t, "its processes", copied.processList(t), []api.Process{})
		s.holdsNone(t, value, typed)
	})
}

func TestCopyHasPlaceholdersOfItsOwn(t *testing.T) {
	needWorld(t)
	eachGVisorProject(t, func(t *testing.T, s *server) {
		value := newValue()
		web := newSite(t, "https", knowing(&value))
		s.allow(t, web.name)
		b := s.inGVisor(t, api.CreateSandboxRequest{Reach: withNetwork, Env: s.confined(t, "a/b", value, web.name)})
		const show = `printf %s "$S"`
		ask := func(placeholder string) string { return `curl -sS -H "X-Key: ` + placeholder + `" ` + web.url }
		address := b.startObeyer(t, nil).obey(t, "getent hosts "+web.name)

		one, two := b.forkWithMemory(t), b.forkWithMemory(t)
		equal(t, "placeholders", len(map[string]bool{b.sh(t, show): true, one.sh(t, show): true, two.sh(t, show): true}), 3)
		one.hibernate(t)
		one.resume(t)
		for _, each := range []box{b, one, two, one.forkWithMemory(t)} {
			p := each.theOne(t, obeyer)
			equal(t, "an old process", p.obey(t, ask("$S")), "known")
			equal(t, "the address that it has resolved", p.obey(t, "getent hosts "+web.name), address)
			equal(t, "a new command", each.sh(t, ask("$S")), "known")
		}
		equal(t, "a sibling's", two.sh(t, ask(one.sh(t, show))), "unknown")
		equal(t, "a copy's, in the first", b.sh(t, ask(one.sh(t, show))), "unknown")
	})
}

func TestSSHAgentGoesOnWithItsProcess(t *testing.T) {
	needWorld(t)
	eachGVisorProject(t, func(t *testing.T, s *server) {
		host := newSSHServer(t)
		s.allow(t, host.name+":"+host.port)
		b := s.inGVisor(t, api.CreateSandboxRequest{Reach: withNetwork})
		b.startObeyer(t, s.declare(t, "web", host, true)).obey(t, "true")
		fork := b.forkWithMemory(t)
		b.hibernate(t)
		b.resume(t)
		for _, each := range []box{b, fork} {
			p := each.theOne(t, obeyer)
			equal(t, "a login", p.obey(t, host.command("whoami")), "tester\n")
			equal(t, "the trail", len(s.events(t, api.EventFilter{Kind: api.KindSecretSign, SandboxID: each.SandboxID})), 1)
			must(p.kill(t, "KILL"))(t)
			eventually(t, "the socket is gone", func() bool { return each.sh(t, "ls -A /tmp") == "" })
		}
	})
}

func TestSecretThatIsGoneReachesNoCommandAfterAPause(t *testing.T) {
	t.Parallel()
	s := sharedGVisorServer(t, ownMode()).newProject(t, allGrants...)
	b := s.inGVisor(t, api.CreateSandboxRequest{Env: s.secret(t, "a/b", newValue())})
	holder := b.start(t, "sleep 600")
	b.hibernate(t)
	must(s.admin(t).DeleteSecret(t.Context(), s.inSecret("a/b")))(t)
	contains(t, b.resume(t).Note, `"S" is not set`)
	equal(t, "a new command", b.sh(t, "echo ${S-unset}"), "unset\n")
	equal(t, "the old one", holder.output(t, api.OutputQuery{}).Running, true)
}
