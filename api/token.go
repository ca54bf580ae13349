package api

import "time"

// A Token is a credential of a project.
type Token struct {
	TokenID   string     `json:"token_id" jsonschema:"Its id, which is not secret."`
	ProjectID string     `json:"project_id" jsonschema:"The project that it acts in."`
	Name      string     `json:"name" jsonschema:"What it is for."`
	CreatedAt time.Time  `json:"created_at" jsonschema:"When it was made."`
	ExpiresAt *time.Time `json:"expires_at,omitempty" jsonschema:"When it stops working."`
	RevokedAt *time.Time `json:"revoked_at,omitempty" jsonschema:"When it was revoked."`

	OAuthClient string `json:"oauth_client,omitempty" jsonschema:"For an OAuth connection, the host its code went to."`
	ApprovedBy  string `json:"approved_by,omitempty" jsonschema:"The token that approved it, and that it ends with."`
}

// CreateTokenRequest issues a token.
type CreateTokenRequest struct {
	InProject
	Name      string    `json:"name,omitempty" max:"128" jsonschema:"What it is for, such as the agent's name. Default: none."`
	ExpiresAt time.Time `json:"expires_at,omitzero" max:"64" jsonschema:"When it stops working, in RFC 3339. Default: never."`
}

// An IssuedToken is the one answer that holds a token itself.
type IssuedToken struct {
	Token
	Bearer string `json:"token" jsonschema:"Send this as the bearer token. It is not stored, and cannot be shown again."`
}

// InToken addresses a token.
type InToken struct {
	InProject
	TokenID string `json:"token_id" arg:"required" max:"64" jsonschema:"The token's id."`
}

// RevokeTokenRequest revokes a token.
type RevokeTokenRequest struct {
	InToken
	Terminate bool `json:"terminate,omitempty" default:"false" jsonschema:"Also end the sandboxes, processes and jobs that it started."`
}

// A RevokedToken says what a revocation ended.
type RevokedToken struct {
	Token
	Stopped
	Processes int `json:"processes" jsonschema:"Processes that were killed in other tokens' sandboxes."`
}

// Identity says whose a token is.
type Identity struct {
	TokenID   string `json:"token_id" jsonschema:"The token's id, which is not secret."`
	ProjectID string `json:"project_id,omitempty" jsonschema:"The project that the token acts in. Absent for the admin token."`
	Admin     bool   `json:"admin" jsonschema:"Whether this is the admin token."`
}
