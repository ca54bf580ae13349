package op

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// Schema returns the argument's JSON Schema. It is flat, since many clients can read no other.
func (a *Argument) Schema() *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: string(a.Kind), Description: a.Description}
	if a.Default != "" {
		// Some clients show a model nothing but the description.
		schema.Description += " Default: " + a.Default + "."
		if schema.Default = json.RawMessage(a.Default); a.Kind == String {
			schema.Default = Quote(a.Default)
		}
	}
	for _, value := range a.Enum {
		schema.Enum = append(schema.Enum, value)
	}
	if a.isTime {
		schema.Format = "date-time"
	}
	switch a.Kind {
	case Integer:
		if schema.Minimum = new(float64(a.Min)); a.Max != maxInteger {
			schema.Maximum = new(float64(a.Max))
		}
	case Array:
		schema.Items = &jsonschema.Schema{Type: string(String)}
		if a.Fields != nil {
			schema.Items = ObjectSchema(a.Fields)
		}
	case Object:
		schema.AdditionalProperties = &jsonschema.Schema{Type: string(String)}
	case String, Boolean:
	}
	return schema
}

// ObjectSchema returns the schema of an object that has the given arguments.
func ObjectSchema(arguments []Argument) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: string(Object), Properties: map[string]*jsonschema.Schema{}}
	for _, a := range arguments {
		schema.Properties[a.Name] = a.Schema()
		schema.PropertyOrder = append(schema.PropertyOrder, a.Name)
		if a.Required {
			schema.Required = append(schema.Required, a.Name)
		}
	}
	return schema
}

// ResultSchema returns the schema of the operation's result, or nil if that is a stream.
func (o *Operation) ResultSchema() *jsonschema.Schema {
	if o.result == nil {
		return nil
	}
	return SchemaOf(o.result)
}

// SchemaOf returns the schema of a result type from package api.
func SchemaOf(result reflect.Type) *jsonschema.Schema {
	schema, err := jsonschema.ForType(result, &jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[time.Time]():       {Type: string(String), Format: "date-time"},
		reflect.TypeFor[[]byte]():          {Type: string(String), ContentEncoding: "base64"},
		reflect.TypeFor[json.RawMessage](): {},
	}})
	if err != nil {
		panic(err) // a test asks for every one
	}
	tidy(schema, true)
	return schema
}

// tidy lets objects gain fields in later releases, and keeps null only where it is really sent.
func tidy(schema *jsonschema.Schema, required bool) {
	// A type may serve in requests too, where alone it has defaults.
	schema.Description, _, _ = strings.Cut(schema.Description, " Default: ")
	if len(schema.Types) == 2 && (!required || schema.Types[1] == string(Array)) {
		schema.Type, schema.Types = schema.Types[1], nil
	}
	if schema.Properties != nil {
		schema.AdditionalProperties = nil
	}
	for name, property := range schema.Properties {
		tidy(property, slices.Contains(schema.Required, name))
	}
	if schema.Items != nil {
		tidy(schema.Items, true)
	}
}
