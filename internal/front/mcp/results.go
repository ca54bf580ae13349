package mcp

import (
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

// described has, by a result's schema, the first tool that returns it.
type described map[string]string

// schemaOf returns a tool's output schema. It may go into a model's context, so it has every field and type,
// but describes only the top level, and that once for all tools with the same result. OpenAPI has the rest.
func (d described) schemaOf(o *op.Operation) *jsonschema.Schema {
	schema := o.ResultSchema()
	shape := string(front.Marshal(schema))
	if first := d[shape]; first != "" {
		silenceParts(schema)
		schema.Description = "As the result of " + first + "."
		return schema
	}
	d[shape] = o.Name
	for name, property := range schema.Properties {
		if silenceParts(property); onlyRepeats(property.Description, name) {
			property.Description = ""
		}
	}
	return schema
}

// silenceParts leaves only the names and types of all that is within a schema.
func silenceParts(schema *jsonschema.Schema) {
	schema.Required = nil
	if schema.Items != nil {
		silenceParts(schema.Items)
	}
	for _, property := range schema.Properties {
		property.Description = ""
		silenceParts(property)
	}
}

// onlyRepeats reports whether a description is a few words around the field's name, as "When it started." is for started_at.
func onlyRepeats(description, name string) bool {
	words := strings.Fields(strings.ToLower(strings.TrimSuffix(description, ".")))
	subject, _, _ := strings.Cut(name, "_")
	return len(words) <= 4 && slices.Contains(words, subject)
}
