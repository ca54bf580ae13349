package op

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

// secret stands for any value that an error must not repeat.
const secret = "hunter2"

// run decodes a call as [Operation.Run] does, and returns the request.
func run(t *testing.T, o *Operation, object string) (any, *api.Error) {
	t.Helper()
	arguments, refusal := ParseArguments([]byte(object))
	if refusal != nil {
		return nil, refusal
	}
	caller := project.Caller{Project: "mine", Defaults: project.Defaults{MaxBytes: 77}}
	caller.Grants.All = []store.Grant{{Name: api.GrantEgress}}
	request := reflect.New(o.request).Elem()
	refusal = Public(t.Context(), o.Name, o.decode(arguments, request, caller))
	return request.Interface(), refusal
}

func wantRefusal(t *testing.T, o *Operation, object string, code api.Code, phrases ...string) {
	t.Helper()
	_, refusal := run(t, o, object)
	if refusal == nil || refusal.Code != code || strings.Contains(refusal.Message, secret) {
		t.Errorf("%.200s: got %v, want %s and no value repeated", object, refusal, code)
		return
	}
	for _, phrase := range phrases {
		if !strings.Contains(refusal.Message, phrase) {
			t.Errorf("%.200s: %q lacks %q", object, refusal.Message, phrase)
		}
	}
}

// sample has an argument of every sort.
type sample struct {
	ProjectID string            `json:"project_id" max:"8"`
	Name      string            `json:"name" default:"anon" max:"8"`
	Mode      string            `json:"mode" enum:"fast,slow"`
	Body      string            `json:"body" arg:"content" max:"8"`
	TimeoutS  int               `json:"timeout_s" default:"50" min:"0" max:"1000"`
	Offset    int64             `json:"offset"`
	Close     bool              `json:"close" default:"true"`
	Renew     *bool             `json:"renew"`
	Argv      []string          `json:"argv" max:"2" entry:"12"`
	Env       map[string]string `json:"env" max:"3" entry:"12"`
	api.Bounded
}

func echo[Request any]() *Operation {
	return declare(Operation{}, func(_ context.Context, _ *Call, r Request) (Request, error) { return r, nil })
}

func TestArgumentsAsClientsSendThem(t *testing.T) {
	for _, c := range []struct {
		sent  []string
		apply func(*sample) // how the request differs from the defaults
	}{
		{[]string{
			``, `{}`, `null`, "\uFEFF {}\r\n", `{"wait_for_previous": true}`,
			`{"name": null, "timeout_s": null, "close": null, "renew": null, "argv": null, "env": null, "max_bytes": null}`,
			`{"name": "", "mode": "", "timeout_s": "", "close": "", "renew": " ", "argv": "", "env": "", "max_bytes": ""}`,
			`{"timeout_s": "null", "argv": [], "env": {}}`, `{"argv": "[]", "env": "{}"}`, `{"env": []}`, `{"env": {"A": null}}`,
		}, func(*sample) {}},
		{[]string{`{"timeout_s": 1000}`, `{"timeout_s": "1000"}`, `{"timeout_s": " 1000 "}`, `{"timeout_s": 1000.0}`, `{"timeout_s": 1e3}`},
			func(s *sample) { s.TimeoutS = 1000 }},
		{[]string{`{"timeout_s": 0}`, `{"timeout_s": "0"}`}, func(s *sample) { s.TimeoutS = 0 }},
		{[]string{`{"offset": 9007199254740991}`}, func(s *sample) { s.Offset = 1<<53 - 1 }},
		{[]string{`{"max_bytes": 5}`}, func(s *sample) { s.MaxBytes = 5 }},
		{[]string{`{"close": false}`, `{"close": "false"}`, `{"close": "False"}`}, func(s *sample) { s.Close = false }},
		{[]string{`{"renew": false}`, `{"renew": "false"}`}, func(s *sample) { s.Renew = new(false) }},
		{[]string{`{"argv": ["a", ""]}`, `{"argv": "[\"a\", \"\"]"}`}, func(s *sample) { s.Argv = []string{"a", ""} }},
		{[]string{`{"env": {"A": "", "N": 1.50, "B": true}}`, `{"env": "{\"A\": \"\", \"N\": 1.50, \"B\": true}"}`},
			func(s *sample) { s.Env = map[string]string{"A": "", "N": "1.50", "B": "true"} }},
		{[]string{`{"name": "null"}`}, func(s *sample) { s.Name = "null" }},
		{[]string{`{"name": " [1234] "}`}, func(s *sample) { s.Name = " [1234] " }},
		{[]string{`{"body": "a\u0000b"}`}, func(s *sample) { s.Body = "a\x00b" }},
		{[]string{`{"project_id": "mine", "mode": "slow"}`}, func(s *sample) { s.ProjectID, s.Mode = "mine", "slow" }},
	} {
		want := sample{Name: "anon", TimeoutS: 50, Close: true, Bounded: api.Bounded{MaxBytes: 77}}
		c.apply(&want)
		for _, object := range c.sent {
			if got, refusal := run(t, echo[sample](), object); refusal != nil {
				t.Errorf("%s: %v", object, refusal)
			} else if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s (-want +got):\n%s", object, diff)
			}
		}
	}
}

