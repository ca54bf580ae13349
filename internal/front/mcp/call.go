package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime/debug"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/mcpclient"
	"github.com/sublet-sh/sublet/internal/op"
)

func handlerOf(o *op.Operation, services *op.Services) sdk.ToolHandler {
	return func(ctx context.Context, request *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		c := clientOf(ctx)
		call := &op.Call{Services: services, Caller: c.caller, ForModel: true}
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
		ctx, release := c.contextOf(o, services, o.IsGiven(arguments, "idempotency_key"))
		defer release()
		defer c.reply.showProgress(request.Params.GetProgressToken())()
		result := run(ctx, o, call, arguments)
		if provision.Cancelled(ctx) {
			c.reply.withhold()
		}
		if c.results == mcpclient.Text {
			result.StructuredContent = nil
		}
		return result, nil
	}
}

func run(
	ctx context.Context, o *op.Operation, call *op.Call, arguments map[string]json.RawMessage,
) *sdk.CallToolResult {
	result, refused := o.Run(ctx, call, arguments)
	if refused != nil {
		return refusal(refused)
	}
	return present(ctx, asPicture(result, o, *call, arguments), source{*call, arguments})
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
