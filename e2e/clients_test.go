package e2e

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestOfficialClientsUseEveryTool(t *testing.T) {
	t.Parallel()
	for library, protocol := range map[string]string{"sdk": "2025-11-25", "client": "2026-07-28"} {
		for _, transport := range []string{"http", "stdio"} {
			t.Run(library+"/"+transport, func(t *testing.T) {
				t.Parallel()
				node := needNode(t, 20)
				s := startServer(t, ownMode())
				declareUnreachable(t, s)
				check(t, s.addFolder(t, "draft", api.HostFolder{Path: s.mode.folder(t)}))
				settings := map[string]any{"library": library, "url": s.url + "/mcp", "token": s.Token}
				if transport == "stdio" {
					settings = map[string]any{"library": library, "argv": s.cli("mcp").Args}
				}
				equal(t, "what the scenario said", playScenario(t, node, s, settings), []string{"protocol " + protocol, "restart", "crash"})
			})
		}
	}
}

// declareUnreachable declares the server's own port as the SSH host "web", on which a job fails to start.
func declareUnreachable(t *testing.T, s *server) {
	t.Helper()
	_, key, err := ed25519.GenerateKey(nil)
	check(t, err)
	s.secret(t, "ssh/key", string(pem.EncodeToMemory(must(ssh.MarshalPrivateKey(key, ""))(t))))
	must(s.admin(t).SetSSHHost(t.Context(), api.SetSSHHostRequest{
		InSSHHost: s.inHost("web"), Address: strings.TrimPrefix(s.url, "http://"), User: "user", Secret: "ssh/key",
		HostKey: string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(key.Public()))(t))),
	}))(t)
}

// playScenario runs clients/scenario.js, restarts the server when that asks, and returns the lines of its stdout.
func playScenario(t *testing.T, node nodePath, s *server, settings map[string]any) (said []string) {
	t.Helper()
	var stderr bytes.Buffer
	scenario := node.command(t, "scenario.js")
	scenario.Env, scenario.Stderr = s.cli().Env, &stderr
	stdin, stdout := must(scenario.StdinPipe())(t), must(scenario.StdoutPipe())(t)
	check(t, scenario.Start())
	check(t, json.NewEncoder(stdin).Encode(settings))
	signals := map[string]syscall.Signal{"restart": syscall.SIGTERM, "crash": syscall.SIGKILL}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		said = append(said, lines.Text())
		if signal, ok := signals[lines.Text()]; ok {
			s.stop(t, signal)
			s.start(t)
			fmt.Fprintln(stdin, "ok")
		}
	}
	if err := scenario.Wait(); err != nil {
		t.Fatalf("the scenario ended with %v:\n%s", err, &stderr)
	}
	return said
}

func TestMCPConformance(t *testing.T) {
	t.Parallel()
	node := needNode(t, 22)
	endpoint := withToken(t, sharedServer(t, ownMode())) + "/mcp"
	// The runner also exits with 0 when it skips checks, so count those that pass.
	for scenario, want := range map[string]int{
		"server-initialize":        3,
		"ping":                     2,
		"tools-list":               3,
		"dns-rebinding-protection": 2,
		"caching":                  7, // an eighth needs a resource to read
		"http-header-validation":   14,
	} {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			folder := t.TempDir()
			ran := finish(t, node.command(t, "node_modules/.bin/conformance", "server", "--url", endpoint, "--scenario", scenario, "--output-dir", folder))
			reports := must(filepath.Glob(filepath.Join(folder, "*", "checks.json")))(t)
			if len(reports) != 1 {
				t.Fatalf("the runner wrote %d reports: %+v", len(reports), ran)
			}
			passed := 0
			for _, c := range decode[[]struct{ Name, Status, ErrorMessage string }](t, string(must(os.ReadFile(reports[0]))(t))) {
				switch c.Status {
				case "SUCCESS":
					passed++
				case "INFO", "SKIPPED":
					t.Logf("%+v", c)
				default:
					t.Errorf("%+v", c)
				}
			}
			equal(t, "checks that passed", passed, want)
			equal(t, "the runner's exit status", ran.status, 0)
		})
	}
}

// withToken returns the URL of a proxy that adds the server's token, which the conformance runner cannot send.
func withToken(t *testing.T, s *server) string {
	target := must(url.Parse(s.url))(t)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host // the check for DNS rebinding is about this
		r.Out.Header.Set("Authorization", "Bearer "+s.Token)
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// A nodePath is where Node.js is.
type nodePath string

// needNode returns the Node.js that "make test" installed, or else the machine's.
// It ends the test unless that is new enough and the npm packages are there.
func needNode(t *testing.T, major int) nodePath {
	t.Helper()
	path, err := exec.LookPath(must(filepath.Abs("../.tools/node/bin/node"))(t))
	if err != nil {
		path = "node"
	}
	var found int
	version, _ := exec.Command(path, "--version").Output()
	_, _ = fmt.Sscanf(string(version), "v%d", &found) // 0 without Node.js
	testenv.Need(t, found >= major, fmt.Sprintf(`Node.js %d or later, which "make test" installs if micromamba is on PATH`, major))
	_, err = os.Stat("clients/node_modules/@modelcontextprotocol")
	testenv.Need(t, err == nil, `the npm packages of e2e/clients, which "make test" installs`)
	return nodePath(path)
}

// command returns a command that runs in the clients folder, and does not outlive the test.
func (n nodePath) command(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	command := exec.CommandContext(ctx, string(n), args...)
	command.Dir, command.WaitDelay = "clients", 10*time.Second
	return command
}
