package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/sublet-sh/sublet/api"
)

// ListEvents returns a page of a project's audit events.
func (c *Client) ListEvents(ctx context.Context, r api.ListEventsRequest) (api.List[api.Event], error) {
	return call[api.List[api.Event]](ctx, c, "GET "+projectPath+"/audit", r)
}

// ExportEvents calls receive with audit events, oldest first, and with Follow goes
// on until the context ends. An error from receive stops it, and is returned.
func (c *Client) ExportEvents(ctx context.Context, r api.ExportEventsRequest, receive func(api.Event) error) error {
	var lines *json.Decoder
	return resume(ctx, c.Retry, func(p *retryBudget) (io.ReadCloser, error) {
		body, err := c.stream(ctx, p, "GET /v1/audit", r)
		lines = json.NewDecoder(body)
		return body, err
	}, func(io.ReadCloser) (step, error) {
		var event api.Event
		switch err := lines.Decode(&event); {
		case err == nil:
			r.After, r.Last = event.EventID, 0
			return stepMore, receive(event)
		case errors.Is(err, io.EOF) && !r.Follow:
			return stepDone, nil
		default:
			return stepBroken, nil
		}
	})
}
