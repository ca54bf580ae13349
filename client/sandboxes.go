package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// CreateSandbox rents a sandbox, which is ready when it returns. It is safe to repeat, by its idempotency key.
func (c *Client) CreateSandbox(ctx context.Context, r api.CreateSandboxRequest) (api.Sandbox, error) {
	c.giveKey(&r.Repeatable)
	return repeat[api.Sandbox](ctx, c, "POST /v1/sandboxes", r)
}

// ListSandboxes returns a page of the project's sandboxes, by default the live ones.
func (c *Client) ListSandboxes(ctx context.Context, r api.ListSandboxesRequest) (api.List[api.Sandbox], error) {
	return call[api.List[api.Sandbox]](ctx, c, "GET /v1/sandboxes", r)
}

// GetSandbox returns a sandbox, even after its end.
func (c *Client) GetSandbox(ctx context.Context, r api.InSandbox) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, "GET "+sandboxPath, r)
}

// GetUsageHistory returns samples of what a sandbox has used.
func (c *Client) GetUsageHistory(ctx context.Context, r api.UsageHistoryRequest) (api.UsageHistory, error) {
	return call[api.UsageHistory](ctx, c, "GET "+sandboxPath+"/usage", r)
}

// ExtendSandbox makes a lease run out TimeoutS from now. It is safe to repeat.
func (c *Client) ExtendSandbox(ctx context.Context, r api.ExtendSandboxRequest) (api.Sandbox, error) {
	return repeat[api.Sandbox](ctx, c, "POST "+sandboxPath+"/extend", r)
}

// PauseSandbox freezes a sandbox's processes and stops its lease. It is safe to repeat.
func (c *Client) PauseSandbox(ctx context.Context, r api.InSandbox) (api.Sandbox, error) {
	return repeat[api.Sandbox](ctx, c, "POST "+sandboxPath+"/pause", r)
}

// PauseSandboxWith is [Client.PauseSandbox] with a choice of what the pause keeps.
func (c *Client) PauseSandboxWith(ctx context.Context, r api.PauseSandboxRequest) (api.Sandbox, error) {
	return repeat[api.Sandbox](ctx, c, "POST "+sandboxPath+"/pause", r)
}

// ResumeSandbox lets a paused sandbox run again. It is safe to repeat.
func (c *Client) ResumeSandbox(ctx context.Context, r api.ResumeSandboxRequest) (api.Sandbox, error) {
	return repeat[api.Sandbox](ctx, c, "POST "+sandboxPath+"/resume", r)
}

// ForkSandbox starts sandboxes with the files and settings of one. Each can fail by itself, which the result tells.
func (c *Client) ForkSandbox(ctx context.Context, r api.ForkRequest) (api.Forks, error) {
	return call[api.Forks](ctx, c, "POST "+sandboxPath+"/fork", r)
}

// TerminateSandbox ends a sandbox, and returns when its processes are gone. It is safe to repeat.
func (c *Client) TerminateSandbox(ctx context.Context, r api.InSandbox) (api.Sandbox, error) {
	return repeat[api.Sandbox](ctx, c, "DELETE "+sandboxPath, r)
}

// TerminateSandboxes ends the sandboxes that have the given labels, and returns them.
func (c *Client) TerminateSandboxes(ctx context.Context, r api.TerminateSandboxesRequest) (api.List[api.Sandbox], error) {
	return call[api.List[api.Sandbox]](ctx, c, "DELETE /v1/sandboxes", r)
}
