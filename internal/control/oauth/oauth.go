// Package oauth is the authorization server for /mcp: OAuth 2.1, as MCP's specification profiles it.
//
// A client sends a person to the consent page with a [Request]. Approving that yields a code, which the client trades
// for a connection. A connection is one of the project's tokens, so it is listed, audited, forwarded and revoked like
// any other. But it has no secret of its own: the client acts as it by access tokens, which only /mcp accepts.
//
// Nothing is stored or fetched for a stranger. A client's id holds its registration, a code is signed, and a client's
// metadata document is read only for a caller who has signed in.
package oauth

import (
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	// ResourcePath is where access tokens work.
	ResourcePath = "/mcp"
	// Scope is the only one, and is given whatever a client asks for. The project's grants say what it allows.
	Scope = "mcp"
	// MaxRequestBytes bounds the parameters of any one request.
	MaxRequestBytes = 16 << 10
)

// A Service issues and checks connections. It is safe for concurrent use.
type Service struct {
	Store    *store.Store
	Projects *project.Directory
	// Cluster is nil on a single machine.
	Cluster *cluster.Member
	// Sign returns the MAC of a message, under a key for that purpose alone.
	Sign func(purpose, message string) []byte
	// Documents lets a client use the URL of its metadata document as its id.
	Documents bool

	fetches atomic.Int32
}

// An ErrorCode is one that OAuth defines.
type ErrorCode string

// The codes in use.
const (
	InvalidRequest          ErrorCode = "invalid_request"
	InvalidClient           ErrorCode = "invalid_client"
	InvalidGrant            ErrorCode = "invalid_grant"
	InvalidTarget           ErrorCode = "invalid_target"
	InvalidRedirectURI      ErrorCode = "invalid_redirect_uri"
	InvalidClientMetadata   ErrorCode = "invalid_client_metadata"
	UnsupportedGrantType    ErrorCode = "unsupported_grant_type"
	UnsupportedResponseType ErrorCode = "unsupported_response_type"
	AccessDenied            ErrorCode = "access_denied"
	TemporarilyUnavailable  ErrorCode = "temporarily_unavailable"
	ServerError             ErrorCode = "server_error"
)

// An Error is a refusal with its code in OAuth. Its message repeats nothing that a client has sent.
type Error struct {
	Code    ErrorCode
	refusal *api.Error
}

// Errorf returns an [Error].
func Errorf(code ErrorCode, format string, args ...any) *Error {
	kind := api.InvalidArgument
	if code == InvalidClient || code == InvalidGrant {
		kind = api.Unauthenticated
	}
	return &Error{code, api.Errorf(kind, format, args...)}
}

func (e *Error) Error() string { return e.refusal.Message }
func (e *Error) Unwrap() error { return e.refusal }

// ParseParameters reads a query or a form, in which only resource may be repeated.
func ParseParameters(encoded string) (url.Values, error) {
	if len(encoded) > MaxRequestBytes {
		return nil, Errorf(InvalidRequest, "the parameters are longer than %d KiB", MaxRequestBytes>>10)
	}
	parameters, err := url.ParseQuery(encoded)
	if err != nil {
		return nil, Errorf(InvalidRequest, "the parameters are not URL-encoded")
	}
	for name, values := range parameters {
		if len(values) > 1 && name != "resource" {
			return nil, Errorf(InvalidRequest, "a parameter is given twice")
		}
	}
	return parameters, nil
}

// checkResources refuses a request for a token that is to work elsewhere.
// The endpoint's options, such as ?tools=, do not make it another resource.
func checkResources(issuer string, parameters url.Values) error {
	for _, resource := range parameters["resource"] {
		u, err := url.Parse(resource)
		isOurs := err == nil && u.User == nil && !strings.Contains(resource, "#") &&
			Origin(u.Scheme, u.Host) == issuer && strings.TrimSuffix(u.Path, "/") == ResourcePath
		if resource != "" && !isOurs {
			return Errorf(InvalidTarget, "this server issues tokens only for the resource %s", issuer+ResourcePath)
		}
	}
	return nil
}

// Origin returns a scheme and a host in the form in which they are compared: in lower case, with no default port.
func Origin(scheme, host string) string {
	defaultPort := ":80"
	if scheme == "https" {
		defaultPort = ":443"
	}
	return scheme + "://" + strings.TrimSuffix(strings.ToLower(host), defaultPort)
}
