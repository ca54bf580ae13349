package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"al.essio.dev/pkg/shellescape"
	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sublet-sh/sublet/api"
)

const (
	// detachKey is Ctrl-], as in telnet.
	detachKey = 0x1d
	// replayBytes is how much earlier output a terminal shows when it is attached again.
	replayBytes = 4 << 10
)

var errDetached = errors.New("detached")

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
	command.RunE = func(command *cobra.Command, args []string) error {
		ctx := command.Context()
		s, err := a.connect(ctx)
		if err == nil && !term.IsTerminal(syscall.Stdin) {
			err = errors.New(`stdin is not a terminal; for a script, use "sublet sandbox exec"`)
		}
		if err != nil {
			return &exit{statusOurs, err}
		}
		at := api.TerminalRequest{InProcess: s.process(args[0], process).InProcess}
		if process == "" {
			var p api.Process
			p, err = s.StartProcess(ctx, forTerminal(request, args))
			at.ProcessID = p.ProcessID
		} else {
			at.Cursor, err = s.replay(ctx, at.InProcess)
		}
		if err != nil {
			return &exit{statusOurs, err}
		}
		return s.showTerminal(ctx, at)
	}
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

func ownSize() (size api.TerminalSize) {
	size.Cols, size.Rows, _ = term.GetSize(syscall.Stdin) // zero is the server's default
	return size
}

// showTerminal joins our terminal to a process's, until that ends or the user detaches.
func (s *session) showTerminal(ctx context.Context, at api.TerminalRequest) error {
	before, err := term.MakeRaw(syscall.Stdin)
	if err != nil {
		return &exit{statusOurs, err}
	}
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	view := &screen{}
	view.changed.L = &view.mu
	go func() { leave(view.forwardKeys(ctx)) }()
	go func() { leave(view.forwardSignals(ctx)) }()
	outcome, err := s.FollowTerminal(ctx, at, view)
	_ = term.Restore(syscall.Stdin, before) // it may have gone away
	switch {
	case errors.Is(context.Cause(ctx), errDetached):
		fmt.Fprintln(os.Stderr)
		warn("it runs on; attach again with: sublet sandbox shell %s --attach %s", at.SandboxID, at.ProcessID)
		return nil
	case err != nil:
		return &exit{statusOurs, err}
	}
	return exitFor(outcome)
}

// A screen is our own terminal, and the connection of the moment.
type screen struct {
	mu      sync.Mutex
	changed sync.Cond
	socket  *websocket.Conn
}

func (*screen) Write(p []byte) (int, error) { return os.Stdout.Write(p) }

func (*screen) Refused(refusal *api.Error) {
	fmt.Fprintf(os.Stderr, "\r\nsublet: %s\r\n", harmless(inOurWords.Replace(refusal.Message)))
}

func (s *screen) Connected(socket *websocket.Conn) {
	resize(context.Background(), socket)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.socket = socket
	s.changed.Broadcast()
}

// connection waits for one that is not the broken one.
func (s *screen) connection(broken *websocket.Conn) *websocket.Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.socket == nil || s.socket == broken {
		s.changed.Wait()
	}
	return s.socket
}

func resize(ctx context.Context, socket *websocket.Conn) {
	if size := ownSize(); size.Cols > 0 && size.Rows > 0 {
		_ = wsjson.Write(ctx, socket, api.TerminalMessage{Type: api.TerminalResize, TerminalSize: size}) // the next connection starts with it
	}
}

func (s *screen) forwardKeys(ctx context.Context) error {
	for buffer := make([]byte, 32<<10); ; {
		n, err := os.Stdin.Read(buffer)
		keys, _, detaches := bytes.Cut(buffer[:n], []byte{detachKey})
		for socket := s.connection(nil); len(keys) > 0 && socket.Write(ctx, websocket.MessageBinary, keys) != nil; {
			socket = s.connection(socket)
		}
		if detaches || err != nil {
			return errDetached
		}
	}
}

func (s *screen) forwardSignals(ctx context.Context) error {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGWINCH, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT)
	for <-signals == syscall.SIGWINCH {
		resize(ctx, s.connection(nil))
	}
	return errDetached
}
