package port

import (
	"cmp"
	"context"
	"crypto/hmac"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
)

const (
	// These stand in for a port in what is signed.
	everyPort, inside, workspaceFiles, upload = 0, -1, -2, -3
	// never is when the keys of a sandbox expire. They end with it, or with their token.
	never = 1 << 33
)

// Keys open one sandbox, in the name of the token that they were made for.
type Keys struct {
	// Access is for calls inside it, and Traffic for visits to any of its ports.
	Access, Traffic string
}

// KeysFor returns a caller's keys to one of its project's sandboxes.
func (s *Service) KeysFor(caller project.Caller, sandbox string) Keys {
	return Keys{Access: s.key(sandbox, inside, caller.TokenID), Traffic: s.key(sandbox, everyPort, caller.TokenID)}
}

func (s *Service) key(sandbox string, port int, issuer string) string {
	return s.sign(api.InPort{InSandbox: api.InSandbox{SandboxID: sandbox}, Port: port}, never, issuer)
}

// errNoAccess is the one refusal of a key, so that a stranger cannot tell which sandboxes exist.
var errNoAccess = api.Errorf(api.Unauthenticated,
	"the request has no access token or signature that is good for a live sandbox; connect to the sandbox to get one")

// Holder returns in whose name an access key acts.
func (s *Service) Holder(ctx context.Context, sandbox, key string) (project.Caller, error) {
	return s.holder(ctx, sandbox, inside, key)
}

// TrafficHolder is [Service.Holder] for a traffic key.
func (s *Service) TrafficHolder(ctx context.Context, sandbox, key string) (project.Caller, error) {
	return s.holder(ctx, sandbox, everyPort, key)
}

func (s *Service) holder(ctx context.Context, sandbox string, port int, key string) (project.Caller, error) {
	_, rest, _ := strings.Cut(key, ".")
	issuer, _, _ := strings.Cut(rest, ".")
	if !hmac.Equal([]byte(key), []byte(s.key(sandbox, port, issuer))) {
		return project.Caller{}, errNoAccess
	}
	return s.Projects.Impersonate(ctx, issuer)
}

// FindHolder is [Service.Holder] for a request that names no sandbox, and only proves that it knows a key.
// It tries them all.
func (s *Service) FindHolder(
	ctx context.Context, proves func(key string) bool,
) (caller project.Caller, sandbox string, err error) {
	tokens, err := s.Store.UnrevokedTokens(ctx)
	search := func(live map[string][]string) (issuer string) {
		for _, token := range tokens {
			for _, sandbox = range live[token.Project] {
				if proves(s.key(sandbox, inside, token.ID)) {
					return token.ID
				}
			}
		}
		return ""
	}
	issuer := search(s.Sandboxes.LiveIDs())
	if issuer == "" && err == nil {
		var elsewhere map[string][]string
		elsewhere, err = s.Store.LiveSandboxesElsewhere(ctx)
		issuer = search(elsewhere)
	}
	if issuer == "" {
		return caller, "", cmp.Or[error](err, errNoAccess)
	}
	caller, err = s.Projects.Impersonate(ctx, issuer)
	return caller, sandbox, err
}
