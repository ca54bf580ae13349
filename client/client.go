// Package client calls a Sublet server's REST routes.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"syscall"

	"github.com/sublet-sh/sublet/api"
)

// A Client calls one server with one token. A refusal is an [api.Error].
type Client struct {
	// Locate returns the server's URL. It is asked before each request, since a
	// local server can come back on another port.
	Locate func() (string, error)
	Token  string
}

// ErrUnreachable marks a failure of the connection, after which a call may or may not have run.
var ErrUnreachable = errors.New("cannot reach the server")

// Send makes one request, and returns the response if it is a success.
func (c *Client) Send(ctx context.Context, method, target string, header http.Header, body io.Reader) (*http.Response, error) {
	response, err := c.attempt(ctx, method, target, header, body)
	// A server that was dying as we located it has taken nothing.
	if rewindable, ok := body.(io.Seeker); errors.Is(err, syscall.ECONNREFUSED) && (ok || body == nil) {
		if ok {
			_, _ = rewindable.Seek(0, io.SeekStart)
		}
		response, err = c.attempt(ctx, method, target, header, body)
	}
	if err != nil || response.StatusCode < 300 {
		return response, err
	}
	defer response.Body.Close()
	var refusal api.ErrorBody
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refusal) != nil || refusal.Error.Code == "" {
		return nil, fmt.Errorf("the server answered %s, and not as Sublet does; check SUBLET_URL", response.Status)
	}
	return nil, &refusal.Error
}

func (c *Client) attempt(ctx context.Context, method, target string, header http.Header, body io.Reader) (*http.Response, error) {
	base, err := c.Locate()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(base, "/")+target, body)
	if err != nil {
		return nil, err
	}
	if header != nil {
		request.Header = header.Clone()
	}
	request.Header.Set("Authorization", "Bearer "+c.Token)
	response, err := http.DefaultClient.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = fmt.Errorf("%w at %s: %w", ErrUnreachable, base, failed.Err)
	}
	return response, err
}

// open sends a request's fields to a route such as "GET /v1/sandboxes/{sandbox_id}":
// in the path if it names them, and otherwise in the query or as the body.
func (c *Client) open(ctx context.Context, route string, request any, upload io.Reader) (*http.Response, error) {
	var fields map[string]json.RawMessage
	encoded, err := json.Marshal(request)
	if err = errors.Join(err, json.Unmarshal(encoded, &fields)); err != nil {
		return nil, err
	}
	method, target, _ := strings.Cut(route, " ")
	inQuery := method == http.MethodGet || method == http.MethodDelete || upload != nil
	query := url.Values{}
	for name, value := range fields {
		place := "{" + name + "}"
		inPath := strings.Contains(target, place)
		if !inPath && !inQuery {
			continue
		}
		var text string
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		if inPath {
			// Such a segment would turn the request into one for another route.
			if strings.Trim(text, ".") == "" {
				return nil, api.Errorf(api.InvalidArgument, "%s is missing", name)
			}
			target = strings.Replace(target, place, url.PathEscape(text), 1)
		} else {
			query.Set(name, text)
		}
	}
	if inQuery {
		return c.Send(ctx, method, target+"?"+query.Encode(), nil, upload)
	}
	return c.Send(ctx, method, target, http.Header{"Content-Type": {"application/json"}}, bytes.NewReader(encoded))
}

func call[Result any](ctx context.Context, c *Client, route string, request any) (Result, error) {
	return upload[Result](ctx, c, route, request, nil)
}

func upload[Result any](ctx context.Context, c *Client, route string, request any, body io.Reader) (result Result, err error) {
	response, err := c.open(ctx, route, request, body)
	if err != nil {
		return result, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return result, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return result, json.Unmarshal(reply, &result)
}

func download(ctx context.Context, c *Client, route string, request any) (io.ReadCloser, error) {
	response, err := c.open(ctx, route, request, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}
