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

	"github.com/sublet-sh/sublet/api"
)

const (
	sandboxPath    = "/v1/sandboxes/{sandbox_id}"
	filesPath      = sandboxPath + "/files"
	processPath    = sandboxPath + "/processes/{process_id}"
	projectPath    = "/v1/projects/{project_id}"
	jobPath        = projectPath + "/jobs/{job_id}"
	workspacesPath = projectPath + "/workspaces"
)

// encode puts fields in a route such as "GET /v1/sandboxes/{sandbox_id}": in
// the path if it names them, and otherwise in the query or as the body.
func encode(route string, fields any, content io.Reader) (request, error) {
	var byName map[string]json.RawMessage
	encoded, err := json.Marshal(fields)
	if err != nil {
		return request{}, err
	}
	if err := json.Unmarshal(encoded, &byName); err != nil {
		return request{}, err
	}
	method, target, _ := strings.Cut(route, " ")
	inQuery := method == http.MethodGet || method == http.MethodDelete || content != nil
	query := url.Values{}
	for name, value := range byName {
		place := "{" + name + "}"
		inPath := strings.Contains(target, place)
		if !inPath && !inQuery {
			continue
		}
		var text string
		if json.Unmarshal(value, &text) != nil {
			text = string(value)
		}
		switch {
		case !inPath:
			query.Set(name, text)
		case strings.Trim(text, ".") == "": // which would turn the request into one for another route
			return request{}, api.Errorf(api.InvalidArgument, "%s is missing", name)
		default:
			target = strings.Replace(target, place, url.PathEscape(text), 1)
		}
	}
	r := request{method: method, target: target, body: newBody(content), repeatable: method == http.MethodGet}
	if !inQuery {
		r.header, r.body = http.Header{"Content-Type": {"application/json"}}, newBody(bytes.NewReader(encoded))
	} else if len(query) > 0 {
		r.target += "?" + query.Encode()
	}
	return r, nil
}

// call is for a read, or for a change that must not be sent again once it may have arrived.
func call[Result any](ctx context.Context, c *Client, route string, fields any) (Result, error) {
	return exchange[Result](ctx, c, route, fields, nil, false)
}

// repeat is for a change that is safe to repeat.
func repeat[Result any](ctx context.Context, c *Client, route string, fields any) (Result, error) {
	return exchange[Result](ctx, c, route, fields, nil, true)
}

// upload is for a change that is safe to repeat as far as its content can be read again.
func upload[Result any](ctx context.Context, c *Client, route string, fields any, content io.Reader) (result Result, err error) {
	if content == nil {
		return result, errors.New("the reader to upload from is nil")
	}
	return exchange[Result](ctx, c, route, fields, content, true)
}

func exchange[Result any](ctx context.Context, c *Client, route string, fields any, content io.Reader, repeatable bool) (result Result, err error) {
	r, err := encode(route, fields, content)
	if err != nil {
		return result, err
	}
	r.repeatable = r.repeatable || repeatable
	var reply []byte
	p := retryBudget{left: c.Retry}
	err = p.persist(ctx, r, func() error {
		response, err := c.attempt(ctx, r)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		reply, err = io.ReadAll(downloaded{response.Body})
		return err
	})
	if err != nil {
		return result, err
	}
	if err := json.Unmarshal(reply, &result); err != nil {
		return result, fmt.Errorf("the server did not answer as Sublet does; check its URL: %w", err)
	}
	return result, nil
}

// open returns the response of a route that answers with a stream.
func (c *Client) open(ctx context.Context, p *retryBudget, route string, fields any, header http.Header) (*http.Response, error) {
	r, err := encode(route, fields, nil)
	if err != nil {
		return nil, err
	}
	r.header = header
	return c.send(ctx, p, r)
}

func (c *Client) stream(ctx context.Context, p *retryBudget, route string, fields any) (io.ReadCloser, error) {
	response, err := c.open(ctx, p, route, fields, nil) //nolint:bodyclose // it is returned
	if err != nil {
		return nil, err
	}
	return downloaded{response.Body}, nil
}

func download(ctx context.Context, c *Client, route string, fields any) (io.ReadCloser, error) {
	return c.stream(ctx, &retryBudget{left: c.Retry}, route, fields)
}

// A downloaded body tells a broken connection from the end.
type downloaded struct{ io.ReadCloser }

func (d downloaded) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = unreachable(err)
	}
	return n, err
}
