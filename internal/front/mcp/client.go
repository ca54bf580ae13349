package mcp

import (
	"context"
	"net/url"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/mcpclient"
)

// A client is what one HTTP request says about its sender.
type client struct {
	caller project.Caller
	prefix string // of the tools that it wants
	key    string // the Idempotency-Key header
	// results is the form that it gets them in.
	results string
	// request ends when the caller hangs up, which the SDK's context does not.
	request context.Context
	reply   *reply
	// A call is cancelled either by the end of request, or by a notification that leads to callName.
	closingCancels bool
	callName       string
	// isOverRate says that the request passes only because it stops work.
	isOverRate bool
}

// applyOptions reads the options that the endpoint's URL can carry.
func (c *client) applyOptions(options url.Values) *api.Error {
	for name := range options {
		switch value := options.Get(name); {
		case name == "tools" && (value == "rent" || value == "executor"):
			c.prefix = value + "_"
		case name == "workspace" && workspace.CheckName(value) == nil:
			c.caller.Defaults.Workspace = value
		case name == "isolation" && (value == string(api.IsolationBubblewrap) || value == string(api.IsolationGVisor)):
			c.caller.Defaults.Isolation = api.Isolation(value)
		case name == "renew" && (value == "true" || value == "false"):
			c.caller.Defaults.Renew = value == "true"
		case name == "sleep" && (value == "true" || value == "false"):
			c.caller.Defaults.Sleep = value == "true"
		case name == "results" && (value == mcpclient.Text || value == mcpclient.Both):
			c.results = value
		default:
			return api.Errorf(api.InvalidArgument,
				"the option %.64q is not valid; there are tools (rent or executor), "+
					"workspace (a workspace's name), isolation (bubblewrap or gvisor), results (text or both), "+
					"and renew and sleep (true or false)", name)
		}
	}
	return nil
}

// wants reports whether a tool is in the family that the client has asked for. Both families need the one that lists the secrets.
func (c *client) wants(tool string) bool {
	return strings.HasPrefix(tool, c.prefix) || tool == "executor_sandbox"
}

type clientKey struct{}

func clientOf(ctx context.Context) *client {
	c, _ := ctx.Value(clientKey{}).(*client)
	return c
}
