// Package oauthd serves the endpoints that an OAuth client calls, and lets its access tokens in to /mcp.
// The consent page is in package web.
//
// None of them allows other origins. /mcp refuses web pages, so a page could do nothing with a token.
package oauthd

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/oauth"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

const (
	registerPath = "/oauth/register"
	tokenPath    = "/oauth/token"
	revokePath   = "/oauth/revoke"

	// readTimeout is short, since the sender has not said who it is.
	readTimeout = 10 * time.Second
)

// An endpoint answers a request, or returns its refusal.
type endpoint func(w http.ResponseWriter, r *http.Request, issuer string) error

type endpoints struct{ *front.Gate }

// Register adds the routes of discovery, registration, tokens and revocation.
func Register(mux *http.ServeMux, gate *front.Gate, edge front.Edge) {
	e := endpoints{gate}
	for pattern, serve := range map[string]endpoint{
		"GET " + resourceMetadataPath: publishing(describeResource),
		"GET " + rootMetadataPath:     publishing(describeResource),
		"GET " + serverMetadataPath:   publishing(e.describeServer),
		"POST " + registerPath:        register,
		"POST " + tokenPath:           e.token,
		"POST " + revokePath:          e.revoke,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "no-store")
			issuer, refusal := edge.Issuer(r)
			if refusal != nil {
				writeError(w, r, refusal)
			} else if err := serve(w, r, issuer); err != nil {
				writeError(w, r, err)
			}
		})
	}
}

func register(w http.ResponseWriter, r *http.Request, _ string) error {
	body, err := readBody(w, r)
	if err != nil {
		return err
	}
	var metadata oauth.Metadata
	if json.Unmarshal(body, &metadata) != nil {
		return oauth.Errorf(oauth.InvalidClientMetadata, "the body is not a JSON object with a list of redirect_uris")
	}
	registration, err := oauth.Register(metadata)
	if err == nil {
		front.WriteJSON(w, http.StatusCreated, registration)
	}
	return err
}

func (e endpoints) token(w http.ResponseWriter, r *http.Request, issuer string) error {
	form, client, err := readForm(w, r)
	if err != nil {
		return err
	}
	var tokens oauth.Tokens
	grant, err := e.OAuth.Verify(r.Context(), issuer, client, form)
	// Only a refresh can write again and again. A client that has been revoked must not use up the project's rate.
	if grant.IsRefresh() {
		if refusal := e.Pace(grant.Holder); refusal != nil {
			return refusal
		}
	}
	if err == nil {
		tokens, err = e.OAuth.Redeem(r.Context(), grant)
	}
	if _, isRefusal := errors.AsType[*oauth.Error](err); isRefusal {
		_ = e.TurnAway(r.Context(), grant.Holder, err) // which counts and audits it
	} else if err == nil {
		front.WriteJSON(w, http.StatusOK, tokens)
	}
	return err
}

func (e endpoints) revoke(w http.ResponseWriter, r *http.Request, _ string) error {
	form, client, err := readForm(w, r)
	if err != nil {
		return err
	}
	if err := e.OAuth.Revoke(r.Context(), client, form.Get("token")); err != nil {
		return err
	}
	front.WriteJSON(w, http.StatusOK, struct{}{})
	return nil
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(readTimeout)) // if the connection is closed, the read says so
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, oauth.MaxRequestBytes))
	if err != nil {
		return nil, oauth.Errorf(oauth.InvalidRequest,
			"the body must be at most %d KiB, and arrive within %v", oauth.MaxRequestBytes>>10, readTimeout)
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, nil
}

// readForm takes nothing from the URL, which proxies log.
func readForm(w http.ResponseWriter, r *http.Request) (form url.Values, client oauth.Credentials, err error) {
	body, err := readBody(w, r)
	if err != nil {
		return nil, client, err
	}
	if form, err = oauth.ParseParameters(string(body)); err != nil {
		return nil, client, err
	}
	id, secret, inHeader := r.BasicAuth()
	if !inHeader {
		return form, oauth.Credentials{ID: form.Get("client_id"), Secret: form.Get("client_secret")}, nil
	}
	// What cannot be unescaped is empty, and so is refused.
	client.ID, _ = url.QueryUnescape(id)
	client.Secret, _ = url.QueryUnescape(secret)
	if named := form.Get("client_id"); named != "" && named != client.ID {
		err = oauth.Errorf(oauth.InvalidRequest, "client_id and the Authorization header name different clients")
	}
	return form, client, err
}

// writeError answers in OAuth's form. A passing fault is never invalid_grant, at which clients drop tokens.
func writeError(w http.ResponseWriter, r *http.Request, err error) {
	refusal := op.Public(r.Context(), r.Pattern, err)
	code, status := oauth.TemporarilyUnavailable, refusal.Code.Status()
	switch known, isOAuth := errors.AsType[*oauth.Error](err); {
	case isOAuth && known.Code == oauth.InvalidClient:
		code = known.Code
		w.Header().Set("WWW-Authenticate", `Basic realm="sublet"`)
	case isOAuth:
		code, status = known.Code, http.StatusBadRequest
	case refusal.Code == api.NotFound:
		code = oauth.InvalidRequest
	case refusal.Code == api.Internal:
		code = oauth.ServerError
	}
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(refusal.RetryAfter))
	}
	front.WriteJSON(w, status, struct {
		Error       oauth.ErrorCode `json:"error"`
		Description string          `json:"error_description"`
	}{code, strings.ReplaceAll(refusal.Message, `"`, "'")}) // OAuth allows no double quote here
}
