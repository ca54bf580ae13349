package server

import (
	"errors"
	"net/http"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/cluster"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/front/e2b"
	"github.com/sublet-sh/sublet/internal/front/mcp"
	"github.com/sublet-sh/sublet/internal/front/oauthd"
	"github.com/sublet-sh/sublet/internal/front/ports"
	"github.com/sublet-sh/sublet/internal/front/rest"
	"github.com/sublet-sh/sublet/internal/front/web"
	"github.com/sublet-sh/sublet/internal/op"
)

func (s *server) routes(gate *front.Gate) http.Handler {
	// Beyond loopback a server has names that it cannot know, unless it is told.
	edge := front.Edge{Public: s.public, AnyName: !s.listeners.onLoopback() && s.public == nil}
	calls := http.NewServeMux()
	calls.Handle("/mcp", oauthd.Protect(gate, edge, mcp.Handler(gate, s.config.Version)))
	oauthd.Register(calls, gate, edge)
	rest.Register(calls, gate, s.config.Version)
	web.Register(calls, gate, edge)
	forE2B := e2b.Register(calls, gate, edge)
	all := http.NewServeMux()
	all.HandleFunc("GET /healthz", s.health)
	if m := s.services.Cluster; m != nil {
		all.Handle("GET "+cluster.MeshPath, m.Mesh)
	}
	all.Handle("/files", forE2B.SignedFiles(edge.Guard(calls)))
	all.Handle("/", edge.Guard(calls))
	return front.Finish(front.Recover(forE2B.VolumeHost(ports.Handler(&s.services, all))))
}

func (s *server) health(w http.ResponseWriter, r *http.Request) {
	if err := s.services.Cluster.CheckNotDraining(); err != nil {
		front.WriteError(w, op.Public(r.Context(), "check health", err))
		return
	}
	if err := s.services.Monitor.CheckHealth(); err != nil {
		front.WriteError(w, op.Public(r.Context(), "check health", err))
		return
	}
	if errors.Join(s.store.Ping(r.Context()), s.sandboxes.CheckHealth(r.Context(), s.spec())) != nil {
		front.WriteError(w, api.Errorf(api.Unavailable,
			`the server cannot run commands; its log and "sublet doctor" tell the operator why`))
		return
	}
	front.WriteJSON(w, http.StatusOK, map[string]string{"status": "ok"})
}
