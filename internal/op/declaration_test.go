package op

import (
	"math"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

func eachOperation(t *testing.T, check func(*testing.T, *Operation)) {
	for _, o := range All() {
		t.Run(o.Name, func(t *testing.T) { check(t, o) })
	}
}

func eachArgument(t *testing.T, check func(*testing.T, *Operation, Argument)) {
	eachOperation(t, func(t *testing.T, o *Operation) {
		for _, a := range o.Arguments {
			t.Run(a.Name, func(t *testing.T) { check(t, o, a) })
		}
	})
}

// hold fails the test for each rule that is not kept.
func hold(t *testing.T, rules map[string]bool) {
	t.Helper()
	for rule, kept := range rules {
		if !kept {
			t.Errorf("breaks the rule: %s", rule)
		}
	}
}

var snakeCase = regexp.MustCompile(`^[a-z][a-z0-9_]{0,63}$`)

func TestNamesTitlesAndRoutesAreUnique(t *testing.T) {
	seen, routes := map[string]bool{}, http.NewServeMux()
	for _, o := range All() {
		for _, key := range []string{"name " + o.Name, "title " + anchor(o.Title)} {
			if seen[key] {
				t.Errorf("two operations have the %s", key)
			}
			seen[key] = true
		}
		// It panics, naming both, if two routes can match one request.
		routes.Handle(o.Method+" "+o.Path, http.NotFoundHandler())
	}
}

func TestOperationsAreDeclaredInFull(t *testing.T) {
	eachOperation(t, func(t *testing.T, o *Operation) {
		takesCommand := o.Audience != Admins && slices.ContainsFunc([]string{"cmd", "command", "argv"}, o.Takes)
		hold(t, map[string]bool{
			"its name is in snake case":           snakeCase.MatchString(o.Name),
			"it has a title":                      o.Title != "",
			"it is described in sentences":        strings.HasSuffix(o.Description, "."),
			"its route has a version":             strings.HasPrefix(o.Path, "/v1/") || o.Path == "/metrics",
			"GET, and only GET, changes nothing":  (o.Method == http.MethodGet) == (o.Effect == Reads),
			"running a command has the effect":    !takesCommand || o.Effect == Runs,
			"it has either a result or a stream":  (o.result == nil) != (o.Produces == ""),
			"a tool has no body but JSON":         o.RESTOnly || o.Consumes+o.Produces == "",
			"administration is never a tool":      o.RESTOnly || o.Audience != Admins,
			"no two arguments have the same name": len(ObjectSchema(o.Arguments).Properties) == len(o.Arguments),
		})
	})
}

func TestPathParametersAreRequiredArguments(t *testing.T) {
	parameter := regexp.MustCompile(`\{(.*?)\}`)
	eachOperation(t, func(t *testing.T, o *Operation) {
		for _, match := range parameter.FindAllStringSubmatch(o.Path, -1) {
			if !slices.Contains(ObjectSchema(o.Arguments).Required, match[1]) {
				t.Errorf("%s is not a required argument", match[0])
			}
		}
	})
}

func TestToolsPointToSiblingsThatExist(t *testing.T) {
	toolName := regexp.MustCompile(`\b(rent|executor)_[a-z_]+`)
	var tools []string
	briefs := ""
	for _, o := range All() {
		briefs += " " + o.Brief
		for _, a := range o.Arguments {
			briefs += " " + a.brief
		}
		if !o.RESTOnly {
			tools = append(tools, o.Name)
		}
	}
	for _, name := range toolName.FindAllString(renderReference(All())+briefs, -1) {
		if !slices.Contains(tools, name) {
			t.Errorf("a description mentions %s, which is not a tool", name)
		}
	}
	for _, o := range All() {
		isSibling := func(name string) bool { return name != o.Name && strings.Contains(o.Description, name) }
		if !o.RESTOnly && !slices.ContainsFunc(tools, isSibling) {
			t.Errorf("%s does not say when to use another tool", o.Name)
		}
	}
}

func TestArgumentsAreDescribed(t *testing.T) {
	eachArgument(t, func(t *testing.T, _ *Operation, a Argument) {
		description := a.Schema().Description
		says := func(word string) bool { return strings.Contains(strings.ToLower(description), word) }
		defaults := strings.Count(description, "Default: ")
		hold(t, map[string]bool{
			"its name is in snake case":      snakeCase.MatchString(a.Name),
			"it is described in sentences":   strings.HasSuffix(a.Description, "."),
			"if required, it has no default": !a.Required || defaults == 0,
			"if optional, it has a default":  a.Required || defaults == 1 || says("give this or "),
		})
		for suffix, unit := range map[string]string{"_s": "seconds", "_ms": "milliseconds", "_bytes": "bytes", "offset": "byte"} {
			if strings.HasSuffix(a.Name, suffix) && !says(unit) {
				t.Errorf("its description does not give the unit, %s", unit)
			}
		}
	})
}

func TestEveryArgumentHasALimit(t *testing.T) {
	// A place in a file or a log costs the same however large it is.
	position := regexp.MustCompile(`^(cursor|tail_bytes|\w*offset)$`)
	eachArgument(t, func(t *testing.T, _ *Operation, a Argument) {
		holdsStrings := a.Kind == Array && a.Fields == nil || a.Kind == Object
		exempt := a.Kind == Boolean || a.Enum != nil || a.Kind == Integer && position.MatchString(a.Name)
		hold(t, map[string]bool{
			"it has a max tag":              exempt || a.Max != maxInteger,
			"a collection has an entry tag": !holdsStrings || a.entryBytes != math.MaxInt32,
			"its min is at most its max":    a.Min <= a.Max,
			"its longest value fits a call": a.Kind != String || exempt || a.Max < MaxRequestBytes,
		})
	})
}

func TestEveryDefaultDecodes(t *testing.T) {
	zero := map[Kind]any{String: "", Integer: int64(0), Boolean: false, Array: []string{}, Object: map[string]string{}}
	eachArgument(t, func(t *testing.T, _ *Operation, a Argument) {
		field := reflect.New(reflect.TypeOf(zero[a.Kind])).Elem()
		if present, problem := a.set(field, Quote(a.Default)); a.Default != "" && (problem != nil || !present) {
			t.Errorf("the default %q is not taken: %v", a.Default, problem)
		}
	})
}

func TestInputSchemasAreFlat(t *testing.T) {
	eachOperation(t, func(t *testing.T, o *Operation) {
		schema := ObjectSchema(o.Arguments)
		if _, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true}); err != nil {
			t.Error(err)
		}
		for name, p := range schema.Properties {
			hold(t, map[string]bool{
				name + " has one type":        p.Type != "" && p.Types == nil,
				name + " is not composed":     p.Ref == "" && p.OneOf == nil && p.AnyOf == nil && p.AllOf == nil && p.Properties == nil,
				name + " has items, if array": (p.Type == "array") == (p.Items != nil),
			})
		}
	})
}

func TestResultSchemasAreDescribedAndOpen(t *testing.T) {
	var walk func(t *testing.T, path string, schema *jsonschema.Schema)
	walk = func(t *testing.T, path string, schema *jsonschema.Schema) {
		if schema.Items != nil {
			walk(t, path+"[]", schema.Items)
		}
		hold(t, map[string]bool{path + " may gain fields": schema.Properties == nil || schema.AdditionalProperties == nil})
		for name, property := range schema.Properties {
			hold(t, map[string]bool{path + "." + name + " is described": property.Description != ""})
			walk(t, path+"."+name, property)
		}
	}
	for _, o := range All() {
		if schema := o.ResultSchema(); o.Produces == "" {
			hold(t, map[string]bool{o.Name + " returns an object": schema.Type == "object"})
			walk(t, o.Name, schema)
		}
	}
}
