package op

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
)

// maxShownBound is the largest bound that a tool's schema states. A model seldom reaches a larger one, except
// that of a wait, and a refusal names it.
const maxShownBound = 1000

// Offers reports whether a caller is shown the operation as a tool.
func (o *Operation) Offers(ctx context.Context, call *Call) bool {
	return o.Permit(call.Caller) == nil && (o.Usable == nil || o.Usable(ctx, call))
}

// canSnapshot is true in a cluster, where another node may be able to.
func canSnapshot(_ context.Context, c *Call) bool { return c.Cluster != nil || !c.Catalog.NoOverlays }

func mayHaveNetwork(_ context.Context, c *Call) bool { return c.Grants.Has(api.GrantEgress) }

func hasSSHHosts(ctx context.Context, c *Call) bool {
	policy, err := c.Projects.Policy(ctx, c.Project)
	return err != nil || len(policy.SSHHosts) > 0
}

// ToolSchema returns the arguments as a caller's model is shown them: all of them, briefly, and with the
// caller's own defaults.
func (o *Operation) ToolSchema(caller project.Caller) *jsonschema.Schema {
	schema := briefSchema(o.Arguments, caller.Defaults)
	if named := schema.Properties["project_id"]; named != nil {
		named.Description = `Optional. It is "` + caller.Project + `".`
		schema.Required = slices.DeleteFunc(schema.Required, func(name string) bool { return name == "project_id" })
	}
	return schema
}

func briefSchema(arguments []Argument, defaults project.Defaults) *jsonschema.Schema {
	schema := ObjectSchema(arguments)
	for _, a := range arguments {
		property := schema.Properties[a.Name]
		// The default is in the description, since some clients show a model nothing else.
		property.Description, property.Default, property.Minimum = a.briefDescription(defaults), nil, nil
		if a.Max > maxShownBound && waitsOn[a.Name] == "" {
			property.Maximum = nil
		}
		if a.Fields != nil {
			property.Items = briefSchema(a.Fields, defaults)
		}
	}
	return schema
}

func (a *Argument) briefDescription(defaults project.Defaults) string {
	description := cmp.Or(a.brief, a.Description)
	absent := cmp.Or(a.Inherited(defaults), a.Default)
	if absent == "" || absent == "false" || absent == "0" {
		return description
	}
	meaning, _, _ := strings.Cut(description, " Default: ")
	return meaning + " Default: " + absent + "."
}
