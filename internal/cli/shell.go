package cli

import (
	"context"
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
		} else {
			at.Cursor, err = s.replay(ctx, at.InProcess)
		}
		if err != nil {
			return err
		}
		return s.explainEnd(ctx, at.InSandbox, s.showTerminal(ctx, at, sandbox, *renew))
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
	}
	return out.Cursor, err
}

// showTerminal joins our terminal to a process's, until that ends or the user detaches.
func (s *session) showTerminal(ctx context.Context, at api.TerminalRequest, sandbox api.Sandbox, renew bool) error {
	ctx, detach := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)
	defer detach()
	view, err := openScreen(true)
	if err != nil {
		return err
	}
	go func() {
		defer detach()
		view.forwardKeys(ctx)
	}()
	go view.forwardSizes(ctx)
	go s.mindLease(ctx, sandbox, renew, view.tell)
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
	again := fmt.Sprintf("attach again with: sublet sandbox shell %s --attach %s", at.SandboxID, at.ProcessID)
	switch {
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr)
		warn("it runs on; %s", again)
		return nil
	case errors.Is(err, client.ErrUnreachable):
		return fmt.Errorf("%w; once it is back, %s", err, again)
	case err != nil:
		return err
	}
	return exitFor(outcome)
}
