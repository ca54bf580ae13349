package sshd

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/workspace"
	"github.com/sublet-sh/sublet/internal/op"
)

// rentOwnSandbox gives a connection whose ticket names no sandbox one that lasts until end is called.
// It has the workspace of the project's jobs, so that what one connection copies in, the next one finds.
// Its lease renews, and so runs out by itself if the server dies.
func (d *directClient) rentOwnSandbox(ctx context.Context, call op.Call) (end func(), err error) {
	rented, err := op.Invoke[api.Sandbox](ctx, call, "rent_create_sandbox", api.CreateSandboxRequest{
		Workspace: cmp.Or(call.Defaults.Workspace, workspace.Default),
		Renew:     new(true),
		Metadata:  map[string]string{"made_for": "ssh"},
	})
	if err != nil {
		return nil, err
	}
	d.ticket.SandboxID = rented.SandboxID
	at := api.InSandbox{SandboxID: rented.SandboxID}
	// A connection that has no session open is no call on the sandbox.
	go repeatWhileOpen(d.ServerConn, max(time.Until(rented.TimeoutAt)/3, time.Second/4), func() {
		_, _ = op.Invoke[api.Sandbox](ctx, call, "rent_get_sandbox", at) // the next session is told what is wrong
	})
	return func() {
		ending := call
		ending.Valid = context.Background() // the access may have ended, and the sandbox must end with it
		if _, err := op.Invoke[api.Sandbox](ctx, ending, "rent_terminate_sandbox", at); err != nil {
			slog.WarnContext(ctx, "the sandbox of an SSH connection is left until its lease runs out",
				"sandbox", at.SandboxID, "error", err)
		}
	}, nil
}
