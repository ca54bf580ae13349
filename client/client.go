package client

import (
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/internal/text"
)

// A Client calls one server with one token. It is safe for concurrent use once
// its fields are set. For another token or other retries, change a copy.
type Client struct {
	// Locate returns the server's URL. It is asked before each attempt, so it can
	// follow a server that moves. If its error is [ErrUnreachable], it is asked again.
	Locate func() (string, error)
	// Token is a project's token, or the admin's.
	Token string
	// HTTPClient sends the requests, and is [http.DefaultClient] if nil. Its Timeout
	// would cut streams short, so bound calls by their contexts. No redirect is followed.
	HTTPClient *http.Client
	// Retry bounds the retries of each call. Its zero value turns them off.
	Retry Retry
}

// String leaves the token out. Its receiver is a value, so that a copy prints alike.
func (Client) String() string { return "client.Client{Token: (hidden)}" }

// GoString is [Client.String], for %#v.
func (c Client) GoString() string { return c.String() }

// LogValue is [Client.String], for [slog].
func (c Client) LogValue() slog.Value { return slog.StringValue(c.String()) }

// ErrUnreachable marks a failure of the connection, or a refusal that is in doubt.
// After it, a call may or may not have taken effect.
var ErrUnreachable = errors.New("cannot reach the server")

// New returns a client for the server at a URL such as http://127.0.0.1:7700, with
// 30 seconds for each kind of [Retry]. It makes no request.
func New(serverURL, token string) (*Client, error) {
	return newClient("the server's URL", serverURL, "the token", token)
}

// FromEnv is [New] with the variables SUBLET_URL and SUBLET_TOKEN.
func FromEnv() (*Client, error) {
	return newClient("SUBLET_URL", os.Getenv("SUBLET_URL"), "SUBLET_TOKEN", os.Getenv("SUBLET_TOKEN"))
}

// newClient's errors repeat neither value, since the two may have been swapped.
func newClient(urlName, serverURL, tokenName, token string) (*Client, error) {
	serverURL, token = strings.TrimSpace(serverURL), strings.TrimSpace(strings.TrimPrefix(token, text.BOM))
	switch parsed, err := url.Parse(serverURL); {
	case err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.User != nil || strings.ContainsAny(serverURL, "?#"):
		return nil, errors.New(urlName + " must look like http://127.0.0.1:7700")
	case token == "":
		return nil, errors.New(tokenName + " is empty; set it to a token of that server")
	case text.IsUTF16([]byte(token)):
		return nil, errors.New(tokenName + " comes from a file in UTF-16; save that file as UTF-8")
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New(tokenName + " has a space, a line break or another character that no token has")
	}
	return &Client{
		Locate: func() (string, error) { return serverURL, nil },
		Token:  token,
		Retry:  Retry{Outage: 30 * time.Second, Busy: 30 * time.Second},
	}, nil
}