func TestBadArgumentsAreRefused(t *testing.T) {
	for _, c := range []struct {
		code   api.Code
		phrase string
		sent   []string
	}{
		{api.InvalidArgument, "not a JSON object", []string{`[]`, `"hunter2"`, `{"name": hunter2}`, `{} {}`}},
		{api.InvalidArgument, "not valid UTF-8", []string{"{\"name\": \"hunter2\xff\"}"}},
		{api.InvalidArgument, "name must be a string", []string{`{"name": 1}`, `{"name": true}`, `{"name": {"a": "hunter2"}}`}},
		{api.InvalidArgument, "mode must be one of: fast, slow", []string{`{"mode": "hunter2"}`, `{"mode": "FAST"}`}},
		{api.InvalidArgument, "timeout_s must be an integer", []string{
			`{"timeout_s": 1.5}`, `{"timeout_s": true}`, `{"timeout_s": "5s"}`, `{"timeout_s": "0x1p4"}`, `{"timeout_s": "Inf"}`, `{"timeout_s": 1e999}`,
		}},
		{api.InvalidArgument, "timeout_s must be from 0 to 1000", []string{`{"timeout_s": -1}`, `{"timeout_s": 1001}`, `{"timeout_s": 1e30}`}},
		{api.InvalidArgument, "offset must be at least 0", []string{`{"offset": -1}`}},
		{api.InvalidArgument, "offset must be from 0", []string{`{"offset": 9223372036854775808}`}},
		{api.InvalidArgument, "close must be a boolean", []string{`{"close": 1}`, `{"close": "yes"}`}},
		{api.InvalidArgument, "argv must be an array of strings", []string{`{"argv": [1]}`, `{"argv": [null]}`, `{"argv": [["hunter2"]]}`, `{"argv": {}}`}},
		{api.InvalidArgument, "env must be an object", []string{`{"env": ["A=hunter2"]}`, `{"env": {"A": ["hunter2"]}}`, `{"env": {"A": {}}}`, `{"env": 1}`}},
		{api.InvalidArgument, "free of NUL", []string{`{"name": "hunter2\u0000"}`, `{"argv": ["\u0000"]}`, `{"env": {"A": "\u0000"}}`, `{"env": {"\u0000": ""}}`}},
		{api.TooLarge, "limit of 8 bytes", []string{`{"name": "hunter2.."}`, `{"name": "ééééé"}`}},
		{api.TooLarge, "limit of 12 bytes", []string{`{"argv": ["hunter2......"]}`, `{"env": {"SECRET": "hunter2"}}`}},
		{api.TooLarge, "entries", []string{`{"argv": ["", "", ""]}`, `{"env": {"A": 1, "B": 2, "C": 3, "D": 4}}`}},
		{api.NotFound, `pass "mine"`, []string{`{"project_id": "hunter2"}`}},
	} {
		for _, object := range c.sent {
			wantRefusal(t, echo[sample](), object, c.code, c.phrase)
		}
	}
}

