package mcp

import (
	"context"
	"fmt"
	"runtime/debug"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/mcpclient"
	"github.com/sublet-sh/sublet/internal/op"
)

func handlerOf(o *op.Operation, services *op.Services) sdk.ToolHandler {
	return func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		c := clientOf(ctx)
		call := &op.Call{Services: services, Caller: c.caller}
		if !c.wants(o.Name) {
			return refusal(o.Refuse(c.request, call, api.Errorf(api.PermissionDenied, "this connection is limited to the %s tools", c.prefix))), nil
		}
		arguments, refused := op.ParseArguments(request.Params.Arguments)
		if refused != nil {
			return refusal(o.Refuse(c.request, call, refused)), nil
		}
		if c.key != "" && o.Takes("idempotency_key") && arguments["idempotency_key"] == nil {
			arguments["idempotency_key"] = op.Quote(c.key)
		}
		result, refused := o.Run(c.request, call, arguments)
		if refused != nil {
			return refusal(refused), nil
		}
		shown := present(c.request, asPicture(result, o, *call, arguments))
		if c.results == mcpclient.Text {
			shown.StructuredContent = nil
		}
		return shown, nil
	}
}

// refusal returns an error as a tool's result, which is where a model can read it.
func refusal(refused *api.Error) *sdk.CallToolResult {
	return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: refused.Error()}}}
}

// recovering catches a panic on the SDK's own goroutine, where it would end the process.
func recovering(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (result sdk.Result, err error) {
		defer func() {
			if fault := recover(); fault != nil {
				result, err = nil, op.Public(ctx, method, fmt.Errorf("panic: %v\n%s", fault, debug.Stack()))
			}
		}()
		return next(ctx, method, request)
	}
}
