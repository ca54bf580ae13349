package oauth

import (
	"context"
	"crypto/hmac"
	"encoding/base64"
	"net/url"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/trace"
)

const (
	codeLifetime = 5 * time.Minute
	maxDays      = 365
)

// An approval is what a code says. A code is signed and not stored: it has been used if its connection exists.
type approval struct {
	TokenID     string    `json:"t"`
	Project     string    `json:"p"`
	Name        string    `json:"n"`
	ApprovedBy  string    `json:"b"`
	ApprovedAt  time.Time `json:"a"`
	ExpiresAt   time.Time `json:"e"`
	Issuer      string    `json:"i"`
	ClientHash  string    `json:"c"`
	RedirectURI string    `json:"r"`
	Challenge   string    `json:"v"`
}

// Approve lets a reviewed request's client act in a project for some days, or until the caller's token ends.
// It returns where to send the browser.
func (s *Service) Approve(
	ctx context.Context, caller project.Caller, r Request, projectID string, days int,
) (string, error) {
	if days < 1 || days > maxDays {
		return "", api.Errorf(api.InvalidArgument, "a connection lasts from 1 to %d days", maxDays)
	}
	if !caller.Admin() && projectID != caller.Project {
		return "", api.Errorf(api.PermissionDenied, "a project's token can connect a client only to its own project")
	}
	if !project.ValidName(projectID) {
		return "", project.ErrNoProject
	}
	if _, err := s.Projects.Policy(ctx, projectID); err != nil {
		return "", err
	}
	approver, err := s.Store.TokenByID(ctx, caller.TokenID)
	if err != nil {
		return "", err
	}
	// It could not sign in. If it ever could, its connections would outlive the first approver.
	if approver.ApprovedBy != "" {
		return "", api.Errorf(api.PermissionDenied, "one connection cannot approve another")
	}
	a := approval{
		TokenID: store.NewID(store.TokenPrefix), Project: projectID, Name: r.Name,
		ApprovedBy: approver.ID, ApprovedAt: store.Now(), ExpiresAt: store.Now().AddDate(0, 0, days),
		Issuer: r.issuer, ClientHash: project.Hash(r.parameters.Get("client_id")),
		RedirectURI: r.parameters.Get("redirect_uri"), Challenge: r.parameters.Get("code_challenge"),
	}
	if !approver.ExpiresAt.IsZero() && approver.ExpiresAt.Before(a.ExpiresAt) {
		a.ExpiresAt = approver.ExpiresAt
	}
	approved := r.event(ctx, api.KindOAuthApprove, projectID, caller.TokenID)
	approved.Arguments["token_id"] = a.TokenID
	approved.Arguments["expires_at"] = a.ExpiresAt.Format(time.RFC3339)
	if err := s.Store.Record(approved); err != nil {
		return "", err
	}
	return r.answer(url.Values{"code": {s.seal(encode(a))}}), nil
}

// Deny refuses a reviewed request, and returns where to send the browser.
func (s *Service) Deny(ctx context.Context, caller project.Caller, r Request) (string, error) {
	err := s.Store.Record(r.event(ctx, api.KindOAuthDeny, caller.Project, caller.TokenID))
	return r.RefusalURL(Errorf(AccessDenied, "the request was denied")), err
}

func (r Request) event(ctx context.Context, kind api.Kind, projectID, tokenID string) api.Event {
	e := newEvent(ctx, kind, projectID, tokenID)
	e.Arguments = map[string]string{"name": r.Name, "oauth_client": r.Redirect.Host}
	if r.Document != "" {
		e.Arguments["document"] = r.Document
	}
	return e
}

func newEvent(ctx context.Context, kind api.Kind, projectID, tokenID string) api.Event {
	return api.Event{
		Kind: kind, Outcome: api.OutcomeOK, ProjectID: projectID, TokenID: tokenID, RequestID: trace.ID(ctx),
	}
}

func (s *Service) seal(encoded string) string {
	return encoded + "." + base64.RawURLEncoding.EncodeToString(s.Sign("oauth code", encoded))
}

func (s *Service) open(code string) (a approval, genuine bool) {
	encoded, _, _ := strings.Cut(code, ".")
	genuine = hmac.Equal([]byte(code), []byte(s.seal(encoded))) && decode(encoded, &a)
	return a, genuine
}
