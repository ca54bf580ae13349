package project

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// A token works with either prefix, since older versions of E2B's SDK insist on theirs.
const tokenPrefix, e2bPrefix = "sbl_", "e2b_"

// The refusals of a token.
var (
	errNoToken = api.Errorf(api.Unauthenticated,
		`no token; send "Authorization: Bearer TOKEN", with the one in default.token in the server's state folder`)
	ErrUnknown = api.Errorf(api.Unauthenticated,
		`this server does not know the token; use default.token in its state folder, or one from "sublet token create"`)
	errRevoked = api.Errorf(api.Unauthenticated,
		`the token was revoked; an operator can issue another with "sublet token create"`)
	errExpired = api.Errorf(api.Unauthenticated,
		`the token has expired; an operator can issue another with "sublet token create"`)
)

// A credential is a token that has been presented.
type credential struct {
	store.Token
	// approver is the token that an OAuth connection ends with.
	approver store.Token
	valid    context.Context
	end      context.CancelCauseFunc
	expiry   *time.Timer
}

// Authenticate returns who holds a token. If the token is known and no longer
// valid, the caller comes with the error, and says only whose it was.
func (d *Directory) Authenticate(ctx context.Context, token string) (Caller, error) {
	if token == "" {
		return Caller{}, errNoToken
	}
	if digits, forE2B := strings.CutPrefix(token, e2bPrefix); forE2B {
		token = tokenPrefix + digits
	}
	return d.authenticate(ctx, Hash(token))
}

// Impersonate is [Directory.Authenticate] for a token's id,
// on behalf of another node, or of a key that was derived from that token.
func (d *Directory) Impersonate(ctx context.Context, id string) (Caller, error) {
	record, err := d.Store.TokenByID(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return Caller{}, ErrUnknown
	} else if err != nil {
		return Caller{}, err
	}
	return d.authenticate(ctx, record.Hash)
}

func (d *Directory) authenticate(ctx context.Context, hash string) (Caller, error) {
	c, err := d.credential(ctx, hash)
	if err != nil {
		return Caller{}, err
	}
	if !c.ExpiresAt.IsZero() && time.Now().After(c.ExpiresAt) {
		c.end(errExpired) // the timer stands still while the machine sleeps
	}
	caller := Caller{TokenID: c.ID, Project: c.Project, Valid: c.valid}
	if err := context.Cause(c.valid); err != nil {
		return caller, err
	}
	if c.Project == "" {
		caller.admin = true
		return caller, nil
	}
	policy, err := d.Policy(ctx, c.Project)
	if err != nil {
		return Caller{}, err
	}
	caller.Grants = policy.Grants
	caller.Defaults.Defaults = policy.Defaults
	return caller, nil
}

func (d *Directory) credential(ctx context.Context, hash string) (*credential, error) {
	if c := d.credentials.get(hash); c != nil {
		return c, nil
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	if c := d.credentials.get(hash); c != nil {
		return c, nil
	}
	record, err := d.Store.TokenByHash(ctx, hash)
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrUnknown
	} else if err != nil {
		return nil, err
	}
	c := &credential{Token: record}
	if record.ApprovedBy != "" {
		if c.approver, err = d.Store.TokenByID(ctx, record.ApprovedBy); err != nil {
			return nil, err
		}
	}
	c.valid, c.end = context.WithCancelCause(context.Background())
	if !record.RevokedAt.IsZero() {
		c.end(errRevoked)
		return c, nil
	}
	if !record.ExpiresAt.IsZero() {
		c.expiry = time.AfterFunc(time.Until(record.ExpiresAt), func() { c.end(errExpired) })
	}
	d.credentials.Store(hash, c)
	return c, nil
}

// Issue makes a token with the record's project, name and expiry. With replace,
// it revokes the others of that project and name, apart from OAuth connections, whose clients choose their names.
func (d *Directory) Issue(record store.Token, replace bool, event api.Event) (store.Token, string, error) {
	token := tokenPrefix + NewSecret()
	record.ID = store.NewID(store.TokenPrefix)
	record.Hash = Hash(token)
	record.CreatedAt = store.Now()
	event.Arguments = map[string]string{"token_id": record.ID, "name": record.Name}
	if !record.ExpiresAt.IsZero() {
		event.Arguments["expires_at"] = record.ExpiresAt.Format(time.RFC3339)
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	if replace {
		defer d.withdraw(func(t store.Token) bool {
			return t.Project == record.Project && t.Name == record.Name && t.ApprovedBy == ""
		})
	}
	return record, token, d.Store.CreateToken(record, replace, event)
}

// Revoke revokes one of a project's tokens, or all if id is empty, and cuts off their calls in progress.
func (d *Directory) Revoke(project, id string, event api.Event) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	defer d.withdraw(func(t store.Token) bool { return t.Project == project && (id == "" || t.ID == id) })
	return d.Store.RevokeTokens(project, id, event)
}

// withdraw ends the credentials that match, and the connections that they approved. The caller holds changing.
func (d *Directory) withdraw(match func(store.Token) bool) {
	for hash, entry := range d.credentials.Range {
		if c, _ := entry.(*credential); match(c.Token) || c.ApprovedBy != "" && match(c.approver) {
			d.credentials.Delete(hash)
			c.end(errRevoked)
			if c.expiry != nil {
				c.expiry.Stop()
			}
		}
	}
}

// The prefixes of OAuth's tokens, which [Directory.Authenticate] does not know.
const (
	AccessPrefix  = "sbo_"
	RefreshPrefix = "sbr_"
)

var tokenPattern = sync.OnceValue(func() *regexp.Regexp {
	prefixes := []string{tokenPrefix, e2bPrefix, AccessPrefix, RefreshPrefix}
	return regexp.MustCompile("(?:" + strings.Join(prefixes, "|") + ")[0-9a-f]{40}")
})

// HoldsToken reports whether there is something in a text that has the form of a token.
func HoldsToken(text string) bool { return tokenPattern().MatchString(text) }

// SecretBytes is the size of the random part of a token.
const SecretBytes = 20

// NewSecret returns the random part of a token, in hexadecimal.
func NewSecret() string {
	var random [SecretBytes]byte
	rand.Read(random[:])
	return hex.EncodeToString(random[:])
}

// Hash returns what is stored of a token. It needs no salt or stretching, since a token is 160 random bits.
func Hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}
