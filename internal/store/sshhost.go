package store

import (
	"context"
	"errors"

	"github.com/sublet-sh/sublet/api"
)

// An SSHHost is the record of an SSH host.
type SSHHost struct {
	ID, Project string
	api.SSHHost
}

var sshHosts = newTable("ssh_hosts",
	"id", "project_id", "name", "address", "user_name", "host_key", "secret", "updated_at")

func (h *SSHHost) fields() []any {
	return []any{&h.ID, &h.Project, &h.HostRef, &h.Address, &h.User, &h.HostKey, &h.Secret, instant{&h.UpdatedAt}}
}

func (h *SSHHost) key() string { return h.ID }

// PutSSHHost stores an SSH host, in place of any of its name. Its secret becomes SSHOnly, unless that is sealed.
func (s *Store) PutSSHHost(h SSHHost, event api.Event) error {
	closeKey := func(tx transaction) error {
		key, err := one[Secret](context.Background(), tx, selectSecret, h.Project, h.Secret)
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		if err != nil || key.Sealed {
			return err
		}
		key.SSHOnly = true
		return SecretWriter{tx}.Put(key)
	}
	return s.administerIf(closeKey, event,
		deleteNamed("ssh_hosts", h.Project, h.HostRef), change{sshHosts.insert, h.fields()})
}

// DeleteSSHHost deletes an SSH host.
func (s *Store) DeleteSSHHost(project, name string, event api.Event) error {
	return s.administer(event, deleteNamed("ssh_hosts", project, name))
}

// SSHHosts lists a project's SSH hosts.
func (s *Store) SSHHosts(ctx context.Context, project string, p api.Page) (api.List[SSHHost], error) {
	return page[SSHHost](ctx, s, p, nil, sshHosts.selectAll+"WHERE project_id = $1", project)
}

// SSHHostsOf returns a project's SSH hosts, by name.
func (s *Store) SSHHostsOf(ctx context.Context, project string) ([]SSHHost, error) {
	return all[SSHHost](ctx, s, sshHosts.selectAll+"WHERE project_id = $1 ORDER BY name", project)
}
