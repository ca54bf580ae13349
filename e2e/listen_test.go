package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

func TestHostAndOriginAreChecked(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0", "--public-url", "https://sublet.example.com")
	for _, c := range []struct{ host, origin, refusal string }{
		{"localhost:1", "", ""},
		{"[::1]", "", ""},
		{"SUBLET.example.com", "https://sublet.example.com", ""},
		{"", "https://sublet.example.com", ""},
		{"", s.url, ""},
		{"rebound.example.com", "http://rebound.example.com", "--public-url"},
		{"", "http://sublet.example.com", "another origin"},
		{"", "http://localhost:1", "another origin"},
		{"", "null", "another origin"},
	} {
		for path, body := range map[string]string{"/mcp": toolCall("rent_list_sandboxes", "{}"), "/v1/projects/default/workspaces": `{"name":"w"}`} {
			r := s.http(t, "POST", path, body, "Host", c.host, "Origin", c.origin)
			equal(t, fmt.Sprint(path, " ", c, " is refused"), r.StatusCode == http.StatusForbidden, c.refusal != "")
			contains(t, r.body, c.refusal)
		}
	}
}

func TestTLS(t *testing.T) {
	t.Parallel()
	// A server of the standard library lends its certificate.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	folder, pair := ownMode().folder(t), lender.TLS.Certificates[0]
	check(t, os.WriteFile(folder+"/cert", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), 0o600))
	check(t, os.WriteFile(folder+"/key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))(t)}), 0o600))
	s := newServer(t, ownMode(), "--spares", "0", "--tls-cert", folder+"/cert", "--tls-key", folder+"/key")
	contains(t, finish(t, s.cli("serve", "--tls-cert", folder+"/cert")).stderr, "go together")
	contains(t, finish(t, s.cli("serve", "--tls-cert", folder+"/key", "--tls-key", folder+"/key")).stderr, "--tls-cert and --tls-key:")

	s.start(t)
	equal(t, "the CLI of this machine", finish(t, s.cli("run", "--", "echo", "local")).stdout, "local\n")
	address := regexp.MustCompile(`listen=(\S+)`).FindStringSubmatch(s.log())[1]
	remote := s.cli("run", "--", "echo", "remote")
	remote.Env = append(remote.Env, "SUBLET_URL=https://"+address, "SUBLET_TOKEN="+s.Token, "SSL_CERT_FILE="+folder+"/cert")
	equal(t, "over HTTPS", finish(t, remote).stdout, "remote\n")
	old := tls.Dialer{Config: &tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}}
	contains(t, fmt.Sprint(errorOf(old.DialContext(t.Context(), "tcp", address))), "protocol version")

	l := s.access(t, api.SSHAccessRequest{})
	equal(t, "where SSH is served", fmt.Sprintf("%s:%d", l.Host, l.Port), address)
	equal(t, "SSH beside TLS", l.run(t, "echo in").stdout, "in\n")
}

func TestListeningBeyondLoopbackNeedsTLSOrPlainHTTP(t *testing.T) {
	needWorld(t)
	t.Parallel()
	s := newServer(t, ownMode(), "--spares", "0", "--listen", ownAddress+":0", "--plain-http")
	for _, address := range []string{":0", "[::]:0", ownAddress + ":0"} {
		refusal := finish(t, s.cli("serve", "--listen", address))
		equal(t, "the status", refusal.status, 1)
		contains(t, refusal.stderr, "--tls-cert", "--plain-http")
	}
	s.start(t)
	equal(t, "any name", s.http(t, "GET", "/v1/sandboxes", "", "Host", "box.example.com").StatusCode, http.StatusOK)
}

func TestRateIsLimitedForEachProject(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0", "--max-rate", "3")
	other := s.newProject(t, api.GrantRent)
	var last reply
	eventually(t, "a call is refused", func() bool {
		last = s.http(t, "GET", "/v1/sandboxes", "")
		return last.StatusCode == http.StatusTooManyRequests
	})
	equal(t, "Retry-After", last.Header.Get("Retry-After"), "1")
	contains(t, last.body, "3 requests a second")
	equal(t, "another project", other.http(t, "GET", "/v1/sandboxes", "").StatusCode, http.StatusOK)
}

