package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/sublet-sh/sublet/api"

	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/trace"
)

const (
	// MessagePath starts the routes by which nodes ask things of each other.
	MessagePath = MeshPath + "/v1/"
	// visitorHeader has the address of a relayed request's sender.
	visitorHeader = "Sublet-Visitor"
	// nodeHeader names whom a request is for, since an address can pass from one node to another.
	nodeHeader = "Sublet-Node"
)

// A Peer is a node, as it was when it was looked up.
type Peer struct {
	store.Node
	member *Member
}

// IsSelf reports whether it is this node.
func (p *Peer) IsSelf() bool { return p.Name == p.member.Self.Name }

// IsDown reports whether it has been declared down, or has left.
func (p *Peer) IsDown() bool { return p.State == api.NodeDown }

// An Answer is a node's reply to a message.
type Answer[T any] struct {
	Result     T          `json:"result"`
	Error      *api.Error `json:"error,omitempty"`
	RetryAfter int        `json:"retry_after,omitempty"`
}

// A Refusal is an error that a peer has given, and so has audited.
type Refusal struct{ Cause *api.Error }

func (r *Refusal) Error() string { return r.Cause.Error() }
func (r *Refusal) Unwrap() error { return r.Cause }

// Ask sends a peer a message, and returns its answer. The error is a [Refusal] or [store.ErrRaced], or else
// says that the peer cannot be reached, and is also [ErrDial] if nothing was sent.
func Ask[Result any](ctx context.Context, p *Peer, name string, message any) (result Result, err error) {
	body, err := json.Marshal(message)
	if err != nil {
		return result, err
	}
	ctx, done := p.whileUp(ctx)
	defer done()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.URL+MessagePath+name, bytes.NewReader(body))
	if err != nil {
		return result, err
	}
	request.Header.Set(api.RequestIDHeader, trace.ID(ctx))
	request.Header.Set(nodeHeader, p.Name)
	response, err := p.member.Mesh.Transport.RoundTrip(request)
	if err != nil {
		return result, p.unreachable(ctx, err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusMisdirectedRequest {
		return result, p.unreachable(ctx, fmt.Errorf("%w: another node has its address", ErrDial))
	}
	var answer Answer[Result]
	if body, err = io.ReadAll(response.Body); err != nil {
		return result, p.unreachable(ctx, err)
	} else if err := json.Unmarshal(body, &answer); err != nil {
		return result, fmt.Errorf("the node %s answered %s: %w", p.Name, response.Status, err)
	}
	if answer.Error == nil {
		return answer.Result, nil
	}
	answer.Error.RetryAfter = answer.RetryAfter
	if *answer.Error == *store.ErrRaced {
		return result, store.ErrRaced
	}
	return result, &Refusal{answer.Error}
}

// Relay has the peer answer a request. If it cannot be reached, and so nothing has been written, it returns why.
func (p *Peer) Relay(w http.ResponseWriter, r *http.Request) (failure error) {
	target, err := url.Parse(p.URL)
	if err != nil {
		return err
	}
	ctx, done := p.whileUp(r.Context())
	defer done()
	_ = http.NewResponseController(w).EnableFullDuplex() // the peer may answer before it has read all
	(&httputil.ReverseProxy{
		Rewrite: func(relayed *httputil.ProxyRequest) {
			out := relayed.Out
			out.URL.Scheme = target.Scheme
			out.URL.Host = target.Host
			out.URL.RawQuery = r.URL.RawQuery
			out.Header.Set(api.RequestIDHeader, trace.ID(ctx))
			out.Header.Set(visitorHeader, r.RemoteAddr)
			out.Header.Set(nodeHeader, p.Name)
		},
		Transport: p.member.Mesh.Transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = p.unreachable(ctx, err) },
	}).ServeHTTP(w, r.WithContext(ctx))
	return failure
}

func (p *Peer) unreachable(ctx context.Context, cause error) error {
	if ctx.Err() == nil {
		slog.WarnContext(ctx, "cannot reach a node", "node", p.Name, "url", p.URL, "error", cause)
	}
	refusal := api.Errorf(api.Unavailable, "the node %s, which has to answer this, cannot be reached; "+
		"try again, with the same idempotency_key if there is one. "+
		"If the database does not hear from it either for %v, its sandboxes and jobs read as lost",
		p.Name, p.member.LostAfter)
	if errors.Is(cause, ErrDial) {
		refusal.RetryAfter = 2 // which says that nothing has happened
	} else {
		refusal.InDoubt = true
	}
	return errors.Join(refusal, cause)
}
