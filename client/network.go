package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/sublet-sh/sublet/api"
)

// SetSandboxNetwork changes what a sandbox may reach. A nil list stays as it is, unless Clear is set. It is safe to repeat.
func (c *Client) SetSandboxNetwork(ctx context.Context, r api.SetSandboxNetworkRequest) (api.Sandbox, error) {
	return repeat[api.Sandbox](ctx, c, "PUT "+sandboxPath+"/network", r)
}

// SetEgress replaces a sandbox's network settings and its header rules, all or none. It is safe to repeat.
func (c *Client) SetEgress(ctx context.Context, r api.SetEgressRequest) (api.Egress, error) {
	return repeat[api.Egress](ctx, c, "PUT "+sandboxPath+"/egress", r)
}

// GetEgress returns them, without the rules' values.
func (c *Client) GetEgress(ctx context.Context, r api.InSandbox) (api.Egress, error) {
	return call[api.Egress](ctx, c, "GET "+sandboxPath+"/egress", r)
}

// SetPorts changes how visitors reach a sandbox's ports. Zero settings stay as they are, unless Clear is set. It is safe to repeat.
func (c *Client) SetPorts(ctx context.Context, r api.SetPortsRequest) (api.Sandbox, error) {
	return repeat[api.Sandbox](ctx, c, "PUT "+sandboxPath+"/ports", r)
}

// PortURL returns a link to a web server in a sandbox.
func (c *Client) PortURL(ctx context.Context, r api.PortURLRequest) (api.PortURL, error) {
	return call[api.PortURL](ctx, c, "GET "+sandboxPath+"/ports/{port}", r)
}

// A Conn is a connection to a port of a sandbox.
type Conn interface {
	io.ReadWriteCloser
	// CloseWrite tells the other end that nothing more will be sent. Reading goes on.
	CloseWrite() error
}

// DialPort returns a TCP connection to a port on a sandbox's loopback.
func (c *Client) DialPort(ctx context.Context, r api.InPort) (Conn, error) {
	return c.upgrade(ctx, "GET "+sandboxPath+"/ports/{port}/tunnel", r, api.TunnelProtocol)
}

func (c *Client) upgrade(ctx context.Context, route string, fields any, protocol string) (Conn, error) {
	header := http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol}}
	response, err := c.withoutHTTP2().open(ctx, &retryBudget{left: c.Retry}, route, fields, header)
	if err != nil {
		return nil, err
	}
	conn, upgraded := response.Body.(Conn)
	if !upgraded {
		return nil, errors.Join(errors.New("the connection was not upgraded; a proxy in between must pass the Upgrade header on"), response.Body.Close())
	}
	return conn, nil
}

// withoutHTTP2 is for an upgrade, which only HTTP/1.1 has. net/http sees to that for WebSockets alone.
func (c *Client) withoutHTTP2() *Client {
	plain, sender := *c, c.httpClient()
	transport, ok := cmp.Or(sender.Transport, http.DefaultTransport).(*http.Transport)
	if !ok {
		return c
	}
	transport = transport.Clone()
	transport.Protocols, transport.MaxIdleConnsPerHost = new(http.Protocols), -1 // it is used once
	if transport.Protocols.SetHTTP1(true); transport.TLSClientConfig != nil {
		transport.TLSClientConfig.NextProtos = nil
	}
	sender.Transport, plain.HTTPClient = transport, &sender
	return &plain
}
