package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/state"
)

// A server is a "sublet serve" with a state folder of its own, and a client with its default token and no retries.
type server struct {
	*client.Client
	mode  mode
	state state.Folder
	flags []string
	url   string
	// project is the one that the client's token acts in.
	project api.InProject
	// prepare, if set, changes each command before it runs.
	prepare func(*exec.Cmd)
	// findsGVisor puts sublet-gvisor on the PATH of each command.
	findsGVisor bool
	// lacksClear says that it started as a release in which a PUT replaces all, and knows no argument for that.
	lacksClear bool

	process *exec.Cmd
	exited  chan struct{}
}

var defaultProject = api.InProject{ProjectID: "default"}

// newServer returns a server that has not started. At the end of the test it is
// stopped, along with any that the CLI has started on its state folder.
func newServer(t *testing.T, m mode, flags ...string) *server {
	t.Helper()
	s := unmanagedServer(t, m, flags...)
	t.Cleanup(func() {
		s.destroy()
		if t.Failed() {
			t.Logf("the server's log:\n%s", s.log())
		}
	})
	return s
}

func unmanagedServer(t *testing.T, m mode, flags ...string) *server {
	t.Helper()
	m.need(t)
	if underGVisor() {
		needGVisor(t, m)
	}
	s := &server{mode: m, state: state.Folder(filepath.Join(m.folder(t), "state")), flags: flags, project: defaultProject}
	s.Client = &client.Client{Locate: func() (string, error) { return s.url, nil }}
	return s
}

// startServer starts a server that is the test's alone.
func startServer(t *testing.T, m mode, flags ...string) *server {
	t.Helper()
	s := newServer(t, m, flags...)
	s.start(t)
	return s
}

var shared = struct {
	sync.Mutex
	servers map[sharedKind]*server
}{servers: map[sharedKind]*server{}}

type sharedKind struct {
	mode        mode
	findsGVisor bool
}

// sharedServer returns the mode's server for tests that neither stop it nor count what it holds.
func sharedServer(t *testing.T, m mode) *server {
	t.Helper()
	return sharedKind{mode: m}.server(t)
}

func (k sharedKind) server(t *testing.T) *server {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers[k] == nil {
		s := unmanagedServer(t, k.mode, "--toolchains")
		s.findsGVisor = k.findsGVisor
		if k.findsGVisor || underGVisor() {
			s.flags = append(s.flags, "--spares", "0") // most tests have a project of their own, whose spares go unused
		}
		s.start(t)
		shared.servers[k] = s
	}
	return shared.servers[k]
}

func stopSharedServers() {
	for _, s := range shared.servers {
		s.destroy()
	}
}

// eachServer runs a test, in parallel, on each mode's shared server.
func eachServer(t *testing.T, test func(*testing.T, *server)) {
	eachMode(t, func(t *testing.T, m mode) { test(t, sharedServer(t, m)) })
}

// cli returns a sublet command that uses the server's state folder.
func (s *server) cli(args ...string) *exec.Cmd {
	command := s.mode.command(append([]string{binary}, args...)...)
	command.Env = append(command.Env, "SUBLET_STATE="+string(s.state), "SUBLET_LISTEN=127.0.0.1:0")
	if s.findsGVisor {
		command.Env = append(command.Env, "PATH="+os.Getenv("PATH")+":"+gvisorFolder())
	}
	if underGVisor() {
		command.Env = append(command.Env, "SUBLET_SPARES=1") // each costs far more than under bubblewrap
	}
	if s.prepare != nil {
		s.prepare(command)
	}
	return command
}

// start starts the server, on the port that it had before if it has run before.
func (s *server) start(t *testing.T) {
	t.Helper()
	args := append([]string{"serve"}, s.flags...)
	if s.url != "" {
		args = append(args, "--listen", strings.TrimPrefix(s.url, "http://"))
	}
	log := must(os.OpenFile(string(s.state)+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644))(t)
	defer log.Close()
	process, exited := s.cli(args...), make(chan struct{})
	process.Stderr = log
	check(t, process.Start())
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait()
		close(exited)
	}()
	eventually(t, "the server is ready", func() bool {
		select {
		case <-exited:
			t.Fatalf("the server exited:\n%s", s.log())
		default:
		}
		url, _, _ := s.state.Server()
		if url != "" && s.url == "" {
			s.url, s.Token = url, must(s.state.Token("default"))(t)
		}
		return url != ""
	})
}

// stop sends the server a signal and waits until it is gone.
func (s *server) stop(t *testing.T, signal syscall.Signal) {
	t.Helper()
	check(t, s.process.Process.Signal(signal))
	<-s.exited
	check(t, s.state.AwaitStop())
	http.DefaultClient.CloseIdleConnections()
}

// crash kills the server and starts it again.
func (s *server) crash(t *testing.T) {
	t.Helper()
	s.stop(t, syscall.SIGKILL)
	s.start(t)
}

func (s *server) destroy() {
	_ = s.cli("stop", "--all").Run()
	if s.process != nil {
		_ = s.process.Process.Kill() // in case that failed
		<-s.exited
	}
	removeAll(string(s.state))
}

func (s *server) log() string {
	foreground, _ := os.ReadFile(string(s.state) + ".log")
	background, _ := os.ReadFile(s.state.Path("server.log"))
	return string(foreground) + string(background)
}

// A reply is an HTTP response that has been read.
type reply struct {
	*http.Response
	body string
}

// http sends a request with the default token. Headers come as name, value, and an empty value removes one.
func (s *server) http(t *testing.T, method, path, body string, headers ...string) reply {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, s.url+path, strings.NewReader(body)))(t)
	request.Header.Set("Authorization", "Bearer "+s.Token)
	request.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i+1] == "" {
			request.Header.Del(headers[i])
		}
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	response, err := http.DefaultClient.Do(request)
	check(t, err)
	defer response.Body.Close()
	return reply{response, string(must(io.ReadAll(response.Body))(t))}
}

// A toolResult is what tools/call answers.
type toolResult struct {
	IsError    bool                    `json:"isError"`
	Structured json.RawMessage         `json:"structuredContent"`
	Content    []struct{ Text string } `json:"content"`
}

func toolCall(name, arguments string) string {
	return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"` + name + `","arguments":` + arguments + `}}`
}

// tool makes a bare MCP call: no initialize, and no Accept header.
func (s *server) tool(t *testing.T, name, arguments string) toolResult {
	t.Helper()
	r := s.http(t, "POST", "/mcp", toolCall(name, arguments))
	result := decode[struct{ Result toolResult }](t, r.body).Result
	if len(result.Content) != 1 {
		t.Fatalf("%s answered %d %s", name, r.StatusCode, r.body)
	}
	return result
}

// An outcome is how a CLI command went.
type outcome struct {
	stdout, stderr string
	status         int
}

// progressLine is printed or not by how fast the machine is.
var progressLine = regexp.MustCompile(`(?m)^(Copying|Pulling): .*B/s\n`)

func finish(t *testing.T, command *exec.Cmd) outcome {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	check(t, command.Start())
	defer time.AfterFunc(patience, func() { _ = command.Process.Kill() }).Stop()
	_ = command.Wait() // the status says it
	return outcome{stdout.String(), progressLine.ReplaceAllString(stderr.String(), ""), command.ProcessState.ExitCode()}
}
