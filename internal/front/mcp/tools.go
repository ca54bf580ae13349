// Package mcp serves the operations as MCP tools, over streamable HTTP.
package mcp

import (
	"cmp"
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/internal/mcpclient"
	"github.com/sublet-sh/sublet/internal/op"
)

func toolOf(o *op.Operation, results described) *sdk.Tool {
	return &sdk.Tool{
		Name: o.Name, Title: o.Title, Description: cmp.Or(o.Brief, o.Description),
		InputSchema: op.ObjectSchema(o.Arguments), OutputSchema: results.schemaOf(o),
		Annotations: &sdk.ToolAnnotations{
			Title:           o.Title,
			ReadOnlyHint:    o.Effect == op.Reads,
			IdempotentHint:  o.Effect == op.Reads || o.Effect == op.Replaces,
			DestructiveHint: new(o.Effect >= op.Replaces),
			OpenWorldHint:   new(o.Effect == op.Runs),
		},
	}
}

// listFor narrows tools/list to what the caller can use, and has each tool say what is so for that caller.
func listFor(operations map[string]*op.Operation, services *op.Services) sdk.Middleware {
	return func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			result, err := next(ctx, method, request)
			if list, ok := result.(*sdk.ListToolsResult); ok && err == nil {
				c, all := clientOf(ctx), list.Tools
				call := &op.Call{Services: services, Caller: c.caller}
				list.Tools = []*sdk.Tool{}
				for _, tool := range all {
					if o := operations[tool.Name]; c.wants(o.Name) && o.Offers(ctx, call) {
						list.Tools = append(list.Tools, c.personalize(*tool, o))
					}
				}
			}
			return result, err
		}
	}
}

func (c *client) personalize(tool sdk.Tool, o *op.Operation) *sdk.Tool {
	tool.InputSchema = o.ToolSchema(c.caller)
	if c.results == mcpclient.Text {
		tool.OutputSchema = nil // which would demand structuredContent
	}
	return &tool
}
