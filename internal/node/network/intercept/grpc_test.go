package intercept

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

type text = wrapperspb.StringValue

// echoKey answers each message with itself, and with the request's key in place of the word KEY.
func echoKey(_ context.Context, stream *connect.BidiStream[text, text]) error {
	for {
		message, err := stream.Receive()
		if err != nil {
			return nil //nolint:nilerr // the client has finished
		}
		if err := stream.Send(wrapperspb.String(strings.ReplaceAll(message.GetValue(), "KEY", stream.RequestHeader().Get("X-Key")))); err != nil {
			return err
		}
	}
}

// Each answer must arrive before the next question is sent, so anything that is held back hangs the test.
func TestGRPCStreamIsNeverHeldUpAndKeepsItsFrames(t *testing.T) {
	const method = "/test.Echo/Talk"
	server := httptest.NewUnstartedServer(connect.NewBidiStreamHandler(method, echoKey))
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	stars, long := strings.Repeat("*", len(value)), strings.Repeat("x", 100_000)
	for name, options := range map[string][]connect.ClientOption{
		"gRPC": {connect.WithGRPC()}, "compressed": {connect.WithGRPC(), connect.WithSendGzip()}, "Connect": nil,
	} {
		additions := Additions{Credentials: []Credential{{Placeholder: "STAND-IN", Value: value}}}
		relay := &exchange{additions: additions, transport: server.Client().Transport}
		stream := connect.NewClient[text, text](&http.Client{Transport: relay}, server.URL+method, options...).CallBidiStream(t.Context())
		stream.RequestHeader().Set("X-Key", "STAND-IN")
		for _, question := range []string{"ends in a letter", "", value[:12], "bad KEY", long + "KEY" + long, "after"} {
			err := stream.Send(wrapperspb.String(question))
			answer, receiveErr := stream.Receive()
			if want := strings.ReplaceAll(question, "KEY", stars); err != nil || receiveErr != nil || answer.GetValue() != want {
				t.Fatalf("%s: %.40q got %.40q, %v, %v", name, question, answer.GetValue(), err, receiveErr)
			}
		}
		if err := stream.CloseRequest(); err != nil {
			t.Error(err)
		}
	}
}
