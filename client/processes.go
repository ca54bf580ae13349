package client

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

// Exec runs a command in a sandbox and waits for it. It is safe to repeat, by its idempotency key.
func (c *Client) Exec(ctx context.Context, r api.ExecRequest) (api.ExecResult, error) {
	c.giveKey(&r.Repeatable)
	return repeat[api.ExecResult](ctx, c, "POST "+sandboxPath+"/exec", r)
}

// StartProcess starts a command in a sandbox and returns at once. It is safe to repeat, by its idempotency key.
func (c *Client) StartProcess(ctx context.Context, r api.StartProcessRequest) (api.Process, error) {
	c.giveKey(&r.Repeatable)
	return repeat[api.Process](ctx, c, "POST "+sandboxPath+"/processes", r)
}

// ListProcesses returns a page of a sandbox's processes.
func (c *Client) ListProcesses(ctx context.Context, r api.ListProcessesRequest) (api.List[api.Process], error) {
	return call[api.List[api.Process]](ctx, c, "GET "+sandboxPath+"/processes", r)
}

// GetProcess returns a process, even after its end.
func (c *Client) GetProcess(ctx context.Context, r api.InProcess) (api.Process, error) {
	return call[api.Process](ctx, c, "GET "+processPath, r)
}

// ProcessOutput reads, searches or waits for a part of a process's output.
func (c *Client) ProcessOutput(ctx context.Context, r api.ProcessOutputRequest) (api.Output, error) {
	return call[api.Output](ctx, c, "GET "+processPath+"/output", r)
}

// WriteStdin writes to a process, and returns what that has printed since. With InputOffset and
// without Close, it is safe to repeat; pass Cursor too, to miss no output.
func (c *Client) WriteStdin(ctx context.Context, r api.WriteStdinRequest) (api.Written, error) {
	return exchange[api.Written](ctx, c, "POST "+processPath+"/stdin", r, nil, canRepeat(r.Input))
}

// KillProcess ends a process and its children, or sends them one signal.
func (c *Client) KillProcess(ctx context.Context, r api.KillProcessRequest) (api.Process, error) {
	return call[api.Process](ctx, c, "POST "+processPath+"/kill", r)
}

// KillAllProcesses ends everything that runs in a sandbox, which itself stays.
func (c *Client) KillAllProcesses(ctx context.Context, r api.InSandbox) (api.Killed, error) {
	return call[api.Killed](ctx, c, "DELETE "+sandboxPath+"/processes", r)
}

// canRepeat leaves out Close, which on a terminal would type Ctrl-D twice.
func canRepeat(in api.Input) bool { return in.InputOffset != nil && !in.Close }
