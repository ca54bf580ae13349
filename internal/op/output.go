package op

import (
	"context"
	"strconv"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/process"
)

// droppedTrailer says how many bytes a raw stream had to skip.
const droppedTrailer = "Sublet-Dropped-Bytes"

const (
	streamDescription = "Follow the output as server-sent events. Each `output` event has the fields of a `rent_get_process_output` result, " +
		"and its id is the cursor after it, so that `Last-Event-ID` resumes a stream. A last `end` event says how the command ended."
	rawDescription = "Get the exact bytes of the output as they arrive, until the command ends. " +
		"If the log, past its cap, no longer held some, the trailer `" + droppedTrailer + "` says how many."
)

func (c *Call) sendEvents(ctx context.Context, p *process.Process, query api.StreamQuery) error {
	return p.Stream(ctx, query, func(out api.Output) error {
		if err := c.Stream.Event(outputEvent(out), out.Cursor, out); err != nil || out.Running || out.More {
			return err
		}
		out.Chunks, out.DroppedBytes, out.Lossy = []api.Chunk{}, 0, false
		return c.Stream.Event(api.EventEnd, out.Cursor, out)
	})
}

// outputEvent returns the name of the event for a part of the output, which is none for a mere sign of life.
func outputEvent(out api.Output) string {
	if len(out.Chunks) > 0 || out.DroppedBytes > 0 {
		return api.EventOutput
	}
	return ""
}

func (c *Call) sendRaw(ctx context.Context, p *process.Process, query api.RawQuery) error {
	dropped, err := p.Copy(ctx, query, c.Stream)
	if dropped > 0 {
		c.Stream.Trailer(droppedTrailer, strconv.FormatInt(dropped, 10))
	}
	return err
}
