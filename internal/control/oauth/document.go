package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
)

const (
	maxDocumentBytes = 16 << 10
	fetchTimeout     = 5 * time.Second
	maxFetches       = 16
)

// A document is a Client ID Metadata Document: what a client whose id is a URL publishes there.
type document struct {
	Metadata
	ClientID string `json:"client_id"`
	// AuthMethods are those that the client can use besides the one that it prefers.
	AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
}

func isDocumentURL(id string) bool {
	u, isPlain := parsePlainURL(id)
	if !isPlain || u.Scheme != "https" || strings.Trim(u.Path, "/") == "" {
		return false
	}
	segments := strings.Split(u.Path, "/")
	return !slices.Contains(segments, ".") && !slices.Contains(segments, "..")
}

// publicWeb follows no redirect, and uses no proxy, which would dial addresses that it cannot check.
var publicWeb = &http.Client{
	Timeout:       fetchTimeout,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Transport: &http.Transport{
		DialContext:            (&net.Dialer{Timeout: fetchTimeout, Control: refuseUnlessPublic}).DialContext,
		TLSHandshakeTimeout:    fetchTimeout,
		DisableKeepAlives:      true,
		MaxResponseHeaderBytes: maxDocumentBytes,
	},
}

// refuseUnlessPublic sees the very address that is dialled, so no answer of DNS gets round it.
func refuseUnlessPublic(_, address string, _ syscall.RawConn) error {
	if to, err := netip.ParseAddrPort(address); err != nil || !egress.IsPublic(to.Addr()) {
		return errors.New("the address is not public")
	}
	return nil
}

func (s *Service) fetchClient(ctx context.Context, id string) (client, error) {
	if !s.Documents {
		return client{}, badDocument("is not read by this server; have the client forget the server, and register")
	}
	defer s.fetches.Add(-1)
	if s.fetches.Add(1) > maxFetches {
		return client{}, api.Errorf(api.Unavailable,
			"the server is reading %d clients' metadata documents already; try again", maxFetches)
	}
	body, err := fetch(ctx, id)
	if err != nil {
		// Only the log has the cause, which would tell a caller about names on the server's network.
		slog.WarnContext(ctx, "cannot read an OAuth client's metadata document", "error", err)
		return client{}, badDocument("cannot be read: it must be at a public address, and answer 200 within %v "+
			"with no redirect. The server's log says what failed. If the server has no direct route to the "+
			"internet, an operator can start it with --oauth-documents=false, and clients then register", fetchTimeout)
	}
	return parseDocument(id, body)
}

func fetch(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("User-Agent", "sublet")
	response, err := publicWeb.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New(url + " answered " + http.StatusText(response.StatusCode))
	}
	return io.ReadAll(io.LimitReader(response.Body, maxDocumentBytes+1))
}

func parseDocument(id string, body []byte) (client, error) {
	var d document
	switch {
	case len(body) > maxDocumentBytes:
		return client{}, badDocument("is larger than %d KiB", maxDocumentBytes>>10)
	case json.Unmarshal(body, &d) != nil || d.Name == "" || len(d.RedirectURIs) == 0:
		return client{}, badDocument("is not JSON with client_id, client_name and redirect_uris")
	case d.ClientID != id:
		return client{}, badDocument("has a client_id that is not its own URL")
	case d.AuthMethod != "" && d.AuthMethod != publicClient && !slices.Contains(d.AuthMethods, publicClient):
		return client{}, badDocument("must allow the token_endpoint_auth_method none")
	}
	return client{Name: d.Name, RedirectURIs: d.RedirectURIs}, nil
}

func badDocument(format string, args ...any) error {
	return Errorf(InvalidClientMetadata, "the client's metadata document "+format, args...)
}
