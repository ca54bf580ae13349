package process

import (
	"context"
	"io"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/outlog"
)

const (
	followBytes = 256 << 10
	// heartbeat keeps proxies from closing the stream of a silent command.
	heartbeat = 15 * time.Second
)

// Stream calls send with the output as it arrives, and with none now and then
// while the command is silent. The last call is the first that has Running and More false.
func (p *Process) Stream(ctx context.Context, query api.StreamQuery, send func(api.Output) error) error {
	f := format{encoding: query.Encoding}
	return p.follow(ctx, query.Cursor, query.Hold, p.pager(f), func(pg page) error { return send(p.output(pg, f)) })
}

// Copy writes the bytes of the output as they arrive, until the command has
// ended. It returns how many it had to skip because the log no longer held them.
func (p *Process) Copy(ctx context.Context, query api.RawQuery, w io.Writer) (dropped int64, err error) {
	wanted := func(run outlog.Run) bool {
		return query.Stream == api.BothStreams || query.Stream == run.Stream.String()
	}
	var selected []byte
	err = p.follow(ctx, query.Cursor, query.Hold, p.pager(format{encoding: api.Base64}), func(pg page) error {
		dropped += pg.dropped
		selected = selected[:0]
		if len(pg.spans) == 1 && len(pg.spans[0].Runs) == 1 && wanted(pg.spans[0].Runs[0]) {
			_, err := w.Write(pg.spans[0].Data) // a flood, which is worth not copying
			return err
		}
		for _, span := range pg.spans {
			for _, run := range span.Runs {
				if wanted(run) {
					selected = append(selected, span.Data[run.From:run.To]...)
				}
			}
		}
		_, err := w.Write(selected)
		return err
	})
	return dropped, err
}

// A pager returns the page that starts at a cursor.
type pager func(cursor int64) (page, error)

func (p *Process) pager(f format) pager {
	return func(cursor int64) (page, error) { return p.page(cursor, followBytes, f) }
}

func (p *Process) follow(ctx context.Context, cursor int64, hold bool, next pager, send func(page) error) error {
	pace := pacer{process: p}
	defer pace.stop()
	for {
		if hold {
			pace.reached(cursor)
		}
		grown := p.grown()
		pg, err := next(cursor)
		if err == nil {
			err = send(pg)
		}
		pg.release()
		if err != nil || !pg.more && pg.ending.Reason != "" {
			return err
		}
		cursor = pg.cursor
		if pg.more {
			continue
		}
		select {
		case <-grown:
		case <-p.done:
		case <-time.After(heartbeat):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// A pacer tells the guest how far a stream has come. If that fails, the stream
// goes on without, and reports any output that is dropped.
type pacer struct {
	process *Process
	guest   *guestclient.Pacer
	tried   bool
}

func (c *pacer) reached(cursor int64) {
	if p := c.process; !c.tried && p.hasStarted() && p.guest.Load() != nil {
		c.guest, _ = p.guest.Load().Pace(p.ID)
		c.tried = true
	}
	if c.guest != nil && c.guest.Reached(cursor) != nil {
		c.stop()
	}
}

func (c *pacer) stop() {
	if c.guest != nil {
		c.guest.Close()
		c.guest = nil
	}
}
