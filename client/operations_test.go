package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/op"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// answeredBy returns a client with the default retries, whose requests reach no network.
func answeredBy(t *testing.T, answer roundTripper) *client.Client {
	t.Helper()
	c := must(client.New("http://127.0.0.1:1", "token"))(t)
	c.HTTPClient = &http.Client{Transport: answer}
	return c
}

// A use is what a method has sent while every reply was lost.
type use struct {
	method    reflect.Method
	operation *op.Operation
	// keys has each attempt's idempotency key.
	keys []string
}

func useEveryMethod(t *testing.T) (uses []use) {
	routes, operations := http.NewServeMux(), map[string]*op.Operation{}
	for _, o := range op.All() {
		operations[o.Method+" "+o.Path] = o
		routes.Handle(o.Method+" "+o.Path, http.NotFoundHandler())
	}
	for method := range reflect.TypeFor[*client.Client]().Methods() {
		if slices.Contains([]string{"Send", "String", "GoString", "LogValue"}, method.Name) {
			continue
		}
		u := use{method: method}
		c := answeredBy(t, func(r *http.Request) (*http.Response, error) {
			var sent struct {
				Key string `json:"idempotency_key"`
			}
			if r.Body != nil {
				_ = json.NewDecoder(r.Body).Decode(&sent) // an upload has none
			}
			_, route := routes.Handler(r)
			u.operation, u.keys = operations[route], append(u.keys, sent.Key)
			return nil, io.ErrUnexpectedEOF
		})
		arguments := []reflect.Value{reflect.ValueOf(c), reflect.ValueOf(context.Background())}
		for _, parameter := range slices.Collect(method.Type.Ins())[2:] {
			arguments = append(arguments, someValueOf(parameter))
		}
		results := method.Func.Call(arguments)
		if err, _ := reflect.TypeAssert[error](results[len(results)-1]); u.operation == nil || !errors.Is(err, client.ErrUnreachable) {
			t.Fatalf("%s calls no operation, or hides that it failed: %v", method.Name, err)
		}
		uses = append(uses, u)
	}
	return uses
}

// someValueOf fills in what a request requires.
func someValueOf(parameter reflect.Type) reflect.Value {
	if parameter == reflect.TypeFor[io.Reader]() {
		return reflect.ValueOf(strings.NewReader("content"))
	}
	value := reflect.New(parameter).Elem()
	for _, field := range jsonFields(parameter) {
		if strings.Contains(field.Tag.Get("arg"), "required") && field.Type.Kind() == reflect.String {
			value.FieldByIndex(field.Index).SetString("x")
		}
	}
	return value
}

func jsonFields(of reflect.Type) []reflect.StructField {
	if of.Kind() != reflect.Struct {
		return nil
	}
	return slices.DeleteFunc(reflect.VisibleFields(of), func(f reflect.StructField) bool { return f.Tag.Get("json") == "" })
}

func TestEveryOperationHasAMethodOfItsTypes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		uses := useEveryMethod(t)
		for _, o := range op.All() {
			var want []string
			for _, a := range o.Arguments {
				if o.Name != "executor_sandbox" || a.Name != "result_offset" { // which has no effect
					want = append(want, a.Name)
				}
			}
			i := slices.IndexFunc(uses, func(u use) bool { return u.operation == o && slices.Equal(argumentsOf(u.method), want) })
			if i < 0 {
				t.Errorf("no method calls %s (%s %s) with all its arguments", o.Name, o.Method, o.Path)
			} else if result := o.ResultSchema(); result != nil {
				if diff := cmp.Diff(result, op.SchemaOf(uses[i].method.Type.Out(0))); diff != "" {
					t.Errorf("%s does not return the result of %s:\n%s", uses[i].method.Name, o.Name, diff)
				}
			}
		}
	})
}

func argumentsOf(method reflect.Method) (names []string) {
	if method.Type.NumIn() > 2 {
		for _, field := range jsonFields(method.Type.In(2)) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names = append(names, name)
		}
	}
	return names
}

func TestOnlyWhatIsSafeIsRepeated(t *testing.T) {
	// Their effects are mild, but a repeat would make or end more, or be refused.
	once := []string{"rent_fork_sandbox", "create_token", "create_project", "terminate_sandboxes", "kill_all_processes", "stop_server"}
	synctest.Test(t, func(t *testing.T) {
		var keys []string
		for _, u := range useEveryMethod(t) {
			o, repeated := u.operation, len(u.keys) > 1
			switch {
			case o.Takes("idempotency_key"):
				if !repeated || u.keys[0] == "" || slices.Contains(keys, u.keys[0]) || len(slices.Compact(u.keys)) > 1 {
					t.Errorf("%s must repeat with one key of its own, and sent %q", u.method.Name, u.keys)
				}
				keys = append(keys, u.keys[0])
			case o.Effect == op.Reads:
				equal(t, u.method.Name+" is repeated", repeated, true)
			case o.Effect >= op.Alters || slices.Contains(once, o.Name) || strings.HasPrefix(o.Name, "delete_"):
				equal(t, u.method.Name+" is repeated", repeated, false)
			}
		}
	})
}

func TestSignaturesHaveNoInternalTypes(t *testing.T) {
	for method := range reflect.TypeFor[*client.Client]().Methods() {
		for _, part := range slices.AppendSeq(slices.Collect(method.Type.Ins()), method.Type.Outs()) {
			if part.Kind() == reflect.Pointer {
				part = part.Elem()
			}
			if name := part.PkgPath() + part.Name(); strings.Contains(name, "/internal/") || strings.Contains(name, "/websocket") {
				t.Errorf("%s has %v", method.Name, part)
			}
		}
	}
}
