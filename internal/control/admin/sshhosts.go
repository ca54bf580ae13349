package admin

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/sshrun"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	maxSSHHosts = 200
	sshPort     = 22
)

// An account's name goes into recipes, where it must not pass for an option.
var validUser = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w.@+$-]*$`) })

// SetSSHHost declares an SSH host. Its secret may be stored later, so that the key is never open to sandboxes.
func (s *Service) SetSSHHost(ctx context.Context, caller project.Caller, r api.SetSSHHostRequest) (api.SSHHost, error) {
	host, err := sshHostOf(r)
	if err != nil {
		return host, err
	}
	if err := s.checkSSHKey(ctx, r.ProjectID, host.Secret); err != nil {
		return api.SSHHost{}, err
	}
	return host, s.Projects.Change(ctx, r.ProjectID, func(policy *project.Policy) error {
		if _, err := policy.SSHHost(r.HostRef); err != nil && len(policy.SSHHosts) >= maxSSHHosts {
			return api.Errorf(api.QuotaExceeded, "a project may have %d SSH hosts; delete some", maxSSHHosts)
		}
		event := caller.Event(api.KindAdminProject)
		event.Arguments["host_key"] = host.HostKey // which is public, now that it is known to be a host's
		return s.Store.PutSSHHost(store.SSHHost{ID: store.NewID("ssh_"), Project: r.ProjectID, SSHHost: host}, event)
	})
}

// checkSSHKey keeps a wrong name from closing some other secret, which only its value could open again.
func (s *Service) checkSSHKey(ctx context.Context, projectID, name string) error {
	secret, err := s.Vault.Open(ctx, projectID, name)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if _, err := sshrun.ParseKey(secret.Value); err != nil {
		return api.Errorf(api.InvalidArgument, "the secret %s %v. Name the one that holds the host's private key",
			name, err)
	}
	return nil
}

func sshHostOf(r api.SetSSHHostRequest) (api.SSHHost, error) {
	address, validAddress := egress.ParseDestination(r.Address)
	address.Port = cmp.Or(address.Port, sshPort)
	secret := strings.TrimPrefix(strings.TrimPrefix(r.Secret, api.VaultScheme), api.AgentScheme)
	keys, err := sshrun.SelectHostKeys(r.HostKey, address.String())
	switch {
	case !project.ValidName(r.HostRef):
		err = api.Errorf(api.InvalidArgument, "host_ref is %s", project.NameRule)
	case !validAddress:
		err = api.Errorf(api.InvalidArgument,
			"address is not a name or an address, with an optional :port; leave out any user or scheme")
	case !validUser().MatchString(r.User):
		err = api.Errorf(api.InvalidArgument, "user is not the name of an account")
	case !vault.ValidName(secret):
		err = api.Errorf(api.InvalidArgument, "secret must name the secret that holds the private key, as service/key")
	case err != nil:
		err = api.Errorf(api.InvalidArgument, `host_key cannot be used: %v; give the host's .pub file, `+
			`or what "ssh-keyscan -p %d %s" prints`, err, address.Port, address.Host())
	}
	if err != nil {
		return api.SSHHost{}, err
	}
	return api.SSHHost{
		HostRef: r.HostRef, Address: address.String(), User: r.User,
		HostKey: keys.String(), Secret: secret, UpdatedAt: store.Now(),
	}, nil
}

// SSHHost returns one SSH host.
func (s *Service) SSHHost(ctx context.Context, at api.InSSHHost) (api.SSHHost, error) {
	policy, err := s.Projects.Policy(ctx, at.ProjectID)
	if err != nil {
		return api.SSHHost{}, err
	}
	return policy.SSHHost(at.HostRef)
}

// ListSSHHosts returns a project's SSH hosts.
func (s *Service) ListSSHHosts(ctx context.Context, r api.ListInProjectRequest) (api.List[api.SSHHost], error) {
	records, err := s.Store.SSHHosts(ctx, r.ProjectID, r.Page)
	return store.Show(records, func(h store.SSHHost) api.SSHHost { return h.SSHHost }), err
}

// DeleteSSHHost deletes an SSH host. Jobs that run there run on, and its key stays closed.
func (s *Service) DeleteSSHHost(
	ctx context.Context, caller project.Caller, at api.InSSHHost,
) (deleted api.SSHHost, err error) {
	err = s.Projects.Change(ctx, at.ProjectID, func(policy *project.Policy) error {
		if deleted, err = policy.SSHHost(at.HostRef); err != nil {
			return err
		}
		return s.Store.DeleteSSHHost(at.ProjectID, at.HostRef, caller.Event(api.KindAdminProject))
	})
	return deleted, err
}
