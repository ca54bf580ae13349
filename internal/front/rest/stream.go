package rest

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/coder/websocket"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/duplex"
	"github.com/sublet-sh/sublet/internal/front"
)

// stream is an [op.Stream] over HTTP. Nothing is sent before the first write, so
// that until then a refusal can still be an ordinary error.
type stream struct {
	request   *http.Request
	response  http.ResponseWriter
	mediaType string
	started   bool
	// relayed is set once another node has answered.
	relayed bool
}

func (s *stream) Read(p []byte) (int, error) {
	return front.PatientBody(s.response, s.request).Read(p)
}

func (s *stream) start() {
	if s.started {
		return
	}
	s.started = true
	header := s.response.Header()
	header.Set("Content-Type", s.mediaType)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	s.response.WriteHeader(http.StatusOK)
}

func (s *stream) Write(p []byte) (int, error) {
	s.start()
	n, err := s.response.Write(p)
	if err == nil {
		err = http.NewResponseController(s.response).Flush()
	}
	return n, err
}

func (s *stream) Event(name string, id int64, data any) (err error) {
	if name == "" {
		_, err = s.Write([]byte(":\n\n"))
	} else {
		_, err = fmt.Fprintf(s, "id: %d\nevent: %s\ndata: %s\n\n", id, name, front.Marshal(data))
	}
	return err
}

func (s *stream) Relay(to *cluster.Peer) error {
	err := to.Relay(s.response, s.request)
	s.relayed = err == nil
	return err
}

func (s *stream) Trailer(name, value string) { s.response.Header().Set(http.TrailerPrefix+name, value) }

func (s *stream) Upgrade(protocol string) (duplex.Conn, error) {
	if !strings.EqualFold(s.request.Header.Get("Upgrade"), protocol) || s.request.ProtoMajor != 1 {
		return nil, api.Errorf(api.InvalidArgument, `this route needs HTTP/1.1, and the headers "Connection: Upgrade" and "Upgrade: %s"`, protocol)
	}
	s.started = true
	s.response.Header().Set("Connection", "Upgrade")
	s.response.Header().Set("Upgrade", protocol)
	s.response.WriteHeader(http.StatusSwitchingProtocols)
	conn, buffers, err := http.NewResponseController(s.response).Hijack()
	if err != nil {
		return nil, err
	}
	halves, ok := conn.(duplex.Conn)
	if !ok {
		return nil, errors.Join(fmt.Errorf("a %T cannot be half closed", conn), conn.Close())
	}
	return duplex.Buffered(halves, io.MultiReader(io.LimitReader(buffers, int64(buffers.Reader.Buffered())), conn)), nil
}

func (s *stream) WebSocket() (*websocket.Conn, error) {
	if !strings.EqualFold(s.request.Header.Get("Upgrade"), "websocket") {
		return nil, api.Errorf(api.InvalidArgument, "this route is a WebSocket; open it with a client for those")
	}
	s.started = true
	// A web page cannot send the token's header on a WebSocket, so there is no origin to distrust.
	socket, err := websocket.Accept(s.response, s.request, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "the WebSocket's handshake is malformed")
	}
	return socket, nil
}
