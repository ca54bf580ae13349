package stdio

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sublet-sh/sublet/internal/text"
)

const (
	cancelMethod = "notifications/cancelled"
	// callID is the id of every call to the server, since each has a session to itself.
	callID = "stdio"
	// A cancellation can overtake its call, so it is repeated until the call ends.
	cancelInterval = 250 * time.Millisecond
	cancelTimeout  = 10 * time.Second
)

// A message is what the server sends: an answer, or progress.
type message struct {
	Method string                          `json:"method"`
	Params *sdk.ProgressNotificationParams `json:"params"`
	Result json.RawMessage                 `json:"result"`
	Error  *jsonrpc.Error                  `json:"error"`
}

// call makes a call, and passes on any progress. If the client cancels ctx, the server is told.
func (u upstream) call(
	ctx context.Context, method string, params, result any, progress func(*sdk.ProgressNotificationParams),
) error {
	session := rand.Text()
	calling, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() {
		defer hangUp()
		if isCancelledByClient(ctx) {
			u.cancel(calling, session)
		}
	})()
	id, _ := jsonrpc.MakeID(callID)
	response, err := u.post(calling, session, &jsonrpc.Request{ID: id, Method: method}, params)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := readAnswer(response, progress)
	if err != nil {
		return err
	}
	if answer.Error != nil {
		return answer.Error
	}
	return json.Unmarshal(answer.Result, result)
}

// isCancelledByClient tells a cancellation from the end of the session, which ends no command.
// The SDK gives only the former a cause that wraps context.Canceled.
func isCancelledByClient(ctx context.Context) bool {
	return errors.Is(errors.Unwrap(context.Cause(ctx)), context.Canceled)
}

// cancel asks the server to cancel the call of a session, until ctx ends with that call.
func (u upstream) cancel(ctx context.Context, session string) {
	ctx, done := context.WithTimeout(ctx, cancelTimeout)
	defer done()
	for ctx.Err() == nil {
		response, err := u.post(ctx, session, &jsonrpc.Request{Method: cancelMethod},
			sdk.CancelledParams{RequestID: callID})
		if err == nil {
			response.Body.Close()
		}
		select {
		case <-ctx.Done():
		case <-time.After(cancelInterval):
		}
	}
}

func (u upstream) post(
	ctx context.Context, session string, request *jsonrpc.Request, params any,
) (*http.Response, error) {
	var err error
	if request.Params, err = text.JSON(params); err != nil {
		return nil, err
	}
	body, err := jsonrpc.EncodeMessage(request)
	if err != nil {
		return nil, err
	}
	header := http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
		"Mcp-Session-Id": {session},
	}
	return u.client.Send(ctx, http.MethodPost, u.target, header, bytes.NewReader(body))
}

// readAnswer reads plain JSON, or the event stream of a slow call, in which each message is one line.
func readAnswer(response *http.Response, progress func(*sdk.ProgressNotificationParams)) (answer message, err error) {
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		err = json.NewDecoder(response.Body).Decode(&answer)
		return answer, err
	}
	for events := bufio.NewReader(response.Body); ; {
		line, err := events.ReadBytes('\n')
		if err != nil {
			return answer, errors.New("the server's answer broke off")
		}
		data, isData := bytes.CutPrefix(line, []byte("data:"))
		if !isData {
			continue
		}
		var m message
		if err := json.Unmarshal(data, &m); err != nil {
			return answer, err
		}
		if m.Method == "" {
			_, _ = io.Copy(io.Discard, events) // so that the connection can serve the next call
			return m, nil
		}
		if m.Params != nil && progress != nil {
			progress(m.Params)
		}
	}
}
