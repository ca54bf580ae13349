package oauthd

import (
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/sublet-sh/sublet/internal/control/oauth"
	"github.com/sublet-sh/sublet/internal/front"
)

const (
	// rootMetadataPath is where a client looks that has no 401 to go by.
	rootMetadataPath     = "/.well-known/oauth-protected-resource"
	resourceMetadataPath = rootMetadataPath + oauth.ResourcePath
	serverMetadataPath   = "/.well-known/oauth-authorization-server"

	maxOptionsBytes = 1024
)

// optionsOf returns a request's query, with its "?". A client checks that the metadata names the very URL that it
// called, so the options of /mcp go into the metadata's URL, and from there into the resource's name.
func optionsOf(r *http.Request) string {
	query := r.URL.RawQuery
	isOdd := func(c rune) bool { return c == '"' || c == '\\' || c == '#' || c > '~' }
	if query == "" || len(query) > maxOptionsBytes || strings.ContainsFunc(query, isOdd) {
		return ""
	}
	return "?" + query
}

// publishing returns the endpoint of a metadata document.
func publishing[Metadata any](describe func(r *http.Request, issuer string) Metadata) endpoint {
	return func(w http.ResponseWriter, r *http.Request, issuer string) error {
		front.WriteJSON(w, http.StatusOK, describe(r, issuer))
		return nil
	}
}

func describeResource(r *http.Request, issuer string) oauthex.ProtectedResourceMetadata {
	return oauthex.ProtectedResourceMetadata{
		Resource:               issuer + oauth.ResourcePath + optionsOf(r),
		ResourceName:           "Sublet",
		AuthorizationServers:   []string{issuer},
		ScopesSupported:        []string{oauth.Scope},
		BearerMethodsSupported: []string{"header"},
	}
}

type serverMetadata struct {
	oauthex.AuthServerMeta
	// JWKSURI hides the SDK's field, which would be sent empty, and so as an invalid URL.
	JWKSURI string `json:"jwks_uri,omitempty"`
}

func (e endpoints) describeServer(_ *http.Request, issuer string) serverMetadata {
	return serverMetadata{AuthServerMeta: oauthex.AuthServerMeta{
		Issuer:                issuer,
		AuthorizationEndpoint: issuer + front.ConsentPath,
		TokenEndpoint:         issuer + tokenPath,
		RegistrationEndpoint:  issuer + registerPath,
		RevocationEndpoint:    issuer + revokePath,

		ScopesSupported:               []string{oauth.Scope},
		ResponseTypesSupported:        []string{"code"},
		ResponseModesSupported:        []string{"query"},
		GrantTypesSupported:           oauth.GrantTypes,
		CodeChallengeMethodsSupported: []string{"S256"},

		TokenEndpointAuthMethodsSupported:          oauth.AuthMethods,
		RevocationEndpointAuthMethodsSupported:     oauth.AuthMethods,
		ClientIDMetadataDocumentSupported:          e.OAuth.Documents,
		AuthorizationResponseIssParameterSupported: true,
	}}
}
