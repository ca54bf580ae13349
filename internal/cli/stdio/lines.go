package stdio

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxLineBytes is twice a server's limit, so that a call past that is refused and does not end the session.
const maxLineBytes = 64 << 20

// lines is the stdio transport. Unlike the SDK's, it outlasts a line that is not
// a message, answers the calls that it has read before it reports the end, and answers no cancelled call.
type lines struct {
	input *bufio.Scanner

	mu     sync.Mutex
	output io.Writer
	// unanswered has the calls in progress, with whether the client still wants the answer.
	unanswered map[jsonrpc.ID]bool
	answered   sync.Cond
}

func newLines(input io.Reader, output io.Writer) *lines {
	l := &lines{input: bufio.NewScanner(input), output: output, unanswered: map[jsonrpc.ID]bool{}}
	l.input.Buffer(nil, maxLineBytes)
	l.answered.L = &l.mu
	return l
}

func (l *lines) Connect(context.Context) (sdk.Connection, error) { return l, nil }
func (l *lines) SessionID() string                               { return "" }
func (l *lines) Close() error                                    { return nil }

func (l *lines) Read(context.Context) (jsonrpc.Message, error) {
	for l.input.Scan() {
		line := bytes.TrimSpace(bytes.TrimPrefix(l.input.Bytes(), []byte("\uFEFF")))
		if len(line) == 0 {
			continue
		}
		message, err := jsonrpc.DecodeMessage(bytes.Clone(line))
		if err == nil {
			l.expectAnswer(message)
			l.noteCancellation(message)
			return message, nil
		}
		const refusal = `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":"a line is not a JSON-RPC message; send one on each line"}}`
		if err := l.send(fmt.Appendf(nil, refusal, jsonrpc.CodeParseError), jsonrpc.ID{}); err != nil {
			return nil, err
		}
	}
	if err := l.input.Err(); err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.unanswered) > 0 {
		l.answered.Wait()
	}
	return nil, io.EOF
}

func (l *lines) expectAnswer(message jsonrpc.Message) {
	// A subscription is answered only when the session ends.
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() && !strings.HasPrefix(request.Method, "subscriptions/") {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.unanswered[request.ID] = true
	}
}

func (l *lines) noteCancellation(message jsonrpc.Message) {
	var params sdk.CancelledParams
	request, ok := message.(*jsonrpc.Request)
	if !ok || request.Method != cancelMethod || json.Unmarshal(request.Params, &params) != nil {
		return
	}
	id, _ := jsonrpc.MakeID(params.RequestID) // one that is not valid matches no call
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unanswered[id] {
		l.unanswered[id] = false
	}
}

func (l *lines) Write(_ context.Context, message jsonrpc.Message) error {
	var answers jsonrpc.ID
	if response, ok := message.(*jsonrpc.Response); ok {
		answers = response.ID
	}
	line, err := jsonrpc.EncodeMessage(message)
	if err != nil {
		return err
	}
	return l.send(line, answers)
}

func (l *lines) send(line []byte, answers jsonrpc.ID) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	if isWanted, isKnown := l.unanswered[answers]; isWanted || !isKnown {
		_, err = l.output.Write(append(line, '\n'))
	}
	delete(l.unanswered, answers)
	if err != nil {
		clear(l.unanswered)
	}
	l.answered.Signal()
	return err
}
