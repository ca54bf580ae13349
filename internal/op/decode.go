package op

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
)

const (
	// ignoredArgument is added to every call by Gemini CLI.
	ignoredArgument = "wait_for_previous"
	maxArguments    = 100
	maxNameBytes    = 64
)

// ParseArguments splits a JSON object into its fields. No JSON at all has none.
func ParseArguments(object []byte) (map[string]json.RawMessage, *api.Error) {
	var arguments map[string]json.RawMessage
	object = bytes.TrimSpace(bytes.TrimPrefix(object, []byte("\uFEFF")))
	// The decoder would replace such bytes without a word.
	if !utf8.Valid(object) {
		return nil, api.Errorf(api.InvalidArgument, "the arguments are not valid UTF-8; send binary data with encoding base64")
	}
	if len(object) > 0 && json.Unmarshal(object, &arguments) != nil {
		return nil, api.Errorf(api.InvalidArgument, `the arguments are not a JSON object; send {"name": value, ...}`)
	}
	if arguments == nil {
		arguments = map[string]json.RawMessage{}
	}
	return arguments, nil
}

// problems collects all that is wrong with a call, so that one answer is enough to mend it.
type problems []*api.Error

func (p *problems) add(code api.Code, format string, args ...any) {
	*p = append(*p, api.Errorf(code, format, args...))
}

func (p problems) err() error {
	if len(p) == 0 {
		return nil
	}
	messages := make([]string, len(p))
	for i, problem := range p {
		messages[i] = problem.Message
	}
	return &api.Error{Code: p[0].Code, Message: strings.Join(messages, ". ")}
}

// decode fills request, a struct, from the given arguments and the defaults.
func (o *Operation) decode(given map[string]json.RawMessage, request reflect.Value, caller project.Caller) error {
	if len(given) > maxArguments {
		return api.Errorf(api.TooLarge, "a call has at most %d arguments", maxArguments)
	}
	found := o.checkNames(given)
	for _, a := range o.Arguments {
		field := request.FieldByIndex(a.index)
		present, problem := a.set(field, given[a.Name])
		switch {
		case problem != nil:
			found = append(found, problem)
		case a.Name == "project_id" && present && !caller.Admin() && field.String() != caller.Project:
			found.add(api.NotFound, "project_id is not a project of this token; pass %q", caller.Project)
		case present:
		case a.Name == "project_id" && !caller.Admin() && a.Required:
			field.SetString(caller.Project)
		case a.Required:
			found.add(api.InvalidArgument, "%s is required", a.Name)
		default:
			if text := cmp.Or(a.Inherited(caller.Defaults), a.Default); text != "" {
				_, _ = a.set(field, Quote(text)) // a test checks the tags, and a project's were checked as they were set
			}
		}
	}
	return found.err()
}

func (o *Operation) checkNames(given map[string]json.RawMessage) (found problems) {
	guessed := false
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch {
		case name == ignoredArgument || o.Takes(name):
		case name == "project_id" && o.Audience == Projects:
			found.add(api.InvalidArgument, `unknown argument "project_id": leave it out, since this acts in the token's project`)
		case name == "limit" && o.Takes("start_line"):
			found.add(api.InvalidArgument,
				`unknown argument "limit": for lines pass start_line and end_line; offset and max_bytes count bytes`)
		case len(o.Arguments) == 0:
			found.add(api.InvalidArgument, "unknown argument %.64q: this takes none", name)
		default:
			found.add(api.InvalidArgument, "unknown argument %.64q; the nearest valid one is %q", name, o.nearest(name))
			guessed = true
		}
	}
	if guessed {
		found.add(api.InvalidArgument, "The arguments are %s", strings.Join(ObjectSchema(o.Arguments).PropertyOrder, ", "))
	}
	return found
}

// synonyms are near in meaning, though not in spelling.
var synonyms = map[string]string{"workdir": "cwd", "dir": "cwd", "working_directory": "cwd", "limit": "max_bytes", "input": "stdin", "labels": "metadata"}

func (o *Operation) nearest(name string) string {
	name = strings.ToLower(name[:min(len(name), maxNameBytes)])
	if synonym := synonyms[name]; o.Takes(synonym) {
		return synonym
	}
	// Relative to the length, or a short name would be nearest to everything.
	distance := func(a Argument) int {
		return 1000 * levenshtein.ComputeDistance(name, a.Name) / max(len(name), len(a.Name))
	}
	return slices.MinFunc(o.Arguments, func(a, b Argument) int { return distance(a) - distance(b) }).Name
}

// Quote returns text as a JSON string, the form in which a front passes on an argument from a URL.
func Quote(text string) json.RawMessage {
	quoted, _ := json.Marshal(text)
	return quoted
}
