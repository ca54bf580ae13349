package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const (
	codePath     = sandboxPath + "/code"
	contextsPath = sandboxPath + "/contexts"
	contextPath  = contextsPath + "/{context_id}"
)

func codeOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "rent_run_code", Title: "Run code", Method: "POST", Path: codePath, Effect: Runs,
			Brief: "Run a cell of code in a sandbox, as in a notebook: variables stay, even after a timeout, and the last " +
				"expression is the result. You see matplotlib plots and PIL images without saving them. Top-level " +
				"await, display(), !command and %pip work. For a shell command, use rent_exec.",
			Description: "Run a cell of code in a live sandbox, as in a notebook: variables stay for later cells, and the last expression is the result. " +
				"matplotlib plots and PIL images come as pictures. Top-level await, display(), !command and %pip work. A cell that fails is a normal result. " +
				"A timeout interrupts the cell and keeps the variables. For a shell command, use rent_exec instead. " + secretsDescription,
		}, func(ctx context.Context, c *Call, r api.RunCodeRequest) (api.Execution, error) {
			return c.Sandboxes.RunCode(ctx, c.Caller, r, c.ForModel)
		}),

		declareStream(Operation{
			Name: "stream_code", Title: "Run code, and follow it", Method: "POST", Path: codePath + "/stream", Effect: Runs, Produces: Events,
			Description: "Run a cell as rent_run_code does, and get what it gives as server-sent events, with nothing cut: `start` when it has its turn, " +
				"`output` as in a process's stream, a `result` for each, and last `end`. The first and the last have the other fields of a rent_run_code result. " +
				"Closing the stream interrupts the cell.",
		}, func(ctx context.Context, c *Call, r api.StreamCodeRequest) error {
			events := &cellEvents{Stream: c.Stream}
			end, err := c.Sandboxes.StreamCode(ctx, c.Closing, c.Caller, r, events)
			if err != nil {
				return err
			}
			return events.Event(api.EventEnd, events.cursor, end)
		}),

		declare(Operation{
			Name: "get_cell", Title: "Get a cell's results", Method: "GET", Path: codePath + "/{process_id}", RESTOnly: true,
			Description: "Get what a cell has given so far, without running it again. It works after the sandbox has ended too.",
		}, func(ctx context.Context, c *Call, r api.GetCellRequest) (api.Execution, error) {
			return c.Sandboxes.GetCell(ctx, c.Project, r)
		}),

		declare(Operation{
			Name: "create_context", Title: "Create a code context", Method: "POST", Path: contextsPath, Effect: Runs, RESTOnly: true,
			Description: "Start a context ahead of its first cell, or in another folder than /work.",
		}, func(ctx context.Context, c *Call, r api.CreateContextRequest) (api.Context, error) {
			return c.Sandboxes.CreateContext(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "list_contexts", Title: "List code contexts", Method: "GET", Path: contextsPath, RESTOnly: true,
			Description: "List the contexts of a live sandbox.",
		}, func(ctx context.Context, c *Call, r api.InSandbox) (api.List[api.Context], error) {
			return c.Sandboxes.ListContexts(ctx, c.Project, r.SandboxID)
		}),

		declare(Operation{
			Name: "restart_context", Title: "Restart a code context", Method: "POST", Path: contextPath + "/restart", Effect: Replaces, RESTOnly: true,
			Audit:       api.KindCommandKill,
			Description: "End a context's interpreter and all that its cells have started, and start it again with no variables.",
		}, func(ctx context.Context, c *Call, r api.InContext) (api.Context, error) {
			return c.Sandboxes.RestartContext(ctx, c.Caller, r)
		}),

		declare(Operation{
			Name: "delete_context", Title: "Delete a code context", Method: "DELETE", Path: contextPath, Effect: Replaces, RESTOnly: true,
			Audit: api.KindCommandKill, Stops: true,
			Description: "End a context's interpreter and all that its cells have started.",
		}, func(ctx context.Context, c *Call, r api.InContext) (api.Context, error) {
			return c.Sandboxes.DeleteContext(ctx, c.Project, r)
		}),
	}
}

// cellEvents sends a cell's events, whose id is the cursor of its output.
type cellEvents struct {
	Stream
	cursor int64
}

func (e *cellEvents) Start(start api.Execution) error {
	return e.Event(api.EventStart, e.cursor, start)
}
func (e *cellEvents) Result(result api.Result) error {
	return e.Event(api.EventResult, e.cursor, result)
}

func (e *cellEvents) Output(out api.Output) error {
	e.cursor = out.Cursor
	return e.Event(outputEvent(out), e.cursor, out)
}
