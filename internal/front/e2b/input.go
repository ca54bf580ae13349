package e2b

import (
	"cmp"
	"context"
	"encoding/base64"
	"slices"

	"connectrpc.com/connect"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

// maxWriteBytes bounds one write to stdin.
const maxWriteBytes = 1 << 20

func (v *visit) closeStdin(ctx context.Context, s *selection) (nothing, error) {
	p, err := v.find(ctx, *s)
	if err == nil {
		_, err = op.Invoke[api.Written](ctx, v.Call, "rent_write_stdin", api.WriteStdinRequest{InProcess: v.in(p), Input: api.Input{Close: true}})
	}
	return nothing{}, err
}

type input struct {
	Input struct {
		Stdin []byte `json:"stdin"`
		PTY   []byte `json:"pty"`
	} `json:"input"`
}

type inputRequest struct {
	selection
	input
}

func (v *visit) sendInput(ctx context.Context, r *inputRequest) (nothing, error) {
	p, err := v.find(ctx, r.selection)
	if err == nil {
		err = v.write(ctx, p, r.input)
	}
	return nothing{}, err
}

// write returns when the process has taken it all.
func (v *visit) write(ctx context.Context, p api.Process, in input) error {
	for data := slices.Concat(in.Input.Stdin, in.Input.PTY); len(data) > 0; {
		part := api.Input{Data: base64.StdEncoding.EncodeToString(data[:min(len(data), maxWriteBytes)]), Encoding: api.Base64}
		written, err := op.Invoke[api.Written](ctx, v.Call, "rent_write_stdin", api.WriteStdinRequest{InProcess: v.in(p), Input: part})
		if err != nil {
			return err
		}
		data = data[written.WrittenBytes:]
	}
	return nil
}

type inputEvent struct {
	Start *selection `json:"start"`
	Data  input      `json:"data"`
}

func (v *visit) streamInput(ctx context.Context, events *connect.ClientStream[inputEvent]) (err error) {
	var p api.Process
	for err == nil && events.Receive() {
		if event := events.Msg(); event.Start != nil {
			p, err = v.find(ctx, *event.Start)
		} else {
			err = v.write(ctx, p, event.Data)
		}
	}
	return cmp.Or(err, events.Err())
}
