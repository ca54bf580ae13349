package mcp

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/op"
)

const (
	cancelMethod  = "notifications/cancelled"
	sessionHeader = "Mcp-Session-Id"
	// closingCancelsSince is the first version of the protocol in which a client cancels a call by closing its
	// stream. Before it, a client sends cancelMethod, and a stream that closes means nothing.
	closingCancelsSince = "2026-07-28"
	// noticeGrace is how long a command's call outlasts its stream, since some clients close that before they notify.
	noticeGrace = 5 * time.Second
)

func closingCancels(r *http.Request) bool {
	return r.Header.Get("Mcp-Protocol-Version") >= closingCancelsSince
}

// callName returns the name under which a call can be cancelled. Every client counts its ids from the start,
// so the token keeps callers apart, and the session the clients that share a token.
func callName(r *http.Request, tokenID string, id json.RawMessage) string {
	return fmt.Sprintf("%s/%x", tokenID, sha256.Sum256(fmt.Appendf(nil, "%q %s", r.Header.Get(sessionHeader), id)))
}

// cancel ends the call that a notification names, if that can only be the sender's.
func (c *client) cancel(r *http.Request, id json.RawMessage, s *op.Services, ids *sharedIDs) {
	switch name := callName(r, c.caller.TokenID, id); {
	case r.Header.Get(sessionHeader) == "" && (s.Cluster != nil || !ids.isCertain(name)):
		// A node does not know the ids that the others have seen.
	case c.isOverRate:
		s.CancelHere(name) // or else a flood of them would reach every node
	default:
		s.Cancel(r.Context(), name)
	}
}

// contextOf returns the context of a tool's call, which ends when the client cancels it or is gone,
// or the server stops. Call release when the call has ended.
func (c *client) contextOf(o *op.Operation, s *op.Services, hasKey bool) (_ context.Context, release func()) {
	ctx, end := context.WithCancelCause(context.WithoutCancel(c.request))
	forget := func() {}
	if c.callName != "" {
		ctx, forget = s.Cancellable(ctx, c.callName)
	}
	// A client whose stream only breaks off may wait for the answer until its own timeout.
	stopAtClose := context.AfterFunc(s.Closing, func() { end(nil) })
	stop := context.AfterFunc(c.request, func() {
		defer end(nil)
		switch {
		case s.Closing.Err() != nil: // it is the server that has hung up, and work outlives it
		case c.closingCancels && !hasKey: // with a key, the caller means to come back after a dropped connection
			end(provision.ErrCancelled)
		case c.callName != "" && o.Effect == op.Runs:
			select {
			case <-ctx.Done():
			case <-time.After(noticeGrace):
			}
		}
	})
	return ctx, func() {
		stop()
		stopAtClose()
		forget()
		end(nil)
	}
}
