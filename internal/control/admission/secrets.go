package admission

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"

	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/sshrun"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/store"
)

// IsSSHOnly reports whether a secret serves only jobs on SSH hosts.
func IsSSHOnly(policy *project.Policy, secret store.Secret) bool {
	// During a cluster's upgrade, a node can still declare a host without marking its key.
	namesIt := func(h store.SSHHost) bool { return h.Secret == secret.Name }
	return secret.SSHOnly || !secret.Sealed && slices.ContainsFunc(policy.SSHHosts, namesIt)
}

// CheckScheme refuses a reference in a scheme that its secret does not serve.
func CheckScheme(policy *project.Policy, secret store.Secret, scheme string) error {
	switch name := secret.Name; {
	case secret.ProjectOwned:
		return api.Errorf(api.PermissionDenied,
			"the secret %s serves only header rules, and no sandbox gets it; name it in a rule for its host", name)
	case secret.Sealed && scheme == api.VaultScheme:
		return api.Errorf(api.PermissionDenied, `the secret %s is sealed, so no sandbox gets its value; `+
			`pass "SSH_AUTH_SOCK": "%s%[1]s" for an SSH agent that signs with it`, name, api.AgentScheme)
	case IsSSHOnly(policy, secret):
		return api.Errorf(api.PermissionDenied,
			"the secret %s is or was the key of an SSH host, and serves only executor_ssh_run. "+
				"An operator can open it to %s by storing it again with: "+
				"sublet secret set %[1]s --sealed --project %[3]s",
			name, api.AgentScheme, policy.ID)
	case secret.Hosts != nil && scheme == api.AgentScheme:
		return api.Errorf(api.PermissionDenied,
			"the secret %s works only in HTTPS requests to its hosts; pass it as %s%[1]s", name, api.VaultScheme)
	}
	return nil
}

// Secret returns a secret as a reference would give it now. It counts nothing.
func (g *Gate) Secret(ctx context.Context, projectID, scheme, name string) (vault.Opened, error) {
	policy, err := g.Projects.Policy(ctx, projectID)
	if err != nil {
		return vault.Opened{}, err
	}
	secret, err := g.fetch(ctx, policy.Grants, name)
	if err == nil {
		err = CheckScheme(policy, secret.Secret, scheme)
	}
	if err != nil {
		return vault.Opened{}, err
	}
	if scheme == api.VaultScheme && secret.Hosts == nil && !secret.Masked {
		slog.WarnContext(ctx, "a sandbox gets a secret that is too short to be masked; replace or delete it",
			"project", projectID, "secret", name)
	}
	return secret, nil
}

// AgentKey returns the key that an agent is to sign with now.
func (g *Gate) AgentKey(ctx context.Context, projectID, name string) (ssh.Signer, error) {
	secret, err := g.Secret(ctx, projectID, api.AgentScheme, name)
	if err != nil {
		return nil, err
	}
	return keyIn(secret)
}

// Login returns the way in to an SSH host as it is now, and the secret that holds its key.
func (g *Gate) Login(ctx context.Context, projectID, hostRef string) (login sshrun.Login, key mask.Secret, err error) {
	policy, err := g.Projects.Policy(ctx, projectID)
	if err != nil {
		return login, key, err
	}
	host, err := policy.SSHHost(hostRef)
	if err != nil {
		return login, key, err
	}
	secret, err := g.fetch(ctx, policy.Grants, host.Secret)
	if err != nil {
		return login, key, err
	}
	login.Address = host.Address
	login.User = host.User
	login.Key, err = keyIn(secret)
	if err == nil {
		login.HostKeys, err = sshrun.ParseHostKeys(host.HostKey)
	}
	return login, mask.Secret{Name: secret.Name, Value: secret.Value}, err
}

func keyIn(secret vault.Opened) (ssh.Signer, error) {
	key, err := sshrun.ParseKey(secret.Value)
	if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "the secret %s %v", secret.Name, err)
	}
	return key, nil
}

// fetch looks at the grant first, so that a refusal does not tell which secrets exist beyond it.
func (g *Gate) fetch(ctx context.Context, grants project.Grants, name string) (secret vault.Opened, err error) {
	if !slices.ContainsFunc(grants.All, func(g store.Grant) bool { return g.Name == api.GrantSecrets }) {
		return secret, project.NoSecretsError(grants.Project, name)
	}
	terms, err := grants.Find(api.GrantSecrets)
	if err != nil {
		return secret, err
	}
	if !project.GrantCovers(terms, name) {
		return secret, project.UncoveredSecretError(terms, name)
	}
	secret, err = g.Vault.Open(ctx, grants.Project, name)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound, "the project has no secret %s; executor_sandbox lists its secrets. "+
			"An operator can store it with: sublet secret set %[1]s --project %s", name, grants.Project)
	}
	return secret, err
}

// Mask hides the secrets in a text that came from a project's sandbox, for its callers to read.
func (g *Gate) Mask(ctx context.Context, projectID, text string) (string, error) {
	policy, err := g.Projects.Policy(ctx, projectID)
	if err != nil {
		return "", err
	}
	secrets, err := g.Vault.Masks(ctx, projectID)
	if err != nil {
		return "", err
	}
	return maskCovered(secrets, policy.Grants, text), nil
}

// maskCovered leaves the secrets beyond the grant, or their marks would confirm a guess.
func maskCovered(secrets *mask.Set, grants project.Grants, text string) string {
	return secrets.MaskIf(text, func(span mask.Span) bool {
		terms, refusal := grants.Find(api.GrantSecrets)
		return refusal == nil && project.GrantCovers(terms, span.Name)
	})
}
