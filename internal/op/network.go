package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/duplex"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
)

const portPath = sandboxPath + "/ports/{port}"

func networkOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "rent_set_network", Title: "Set a sandbox's network", Method: "PUT", Path: sandboxPath + "/network", Effect: Replaces,
			Usable: mayHaveNetwork,
			Brief: "Turn a sandbox's outgoing network on or off, or change its hosts, within the allow_hosts that " +
				"executor_sandbox lists.",
			Description: "Turn a live sandbox's outgoing network on or off, or replace its allow_hosts. A list that you leave out is kept, also while it is off. " +
				"It holds at once, and cuts the connections that it no longer allows. " +
				"It cannot go beyond the project's allow_hosts, which executor_sandbox lists. Turning it on consumes one network.egress. " +
				"To reach a server inside the sandbox, use rent_get_port_url instead.",
		}, func(ctx context.Context, c *Call, r api.SetSandboxNetworkRequest) (api.Sandbox, error) {
			return c.Sandboxes.SetNetwork(ctx, c.Caller, r)
		}),
		declare(Operation{
			Name: "set_egress", Title: "Set a sandbox's network and header rules",
			Method: "PUT", Path: sandboxPath + "/egress", Effect: Replaces, RESTOnly: true,
			Description: "Replace a live sandbox's network settings and its header rules, all or none. " +
				"What you leave out gets its default. Turning the network on consumes one network.egress, " +
				"and each secret in the rules one secrets.use. A secret that has `hosts` goes only to those.",
		}, func(ctx context.Context, c *Call, r api.SetEgressRequest) (api.Egress, error) {
			return c.Sandboxes.SetEgress(ctx, c.Caller, r)
		}),
		declare(Operation{
			Name: "get_egress", Title: "Get a sandbox's network and header rules",
			Method: "GET", Path: sandboxPath + "/egress", RESTOnly: true,
			Description: "Get a sandbox's network settings, and its header rules without their values.",
		}, func(ctx context.Context, c *Call, r api.InSandbox) (api.Egress, error) {
			return c.Sandboxes.Egress(ctx, c.Project, r.SandboxID)
		}),
		declare(Operation{
			Name: "rent_get_port_url", Title: "Get a link to a port", Method: "GET", Path: portPath, Audit: api.KindPortLink,
			Brief: "Get a link to a web server in a sandbox, which may listen on localhost and needs no network. " +
				"Anyone who has the link can use it. To check the server yourself, use rent_exec with curl.",
			Description: "Get a link at which a person or a program outside can reach a web server in a live sandbox, by HTTP or WebSocket. " +
				"Start the server with rent_start_process; it may listen on 127.0.0.1, and needs no network. Anyone who has the link can use it until it expires or the sandbox ends. " +
				"A link below localhost works only on the server's machine. The url has token in it already; a program can send that as the header " + api.PortTokenHeader + " instead. " +
				"To check the server yourself, use rent_exec with curl localhost:PORT instead. It consumes nothing.",
		}, func(ctx context.Context, c *Call, r api.PortURLRequest) (api.PortURL, error) {
			return c.Ports.Link(ctx, c.Caller, r)
		}),
		declare(Operation{
			Name: "set_ports", Title: "Set how ports are reached", Method: "PUT", Path: sandboxPath + "/ports", Effect: Replaces, RESTOnly: true, Audit: api.KindNetworkSet,
			Description: "Change the settings by which visitors reach the web servers in a sandbox. Those that you leave out stay as they are, unless you pass `clear`.",
		}, func(ctx context.Context, c *Call, r api.SetPortsRequest) (api.Sandbox, error) {
			return c.Sandboxes.SetPorts(ctx, c.Project, r, c.gave)
		}),
		declareStream(Operation{
			Name: "connect_to_port", Title: "Connect to a port", Method: "GET", Path: portPath + "/tunnel", Produces: Bytes, Audit: api.KindPortForward,
			Description: "Get a plain TCP connection to a port of the sandbox's loopback. Send `Connection: Upgrade` and `Upgrade: " + api.TunnelProtocol + "`; " +
				"after the status 101, the connection carries the port's bytes both ways.",
		}, func(ctx context.Context, c *Call, r api.InPort) error {
			return c.tunnel(ctx, r)
		}),
	}
}

func (c *Call) tunnel(ctx context.Context, to api.InPort) error {
	// Only the dial is a call on the sandbox, or a forgotten connection would renew its lease for ever.
	inside, err := inSandbox(ctx, c, to.InSandbox, func(s *sandbox.Sandbox) (guestclient.Tunnel, error) { return s.Guest.Dial(ctx, uint16(to.Port)) })
	if err != nil {
		return err
	}
	defer inside.Close()
	caller, err := c.Stream.Upgrade(api.TunnelProtocol)
	if err != nil {
		return err
	}
	// Not by ctx, which ends as soon as the caller has sent all that it will.
	defer context.AfterFunc(c.Valid, func() {
		caller.Close()
		inside.Close()
	})()
	duplex.Join(caller, inside)
	return nil
}
