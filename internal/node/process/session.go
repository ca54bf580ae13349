package process

import (
	"context"
	"io"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/guestclient"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// A Client is the other end of a session's command.
type Client struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Transfer says that the command was started as one, so its stdout is not in the log.
	Transfer bool
}

// Serve connects a command that was started for a session to its client. It returns when the command has ended and
// the client has all of its output. If ctx ends or the client fails before that, the command is hung up.
func (p *Process) Serve(ctx context.Context, client Client) error {
	if !p.hasStarted() || p.guest.Load() == nil {
		return guestclient.ErrGone
	}
	pipes, pipesErr := p.guest.Load().Pipes(ctx, p.ID)
	if pipesErr == nil {
		defer pipes.Close()
		defer context.AfterFunc(ctx, func() { pipes.Close() })()
	}
	// Even without the pipes, since only the tether's end hangs the command up.
	tether, err := p.guest.Load().Tether(p.ID)
	if err != nil {
		return err
	}
	defer tether.Close()
	if pipesErr != nil {
		return pipesErr
	}
	go func() {
		_, _ = io.Copy(pipes, client.Stdin) // it fails once the session is over
		_ = pipes.CloseWrite()
	}()
	transferred := make(chan error, 1)
	if client.Transfer {
		go func(stdout io.Writer) {
			_, err := io.Copy(stdout, pipes)
			transferred <- err
		}(client.Stdout)
		client.Stdout = io.Discard
	} else {
		transferred <- nil
	}
	err = p.follow(ctx, 0, false, p.pager(format{encoding: api.Base64}), func(pg page) error {
		if err := client.write(pg); err != nil {
			return err
		}
		_ = tether.Reached(pg.cursor) // the guest is gone, and the ending will say so
		return nil
	})
	if err != nil {
		return err
	}
	return <-transferred
}

// write refuses a page with a hole, since a client that has part of an archive must not take it for the whole.
func (c Client) write(pg page) error {
	if pg.dropped > 0 {
		return api.Errorf(api.Unavailable, "%d bytes of the output were lost, most likely because "+
			"the server's disk is full; try again once its operator has made room", pg.dropped)
	}
	for _, span := range pg.spans {
		for _, run := range span.Runs {
			stream := c.Stdout
			if run.Stream == outlog.Stderr {
				stream = c.Stderr
			}
			if _, err := stream.Write(span.Data[run.From:run.To]); err != nil {
				return err
			}
		}
	}
	return nil
}
