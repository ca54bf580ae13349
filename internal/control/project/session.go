package project

import (
	"context"
	"crypto/hmac"
	"encoding/base64"
	"errors"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/trace"
)

// Sessions let a browser act as a token that it never sees.
//
// A session is a link, then started, then ended. Its stage is its newest event in the
// audit trail, so every server of a database agrees on it, and one whose events have been
// swept is over. Each stage has a key of its own, which is signed and not stored.
type Sessions struct {
	Directory *Directory
	// Sign returns the MAC of a message, under a key for that purpose alone.
	Sign func(purpose, message string) []byte

	forConsent bool
}

// ForConsent returns the sessions of OAuth's consent page, which start from the same links. Their keys are of another
// kind, so that a dashboard's key, which lasts for hours in a browser, cannot let a client in to run commands.
func (s Sessions) ForConsent() Sessions {
	s.forConsent = true
	return s
}

func (s Sessions) signedIn() stage {
	if s.forConsent {
		return consenting
	}
	return started
}

// A stage is a part of a session's life in which it has a key.
type stage struct {
	// page is the one at which its key works.
	page     string
	kind     api.Kind
	lifetime time.Duration
	// refusal is the same for every fault, so that a stranger learns nothing.
	refusal *api.Error
}

var (
	linked = stage{"dashboard", api.KindSessionLink, 5 * time.Minute,
		api.Errorf(api.Unauthenticated,
			`the link has been used, has expired, or is for another server; get a new one with "sublet ui"`)}
	started = stage{"dashboard", api.KindSessionStart, 12 * time.Hour,
		api.Errorf(api.Unauthenticated, `the session has ended; sign in again with "sublet ui"`)}
	consenting = stage{"consent", api.KindSessionStart, 15 * time.Minute,
		api.Errorf(api.Unauthenticated, "the session has ended; sign in again")}
)

// Link returns a code that starts one session as the caller.
func (s Sessions) Link(caller Caller) (api.DashboardLink, error) {
	event := caller.Event(linked.kind)
	expiry := store.Now().Add(linked.lifetime)
	event.SessionID = store.NewID("ses_")
	if err := s.Directory.Store.Record(event); err != nil {
		return api.DashboardLink{}, err
	}
	return api.DashboardLink{Code: s.key(linked, event.SessionID), ExpiresAt: expiry}, nil
}

// Start trades a link's code, once, for the key of its session.
func (s Sessions) Start(ctx context.Context, code string) (key string, caller Caller, err error) {
	id, caller, err := s.advance(ctx, code, linked, started.kind)
	if err != nil {
		return "", Caller{}, err
	}
	return s.key(s.signedIn(), id), caller, nil
}

// Holder returns as whom a session acts.
// As with [Directory.Authenticate], a token that no longer works comes with the error.
func (s Sessions) Holder(ctx context.Context, key string) (Caller, error) {
	_, caller, err := s.open(ctx, key, s.signedIn())
	return caller, err
}

// End makes a session's key stop working.
func (s Sessions) End(ctx context.Context, key string) error {
	_, _, err := s.advance(ctx, key, s.signedIn(), api.KindSessionEnd)
	return err
}

func (s Sessions) key(at stage, id string) string {
	return id + "." + base64.RawURLEncoding.EncodeToString(s.Sign(at.page+" "+string(at.kind), id))
}

// open returns the session of a key, if that is at the given stage and its token still works.
func (s Sessions) open(ctx context.Context, key string, at stage) (id string, caller Caller, err error) {
	id, _, _ = strings.Cut(key, ".")
	if !hmac.Equal([]byte(key), []byte(s.key(at, id))) {
		return "", Caller{}, at.refusal
	}
	newest, err := s.Directory.Store.SessionStage(ctx, id)
	if err != nil {
		return "", Caller{}, at.explain(err)
	} else if newest.Kind != at.kind || time.Since(newest.Time) > at.lifetime {
		return "", Caller{}, at.refusal
	}
	caller, err = s.Directory.Impersonate(ctx, newest.TokenID)
	return id, caller, err
}

func (s Sessions) advance(
	ctx context.Context, key string, from stage, to api.Kind,
) (id string, caller Caller, err error) {
	if id, caller, err = s.open(ctx, key, from); err != nil {
		return "", Caller{}, err
	}
	event := api.Event{
		Kind: to, Outcome: api.OutcomeOK, ProjectID: caller.Project,
		TokenID: caller.TokenID, SessionID: id, RequestID: trace.ID(ctx),
	}
	return id, caller, from.explain(s.Directory.Store.AdvanceSession(ctx, from.kind, event))
}

// explain turns a missing record into the stage's refusal.
func (at stage) explain(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return at.refusal
	}
	return err
}
