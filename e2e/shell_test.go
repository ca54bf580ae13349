package e2e

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/sublet-sh/sublet/api"
)

// A shellWindow is a "sublet sandbox shell" on a terminal of the test's.
type shellWindow struct {
	*os.File
	command *exec.Cmd

	mu    sync.Mutex
	shown string
}

// openShell uses the server as a remote one, which the CLI does not start again.
func (b box) openShell(t *testing.T, args ...string) *shellWindow {
	t.Helper()
	command := b.cli(append([]string{"sandbox", "shell", b.SandboxID}, args...)...)
	command.Env = append(command.Env, "SUBLET_URL="+b.url, "SUBLET_TOKEN="+b.Token)
	return watchTerminal(t, command)
}

// watchTerminal starts a command on a new terminal.
func watchTerminal(t *testing.T, command *exec.Cmd) *shellWindow {
	t.Helper()
	w := &shellWindow{command: command}
	w.File = must(pty.Start(w.command))(t)
	t.Cleanup(func() {
		_ = w.command.Process.Kill()
		w.Close()
	})
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := w.Read(buffer)
			if err != nil {
				return
			}
			w.mu.Lock()
			w.shown += string(buffer[:n])
			w.mu.Unlock()
		}
	}()
	return w
}

// await returns all that is shown once some text is.
func (w *shellWindow) await(t *testing.T, text string) (shown string) {
	t.Helper()
	eventually(t, "the terminal shows "+text, func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		shown = w.shown
		return strings.Contains(shown, text)
	})
	return shown
}

func TestShellDetachesWhileTheServerIsDownAndTidiesUp(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	w := s.rent(t, api.CreateSandboxRequest{}).openShell(t, "--", "bash", "-c", `printf '\e[?1049h\e[?25l\e[?1000hdrawn'; sleep 600`)
	contains(t, w.await(t, "drawn"), "the sandbox ends in ", "--renew")
	s.stop(t, syscall.SIGKILL)
	eventually(t, "a key finds the connection lost", func() bool {
		must(w.WriteString("x"))(t)
		return strings.Contains(w.await(t, ""), "the connection is lost")
	})
	must(w.WriteString("\x1d"))(t)
	contains(t, w.await(t, "it runs on"), "\x1b[?1000l\x1b[?25h\x1b[?1049l")
	equal(t, "status", statusOf(w.command), 0)
}

func TestShellRenewsItsLeaseOnlyIfAsked(t *testing.T) {
	b := oneProject(t, api.GrantRent).rent(t, api.CreateSandboxRequest{TimeoutS: 100})
	w := b.openShell(t, "--renew", "--", "bash", "-c", "echo up; sleep 600")
	lacks(t, w.await(t, "up"), "the sandbox ends")
	eventually(t, "the lease is renewed", func() bool { return b.get(t).TimeoutAt.Sub(b.sandbox.TimeoutAt) > time.Minute })
	must(w.WriteString("\x1d"))(t)
	equal(t, "status", statusOf(w.command), 0)

	w = b.openShell(t, "--", "bash", "-c", "echo up; sleep 600")
	w.await(t, "up\r")
	must(b.extend(t, 1))(t)
	w.await(t, "its lease ran out; for a longer lease")
	equal(t, "status", statusOf(w.command), 125)
}
