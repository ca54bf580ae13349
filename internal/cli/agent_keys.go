package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/cli/agent"
)

// The user keeps keys for every agent in storedKeys. A key from the environment is in borrowedKeys while its agent
// runs, under the draft's name, so that it replaces neither the user's nor another agent's.
const storedKeys, borrowedKeys = "agent", "agent-env"

// agentKeys are the keys that an agent gets.
type agentKeys struct {
	// env is all its variables, with a reference for each key.
	env map[string]string
	// addresses has, by variable, the host and port of each key's API.
	addresses map[string]string
	toBorrow  []api.SetSecretRequest
}

// planKeys takes each key from -e, or else from the environment, or else from the vault. It changes nothing.
func (r *agentRun) planKeys(ctx context.Context, draft string) (keys agentKeys, err error) {
	keys = agentKeys{env: overlaid(nil, r.env), addresses: map[string]string{}}
	keys.inherit("COLORTERM")
	var problems, badURLs []string
	for _, key := range r.profile.KeysWith(r.env) {
		err := r.planKey(ctx, &keys, key, draft)
		_, isGiven := r.env[key.Variable]
		if err != nil && (r.profile.IsKnown || isGiven) {
			return keys, err
		}
		if _, refusal := key.Endpoint(keys.env[key.URLVariable]); refusal != nil {
			badURLs = append(badURLs, key.URLVariable)
		}
		if err != nil { // and the program may have no use for that key
			problems = append(problems, err.Error())
			delete(keys.env, key.Variable)
		}
	}
	// Not sooner, or the API's next key would go to its usual host.
	for _, name := range badURLs {
		delete(keys.env, name)
	}
	for _, problem := range slices.Compact(problems) {
		warn("a key is left out: %s", problem)
	}
	return keys, nil
}

func (k agentKeys) inherit(name string) string {
	if _, isGiven := k.env[name]; !isGiven && os.Getenv(name) != "" {
		k.env[name] = os.Getenv(name)
	}
	return k.env[name]
}

func (r *agentRun) planKey(ctx context.Context, keys *agentKeys, key agent.Key, draft string) error {
	_, isGiven := r.env[key.Variable]
	value := keys.inherit(key.Variable)
	endpoint, err := key.Endpoint(keys.inherit(key.URLVariable))
	switch {
	case err != nil:
	case isGiven && value == "":
		delete(keys.env, key.Variable)
	case isGiven && strings.HasPrefix(value, api.VaultScheme): // in the form that the user has chosen
	case value == "" || strings.HasPrefix(value, api.VaultScheme):
		err = r.useStoredKey(ctx, *keys, key, value)
	case !endpoint.IsHTTPS:
		err = fmt.Errorf("%s is plain HTTP, where %s cannot stay outside the sandbox; use https, or let the key "+
			"in: store it as a secret, and pass -e %[2]s=vault://SERVICE/KEY", key.URLVariable, key.Variable)
	default:
		request := api.SetSecretRequest{Value: value, Confinement: api.Confinement{Hosts: []string{endpoint.Address}}}
		request.InSecret = api.InSecret{InProject: r.project, Service: borrowedKeys, Key: draft + "." + key.Variable}
		keys.toBorrow = append(keys.toBorrow, request)
		keys.env[key.Variable] = api.VaultScheme + request.Name()
	}
	if err == nil && keys.env[key.Variable] != "" {
		keys.addresses[key.Variable] = endpoint.Address
	}
	return err
}

// useStoredKey refuses a secret whose value the sandbox would get.
func (r *agentRun) useStoredKey(ctx context.Context, keys agentKeys, key agent.Key, reference string) error {
	name := cmp.Or(strings.TrimPrefix(reference, api.VaultScheme), storedKeys+"/"+key.Variable)
	at := api.InSecret{InProject: r.project}
	at.Service, at.Key, _ = strings.Cut(name, "/")
	secret, err := r.given.admin.GetSecret(ctx, at)
	switch {
	case api.CodeOf(err) == api.NotFound && reference == "":
		return nil
	case err != nil:
		return fmt.Errorf("%s: %w", key.Variable, err)
	case secret.Hosts == nil:
		endpoint, _ := key.Endpoint(keys.env[key.URLVariable]) // which the caller has checked
		return fmt.Errorf(`the secret %s has no hosts, so the sandbox would get its value; `+
			`store it again with "sublet secret set %[1]s --hosts %s"`, name, endpoint.Address)
	}
	keys.env[key.Variable] = secret.Ref
	return nil
}

func (r *agentRun) borrowKeys(ctx context.Context, keys agentKeys) error {
	if err := r.admin().dropBorrowedKeys(ctx, r.sandbox.Name); err != nil {
		return err
	}
	for _, request := range keys.toBorrow {
		if _, err := r.given.admin.SetSecret(ctx, request); err != nil {
			return fmt.Errorf("%s: %w", request.Name(), err)
		}
	}
	return nil
}

// dropBorrowedKeys needs the admin's token.
func (s *session) dropBorrowedKeys(ctx context.Context, draft string) error {
	request := api.ListInProjectRequest{InProject: s.project, Page: api.Page{Limit: largestPage}}
	secrets, err := s.ListSecrets(ctx, request)
	for _, secret := range secrets.Data {
		variable, isOwn := strings.CutPrefix(secret.Key, draft+".")
		if secret.Service != borrowedKeys || !isOwn || strings.Contains(variable, ".") {
			continue
		}
		at := api.InSecret{InProject: s.project, Service: secret.Service, Key: secret.Key}
		if _, err := s.DeleteSecret(ctx, at); err != nil {
			return err
		}
	}
	return err
}

func (k agentKeys) variables() []string { return slices.Sorted(maps.Keys(k.addresses)) }
