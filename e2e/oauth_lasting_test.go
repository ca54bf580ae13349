package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// A connection belongs to a URL, so servers that stand in for each other are called by one name.
const sharedName = "sublet.test"

var withSharedName = []string{"--spares", "0", "--public-url", "https://" + sharedName}

func (s *server) appBySharedName(t *testing.T) oauthApp {
	t.Helper()
	a := s.registerApp(t, "app")
	a.host = sharedName
	return a
}

func TestOAuthConnectionOutlivesACrashAndANewMasterKey(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	tenant := s.newProject(t, allGrants...)
	a := tenant.registerApp(t, "app")
	tokens, code := a.connect(t, tenant.Token), a.code(t, tenant.Token)
	byAdmin := a.connect(t, s.admin(t).Token)
	s.crash(t)
	equal(t, "a code from before", a.works(t, a.redeem(t, code).Access), true)
	must(s.admin(t).RotateKey(t.Context()))(t)
	equal(t, "the access token", a.works(t, tokens.Access), true)
	equal(t, "a refresh", a.works(t, a.refresh(t, tokens.Refresh).Access), true)

	check(t, os.Remove(s.state.Path("admin.token")))
	s.crash(t)
	a.hasEnded(t, byAdmin)

	tokens, code = a.connect(t, tenant.Token), a.code(t, s.admin(t).Token)
	equal(t, "deleting the project", finish(t, s.cli("project", "rm", "--yes", tenant.project.ProjectID)).status, 0)
	must(s.admin(t).CreateProject(t.Context(), tenant.project))(t)
	a.hasEnded(t, tokens)
	equal(t, "a code for the project that had its name", a.redeem(t, code).Error, "invalid_grant")
}

func TestOAuthConnectionIsRestoredOnlyWithTokens(t *testing.T) {
	t.Parallel()
	from := startServer(t, ownMode(), withSharedName...)
	a := from.appBySharedName(t)
	tokens, file := a.connect(t, from.admin(t).Token), filepath.Join(ownMode().folder(t), "backup.tar.gz")
	equal(t, "backing up", finish(t, from.cli("backup", file)).status, 0)
	key := must(from.state.ReadLine("master.key"))(t)
	restore := func(flags ...string) oauthApp {
		to := newServer(t, ownMode(), withSharedName...)
		to.prepare = func(c *exec.Cmd) { c.Env = append(c.Env, "SUBLET_MASTER_KEY="+key) }
		equal(t, "restoring", finish(t, to.cli(append([]string{"restore", file}, flags...)...)).status, 0)
		to.start(t)
		return a.at(to)
	}
	restore().hasEnded(t, tokens)
	kept := restore("--keep-tokens")
	equal(t, "with --keep-tokens", kept.works(t, kept.refresh(t, tokens.Refresh).Access), true)
}

func TestOAuthInAClusterThatWasOneServer(t *testing.T) {
	t.Parallel()
	f, single := newFleet(t), newServer(t, ownMode(), withSharedName...)
	single.prepare = func(c *exec.Cmd) { c.Env = append(c.Env, "SUBLET_MASTER_KEY="+f.key) }
	single.start(t)
	one := single.appBySharedName(t)
	first := one.connect(t, single.Token)
	single.stop(t, syscall.SIGTERM)
	f.first = f.enlist(t, single, "one")
	equal(t, "migrating", finish(t, single.cli("migrate")).status, 0)
	single.start(t)
	second := f.add(t, "two", withSharedName...)
	f.first.awaitState(t, second, api.NodeUp)
	two := one.at(second.server)
	nodes, b := []oauthApp{one, two}, single.rent(t, api.CreateSandboxRequest{})

	parallel := atOnce(func(i int) oauthAnswer { return nodes[i%2].refresh(t, first.Refresh) })
	for _, answer := range parallel {
		equal(t, "a refresh on either node", answer.Refresh+answer.Error, parallel[0].Refresh)
	}
	tokens := two.refresh(t, parallel[0].Refresh)
	forwarded := two.startCall(t, tokens, b)
	contains(t, two.refresh(t, first.Refresh).Description, "used before")
	contains(t, <-forwarded, "revoked")
	one.hasEnded(t, tokens)

	code, issued := one.code(t, single.Token), 0
	for _, answer := range atOnce(func(i int) oauthAnswer { return nodes[i%2].redeem(t, code) }) {
		if answer.Error != "invalid_grant" {
			issued++
			two.hasEnded(t, answer)
		}
	}
	equal(t, "uses of one code on two nodes", issued, 1)

	approver, at := single.newToken(t, api.CreateTokenRequest{})
	tokens = two.connect(t, approver.Token)
	must(single.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: at}))(t)
	two.hasEnded(t, tokens)
}
