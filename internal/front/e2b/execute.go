package e2b

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

const keepaliveInterval = 5 * time.Second

type executeRequest struct {
	Code      string            `json:"code"`
	ContextID string            `json:"context_id"`
	Language  string            `json:"language"`
	EnvVars   map[string]string `json:"env_vars"`
}

// An executionEvent is one line of a cell's stream.
type executionEvent struct {
	Type           string `json:"type"`
	ExecutionCount int    `json:"execution_count,omitempty"`
}

type outputEvent struct {
	Type      string    `json:"type"`
	Text      string    `json:"text"`
	Timestamp time.Time `json:"timestamp"`
}

type resultEvent struct {
	Type string `json:"type"`
	api.Result
}

type errorEvent struct {
	Type string `json:"type"`
	api.CodeError
}

// execute runs a cell. The timeout is the client's, which interrupts the cell by hanging up.
func (s *server) execute(w http.ResponseWriter, r *http.Request) {
	v := visitOf(r.Context())
	body, release, refusal := s.ReadJSON(w, r, v.Project)
	defer release()
	if refusal != nil {
		writeFailure(w, failureOf(r.Context(), refusal))
		return
	}
	reply := &executionStream{response: w}
	cell, err := v.cellOf(r.Context(), body)
	if err == nil {
		err = v.runCell(r.Context(), cell, reply)
	}
	switch {
	case err != nil && reply.started:
		panic(http.ErrAbortHandler) // the SDK would take a clean end for success
	case err != nil:
		writeFailure(w, v.failureInside(r.Context(), err))
	}
}

func (v *visit) cellOf(ctx context.Context, body []byte) (cell api.Cell, err error) {
	var r executeRequest
	if err := decode(body, &r); err != nil {
		return cell, err
	}
	var in codeContext
	switch {
	case r.ContextID != "" && r.Language != "":
		err = api.Errorf(api.InvalidArgument, "give context_id or language, not both")
	case r.ContextID != "":
		in, err = v.findContext(ctx, r.ContextID)
	default:
		in.Language, err = languageOf(r.Language)
		in.ID = string(in.Language)
	}
	if err == nil {
		_, err = v.openContext(ctx, in.ID, in.Language, in.Cwd)
	}
	return api.Cell{Code: r.Code, ContextID: in.ID, Env: v.withOwnVariables(r.EnvVars), TimeoutS: longestS}, err
}

func (v *visit) runCell(ctx context.Context, cell api.Cell, reply *executionStream) error {
	ctx, cancel := context.WithCancel(ctx)
	var keepingAlive sync.WaitGroup
	defer keepingAlive.Wait()
	defer cancel()
	keepingAlive.Go(func() {
		defer cancel()
		for ticks := time.Tick(keepaliveInterval); v.checkNotPausedAt(ctx, ticks) == nil; {
			_ = reply.keepAlive() // a caller who has left ends ctx
		}
	})
	call := v.streaming(stream{event: reply.translate})
	_, err := op.Invoke[struct{}](ctx, call, "stream_code", api.StreamCodeRequest{InSandbox: v.InSandbox, Cell: cell})
	return err
}

// checkNotPausedAt is [visit.checkNotPaused] at the next tick.
func (v *visit) checkNotPausedAt(ctx context.Context, ticks <-chan time.Time) error {
	select {
	case <-ticks:
		return v.checkNotPaused()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// An executionStream writes the lines of a cell's stream. It is safe for concurrent use.
type executionStream struct {
	response http.ResponseWriter

	mu      sync.Mutex
	started bool
}

// translate sends an event of stream_code as the SDK expects it.
func (s *executionStream) translate(name string, data any) error {
	var events []any
	say := func(stream, text string) { events = append(events, outputEvent{stream, text, time.Now().UTC()}) }
	switch data := data.(type) {
	case api.Output:
		if data.DroppedBytes > 0 {
			say(api.Stderr, fmt.Sprintf("sublet: %d bytes of the output are lost\n", data.DroppedBytes))
		}
		for _, chunk := range data.Chunks {
			say(chunk.Stream, chunk.Data)
		}
	case api.Result:
		data.Omitted = nil // which the SDK would take for a format
		events = append(events, resultEvent{"result", data})
	case api.Execution:
		if name == api.EventStart {
			return s.send(executionEvent{"number_of_executions", data.ExecutionCount})
		} else if data.Error != nil && data.Error.Name == api.SandboxGone {
			return errNotRunning
		}
		if data.Note != "" {
			say(api.Stderr, "sublet: "+inTheirWords.Replace(data.Note)+"\n")
		}
		if data.Error != nil {
			events = append(events, errorEvent{"error", *data.Error})
		}
		events = append(events, executionEvent{Type: "end_of_execution"})
	}
	return s.send(events...)
}

func (s *executionStream) keepAlive() error {
	s.mu.Lock()
	started := s.started
	s.mu.Unlock()
	if !started {
		return nil // it may still be refused
	}
	return s.send(executionEvent{Type: "keepalive"})
}

// send sends the headers too, even with no event.
func (s *executionStream) send(events ...any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.started {
		s.started = true
		s.response.Header().Set("Content-Type", op.Lines)
		s.response.Header().Set("X-Content-Type-Options", "nosniff")
	}
	front.BoundWrite(s.response)
	for _, event := range events {
		if _, err := s.response.Write(append(inASCII(front.Marshal(event)), '\n')); err != nil {
			return err
		}
	}
	return http.NewResponseController(s.response).Flush()
}

// inASCII escapes the other characters of JSON, since some versions of the SDK decode each piece of a body by itself.
func inASCII(encoded []byte) []byte {
	ascii := make([]byte, 0, len(encoded)+1)
	for _, r := range string(encoded) {
		if r < utf8.RuneSelf {
			ascii = append(ascii, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	return ascii
}
