// Package peer answers the other nodes of a cluster. Its requests come only through the mesh, where a node has proved itself.
package peer

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admin"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/store"
)

// The kinds of the slots that nodes share.
const (
	SandboxSlots = "sandboxes"
	JobSlots     = "jobs"
)

// Handler answers nodes' messages, and passes to public the requests that they relay for their callers.
func Handler(s *op.Services, public http.Handler) http.Handler {
	messages := http.NewServeMux()
	answer(messages, cluster.Call, s.Receive)
	answer(messages, cluster.Cancel, func(_ context.Context, name string) (bool, error) {
		return s.CancelHere(name), nil
	})
	answer(messages, cluster.Refresh, func(ctx context.Context, _ struct{}) (struct{}, error) { return struct{}{}, s.Cluster.Refresh(ctx) })
	answer(messages, cluster.Transcript, func(_ context.Context, e audit.Excerpt) (string, error) { return s.Audit.Transcript(e) })
	answer(messages, cluster.Wake, func(_ context.Context, line store.Line) (struct{}, error) {
		if line.Kind == JobSlots {
			return struct{}{}, s.Jobs.Slots.Wake(line.Project)
		}
		return struct{}{}, s.Sandboxes.Slots.Wake(line.Project)
	})
	answer(messages, cluster.End, func(ctx context.Context, e admin.Ending) (admin.Ended, error) {
		// First the revocation, so that nothing starts behind the sweep.
		if err := s.Cluster.Refresh(ctx); err != nil {
			return admin.Ended{}, err
		}
		return s.Administration.EndHere(context.WithoutCancel(ctx), e)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.Cluster.TurnAwayStray(w, r) {
			return
		}
		// A visitor of a port chooses any path, and must never reach the messages.
		if r, relayed := cluster.Received(r); relayed {
			public.ServeHTTP(w, r)
		} else {
			front.Recover(messages).ServeHTTP(w, r)
		}
	})
}

func answer[Message, Result any](mux *http.ServeMux, name string, serve func(context.Context, Message) (Result, error)) {
	mux.HandleFunc("POST "+cluster.MessagePath+name, func(w http.ResponseWriter, r *http.Request) {
		var message Message
		var reply cluster.Answer[Result]
		// Only after the whole body does the server notice a caller who hangs up. JSON can grow sixfold as it is escaped again.
		body, err := io.ReadAll(io.LimitReader(r.Body, 8*op.MaxRequestBytes))
		if err != nil || json.Unmarshal(body, &message) != nil {
			err = api.Errorf(api.Unavailable, "the call broke off between two nodes, and did nothing; try again")
		} else {
			reply.Result, err = serve(r.Context(), message)
		}
		if reply.Error = op.Public(r.Context(), name, err); reply.Error != nil {
			reply.RetryAfter = reply.Error.RetryAfter
		}
		front.WriteJSON(w, http.StatusOK, reply)
	})
}
