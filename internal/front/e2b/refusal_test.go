package e2b

import (
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/audit"
	"github.com/sublet-sh/sublet/internal/control/lease"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/trace"
)

func newTrail(t *testing.T) *audit.Trail {
	t.Helper()
	folder := state.Folder(t.TempDir())
	records, err := store.Open(t.Context(), folder.Path("records.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { records.Close() })
	secrets, err := vault.Open(records, vault.Found{Keys: vault.Keys{State: folder}})
	if err != nil {
		t.Fatal(err)
	}
	return &audit.Trail{Store: records, Vault: secrets}
}

func TestRefusalsNameTheirRequest(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.DiscardHandler))
	s := &server{Gate: &front.Gate{Services: &op.Services{Audit: newTrail(t), Sandboxes: &lease.Service{}}}}
	refuse := func(err error) (reply string) {
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(trace.With(t.Context(), "req_1"), http.MethodGet, "/health", nil)
		s.admit(w, r, project.Caller{Project: "mine", TokenID: "tok_1"}, ourID("1"), err, nil)
		return w.Body.String()
	}

	if reply := refuse(errors.New("a disk failed")); !strings.Contains(reply, "req_1") {
		t.Errorf("an unexpected failure lacks the request's id: %s", reply)
	}
	refuse(api.Errorf(api.Unauthenticated, "the token was revoked"))
	events, err := s.Audit.Store.Events(t.Context(), store.EventQuery{Project: "mine"}, api.Page{})
	if err != nil || len(events.Data) != 1 || events.Data[0].RequestID != "req_1" {
		t.Errorf("the trail has %+v (%v), want one event of the request", events.Data, err)
	}
}
