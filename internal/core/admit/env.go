package admit

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/grant"
	"github.com/sublet-sh/sublet/internal/core/vault"
	"github.com/sublet-sh/sublet/internal/guest/wire"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	// maxEnvBytes leaves room, within what the kernel takes, for a sandbox's and a call's.
	maxEnvBytes = 768 << 10
	agentScheme = "vault-agent://"
)

var (
	errEnvTooLarge = api.Errorf(api.TooLarge, "env, with its secrets, is larger than %d KiB; write large data to a file", maxEnvBytes>>10)
	reference      = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`vault(?:-agent)?://(` + vault.NamePattern + `)`) })
)

// CheckEnv refuses variables that no command can be given.
func CheckEnv(env map[string]string) error {
	total := 0
	for name, value := range env {
		secret, refers := strings.CutPrefix(value, api.VaultScheme)
		switch total += len(name) + len(value); {
		case name == "" || strings.Contains(name, "="):
			return api.Errorf(api.InvalidArgument, `env has a name that is empty or holds "="; write it as {"NAME": "value"}`)
		case refers && !vault.ValidName(secret):
			return api.Errorf(api.InvalidArgument, "env has a malformed reference in %.64q; the whole value must be %sservice/key", name, api.VaultScheme)
		case strings.HasPrefix(value, agentScheme):
			return api.Errorf(api.Unsupported, "env asks for an SSH agent in %.64q, and this server has none; use %sservice/key", name, api.VaultScheme)
		case total > maxEnvBytes:
			return errEnvTooLarge
		}
	}
	return nil
}

// CheckCommand refuses a reference in a command, where nothing would replace it.
func CheckCommand(argument string, texts ...string) error {
	for _, text := range texts {
		if match := reference().FindStringSubmatch(text); match != nil {
			return api.Errorf(api.InvalidArgument, `%s holds a reference to a secret, which works only in env; pass "env": {"NAME": "%s%s"}, and write "$NAME" in a script`,
				argument, api.VaultScheme, match[1])
		}
	}
	return nil
}

// Beneath returns a call's variables on top of the project's.
func Beneath(defaults, env map[string]string) map[string]string {
	if len(defaults) == 0 {
		return env
	}
	merged := maps.Clone(defaults)
	maps.Copy(merged, env)
	return merged
}

// Resolve puts the secrets in place for a call that was admitted earlier. It
// counts nothing, and goes by the values and the grant as they are now.
func (g *Gate) Resolve(ctx context.Context, project string, env map[string]string) (wire.Env, error) {
	policy, err := g.Projects.Policy(ctx, project)
	if err != nil {
		return wire.Env{}, err
	}
	return g.resolve(ctx, policy.Grants, env)
}

func (g *Gate) resolve(ctx context.Context, grants grant.Held, env map[string]string) (wire.Env, error) {
	resolved, total := wire.Env{Plain: map[string]string{}}, 0
	variables := map[string][]string{} // by secret
	for name, value := range env {
		if secret, refers := strings.CutPrefix(value, api.VaultScheme); refers {
			variables[secret] = append(variables[secret], name)
		} else {
			resolved.Plain[name], total = value, total+len(name)+len(value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		secret := wire.Secret{Variables: variables[name]}
		var err error
		secret.Name = name
		if secret.Value, err = g.fetch(ctx, grants, name); err != nil {
			return wire.Env{}, err
		}
		resolved.Secrets, total = append(resolved.Secrets, secret), total+len(secret.Variables)*len(secret.Value)
		if total > maxEnvBytes {
			break
		}
	}
	if total > maxEnvBytes {
		return wire.Env{}, errEnvTooLarge
	}
	return resolved, nil
}

// fetch looks at the grant first, so that a refusal does not tell which secrets exist beyond it.
func (g *Gate) fetch(ctx context.Context, grants grant.Held, name string) ([]byte, error) {
	if !slices.ContainsFunc(grants.All, func(g store.Grant) bool { return g.Name == api.GrantSecrets }) {
		return nil, grant.NoSecretsError(grants.Project, name)
	}
	terms, err := grants.Find(api.GrantSecrets)
	if err != nil {
		return nil, err
	}
	if !grant.Covers(terms, name) {
		return nil, grant.UncoveredError(terms, name)
	}
	value, err := g.Vault.Value(ctx, grants.Project, name)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil, api.Errorf(api.NotFound, "the project has no secret %s; executor_sandbox lists its secrets. An operator can store it with: sublet secret set %[1]s --project %s", name, grants.Project)
	case bytes.IndexByte(value, 0) >= 0:
		return nil, api.Errorf(api.InvalidArgument, "the secret %s holds a NUL, which no variable can; an operator can store it as base64 text instead", name)
	}
	return value, err
}
