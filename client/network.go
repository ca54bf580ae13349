package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/duplex"
)

// SetSandboxNetwork changes what a sandbox may reach.
func (c *Client) SetSandboxNetwork(ctx context.Context, r api.SetSandboxNetworkRequest) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, "PUT "+sandboxPath+"/network", r)
}

// PortURL returns a link to a port of a sandbox.
func (c *Client) PortURL(ctx context.Context, r api.PortURLRequest) (api.PortURL, error) {
	return call[api.PortURL](ctx, c, "GET "+sandboxPath+"/ports/{port}", r)
}

// DialPort returns a connection to a port of a sandbox.
func (c *Client) DialPort(ctx context.Context, r api.InPort) (duplex.Conn, error) {
	target := fmt.Sprintf("/v1/sandboxes/%s/ports/%d/tunnel", url.PathEscape(r.SandboxID), r.Port)
	response, err := c.Send(ctx, http.MethodGet, target, http.Header{"Connection": {"Upgrade"}, "Upgrade": {api.TunnelProtocol}}, nil)
	if err != nil {
		return nil, err
	}
	conn, upgraded := response.Body.(duplex.Conn)
	if !upgraded {
		return nil, errors.Join(errors.New("the connection was not upgraded; a proxy in between must pass the Upgrade header on"), response.Body.Close())
	}
	return conn, nil
}

// RunSSH starts a job on an SSH host.
func (c *Client) RunSSH(ctx context.Context, r api.SSHRunRequest) (api.Job, error) {
	return call[api.Job](ctx, c, "POST "+projectPath+"/ssh", r)
}
