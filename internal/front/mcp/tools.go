// Package mcp serves the operations as MCP tools, over streamable HTTP.
package mcp

import (
	"context"
	"maps"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/mcpclient"
	"github.com/sublet-sh/sublet/internal/op"
)

func toolOf(o *op.Operation, results described) *sdk.Tool {
	return &sdk.Tool{
		Name: o.Name, Title: o.Title, Description: o.Description,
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

// listFor narrows tools/list to what the caller may use.
func listFor(operations map[string]*op.Operation) sdk.Middleware {
	return func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			result, err := next(ctx, method, request)
			if list, ok := result.(*sdk.ListToolsResult); ok && err == nil {
				c, all := clientOf(ctx), list.Tools
				list.Tools = []*sdk.Tool{}
				for _, tool := range all {
					if o := operations[tool.Name]; c.wants(o.Name) && o.Permit(c.caller) == nil {
						tool = personalize(tool, o, c.caller)
						if c.results == mcpclient.Text {
							tool.OutputSchema = nil // which would demand structuredContent
						}
						list.Tools = append(list.Tools, tool)
					}
				}
			}
			return result, err
		}
	}
}

// personalize returns a tool whose schema says what is so for this caller.
func personalize(tool *sdk.Tool, o *op.Operation, caller project.Caller) *sdk.Tool {
	general, ok := tool.InputSchema.(*jsonschema.Schema)
	if !ok {
		return tool
	}
	personal, schema := *tool, *general
	personal.InputSchema, schema.Properties = &schema, maps.Clone(general.Properties)
	rewrite := func(name, ending string) {
		if property := schema.Properties[name]; property != nil {
			changed := *property
			meaning, _, _ := strings.Cut(property.Description, " Default: ")
			changed.Description, changed.Default = meaning+" "+ending, nil
			schema.Properties[name] = &changed
		}
	}
	if schema.Properties["project_id"] != nil {
		personal.Description += ` Your project_id is "` + caller.Project + `".`
	}
	rewrite("project_id", `It is "`+caller.Project+`".`)
	for _, a := range o.Arguments {
		if inherited := a.Inherited(caller.Defaults); inherited != "" {
			rewrite(a.Name, "Default: "+inherited+".")
		}
	}
	return &personal
}
