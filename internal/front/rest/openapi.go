package rest

import (
	"cmp"
	"net/http"
	"reflect"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

const jsonType = "application/json"

// These are the parts of OpenAPI 3.1 that Sublet uses.
type (
	document struct {
		OpenAPI    string                          `json:"openapi"`
		Info       info                            `json:"info"`
		Security   []map[string][]string           `json:"security"`
		Paths      map[string]map[string]operation `json:"paths"`
		Components components                      `json:"components"`
	}
	info struct {
		Title   string `json:"title"`
		Version string `json:"version"`
	}
	components struct {
		SecuritySchemes map[string]securityScheme     `json:"securitySchemes"`
		Schemas         map[string]*jsonschema.Schema `json:"schemas"`
	}
	securityScheme struct {
		Type   string `json:"type"`
		Scheme string `json:"scheme"`
	}
	operation struct {
		ID          string          `json:"operationId"`
		Summary     string          `json:"summary"`
		Description string          `json:"description"`
		Parameters  []parameter     `json:"parameters,omitempty"`
		RequestBody *body           `json:"requestBody,omitempty"`
		Responses   map[string]body `json:"responses"`
	}
	parameter struct {
		Name        string             `json:"name"`
		In          string             `json:"in"`
		Description string             `json:"description,omitempty"`
		Required    bool               `json:"required,omitempty"`
		Schema      *jsonschema.Schema `json:"schema,omitempty"`
		Content     content            `json:"content,omitempty"`
	}
	body struct {
		Description string  `json:"description,omitempty"`
		Required    bool    `json:"required,omitempty"`
		Content     content `json:"content"`
	}
	content   map[string]mediaType
	mediaType struct {
		Schema *jsonschema.Schema `json:"schema,omitempty"`
	}
)

func describe(version string) document {
	d := document{
		OpenAPI:  "3.1.0",
		Info:     info{Title: "Sublet", Version: version},
		Security: []map[string][]string{{"token": {}}},
		Paths:    map[string]map[string]operation{},
		Components: components{
			SecuritySchemes: map[string]securityScheme{"token": {Type: "http", Scheme: "bearer"}},
			Schemas:         map[string]*jsonschema.Schema{"Error": op.SchemaOf(reflect.TypeFor[api.ErrorBody]())},
		},
	}
	for _, o := range op.All() {
		if d.Paths[o.Path] == nil {
			d.Paths[o.Path] = map[string]operation{}
		}
		d.Paths[o.Path][strings.ToLower(o.Method)] = describeOperation(o)
	}
	return d
}

func describeOperation(o *op.Operation) operation {
	described := operation{ID: o.Name, Summary: o.Title, Description: o.Description, Responses: map[string]body{
		"200":     {Description: "The result.", Content: content{cmp.Or(o.Produces, jsonType): {o.ResultSchema()}}},
		"default": {Description: "A refusal.", Content: content{jsonType: {&jsonschema.Schema{Ref: "#/components/schemas/Error"}}}},
	}}
	var inBody []op.Argument
	for _, a := range o.Arguments {
		switch {
		case o.InPath(a.Name):
			described.Parameters = append(described.Parameters, describeParameter(a, "path"))
		case o.Method == http.MethodGet || o.Method == http.MethodDelete || o.Consumes != "":
			described.Parameters = append(described.Parameters, describeParameter(a, "query"))
		default:
			inBody = append(inBody, a)
		}
		if a.Name = argumentHeaders[a.Name]; a.Name != "" {
			described.Parameters = append(described.Parameters, describeParameter(a, "header"))
		}
	}
	if o.Consumes != "" {
		described.RequestBody = &body{Required: true, Content: content{o.Consumes: {}}}
	} else if schema := op.ObjectSchema(inBody); len(inBody) > 0 {
		described.RequestBody = &body{Required: len(schema.Required) > 0, Content: content{jsonType: {schema}}}
	}
	return described
}

func describeParameter(a op.Argument, in string) parameter {
	p := parameter{Name: a.Name, In: in, Required: a.Required, Schema: a.Schema()}
	p.Description, p.Schema.Description = p.Schema.Description, ""
	if a.Kind == op.Object || a.Kind == op.Array {
		p.Content, p.Schema = content{jsonType: {p.Schema}}, nil
	}
	return p
}
