package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
)

// maxEventBytes has room for an event whose every byte is a chunk of its own.
const maxEventBytes = 32 << 20

// An eventStream reads server-sent events.
type eventStream struct {
	io.Closer
	lines *bufio.Scanner
}

func (c *Client) openEvents(ctx context.Context, p *retryBudget, route string, fields any) (eventStream, error) {
	body, err := c.stream(ctx, p, route, fields)
	if err != nil {
		return eventStream{}, err
	}
	lines := bufio.NewScanner(body)
	lines.Buffer(make([]byte, 64<<10), maxEventBytes)
	return eventStream{body, lines}, nil
}

// next returns the next whole event. A sign of life is one with no name.
func (s eventStream) next() (name string, data []byte, err error) {
	for s.lines.Scan() {
		if len(s.lines.Bytes()) == 0 {
			return name, data, nil
		}
		switch field, value, _ := bytes.Cut(s.lines.Bytes(), []byte(": ")); string(field) {
		case "event":
			name = string(value)
		case "data":
			data = append(data, value...)
		}
	}
	if errors.Is(s.lines.Err(), bufio.ErrTooLong) {
		return "", nil, fmt.Errorf("the server sent an event of more than %d MiB", maxEventBytes>>20)
	}
	return "", nil, errBrokeOff
}
