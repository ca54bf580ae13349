// Package front holds what the fronts share: authentication, and errors in
// HTTP's terms. A front decodes, authenticates and encodes, and has no rules.
package front

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/core/project"
	"github.com/sublet-sh/sublet/internal/op"
)

// A Handler serves a request whose token was valid.
type Handler func(http.ResponseWriter, *http.Request, project.Caller)

// Authenticated refuses requests that have no valid bearer token.
func Authenticated(services *op.Services, next Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			token = ""
		}
		caller, refusal := services.Authenticate(r.Context(), strings.TrimSpace(token))
		if refusal != nil {
			WriteError(w, refusal)
			return
		}
		next(w, r, caller)
	})
}

// WriteError answers with a refusal.
func WriteError(w http.ResponseWriter, refusal *api.Error) {
	if refusal.Code == api.Unauthenticated {
		w.Header().Set("WWW-Authenticate", `Bearer realm="sublet"`)
	}
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(refusal.RetryAfter))
	}
	WriteJSON(w, refusal.Code.Status(), api.ErrorBody{Error: *refusal})
}

// WriteJSON answers with a value.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	body := append(Marshal(value), '\n')
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller who has left wants no answer
}

// Marshal returns a result as one line of JSON in which <, > and & stay readable.
func Marshal(value any) []byte {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // results are plain data
	}
	return bytes.TrimSuffix(encoded.Bytes(), []byte("\n"))
}

// ErrRequestTooLarge refuses a call whose JSON is past [op.MaxRequestBytes].
var ErrRequestTooLarge = api.Errorf(api.TooLarge, "a call holds at most %d MiB of JSON; upload large files by the files/raw or archive route", op.MaxRequestBytes>>20)
