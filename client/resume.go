package client

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// maxEventBytes has room for an event whose every byte is a chunk of its own.
const maxEventBytes = 32 << 20

var errBrokeOff = fmt.Errorf("%w: the stream broke off", ErrUnreachable)

// A step says what one read from a stream came to.
type step int

const (
	stepMore step = iota
	stepDone
	stepBroken
)

// resume calls next on a stream until that is done or fails, and opens the stream again whenever it breaks.
func resume[Stream io.Closer](ctx context.Context, retry Retry, open func(*patience) (Stream, error), next func(Stream) (step, error)) error {
	for p := (patience{left: retry}); ; {
		stream, err := open(&p)
		if err != nil {
			return err
		}
		opened, reads, last := time.Now(), 0, stepMore
		for ; last == stepMore && err == nil; reads++ {
			last, err = next(stream)
		}
		if stream.Close(); err != nil || last == stepDone {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// A stream that breaks at once, time after time, is one outage.
		if reads > 1 || time.Since(opened) > longestPause {
			p = patience{left: retry}
		}
		pause, again := p.afterFailure()
		if !again {
			return errBrokeOff
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// An eventStream reads server-sent events.
type eventStream struct {
	io.Closer
	lines *bufio.Scanner
}

func (c *Client) openEvents(ctx context.Context, p *patience, route string, fields any) (eventStream, error) {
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
