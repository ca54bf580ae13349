// Package sshaccess decides who may enter a sandbox by SSH, and for how long.
//
// Access is a [Ticket], which is signed and not stored. It works only while the token
// that asked for it may rent sandboxes.
package sshaccess

import (
	"context"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	// MaxLifetime bounds a connection that a token has opened with no ticket.
	MaxLifetime = 24 * time.Hour
	// reviewInterval is how long a connection can outlast its ticket or its grant.
	reviewInterval = 500 * time.Millisecond
)

var errExpired = api.Errorf(api.Unauthenticated, "the SSH access has expired; get another with executor_ssh_access")

// An Address is where clients reach the server.
type Address struct {
	Host string
	Port int
}

// A Service issues and checks tickets. It is safe for concurrent use.
type Service struct {
	Store    *store.Store
	Projects *project.Directory
	Keys     Keys
	Address  Address

	usage usage
}

// Issue gives out access to a sandbox that the caller's project has, and adds the key to the call's event.
func (s *Service) Issue(
	ctx context.Context, caller *project.Caller, r api.SSHAccessRequest,
) (access api.SSHAccess, err error) {
	var key ssh.PublicKey
	if r.PublicKey == "" {
		key, access.PrivateKey, err = newClientKey()
	} else {
		key, err = parseClientKey(r.PublicKey)
	}
	if err != nil {
		return api.SSHAccess{}, err
	}
	token, err := s.Store.TokenByID(ctx, caller.TokenID)
	if err != nil {
		return api.SSHAccess{}, err
	}
	expires := time.Now().Add(time.Duration(r.ExpiresS+1) * time.Second)
	if !token.ExpiresAt.IsZero() && token.ExpiresAt.Before(expires) {
		expires = token.ExpiresAt
	}
	access.ExpiresAt = expires.UTC().Truncate(time.Second)
	access.User = s.Keys.Sign(Ticket{SandboxID: r.SandboxID, TokenID: caller.TokenID, Expires: access.ExpiresAt}, key)
	access.Host = s.Address.Host
	access.Port = s.Address.Port
	access.HostKey = formatPublicKey(s.Keys.Host.PublicKey())
	caller.Call.Arguments["public_key"] = ssh.FingerprintSHA256(key)
	caller.Call.Arguments["expires_at"] = access.ExpiresAt.Format(time.RFC3339)
	return access, nil
}

// Holder returns in whose name a ticket acts now. With a refusal, the caller says only whose it was.
func (s *Service) Holder(ctx context.Context, t Ticket) (project.Caller, error) {
	caller, err := s.Projects.Impersonate(ctx, t.TokenID)
	if err != nil {
		return caller, err
	}
	return caller, check(t, caller.Grants)
}

func check(t Ticket, grants project.Grants) error {
	if time.Now().After(t.Expires) {
		return errExpired
	}
	_, err := grants.Find(api.GrantRent)
	return err
}

// Watch returns a context that ends, with a refusal as its cause, when the ticket expires, its token ends, or its
// project loses the grant. It looks again and again, since a timer stands still while the machine sleeps.
func (s *Service) Watch(holder project.Caller, t Ticket) (context.Context, context.CancelFunc) {
	valid, end := context.WithCancelCause(holder.Valid)
	go func() {
		ticker := time.NewTicker(reviewInterval)
		defer ticker.Stop()
		for {
			select {
			case <-valid.Done():
				return
			case <-ticker.C:
			}
			policy, err := s.Projects.Policy(valid, holder.Project)
			if err == nil {
				err = check(t, policy.Grants)
			}
			if err != nil {
				end(err)
			}
		}
	}()
	return valid, func() { end(nil) }
}
