// Package mcp serves the operations as MCP tools, over streamable HTTP.
package mcp

import (
	"maps"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/internal/core/project"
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
