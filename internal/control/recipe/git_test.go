package recipe

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sublet-sh/sublet/api"
)

func TestCloneIsFilledInWithWhatTheProjectHas(t *testing.T) {
	forge := api.SSHHost{User: "git", Address: "forge.test:22", Secret: "forge/key"}
	withToken := func(host string, allowed ...string) api.Overview {
		return api.Overview{SecretHosts: map[string][]string{"vault://git/token": {host}}, AllowHosts: allowed}
	}
	for name, c := range map[string]struct {
		overview api.Overview
		want     []string
	}{
		"nothing": {want: []string{"https://github.com/OWNER/NAME.git "}},
		"a token with hosts": {
			api.Overview{Secrets: []string{"vault://ai/key", "vault://work/token"}, SecretHosts: map[string][]string{
				"vault://ai/key": {"ai.test"}, "vault://work/token": {"*.git.test", "api.git.test", "git.test:443"},
			}},
			[]string{"https://git.test/OWNER/NAME.git vault://work/token"},
		},
		"several tokens": {
			api.Overview{
				Secrets:     []string{"vault://digitalocean/token", "vault://github/app_key", "vault://github/token"},
				SecretHosts: map[string][]string{"vault://digitalocean/token": {"api.digitalocean.test"}},
			},
			[]string{"https://github.com/OWNER/NAME.git vault://github/token"},
		},
		"a port in the policy":             {withToken("git.test", "other.test:1", "git.test:22", "git.test:3000"), []string{"https://git.test:3000/OWNER/NAME.git vault://git/token"}},
		"a port beside that of HTTPS":      {withToken("git.test", "git.test:3000", "git.test:443"), []string{"https://git.test/OWNER/NAME.git vault://git/token"}},
		"a port that the token is not for": {withToken("git.test:443", "git.test:3000"), []string{"https://git.test/OWNER/NAME.git vault://git/token"}},
		"a port of the server's": {
			withToken("host.sublet.internal", "*", "host.sublet.internal:3000", "127.0.0.1:3000"), []string{"https://host.sublet.internal:3000/OWNER/NAME.git vault://git/token"},
		},
		"a port of its address": {
			withToken("host.sublet.internal", "host.sublet.internal", "127.0.0.1:3000"), []string{"https://host.sublet.internal:3000/OWNER/NAME.git vault://git/token"},
		},
		"a plain token": {api.Overview{Secrets: []string{"vault://gitlab/token"}}, []string{"https://gitlab.com/OWNER/NAME.git vault://gitlab/token"}},
		"a token for another forge": {
			api.Overview{Secrets: []string{"vault://gitlab/token"}, Defaults: api.Defaults{Env: map[string]string{httpsVariable: "https://other.test/a"}}},
			[]string{"https://other.test/a "},
		},
		"a key that no agent has": {api.Overview{SSHHosts: []api.SSHHost{forge}}, []string{"https://github.com/OWNER/NAME.git "}},
		"a sealed key": {
			api.Overview{SSHHosts: []api.SSHHost{forge}, Secrets: []string{"vault-agent://forge/key"}},
			[]string{"https://github.com/OWNER/NAME.git ", "ssh://git@forge.test:22/OWNER/NAME.git vault-agent://forge/key"},
		},
	} {
		w := &writer{Overview: c.overview}
		w.addGit()
		var got []string
		for _, r := range w.recipes {
			if env := r.Arguments.Env; env["MESSAGE"] == "" && r.Missing == nil {
				got = append(got, env[httpsVariable]+env[sshVariable]+" "+env["GIT_TOKEN"]+env["SSH_AUTH_SOCK"])
			}
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("with %s (-want +got):\n%s", name, diff)
		}
	}
}
