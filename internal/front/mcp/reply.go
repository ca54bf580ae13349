package mcp

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

const (
	// streamAfter is how long a call can take and still get plain JSON, which costs a client less.
	streamAfter      = 500 * time.Millisecond
	progressInterval = 2 * time.Second
)

// A reply is where the SDK writes its JSON. For a slow call it becomes an event stream, which has progress and then
// that JSON, since clients and proxies give up on a request that stays silent.
type reply struct {
	http.ResponseWriter
	// isSingle says that the request is no batch, and mayStream that its client reads event streams too.
	isSingle, mayStream bool

	mu                   sync.Mutex
	isStream, isWithheld bool
}

func (r *reply) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// Write takes the whole of an answer, and gives up on a caller who does not take it.
func (r *reply) Write(answer []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	front.BoundWrite(r.ResponseWriter)
	switch {
	case r.isWithheld:
		return len(answer), nil
	case r.isStream:
		return len(answer), r.sendMessage(answer)
	}
	return r.ResponseWriter.Write(answer)
}

func (r *reply) sendMessage(message []byte) error {
	_, err := fmt.Fprintf(r.ResponseWriter, "event: message\ndata: %s\n\n", message)
	return err
}

func (r *reply) startStream() {
	if r.isStream {
		return
	}
	r.isStream = true
	r.Header().Set("Content-Type", op.Events)
	r.Header().Set("X-Accel-Buffering", "no") // or nginx holds the events back
	r.WriteHeader(http.StatusOK)
}

// withhold leaves a cancelled call unanswered.
func (r *reply) withhold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.isSingle {
		return
	}
	r.isWithheld = true
	if r.mayStream {
		r.startStream()
	} else {
		r.WriteHeader(http.StatusNoContent)
	}
}

// showProgress shows that a call goes on, until stop has returned. The token is nil if the client wants no progress.
func (r *reply) showProgress(token any) (stop func()) {
	if !r.mayStream {
		return func() {}
	}
	began, stopped := time.Now(), false
	r.mu.Lock()
	defer r.mu.Unlock()
	var timer *time.Timer
	timer = time.AfterFunc(streamAfter, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !stopped && r.sendProgress(token, time.Since(began)) == nil {
			timer.Reset(progressInterval)
		}
	})
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		stopped = true
		timer.Stop()
	}
}

type progressNotification struct {
	JSONRPC string                          `json:"jsonrpc"`
	Method  string                          `json:"method"`
	Params  *sdk.ProgressNotificationParams `json:"params"`
}

func (r *reply) sendProgress(token any, taken time.Duration) (err error) {
	front.BoundWrite(r.ResponseWriter)
	r.startStream()
	if token == nil {
		_, err = r.ResponseWriter.Write([]byte(":\n\n"))
	} else {
		taken = taken.Round(time.Second)
		progress := &sdk.ProgressNotificationParams{
			ProgressToken: token, Progress: taken.Seconds(), Message: "Running for " + taken.String(),
		}
		err = r.sendMessage(front.Marshal(progressNotification{"2.0", "notifications/progress", progress}))
	}
	if err != nil {
		return err
	}
	return http.NewResponseController(r.ResponseWriter).Flush()
}
