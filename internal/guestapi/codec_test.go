package guestapi

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/outlog"
)

func TestRepliesAreEncodedAsByPackageJSON(t *testing.T) {
	full := Reply{
		Error: &api.Error{Message: "<a>"}, Version: 1, Ending: &outlog.Ending{}, File: api.FileInfo{Name: "a"},
		Count: 2, PID: 3, Change: &api.Change{}, Undoing: true, Memory: &MemoryUse{}, Part: &Part{},
		Activity: &Activity{}, Names: []string{"b"}, Secrets: []string{"c"}, Files: []*os.File{os.Stdin},
	}
	for field, value := range reflect.ValueOf(full).Fields() {
		if value.IsZero() {
			t.Errorf("the test sets no %s", field.Name)
		}
	}
	for _, reply := range []Reply{{}, {PID: 1}, {Names: []string{}}, full} {
		want, _ := json.Marshal(reply)
		if got, err := marshal(reply); err != nil || string(got) != string(want) {
			t.Errorf("got %s and %v, want %s", got, err, want)
		}
	}
}

func TestRequestsAreDecodedAsByPackageJSON(t *testing.T) {
	for _, payload := range []string{
		`{}`, `{"shutdown":true}`, `{"start":{"id":"a","script":"\"}"}}`, `{"start":null}`, `{"new":1}`, `{"-":[null]}`,
		`{"watch":"a","dial":80}`, `{"lease":{},"attach":{}}`, `{"Hold":true}`,
		`{"dial":"a"}`, `{"dial":}`, `{"dial":1}}`,
	} {
		var got, want Request
		gotErr, wantErr := unmarshal([]byte(payload), &got), json.Unmarshal([]byte(payload), &want)
		if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(gotErr, wantErr) {
			t.Errorf("%s: got %+v and %v, want %+v and %v", payload, got, gotErr, want, wantErr)
		}
	}
}
