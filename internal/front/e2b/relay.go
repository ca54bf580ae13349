package e2b

import (
	"net/http"

	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/front"
)

// A relayStream is a [stream] that can hand its whole request to the node that must answer it.
type relayStream struct {
	stream
	response http.ResponseWriter
	request  *http.Request
	// relayed is set once another node has answered.
	relayed bool
}

// relayedBody returns the stream of an upload.
func relayedBody(w http.ResponseWriter, r *http.Request) *relayStream {
	return &relayStream{stream: stream{Reader: front.PatientBody(w, r)}, response: w, request: r}
}

func (s *relayStream) Relay(to *cluster.Peer) error {
	err := to.Relay(s.response, s.request)
	s.relayed = err == nil
	return err
}