func TestNestingAndHeadersAreLimited(t *testing.T) {
	t.Parallel()
	s, deep := sharedServer(t, ownMode()), `{"env":`+strings.Repeat("[", 100_000)
	contains(t, s.http(t, "POST", "/v1/sandboxes", deep).body, "nested more than 32 deep")
	contains(t, s.http(t, "POST", "/mcp", toolCall("rent_create_sandbox", deep)).body, "nested more than 32 deep")
	equal(t, "a huge header", s.http(t, "GET", "/v1/sandboxes", "", "X-Padding", strings.Repeat("x", 80<<10)).StatusCode, http.StatusRequestHeaderFieldsTooLarge)
}

func TestWaitingCallsAreBoundedAndNeverBlockAnEnd(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0", "--max-rate", "100000")
	other := s.newProject(t, api.GrantRun)
	p := s.rent(t, api.CreateSandboxRequest{}).start(t, "sleep 600")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var waiters sync.WaitGroup
	refusals := make(chan error, 2049)
	for range cap(refusals) {
		waiters.Go(func() {
			if _, err := s.ProcessOutput(ctx, api.ProcessOutputRequest{InProcess: p.InProcess, OutputQuery: api.OutputQuery{Await: api.Await{WaitMS: 120_000}}}); err != nil {
				refusals <- err
			}
		})
	}
	refused(t, <-refusals, api.QuotaExceeded, "2048 calls")
	equal(t, "another project", other.job(t, command("echo ok")).Output, "ok\n")
	equal(t, "killing", must(p.kill(t, ""))(t).Reason, api.ReasonKilled)
	waiters.Wait()
	equal(t, "other refusals", len(refusals), 0)
}

func TestStrangerCannotHoldAConnectionByWithholdingABody(t *testing.T) {
	t.Parallel()
	conn := must(net.Dial("tcp", strings.TrimPrefix(sharedServer(t, ownMode()).url, "http://")))(t)
	defer conn.Close()
	must(io.WriteString(conn, "POST /v1/sandboxes HTTP/1.1\r\nHost: localhost\r\nContent-Length: 10\r\n\r\n"))(t)
	check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	contains(t, string(must(io.ReadAll(conn))(t)), "401")
}

func TestStoppingWorkIsNeverRateLimited(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0", "--max-rate", "20")
	var boxes [3]box
	for i := range boxes {
		boxes[i] = s.rent(t, api.CreateSandboxRequest{})
	}
	first, second := boxes[0].start(t, "sleep 600"), boxes[0].start(t, "sleep 600")
	job := s.submit(t, command("sleep 600"))
	// flooded sends a request right after one was refused.
	flooded := func(method, path, body string, headers ...string) reply {
		for status := 0; status != http.StatusTooManyRequests; {
			status = s.http(t, "POST", "/mcp", toolCall("rent_list_sandboxes", "{}")).StatusCode
		}
		return s.http(t, method, path, body, headers...)
	}
	for _, stopped := range []reply{
		flooded("POST", first.path()+"/kill", "{}"),
		flooded("POST", "/mcp", toolCall("rent_kill_process", fmt.Sprintf(`{"sandbox_id":%q,"process_id":%q}`, second.SandboxID, second.ProcessID))),
		flooded("POST", "/mcp", toolCall("executor_cancel", fmt.Sprintf(`{"project_id":"default","job_id":%q}`, job.JobID))),
		flooded("DELETE", "/v1/sandboxes/"+boxes[1].SandboxID, ""),
		flooded("DELETE", "/e2b/sandboxes/"+strings.TrimPrefix(boxes[2].SandboxID, "lse_"), "", "X-Api-Key", s.Token),
		flooded("GET", "/v1/whoami", ""),
	} {
		if stopped.StatusCode/100 != 2 || strings.Contains(stopped.body, `"isError":true`) {
			t.Errorf("%s: %d %s", stopped.Request.URL.Path, stopped.StatusCode, stopped.body)
		}
	}
}
