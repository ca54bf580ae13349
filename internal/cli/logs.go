package cli

import (
	"context"
	"os"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/text"
)

// A printer writes a command's output to our own stdout and stderr.
type printer struct {
	encoding string // of the chunks
	dropped  bool
	blocked  []string
}

func (p *printer) print(out api.Output) error {
	if p.blocked = out.BlockedHosts; out.DroppedBytes > 0 {
		p.dropped = true
		warn("%d bytes of output are missing here: %s", out.DroppedBytes, whyDropped(out))
	}
	for _, chunk := range out.Chunks {
		data, err := text.Decode("the output", chunk.Data, p.encoding)
		if err != nil {
			return err
		}
		stream := os.Stdout
		if chunk.Stream == api.Stderr {
			stream = os.Stderr
		}
		if _, err := stream.Write(data); err != nil {
			return err
		}
	}
	return nil
}

func whyDropped(out api.Output) string {
	if out.LimitReached == api.LimitHostDisk {
		return "the server's disk was full"
	}
	return "the log was past its cap or its retention, or a restore left it out"
}

// printLogs prints what a command has printed so far, or with follow until it ends.
func printLogs(ctx context.Context, command remote, follow bool) error {
	p := printer{encoding: api.Base64}
	if follow {
		_, err := command.follow(ctx, api.StreamQuery{Encoding: api.Base64}, p.print)
		return err
	}
	for out := (api.Output{More: true}); out.More; {
		var err error
		if out, err = command.output(ctx, api.OutputQuery{Cursor: out.Cursor, Encoding: api.Base64}); err == nil {
			err = p.print(out)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
