// Package project knows who is calling: it issues tokens and checks them.
package project

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// Default is the project that a server starts out with.
const Default = "default"

// A Caller is the holder of a valid token.
type Caller struct {
	TokenID string
	// Project is empty for the admin, who acts in no project.
	Project  string
	Defaults Defaults
}

// Admin reports whether the caller holds the admin token.
func (c Caller) Admin() bool { return c.Project == "" }

// Defaults are what a caller's requests get where they are silent.
type Defaults struct {
	MaxBytes  int
	Workspace string
	Renew     bool
}

// Tokens issues and checks tokens.
type Tokens struct{ Store *store.Store }

// Issue returns a new token for a project, or for the admin if project is empty.
// It replaces any earlier token of the same name.
func (t Tokens) Issue(project, name string) (string, error) {
	var random [20]byte
	rand.Read(random[:])
	token := "sbl_" + hex.EncodeToString(random[:])
	return token, t.Store.ReplaceToken(store.Token{ID: store.NewID("tok"), Project: project, Name: name, Hash: hash(token), CreatedAt: store.Now()})
}

// Authenticate returns who holds a token.
func (t Tokens) Authenticate(ctx context.Context, token string) (Caller, error) {
	if token == "" {
		return Caller{}, api.Errorf(api.Unauthenticated, `no token; send "Authorization: Bearer TOKEN", with the one in default.token in the server's state folder`)
	}
	record, err := t.Store.TokenByHash(ctx, hash(token))
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.Unauthenticated, "this server does not know the token; use the one in default.token in its state folder")
	}
	return Caller{TokenID: record.ID, Project: record.Project}, err
}

// hash needs no salt or stretching, since a token is 160 random bits.
func hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}
