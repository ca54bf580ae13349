package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
)

const maxRefusalBytes = 1 << 20

// A request is a call in HTTP's terms.
type request struct {
	method, target string
	header         http.Header
	body           *body // nil if it has none
	// repeatable means that sending it twice does no more than sending it once.
	repeatable bool
}

// Send is for what no other method covers. It sends a request to a target such as
// "/openapi.json", and returns the response, for the caller to close, if that is a success.
// The header and the body may be nil. Only a GET or a HEAD counts as safe to repeat.
func (c *Client) Send(ctx context.Context, method, target string, header http.Header, body io.Reader) (*http.Response, error) {
	// Anything else could lengthen the server's name, and take the token to another.
	if !strings.HasPrefix(target, "/") {
		return nil, api.Errorf(api.InvalidArgument, `the target must start with "/"`)
	}
	r := request{method: method, target: target, header: header, body: newBody(body), repeatable: method == http.MethodGet || method == http.MethodHead}
	return c.send(ctx, &retryBudget{left: c.Retry}, r)
}

func (c *Client) send(ctx context.Context, p *retryBudget, r request) (response *http.Response, err error) {
	err = p.persist(ctx, r, func() (err error) {
		response, err = c.attempt(ctx, r) //nolint:bodyclose // it is returned
		return err
	})
	return response, err
}

func (c *Client) httpClient() http.Client { return *cmp.Or(c.HTTPClient, http.DefaultClient) }

func (c *Client) attempt(ctx context.Context, r request) (*http.Response, error) {
	if c.Locate == nil {
		return nil, errors.New("the client has no server; make it with client.New")
	}
	base, err := c.Locate()
	if errors.Is(err, ErrUnreachable) {
		return nil, &failure{error: err, unsent: true}
	} else if err != nil {
		return nil, err
	}
	outgoing, err := http.NewRequestWithContext(ctx, r.method, strings.TrimSuffix(base, "/")+r.target, r.body.reader())
	if err != nil {
		return nil, err
	}
	maps.Copy(outgoing.Header, r.header)
	outgoing.Header.Set("Authorization", "Bearer "+c.Token)
	sender := c.httpClient()
	// A redirect would take the body, which can hold a secret, to whatever host it names.
	sender.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	response, err := sender.Do(outgoing)
	if err != nil {
		return nil, cmp.Or(r.body.failed(), classify(base, err))
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	return nil, refusalOf(response)
}

func classify(base string, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the query
	}
	network, _ := errors.AsType[*net.OpError](err)
	_, distrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return &failure{
		error:   fmt.Errorf("%w at %s: %w", ErrUnreachable, base, err),
		unsent:  network != nil && (network.Op == "dial" || network.Op == "proxyconnect"),
		lasting: distrusted || errors.Is(err, http.ErrSchemeMismatch),
	}
}

func refusalOf(response *http.Response) error {
	encoded, err := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes))
	if err != nil {
		return unreachable(err)
	}
	var body api.ErrorBody
	ours := json.Unmarshal(encoded, &body) == nil && body.Error.Code != ""
	refusal := &body.Error
	refusal.RetryAfter, refusal.RequestID = secondsOf(response.Header.Get("Retry-After")), response.Header.Get(api.RequestIDHeader)
	switch status := response.StatusCode; {
	case ours && refusal.InDoubt:
		return &failure{error: refusal} // which tells no more than a lost reply
	case ours:
		return refusal
	case status == http.StatusTooManyRequests:
		refusal.Code, refusal.Message = api.QuotaExceeded, "a proxy answered 429 Too Many Requests; slow down"
		return refusal
	case status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		return unreachable(fmt.Errorf("a proxy answered %s", response.Status))
	}
	return fmt.Errorf("the server answered %s, and not as Sublet does; check its URL", response.Status)
}

// secondsOf reads either form of Retry-After, and is 0 for anything else.
func secondsOf(retryAfter string) int {
	if at, err := http.ParseTime(retryAfter); err == nil {
		return max(1, int(time.Until(at)/time.Second)+1)
	}
	seconds, _ := strconv.Atoi(retryAfter)
	return max(0, seconds)
}
