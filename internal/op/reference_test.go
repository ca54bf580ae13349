package op

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/sublet-sh/sublet/api"
)

var update = flag.Bool("update", false, "rewrite docs/reference.md")

const referenceFile = "../../docs/reference.md"

func TestReference(t *testing.T) {
	want := renderReference(All())
	if *update {
		if err := os.MkdirAll(filepath.Dir(referenceFile), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(referenceFile, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(referenceFile)
	if err != nil {
		t.Fatal(err)
	}
	if diff := gocmp.Diff(want, string(got)); diff != "" {
		t.Errorf(`docs/reference.md is stale; run "make docs" (-want +got):`+"\n%s", diff)
	}
}

const referenceIntroduction = `<!-- Generated from the declarations in internal/op and api. Change those, then run "make docs". -->

# Reference

Each operation is a REST route, and many are also MCP tools. Both take the same arguments and give the same result.
Over REST, an argument that the route does not name goes in the query or, unless the body is a file or an archive,
in a JSON body. A server describes its routes in OpenAPI at ` + "`GET /openapi.json`" + `.
`

// A reference is the page as it is being written.
type reference struct {
	strings.Builder
	// linked holds the result types that have a link and so need a section, by name.
	linked map[string]reflect.Type
}

func renderReference(operations []*Operation) string {
	r := reference{linked: map[string]reflect.Type{}}
	r.WriteString(referenceIntroduction)
	r.table("Operation", "MCP tool", "Route")
	for _, o := range operations {
		r.row(fmt.Sprintf("[%s](#%s)", o.Title, anchor(o.Title)), toolOf(o), routeOf(o))
	}
	r.WriteString("\n## Operations\n")
	for _, o := range operations {
		r.operation(o)
	}
	r.WriteString("\n## Results\n")
	r.results()
	return r.String()
}

func (r *reference) operation(o *Operation) {
	fmt.Fprintf(r, "\n### %s\n\n%s\n\n", o.Title, o.Description)
	fmt.Fprintf(r, "- MCP tool: %s\n- Route: %s\n- Caller: %s\n", toolOf(o), routeOf(o), audienceOf(o))
	if o.Consumes != "" {
		fmt.Fprintf(r, "- Body: %s\n", code(o.Consumes))
	}
	if o.result == nil {
		fmt.Fprintf(r, "- Result: a stream of %s\n", code(o.Produces))
	} else {
		fmt.Fprintf(r, "- Result: %s\n", r.typeOf(o.result))
	}
	if len(o.Arguments) > 0 {
		r.table("Argument", "Type", "Default", "Limits", "Description")
	}
	for _, a := range o.Arguments {
		meaning, absent, _ := strings.Cut(a.Description, " Default: ")
		if a.Required {
			absent = "required"
		} else if a.Default != "" {
			absent = code(a.Default)
		}
		kind := map[Kind]string{Array: "array of string", Object: "map of string"}[a.Kind]
		if a.Fields != nil {
			kind = r.typeOf(o.request.FieldByIndex(a.index).Type)
		}
		r.row(code(a.Name), cmp.Or(kind, string(a.Kind)), strings.TrimSuffix(absent, "."), limitsOf(a), meaning)
	}
}

// results writes a section for each linked type, and for those that they link to in turn.
func (r *reference) results() {
	sections := map[string]string{}
	for len(sections) < len(r.linked) {
		for name, result := range maps.Clone(r.linked) {
			section := reference{linked: r.linked}
			section.fields(result)
			sections[name] = section.String()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		fmt.Fprintf(r, "\n### %s\n%s", name, sections[name])
	}
}

func (r *reference) fields(result reflect.Type) {
	r.table("Field", "Type", "Description")
	for _, field := range reflect.VisibleFields(result) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous || name == "-" {
			continue
		}
		kind := r.typeOf(field.Type)
		if strings.Contains(options, "omit") {
			kind += ", optional"
		} else if field.Type.Kind() == reflect.Pointer {
			kind += " or null"
		}
		r.row(code(name), kind, field.Tag.Get("jsonschema"))
	}
}

func (r *reference) typeOf(t reflect.Type) string {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return "time (RFC 3339)"
	case kind == reflect.Pointer:
		return r.typeOf(t.Elem())
	case kind == reflect.Slice:
		return "array of " + r.typeOf(t.Elem())
	case kind == reflect.Map:
		return "map of " + r.typeOf(t.Elem())
	case kind == reflect.Interface:
		return "entry"
	case kind == reflect.Struct && strings.HasPrefix(t.Name(), "List["):
		return r.link("List", reflect.TypeFor[api.List[any]]()) + " of " + r.typeOf(t.Field(0).Type.Elem())
	case kind == reflect.Struct:
		return r.link(t.Name(), t)
	default:
		return SchemaOf(t).Type
	}
}

func (r *reference) link(name string, t reflect.Type) string {
	r.linked[name] = t
	return fmt.Sprintf("[%s](#%s)", name, anchor(name))
}

func (r *reference) table(columns ...string) {
	r.WriteString("\n")
	r.row(columns...)
	r.WriteString(strings.Repeat("|---", len(columns)) + "|\n")
}

func (r *reference) row(cells ...string) {
	for _, cell := range cells {
		r.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	r.WriteString("|\n")
}

func toolOf(o *Operation) string {
	if o.RESTOnly {
		return "REST only"
	}
	return code(o.Name)
}

func routeOf(o *Operation) string { return code(o.Method + " " + o.Path) }

func audienceOf(o *Operation) string {
	holder := "a project's token"
	for i, name := range o.Grants {
		holder += map[bool]string{true: " with the grant ", false: " or "}[i == 0] + code(string(name))
	}
	return [...]string{Projects: holder, Admins: "the admin token", Anyone: holder + ", or the admin token"}[o.Audience]
}

func limitsOf(a Argument) string {
	switch {
	case a.Enum != nil:
		return code(a.Enum...)
	case a.Kind == Boolean || a.isTime:
		return ""
	case a.Kind == String:
		return size(a.Max)
	case a.Fields != nil:
		return fmt.Sprintf("%d entries", a.Max)
	case a.Kind != Integer:
		return fmt.Sprintf("%d entries of %s", a.Max, size(int64(a.entryBytes)))
	case a.Max == maxInteger:
		return fmt.Sprintf("%d or more", a.Min)
	default:
		return fmt.Sprintf("%d to %d", a.Min, a.Max)
	}
}

func size(bytes int64) string {
	if bytes%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d bytes", bytes)
}

func code(words ...string) string { return "`" + strings.Join(words, "`, `") + "`" }

// anchor returns the id that GitHub gives a heading.
func anchor(heading string) string {
	return strings.NewReplacer(" ", "-", "'", "", ",", "", ".", "", "/", "").Replace(strings.ToLower(heading))
}
