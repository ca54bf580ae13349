package admission

import (
	"bytes"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/node/network"
)

// maxEnvBytes bounds one set of variables, so that a sandbox's and a call's together stay within what the kernel takes.
const maxEnvBytes = 768 << 10

var (
	errEnvTooLarge = api.Errorf(api.TooLarge,
		"env, with its secrets, is larger than %d KiB; write large data to a file", maxEnvBytes>>10)
	reference = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`vault(?:-agent)?://` + vault.NamePattern)
	})
)

// secretsOf returns the name of each secret once.
func secretsOf(e network.Env) (names []string) {
	for _, secret := range e.Secrets {
		names = append(names, secret.Name)
	}
	for _, use := range slices.Concat(e.Placeholders, e.Agents) {
		names = append(names, use.Secret)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Reference splits a variable's value into a scheme and the name of a secret. The scheme is empty for a plain value.
func Reference(value string) (scheme, secret string) {
	for _, scheme := range []string{api.VaultScheme, api.AgentScheme} {
		if secret, refers := strings.CutPrefix(value, scheme); refers {
			return scheme, secret
		}
	}
	return "", ""
}

// CheckEnv refuses variables that no command can be given.
func CheckEnv(env map[string]string) error {
	total := 0
	for name, value := range env {
		scheme, secret := Reference(value)
		total += len(name) + len(value)
		switch {
		case name == "" || strings.Contains(name, "="):
			return api.Errorf(api.InvalidArgument,
				`env has a name that is empty or holds "="; write it as {"NAME": "value"}`)
		case scheme != "" && !vault.ValidName(secret):
			return api.Errorf(api.InvalidArgument,
				"env has a malformed reference in %.64q; the whole value must be %sservice/key", name, scheme)
		case total > maxEnvBytes:
			return errEnvTooLarge
		}
	}
	return nil
}

// CheckCommand refuses a reference in a command, where nothing would replace it.
func CheckCommand(argument string, texts ...string) error {
	for _, text := range texts {
		if match := reference().FindString(text); match != "" {
			return api.Errorf(api.InvalidArgument, `%s holds a reference to a secret, which works only in env; `+
				`pass "env": {"NAME": "%s"}, and write "$NAME" in a script`,
				argument, match)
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

// Resolve puts the secrets in place. It counts nothing, and goes by the values and the grant as they are now.
func (g *Gate) Resolve(ctx context.Context, project string, env map[string]string) (network.Env, error) {
	resolved := network.Env{Env: guestapi.Env{Plain: map[string]string{}}}
	total := 0
	variables := map[string][]string{} // by reference
	for name, value := range env {
		if scheme, _ := Reference(value); scheme != "" {
			variables[value] = append(variables[value], name)
		} else {
			resolved.Plain[name] = value
			total = total + len(name) + len(value)
		}
	}
	for _, reference := range slices.Sorted(maps.Keys(variables)) {
		size, err := g.add(ctx, project, &resolved, reference, variables[reference])
		if err != nil {
			return network.Env{}, err
		}
		total += size
		if total > maxEnvBytes {
			break
		}
	}
	if total > maxEnvBytes {
		return network.Env{}, errEnvTooLarge
	}
	return resolved, nil
}

// add adds the variables that have one reference, and returns how many bytes of values that makes.
func (g *Gate) add(
	ctx context.Context, project string, env *network.Env, reference string, variables []string,
) (int, error) {
	scheme, name := Reference(reference)
	if scheme == api.AgentScheme {
		env.Agents = append(env.Agents, network.Reference{Secret: name, Variables: variables})
		_, err := g.AgentKey(ctx, project, name)
		return 0, err
	}
	secret, err := g.Secret(ctx, project, scheme, name)
	switch {
	case err != nil:
		return 0, err
	case secret.Hosts != nil:
		env.Placeholders = append(env.Placeholders, network.Reference{Secret: name, Variables: variables})
		return 0, nil
	case bytes.IndexByte(secret.Value, 0) >= 0:
		return 0, api.Errorf(api.InvalidArgument,
			"the secret %s holds a NUL, which no variable can; an operator can store it as base64 text instead", name)
	}
	value := mask.Secret{Name: name, Value: secret.Value}
	env.Secrets = append(env.Secrets, guestapi.Secret{Secret: value, Variables: variables})
	return len(variables) * len(secret.Value), nil
}
