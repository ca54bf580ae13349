package op

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/internal/control/project"
)

// A Kind is the JSON type of an argument.
type Kind string

// The kinds. Collections hold strings, except an array that has [Argument.Fields].
const (
	String  Kind = "string"
	Integer Kind = "integer"
	Boolean Kind = "boolean"
	Array   Kind = "array"
	Object  Kind = "object"
)

// maxInteger is the largest that every JSON client can carry.
const maxInteger = 1 << 53

// An Argument is a field of a request, with what its struct tags say. Package api explains them.
type Argument struct {
	Name, Description, Default string
	Kind                       Kind
	Required                   bool
	Min, Max                   int64
	Enum                       []string
	// Fields are those of each entry, for an array of objects.
	Fields []Argument

	brief      string
	index      []int
	entryBytes int
	emptyIsSet bool
	isContent  bool
	isTime     bool
	inherited  bool
}

func argumentsOf(request reflect.Type) []Argument {
	var arguments []Argument
	for _, field := range reflect.VisibleFields(request) {
		if !field.Anonymous {
			arguments = append(arguments, argumentOf(field))
		}
	}
	return arguments
}

func argumentOf(field reflect.StructField) Argument {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	flags := strings.Split(field.Tag.Get("arg"), ",")
	number := func(tag string, absent int64) int64 {
		if n, err := strconv.ParseInt(field.Tag.Get(tag), 10, 64); err == nil {
			return n
		}
		return absent
	}
	a := Argument{
		Name: name, Description: field.Tag.Get("jsonschema"), Default: field.Tag.Get("default"), Kind: kindOf(field.Type),
		Required: slices.Contains(flags, "required"), Min: number("min", 0), Max: number("max", maxInteger),
		brief: field.Tag.Get("brief"), index: field.Index, entryBytes: int(number("entry", math.MaxInt32)),
		emptyIsSet: slices.Contains(flags, "empty"), isContent: slices.Contains(flags, "content"),
		inherited: slices.Contains(flags, "inherited"), isTime: field.Type == reflect.TypeFor[time.Time](),
	}
	if enum := field.Tag.Get("enum"); enum != "" {
		a.Enum = strings.Split(enum, ",")
	}
	if field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct {
		a.Fields = argumentsOf(field.Type.Elem())
	}
	return a
}

// Inherited returns the caller's own default for the argument, or "" if the general one holds.
func (a *Argument) Inherited(d project.Defaults) string {
	switch {
	case !a.inherited:
	case a.Name == "image":
		return d.Image
	case a.Name == "workspace":
		return d.Workspace
	case a.Name == "renew" && d.Renew, a.Name == "network" && d.Network:
		return "true"
	case a.Name == "timeout_s" && d.TimeoutS > 0:
		return strconv.Itoa(d.TimeoutS)
	case a.Name == "max_bytes":
		return strconv.Itoa(d.MaxBytes)
	}
	return ""
}

func kindOf(t reflect.Type) Kind {
	switch t.Kind() {
	case reflect.Pointer:
		return kindOf(t.Elem())
	case reflect.String, reflect.Struct: // the only struct is a time
		return String
	case reflect.Int, reflect.Int64:
		return Integer
	case reflect.Bool:
		return Boolean
	case reflect.Slice:
		return Array
	case reflect.Map:
		return Object
	default:
		panic("an argument cannot be of type " + t.String())
	}
}

// Takes reports whether the operation has an argument of that name.
func (o *Operation) Takes(name string) bool {
	return slices.ContainsFunc(o.Arguments, func(a Argument) bool { return a.Name == name })
}

// InPath reports whether an argument is a part of the operation's route.
func (o *Operation) InPath(name string) bool { return strings.Contains(o.Path, "{"+name+"}") }

// projectOf returns the project that a request names, if any.
func (o *Operation) projectOf(request reflect.Value) string { return o.argument(request, "project_id") }

// argument returns one of a request's texts, or "" if it has none of that name.
func (o *Operation) argument(request reflect.Value, name string) string {
	for _, a := range o.Arguments {
		if a.Name == name {
			return request.FieldByIndex(a.index).String()
		}
	}
	return ""
}