func TestRequiredArguments(t *testing.T) {
	write := echo[api.WriteFileRequest]()
	wantRefusal(t, write, `{"path": "", "content": null}`, api.InvalidArgument,
		"sandbox_id is required", "path is required", "content is required")
	if _, refusal := run(t, write, `{"sandbox_id": "s", "path": "p", "content": ""}`); refusal != nil {
		t.Errorf("an empty string where that is a value: %v", refusal)
	}
}

func TestUnknownArgumentsGetTheNearestName(t *testing.T) {
	for sent, nearest := range map[string]string{"timeout": "timeout_s", "timeoutSeconds": "timeout_s", "ENV": "env", "args": "argv", "maxBytes": "max_bytes"} {
		wantRefusal(t, echo[sample](), `{"`+sent+`": "hunter2"}`, api.InvalidArgument, fmt.Sprintf("%q; the nearest valid one is %q", sent, nearest))
	}
}

func TestOneAnswerNamesEveryProblem(t *testing.T) {
	wantRefusal(t, echo[sample](), `{"": 1, "nome": null, "close": 2, "timeout_s": -1}`, api.InvalidArgument, `""`, `"nome"`, "close must", "timeout_s must")
}

func TestRefusalsStaySmall(t *testing.T) {
	many := map[string]int{}
	for i := range maxArguments + 1 {
		many[fmt.Sprint("a", i)] = i
	}
	for _, arguments := range []map[string]int{many, {strings.Repeat("é", 1<<16): 1}} {
		object, _ := json.Marshal(arguments)
		if _, refusal := run(t, echo[sample](), string(object)); refusal == nil || len(refusal.Message) > 400 {
			t.Errorf("%.40s: got %.300v, want a short refusal", object, refusal)
		}
	}
}

func TestEveryOperationRefusesUnknownArguments(t *testing.T) {
	eachOperation(t, func(t *testing.T, o *Operation) {
		wantRefusal(t, o, `{"colour": "hunter2", "flavour": "hunter2"}`, api.InvalidArgument, `unknown argument "colour"`, `unknown argument "flavour"`)
	})
}

func TestNoErrorRepeatsAValue(t *testing.T) {
	eachArgument(t, func(t *testing.T, o *Operation, a Argument) {
		wrong := []string{`[["hunter2"]]`, `{"hunter2": ["hunter2"]}`}
		if a.Kind != String || a.Enum != nil {
			wrong = append(wrong, `"hunter2"`)
		}
		for _, value := range wrong {
			wantRefusal(t, o, fmt.Sprintf(`{%q: %s}`, a.Name, value), api.InvalidArgument, a.Name+" must be")
		}
	})
}

func TestUnexpectedFailuresAreLoggedAndNotShown(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	for name, fail := range map[string]func() error{
		"error": func() error { return errors.New(secret) },
		"panic": func() error { panic(secret) },
	} {
		var logged strings.Builder
		slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
		o := declareStream(Operation{}, func(context.Context, *Call, struct{}) error { return fail() })
		_, err := o.perform(t.Context(), &Call{Services: &Services{}, Caller: project.Caller{Valid: t.Context()}}, reflect.ValueOf(struct{}{}))
		if refusal := Public(t.Context(), o.Name, err); refusal.Code != api.Internal || strings.Contains(refusal.Message, secret) {
			t.Errorf("the %s shows as %v", name, refusal)
		}
		if !strings.Contains(logged.String(), secret) {
			t.Errorf("the log lacks the cause of the %s: %q", name, logged.String())
		}
	}
}
