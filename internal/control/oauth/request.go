package oauth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/internal/control/project"
)

// A Request is a client's request for a connection, as the consent page shows it.
type Request struct {
	// Name is the client's own claim. Nothing vouches for it.
	Name string
	// Document is the URL of the client's metadata document, if that is its id.
	Document string
	// Redirect is nil until it is known to be one of the client's.
	Redirect *url.URL

	issuer     string
	parameters url.Values
}

// Precheck finds the faults of a stranger's request that can be found with nothing fetched.
// With an error, the request's Redirect says whether the client can be told.
func Precheck(issuer, query string) (Request, error) {
	parameters, err := ParseParameters(query)
	if err != nil {
		return Request{}, err
	}
	r := Request{issuer: issuer, parameters: parameters}
	id := parameters.Get("client_id")
	if isDocumentURL(id) {
		r.Document = id
		return r, r.checkTerms()
	}
	c, err := registeredClient(id)
	if err != nil {
		return r, err
	}
	return r.from(c)
}

// Review is [Precheck] in full, for a caller who has signed in.
func (s *Service) Review(ctx context.Context, caller project.Caller, issuer, query string) (Request, error) {
	if caller.TokenID == "" {
		return Request{}, project.ErrUnknown
	}
	r, err := Precheck(issuer, query)
	if err != nil || r.Document == "" {
		return r, err
	}
	c, err := s.fetchClient(ctx, r.Document)
	if err != nil {
		return r, err
	}
	return r.from(c)
}

// from completes a request with its client, and checks it.
func (r Request) from(c client) (Request, error) {
	given := r.parameters.Get("redirect_uri")
	if !slices.ContainsFunc(c.RedirectURIs, func(registered string) bool { return redirectMatches(registered, given) }) {
		return r, Errorf(InvalidRequest,
			"redirect_uri must be exactly one of the client's redirect_uris, with https or on localhost")
	}
	r.Redirect, _ = parseRedirect(given)
	r.Name = cmp.Or(printable(c.Name), "An unnamed client")
	return r, r.checkTerms()
}

func (r Request) checkTerms() error {
	challenge, err := base64.RawURLEncoding.DecodeString(r.parameters.Get("code_challenge"))
	switch {
	case r.parameters.Get("response_type") != "code":
		return Errorf(UnsupportedResponseType, "response_type must be code")
	case cmp.Or(r.parameters.Get("response_mode"), "query") != "query":
		return Errorf(InvalidRequest, "response_mode must be query")
	case r.parameters.Get("code_challenge_method") != "S256" || err != nil || len(challenge) != sha256.Size:
		return Errorf(InvalidRequest, "PKCE is required: send a code_challenge, with the code_challenge_method S256")
	}
	return checkResources(r.issuer, r.parameters)
}

// IsLocal reports whether the answer goes to a program on the browser's machine, which could be any.
func (r Request) IsLocal() bool { return IsLoopback(r.Redirect.Hostname()) }

// RefusalURL returns where to send the browser to tell the client of an error.
func (r Request) RefusalURL(refusal *Error) string {
	return r.answer(url.Values{"error": {string(refusal.Code)}, "error_description": {refusal.Error()}})
}

// answer adds to the redirect URI, and keeps its own query as it is.
func (r Request) answer(fields url.Values) string {
	fields.Set("iss", r.issuer)
	if state := r.parameters.Get("state"); state != "" {
		fields.Set("state", state)
	}
	to := *r.Redirect
	to.RawQuery = strings.TrimPrefix(to.RawQuery+"&"+fields.Encode(), "&")
	return to.String()
}
