package client_test

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// scratch holds the binary under test and its servers' state.
var scratch string

// TestMain starts the server that SUBLET_URL and SUBLET_TOKEN name for the examples and the tests.
func TestMain(m *testing.M) {
	flag.Parse()
	// An example cannot skip itself, as a test does by testenv.
	if _, err := exec.LookPath("bwrap"); err != nil && os.Getenv("CI") == "" {
		fmt.Println(`skipping the examples, which need bwrap on PATH; "make test" installs it`)
		_ = flag.Set("test.skip", "^Example")
		m.Run()
	} else if err := runWithServer(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithServer(m *testing.M) (err error) {
	if scratch, err = os.MkdirTemp("", "sublet-client-"); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	build := exec.Command("go", "build", "-o", scratch, "../cmd/sublet")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := build.Run(); err != nil {
		return err
	}
	s := newServer("shared")
	defer s.destroy()
	if err := s.start(); err != nil {
		return err
	}
	if err := errors.Join(os.Setenv("SUBLET_URL", s.url), os.Setenv("SUBLET_TOKEN", s.token)); err != nil {
		return err
	}
	m.Run()
	return nil
}

// A server is a "sublet serve" with a state folder of its own.
type server struct {
	state      state.Folder
	url, token string
	process    *exec.Cmd
}

func newServer(name string) *server {
	return &server{state: state.Folder(filepath.Join(scratch, name)), url: "http://127.0.0.1:0"}
}

func (s *server) command(args ...string) *exec.Cmd {
	command := exec.Command(filepath.Join(scratch, "sublet"), args...)
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "SUBLET_STATE=" + string(s.state), "SUBLET_LISTEN=" + strings.TrimPrefix(s.url, "http://")}
	return command
}

// start starts the server, on the port that it had before if it has run before.
func (s *server) start() error {
	var log strings.Builder
	process := s.command("serve", "--background", "--toolchains=false", "--spares=0", "--log-cap=1MiB")
	process.Stderr = &log
	stdout, err := process.StdoutPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		return err
	}
	url, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return errors.Join(process.Wait(), fmt.Errorf("the server did not start: %s", &log))
	}
	s.process, s.url = process, strings.TrimSpace(url)
	s.token, err = s.state.Token("default")
	return err
}

func (s *server) kill() {
	if s.process != nil {
		_ = s.process.Process.Kill()
		_, _ = s.process.Process.Wait()
	}
}

func (s *server) destroy() {
	_ = s.command("stop", "--all").Run()
	s.kill()
}

// connect returns a client for the shared server.
func connect(t *testing.T) *client.Client {
	t.Helper()
	testenv.NeedPrograms(t, "bwrap")
	t.Parallel()
	return must(client.FromEnv())(t)
}

func rent(t *testing.T, c *client.Client) api.InSandbox {
	t.Helper()
	return api.InSandbox{SandboxID: must(c.CreateSandbox(t.Context(), api.CreateSandboxRequest{}))(t).SandboxID}
}

func start(t *testing.T, c *client.Client, in api.InSandbox, cmd string) api.InProcess {
	t.Helper()
	p := must(c.StartProcess(t.Context(), api.StartProcessRequest{InSandbox: in, Command: api.Command{Cmd: cmd}, Stdin: true}))(t)
	return api.InProcess{InSandbox: in, ProcessID: p.ProcessID}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func errorOf[T any](_ T, err error) error { return err }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.200s, want %.200s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}
