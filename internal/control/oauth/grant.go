package oauth

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/url"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	accessLifetime = time.Hour
	// repeatWindow is how long a used refresh token still gets the answer that it got first.
	// A client's parallel calls each refresh, and an answer can be lost.
	repeatWindow = 30 * time.Second
	// maxConnections is how many that work one token can have approved in a project.
	maxConnections = 200
)

var (
	errBadCode    = Errorf(InvalidGrant, "the code is not one that this server gave this client; connect again")
	errOldCode    = Errorf(InvalidGrant, "the code has expired, or the token that approved it has ended; connect again")
	errBadRefresh = Errorf(InvalidGrant, "the refresh token is not one that this server gave this client; connect again")
	errEnded      = Errorf(InvalidGrant, "the connection was revoked, or has expired; connect again")
	errReused     = Errorf(InvalidGrant, "it has been used before, so its connection is now revoked; connect again")
	errTooMany    = Errorf(InvalidGrant, "the token that approved this has %d connections in the project already; "+
		`an operator can end some with "sublet token revoke"`, maxConnections)
)

// Tokens answer a client at the token endpoint.
type Tokens struct {
	AccessToken  string `json:"access_token"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int    `json:"expires_in"`
	RefreshToken string `json:"refresh_token"`
	Scope        string `json:"scope"`
}

// A Grant is a genuine code or refresh token, from the client that it was given to.
type Grant struct {
	// Holder says only whose connection it is. It is set with an error too, if that connection has ended.
	Holder project.Caller

	approval     approval
	refreshToken string
	record       store.Token
}

// IsRefresh reports whether the grant is the refresh token of a connection that has not ended.
func (g Grant) IsRefresh() bool { return g.refreshToken != "" }

// Verify checks a request for tokens. It changes nothing, so whoever has only seen a code cannot end its connection.
func (s *Service) Verify(ctx context.Context, issuer string, client Credentials, form url.Values) (Grant, error) {
	if err := client.check(); err != nil {
		return Grant{}, err
	}
	if err := checkResources(issuer, form); err != nil {
		return Grant{}, err
	}
	switch form.Get("grant_type") {
	case "authorization_code":
		return s.verifyCode(issuer, client.ID, form)
	case "refresh_token":
		return s.verifyRefresh(ctx, issuer, client.ID, form.Get("refresh_token"))
	}
	return Grant{}, Errorf(UnsupportedGrantType, "grant_type must be authorization_code or refresh_token")
}

func (s *Service) verifyCode(issuer, clientID string, form url.Values) (Grant, error) {
	a, genuine := s.open(form.Get("code"))
	verifier := form.Get("code_verifier")
	challenge := sha256.Sum256([]byte(verifier))
	switch {
	case !genuine || a.Issuer != issuer || !matches(clientID, a.ClientHash):
		return Grant{}, errBadCode
	case form.Get("redirect_uri") != "" && form.Get("redirect_uri") != a.RedirectURI:
		return Grant{}, Errorf(InvalidGrant, "redirect_uri is not the one that the code was sent to")
	case len(verifier) < 43 || len(verifier) > 128 || base64.RawURLEncoding.EncodeToString(challenge[:]) != a.Challenge:
		return Grant{}, Errorf(InvalidGrant, "code_verifier must have 43 to 128 characters, and match code_challenge")
	}
	return Grant{Holder: project.Caller{TokenID: a.TokenID, Project: a.Project}, approval: a}, nil
}

func (s *Service) verifyRefresh(ctx context.Context, issuer, clientID, token string) (Grant, error) {
	c, err := s.Store.ConnectionByFamily(ctx, project.Hash(familyOf(token)))
	if err != nil {
		return Grant{}, ifNotFound(err, errBadRefresh)
	}
	if c.Resource != issuer+ResourcePath || !matches(clientID, c.ClientHash) {
		return Grant{}, errBadRefresh
	}
	record, err := s.Store.TokenByID(ctx, c.TokenID)
	if err != nil {
		return Grant{}, ifNotFound(err, errBadRefresh)
	}
	holder := project.Caller{TokenID: record.ID, Project: record.Project}
	if hasEnded(record) {
		return Grant{Holder: holder}, errEnded
	}
	return Grant{Holder: holder, refreshToken: token, record: record}, nil
}

// Redeem trades a grant for tokens. One that has been used before may have been stolen, and revokes its connection.
func (s *Service) Redeem(ctx context.Context, g Grant) (Tokens, error) {
	if g.IsRefresh() {
		return s.refresh(ctx, g.record, g.refreshToken)
	}
	err := s.checkUnused(ctx, g.approval)
	var tokens Tokens
	if err == nil {
		tokens, err = s.connect(ctx, g.approval)
	}
	if errors.Is(err, store.ErrConnectionExists) {
		return Tokens{}, s.revokeForReuse(ctx, g.Holder.TokenID, "code_reused")
	}
	return tokens, err
}

// checkUnused looks for a reuse first, since that counts however old the code is.
func (s *Service) checkUnused(ctx context.Context, a approval) error {
	if _, err := s.Store.TokenByID(ctx, a.TokenID); err == nil {
		return store.ErrConnectionExists
	} else if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	approver, err := s.Store.TokenByID(ctx, a.ApprovedBy)
	if err != nil {
		return ifNotFound(err, errOldCode)
	}
	target, err := s.Store.Project(ctx, a.Project)
	if err != nil {
		return ifNotFound(err, errOldCode)
	}
	isAnotherProject := target.CreatedAt.After(a.ApprovedAt)
	if hasEnded(approver) || isAnotherProject || time.Since(a.ApprovedAt) > codeLifetime {
		return errOldCode
	}
	return nil
}

func (s *Service) connect(ctx context.Context, a approval) (Tokens, error) {
	redirect, _ := parseRedirect(a.RedirectURI) // it was checked before it was signed
	record := store.Token{
		ID: a.TokenID, Project: a.Project, Name: a.Name, CreatedAt: store.Now(), ExpiresAt: a.ExpiresAt,
		OAuthClient: redirect.Host, ApprovedBy: a.ApprovedBy,
		Hash: "oauth " + a.TokenID, // which is the hash of nothing, so no bearer token leads to it
	}
	first := firstPair()
	c := store.Connection{
		TokenID: a.TokenID, ClientHash: a.ClientHash, Resource: a.Issuer + ResourcePath,
		FamilyHash: project.Hash(familyOf(first.refresh)), RefreshHash: project.Hash(first.refresh),
		Access: store.AccessToken{Hash: project.Hash(first.access), IssuedAt: record.CreatedAt},
	}
	event := newEvent(ctx, api.KindOAuthConnect, a.Project, a.TokenID)
	event.Arguments = map[string]string{"name": a.Name, "oauth_client": redirect.Host, "approved_by": a.ApprovedBy}
	err := s.Store.CreateConnection(ctx, record, c, maxConnections, event)
	if errors.Is(err, store.ErrTooManyConnections) {
		return Tokens{}, errTooMany
	} else if err != nil {
		return Tokens{}, err
	}
	return first.show(c, record), nil
}

func (s *Service) refresh(ctx context.Context, record store.Token, token string) (Tokens, error) {
	salt := project.NewSecret()
	next := pairAfter(token, salt)
	c := store.Connection{
		TokenID: record.ID, Salt: salt, RefreshHash: project.Hash(next.refresh),
		Access: store.AccessToken{Hash: project.Hash(next.access), IssuedAt: store.Now()},
	}
	event := newEvent(ctx, api.KindOAuthRefresh, record.Project, record.ID)
	if err := s.Store.RotateConnection(project.Hash(token), c, event); err == nil {
		return next.show(c, record), nil
	} else if !errors.Is(err, store.ErrNotFound) {
		return Tokens{}, err
	}

	// The token is not the current one. It may be the one before, in a repeat.
	c, err := s.Store.ConnectionByFamily(ctx, project.Hash(familyOf(token)))
	if err != nil {
		return Tokens{}, ifNotFound(err, errEnded)
	}
	given := pairAfter(token, c.Salt)
	if matches(given.refresh, c.RefreshHash) && time.Since(c.Access.IssuedAt) <= repeatWindow {
		return given.show(c, record), nil
	}
	return Tokens{}, s.revokeForReuse(ctx, record.ID, "refresh_token_reused")
}

func (s *Service) revokeForReuse(ctx context.Context, id, reason string) error {
	if err := s.revoke(ctx, id, reason); err != nil {
		return err
	}
	return errReused
}

func (p pair) show(c store.Connection, record store.Token) Tokens {
	left := min(accessLifetime-time.Since(c.Access.IssuedAt), time.Until(record.ExpiresAt))
	return Tokens{
		AccessToken: p.access, TokenType: "Bearer", RefreshToken: p.refresh, Scope: Scope,
		ExpiresIn: max(int(left.Round(time.Second).Seconds()), 1), // clients take 0 for never
	}
}

func hasEnded(t store.Token) bool {
	return !t.RevokedAt.IsZero() || !t.ExpiresAt.IsZero() && time.Now().After(t.ExpiresAt)
}

func ifNotFound(err, refusal error) error {
	if errors.Is(err, store.ErrNotFound) {
		return refusal
	}
	return err
}
