// Package project knows who is calling, and under what policy.
//
// A [Directory] answers from memory. Every change of a project, a grant or a
// token goes through it, and holds from the next call on.
package project

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
)

// Default is the project that a server starts out with.
const Default = "default"

// A Caller is the holder of a token, in one call. The zero Caller has no rights.
type Caller struct {
	TokenID string
	// Project is empty for the admin, who acts in no project.
	Project  string
	Grants   Grants
	Defaults Defaults
	// Valid ends, with a refusal as its cause, when the token is revoked or expires.
	Valid context.Context
	// Call describes the call for the audit trail, with no secret's value in it.
	Call api.Event

	// admin is set only by the Directory, for an admin token that is valid.
	admin bool
}

// Admin reports whether the caller holds the admin token.
func (c Caller) Admin() bool { return c.admin }

// Event returns the event of a call that has done what it was asked.
func (c Caller) Event(kind api.Kind) api.Event {
	c.Call.Kind = kind
	c.Call.Outcome = api.OutcomeOK
	return c.Call
}

// Defaults are what a caller's requests get for the arguments that they omit: the
// project's, with those of the connection on top.
type Defaults struct {
	api.Defaults
	MaxBytes int
	// Linger is how long a command's children have to close its output once its shell has exited.
	Linger time.Duration
	// Sleep has a sandbox whose lease renews sleep when it is idle, and not end.
	Sleep bool
	// RefuseMarks has an upload refused if it holds the mark of a secret.
	RefuseMarks bool
	// Session, if set, starts a process as the command of an SSH session.
	Session *guestapi.Session `json:",omitempty"`
}
