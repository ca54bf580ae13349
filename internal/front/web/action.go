package web

import (
	"encoding/json"
	"net/http"
	"strings"
	"unicode"
)

// An action does what a form asks, and returns a sentence that says so.
type action func(*request, form) string

// A form holds the text of each field. A box that is not ticked has none.
type form map[string]string

func (f form) has(name string) bool {
	_, found := f[name]
	return found
}

// list returns the entries of a field, which commas or spaces separate. It is never nil, which in a grant means all.
func (f form) list(name string) []string {
	return append([]string{}, strings.FieldsFunc(f[name], func(r rune) bool { return r == ',' || unicode.IsSpace(r) })...)
}

func (d dashboard) perform(act action) func(http.ResponseWriter, *request) {
	return func(w http.ResponseWriter, r *request) {
		fields, release := d.readForm(w, r)
		defer release()
		r.answer(w, map[string]string{"message": act(r, fields)})
	}
}

// readForm leaves any refusal in the request. Call release when the call has ended.
func (d dashboard) readForm(w http.ResponseWriter, r *request) (fields form, release func()) {
	body, release, refusal := d.ReadJSON(w, r.Request, r.call.Project)
	r.refusal = refusal
	if json.Unmarshal(body, &fields) != nil {
		r.refuse("the body is not a JSON object of texts")
	}
	return fields, release
}
