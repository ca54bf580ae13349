package client

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/sublet-sh/sublet/api"
)

const (
	codePath    = sandboxPath + "/code"
	contextPath = sandboxPath + "/contexts/{context_id}"
)

// RunCode runs a cell in a sandbox and waits for it. It is safe to repeat, by its idempotency key.
// A cell that fails is no error here: see [api.Execution.Error].
func (c *Client) RunCode(ctx context.Context, r api.RunCodeRequest) (api.Execution, error) {
	c.giveKey(&r.Repeatable)
	return repeat[api.Execution](ctx, c, "POST "+codePath, r)
}

// StreamCode runs a cell, calls output and result with what it gives as that arrives, and returns the rest.
// An error from either, or the end of the context, interrupts the cell.
func (c *Client) StreamCode(
	ctx context.Context, r api.StreamCodeRequest, output func(api.Output) error, result func(api.Result) error,
) (end api.Execution, err error) {
	events, err := c.openEvents(ctx, &retryBudget{}, "POST "+codePath+"/stream", r)
	if err != nil {
		return end, err
	}
	defer events.Close()
	for {
		name, data, err := events.next()
		switch name {
		case api.EventOutput:
			err = passOn(data, output)
		case api.EventResult:
			err = passOn(data, result)
		case api.EventEnd:
			err = json.Unmarshal(data, &end)
			return end, err
		}
		if err != nil {
			return end, cmp.Or(ctx.Err(), err)
		}
	}
}

func passOn[T any](data []byte, receive func(T) error) error {
	var event T
	if err := json.Unmarshal(data, &event); err != nil {
		return err
	}
	return receive(event)
}

// GetCell returns what a cell has given so far, even after its sandbox's end.
func (c *Client) GetCell(ctx context.Context, r api.GetCellRequest) (api.Execution, error) {
	return call[api.Execution](ctx, c, "GET "+codePath+"/{process_id}", r)
}

// CreateContext starts a code context, or returns the one that has its id.
func (c *Client) CreateContext(ctx context.Context, r api.CreateContextRequest) (api.Context, error) {
	return call[api.Context](ctx, c, "POST "+sandboxPath+"/contexts", r)
}

// ListContexts returns all the code contexts of a live sandbox.
func (c *Client) ListContexts(ctx context.Context, r api.InSandbox) (api.List[api.Context], error) {
	return call[api.List[api.Context]](ctx, c, "GET "+sandboxPath+"/contexts", r)
}

// RestartContext starts a code context again, with no variables.
func (c *Client) RestartContext(ctx context.Context, r api.InContext) (api.Context, error) {
	return call[api.Context](ctx, c, "POST "+contextPath+"/restart", r)
}

// DeleteContext ends a code context, and all that its cells have started.
func (c *Client) DeleteContext(ctx context.Context, r api.InContext) (api.Context, error) {
	return call[api.Context](ctx, c, "DELETE "+contextPath, r)
}
