// Package port gives each port of a sandbox an origin, and decides who may visit it.
//
// A link's token is signed and not stored. It names one port of one sandbox, when
// it expires, and the token that asked for it. It works only while that token may rent sandboxes.
package port

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/lease"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/store"
)

// A Service makes and checks links. It is safe for concurrent use.
type Service struct {
	Store     *store.Store
	Projects  *project.Directory
	Sandboxes *lease.Service
	Site
	// Key signs the links.
	Key []byte
}

// ErrNoLink is the one refusal of a visitor, so that a stranger cannot tell which sandboxes exist.
var ErrNoLink = api.Errorf(api.Unauthenticated,
	"this request has no token that is good for this port now; "+
		"get a link with rent_get_port_url, and send its %s on each request, in the query or the header %s. "+
		"With E2B's SDK, send the sandbox's trafficAccessToken as e2b-traffic-access-token",
	api.PortTokenParameter, api.PortTokenHeader)

// Link returns a link to a port of a live sandbox.
func (s *Service) Link(ctx context.Context, caller project.Caller, r api.PortURLRequest) (api.PortURL, error) {
	nothing := func(*sandbox.Sandbox) error { return nil }
	if err := s.Sandboxes.Use(ctx, caller.Project, r.SandboxID, nothing); err != nil {
		return api.PortURL{}, err
	}
	policy, err := s.Projects.Policy(ctx, caller.Project)
	if err != nil {
		return api.PortURL{}, err
	}
	link := api.PortURL{Port: r.Port}
	address := s.Origin(r.InPort)
	if record, _ := s.Sandboxes.Live(r.SandboxID); !policy.Network.PublicPorts || record.Ports.Private {
		link.ExpiresAt = new(time.Now().UTC().Add(time.Duration(r.ExpiresS+1) * time.Second).Truncate(time.Second))
		link.Token = s.sign(r.InPort, link.ExpiresAt.Unix(), caller.TokenID)
		address.RawQuery = url.Values{api.PortTokenParameter: {link.Token}}.Encode()
	}
	address.Path = "/"
	link.URL = address.String()
	return link, nil
}

func (s *Service) sign(at api.InPort, expires int64, issuer string) string {
	claim := fmt.Sprintf("%d.%s", expires, issuer)
	mac := hmac.New(sha256.New, s.Key)
	fmt.Fprintf(mac, "%s %d %s", at.SandboxID, at.Port, claim)
	return claim + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

// Public reports whether anyone may visit a sandbox's ports.
func (s *Service) Public(ctx context.Context, at api.InPort) (bool, error) {
	id, err := s.Sandboxes.ProjectOf(ctx, at.SandboxID)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	policy, err := s.Projects.Policy(ctx, id)
	record, _ := s.Sandboxes.Live(at.SandboxID)
	return err == nil && policy.Network.PublicPorts && !record.Ports.Private, err
}

// Check returns when a token for a port expires, or [ErrNoLink] if it is not good now.
func (s *Service) Check(ctx context.Context, at api.InPort, token string) (time.Time, error) {
	seconds, rest, _ := strings.Cut(token, ".")
	issuer, _, _ := strings.Cut(rest, ".")
	unix, _ := strconv.ParseInt(seconds, 10, 64)
	expires := time.Unix(unix, 0)
	signedFor := func(port int) bool {
		return hmac.Equal([]byte(token), []byte(s.sign(api.InPort{InSandbox: at.InSandbox, Port: port}, unix, issuer)))
	}
	if !signedFor(at.Port) && !signedFor(everyPort) || time.Now().After(expires) {
		return expires, ErrNoLink
	}
	caller, err := s.Projects.Impersonate(ctx, issuer)
	if api.CodeOf(err) == api.Unauthenticated || err == nil && !caller.Grants.Has(api.GrantRent) {
		err = ErrNoLink
	}
	return expires, err
}
