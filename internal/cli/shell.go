package cli

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/cli/modes"
)

// replayBytes is how much earlier output a terminal shows when it is attached again.
const replayBytes = 4 << 10

func (a *app) sandboxShell() *cobra.Command {
	request := api.StartProcessRequest{PTY: true}
	var process string
	command := &cobra.Command{
		Use: "shell SANDBOX [flags] [-- PROGRAM [ARG...]]", Short: "Open a shell, or a program, on a terminal in a sandbox", Args: takes(1, -1),
		Long:    "Open a shell, or a program, on a terminal in a sandbox. Ctrl-] leaves it running, for --attach.\n\n" + exitStatusHelp,
		Example: "  sublet sandbox shell $box\n  sublet sandbox shell $box -- python3",
	}
	settingFlags(command.Flags(), &request)
	command.Flags().StringVar(&process, "attach", "", "attach to the terminal of this `process`, and start nothing")
	renew := command.Flags().Bool("renew", false, "keep the sandbox's lease from running out while you are attached")
	command.RunE = a.attached(func(ctx context.Context, s *session, args []string) error {
		if !term.IsTerminal(syscall.Stdin) {
			return errors.New(`stdin is not a terminal; for a script, use "sublet sandbox exec"`)
		}
		at := api.TerminalRequest{InProcess: s.process(args[0], process).InProcess}
		sandbox, err := s.GetSandbox(ctx, at.InSandbox)
		if err != nil {
			return err
		}
		if !*renew && isCountingDown(sandbox) && time.Until(sandbox.TimeoutAt) < shortLease {
			warn("%s", leaseNews(sandbox))
		}
		if process == "" {
			var p api.Process
			p, err = s.startProcess(ctx, forTerminal(request, args))
			at.ProcessID = p.ProcessID
			if err != nil {
				return err
			}
		}
		again := fmt.Sprintf("attach again with: sublet sandbox shell %s --attach %s", at.SandboxID, at.ProcessID)
		return s.explainEnd(ctx, at.InSandbox, s.showTerminal(ctx, at, sandbox, visit{process != "", *renew, again}))
	})
	return command
}

func forTerminal(r api.StartProcessRequest, args []string) api.StartProcessRequest {
	r.SandboxID, r.Cmd, r.TerminalSize = args[0], `exec "$SHELL"`, ownSize()
	if len(args) > 1 {
		r.Cmd = asProgram + shellescape.QuoteCommand(args[1:])
	}
	return r
}

// replay prints the end of a terminal's output, and returns the cursor after it. It leaves out
// escapes, among which are old questions that our terminal would answer as if with keys.
func (s *session) replay(ctx context.Context, at api.InProcess) (int64, error) {
	out, err := s.ProcessOutput(ctx, api.ProcessOutputRequest{InProcess: at, OutputQuery: api.OutputQuery{TailBytes: replayBytes, Await: api.Await{StripANSI: true}}})
	for _, chunk := range out.Chunks {
		fmt.Print(chunk.Data)
	}
	// A full-screen program draws itself again when its size changes, as it will once more.
	if size := ownSize(); err == nil && size.Rows > 1 {
		size.Rows--
		_, _ = s.ResizeTerminal(ctx, api.ResizeRequest{InProcess: at, TerminalSize: size}) // attaching says what is wrong
		// One that looked only after both changes would see none.
		drawn := api.OutputQuery{Cursor: out.Cursor, Await: api.Await{WaitMS: 1000}}
		_, _ = s.ProcessOutput(ctx, api.ProcessOutputRequest{InProcess: at, OutputQuery: drawn})
	}
	return out.Cursor, err
}

// modesAt returns the escapes for what a program has turned on before a cursor, such as bracketed paste.
func (s *session) modesAt(ctx context.Context, at api.TerminalRequest) (string, error) {
	var tracker modes.Tracker
	request := api.ProcessOutputRequest{InProcess: at.InProcess}
	request.Encoding = api.Base64
	for request.Cursor < at.Cursor {
		request.MaxBytes = int(min(at.Cursor-request.Cursor, 4<<20))
		out, err := s.ProcessOutput(ctx, request)
		if err != nil || out.Cursor <= request.Cursor {
			return tracker.Redo(), err
		}
		for _, chunk := range out.Chunks {
			data, err := base64.StdEncoding.DecodeString(chunk.Data)
			if err != nil {
				return "", err
			}
			tracker.Watch(data)
		}
		request.Cursor = out.Cursor
	}
	return tracker.Redo(), nil
}

// A visit is one attachment to a process's terminal.
type visit struct {
	// isReturn says that the process has had a terminal before, and renews that the visit keeps the lease.
	isReturn, renews bool
	// again says how to come back.
	again string
}

// showTerminal joins our terminal to a process's, until that ends or the user detaches.
// It returns nil only after a detach.
func (s *session) showTerminal(ctx context.Context, at api.TerminalRequest, sandbox api.Sandbox, v visit) (err error) {
	var earlierModes string
	if v.isReturn {
		if at.Cursor, err = s.replay(ctx, at.InProcess); err != nil {
			return err
		}
		if earlierModes, err = s.modesAt(ctx, at); err != nil {
			return err
		}
	}
	ctx, detach := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)
	defer detach()
	view, err := openScreen(true)
	if err != nil {
		return err
	}
	fmt.Fprint(view, earlierModes)
	go func() {
		defer detach()
		view.forwardKeys(ctx)
	}()
	go view.forwardSizes(ctx)
	go s.mindLease(ctx, sandbox, v.renews, view.tell)
	var outcome api.Outcome
	ended := make(chan error, 1)
	// Not waited for after a detach, since it may be waiting for a local server to start.
	go func() {
		var err error
		outcome, err = s.FollowTerminal(ctx, at, view)
		ended <- err
	}()
	select {
	case err = <-ended:
	case <-ctx.Done():
	}
	view.close()
	switch {
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr)
		warn("it runs on; %s", v.again)
		return nil
	case errors.Is(err, client.ErrUnreachable):
		return fmt.Errorf("%w; once it is back, %s", err, v.again)
	case err != nil:
		return err
	}
	return exitFor(outcome)
}
