// Package client calls a Sublet server from Go.
//
// Make a [Client] with [New] or [FromEnv]. It has a method for each REST
// operation, which takes a request from package [api] and returns a result from
// there. The fields' tags give their meanings, defaults and limits.
//
//	c, err := client.FromEnv()
//	sandbox, err := c.CreateSandbox(ctx, api.CreateSandboxRequest{})
//	result, err := c.Exec(ctx, api.ExecRequest{
//		InSandbox: api.InSandbox{SandboxID: sandbox.SandboxID},
//		Command:   api.Command{Cmd: "go test ./..."},
//	})
//
// A project's token rents sandboxes and runs jobs. Projects, tokens, grants,
// secrets, images and the audit trail need the admin's.
//
// # Errors
//
// A command that fails is a result, not an error: see its [api.Outcome]. A refusal
// is an [*api.Error], whose code [api.CodeOf] returns. A failed connection is
// [ErrUnreachable], after which the call may or may not have taken effect.
// An error is both if the server itself is in doubt, or if an earlier attempt's
// reply was lost, so test for ErrUnreachable first.
// Ending a context gives up the call, and never ends a command that it has started.
//
// # Retries
//
// Within its [Retry] and the context, a client sends a call again
//
//   - if no connection could be made, or the server refused it with Retry-After,
//     since then nothing has happened;
//   - if the reply was lost or in doubt, but only when a repeat does no more than the first.
//
// The second holds for reads, and for methods that say "safe to repeat". The result is
// then the repeat's: [Client.RemoveFile] may report that nothing was there. Calls
// that create a sandbox or a snapshot or start a command are safe by their idempotency
// key, which the client makes up unless the request has one. Pass your own to be
// safe across restarts of your program too.
//
// # Lists and streams
//
// A List method returns one page, and [All] ranges over every page.
//
// [Client.CopyProcessOutput] and [Client.CopyJobOutput] pass on a command's output as
// it arrives. They, the Follow methods and [Client.ExportEvents] go on after a broken
// connection or a restart of the server, and neither lose nor repeat a byte.
//
// Files and archives are streamed, in constant memory. An upload never closes its
// reader, and is safe to repeat if that is an [io.Seeker], such as a file. The caller
// closes a download. One that breaks off ends in [ErrUnreachable], never in [io.EOF].
package client
