package client_test

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// proxyTo returns a proxy for the client's server, which has not started. It hangs up
// on a reply after as many of its bytes as cut returns, if that is not negative.
func proxyTo(t *testing.T, c *client.Client, cut func() int64) *httptest.Server {
	forward := httputil.NewSingleHostReverseProxy(must(url.Parse(must(c.Locate())(t)))(t))
	forward.FlushInterval, forward.ErrorLog = -1, log.New(io.Discard, "", 0)
	forward.ModifyResponse = func(response *http.Response) error {
		if limit := cut(); limit == 0 {
			response.Body.Close()
			panic(http.ErrAbortHandler)
		} else if limit > 0 {
			response.Body = struct {
				io.Reader
				io.Closer
			}{&cutShort{response.Body, limit}, response.Body}
		}
		return nil
	}
	proxy := httptest.NewUnstartedServer(forward)
	t.Cleanup(proxy.Close)
	return proxy
}

type cutShort struct {
	io.Reader
	left int64
}

func (c *cutShort) Read(p []byte) (int, error) {
	if c.left == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := c.Reader.Read(p[:min(int64(len(p)), c.left)])
	c.left -= int64(n)
	return n, err
}

func through(t *testing.T, c *client.Client, cut func() int64) *client.Client {
	proxy := proxyTo(t, c, cut)
	proxy.Config.SetKeepAlivesEnabled(false) // or net/http would repeat some requests by itself
	proxy.Start()
	return must(client.New(proxy.URL, c.Token))(t)
}

// losing returns a client that gets only every third reply. One is lost whole, and one after its first bytes.
func losing(t *testing.T, c *client.Client) (_ *client.Client, replies *atomic.Int64) {
	replies = new(atomic.Int64)
	return through(t, c, func() int64 { return []int64{-1, 0, 5}[replies.Add(1)%3] }), replies
}

func TestNothingRunsTwiceWhenRepliesAreLost(t *testing.T) {
	c, ctx := connect(t), t.Context()
	lossy, replies := losing(t, c)
	project, labels := api.InProject{ProjectID: "default"}, map[string]string{"test": rand.Text()}

	in := api.InSandbox{SandboxID: must(lossy.CreateSandbox(ctx, api.CreateSandboxRequest{Metadata: labels}))(t).SandboxID}
	equal(t, "sandboxes", len(must(lossy.ListSandboxes(ctx, api.ListSandboxesRequest{Metadata: labels}))(t).Data), 1)
	count := api.ExecRequest{InSandbox: in, Command: api.Command{Cmd: "echo a >>runs; cat runs"}}
	equal(t, "a command", must(lossy.Exec(ctx, count))(t).Stdout, "a\n")
	equal(t, "the same request, as a new call", must(lossy.Exec(ctx, count))(t).Stdout, "a\na\n")
	must(lossy.RunJob(ctx, api.RunJobRequest{InProject: project, Command: "true", Ephemeral: true, Metadata: labels}))(t)
	equal(t, "jobs", len(must(c.ListJobs(ctx, api.ListJobsRequest{InProject: project, Metadata: labels}))(t).Data), 1)

	cat := start(t, lossy, in, "cat")
	must(lossy.WriteStdin(ctx, api.WriteStdinRequest{InProcess: cat, Input: api.Input{Data: "once", InputOffset: new(int64(0))}}))(t)
	must(c.WriteStdin(ctx, api.WriteStdinRequest{InProcess: cat, Input: api.Input{Close: true}}))(t)
	var echoed strings.Builder
	must(c.CopyProcessOutput(ctx, cat, &echoed, nil))(t)
	equal(t, "stdin", echoed.String(), "once")
	equal(t, "attempts at seven calls", replies.Load(), 21)

	runs := api.AtPath{InSandbox: in, Path: "runs"}
	is(t, errorOf(lossy.EditFile(ctx, api.EditFileRequest{AtPath: runs, Old: "a", New: "aa", ReplaceAll: true})), client.ErrUnreachable)
	equal(t, "an edit", must(c.ReadFile(ctx, api.ReadFileRequest{AtPath: runs}))(t).Content, "aa\naa\n")
	lossy.Retry = client.Retry{}
	is(t, errorOf(lossy.Exec(ctx, count)), client.ErrUnreachable)
	equal(t, "attempts, with one at each of the last two", replies.Load(), 23)
}

func TestUploadsAreRepeatedOnlyFromTheirStart(t *testing.T) {
	c, ctx := connect(t), t.Context()
	lossy, replies := losing(t, c)
	to := api.UploadFileRequest{AtPath: api.AtPath{InSandbox: rent(t, c), Path: "copy"}}
	content, name := strings.Repeat(rand.Text(), 40_000), filepath.Join(t.TempDir(), "file")
	is(t, os.WriteFile(name, []byte("skip"+content), 0o600), nil)
	file := must(os.Open(name))(t)
	must(file.Seek(4, io.SeekStart))(t)
	must(lossy.UploadFile(ctx, to, file))(t)
	is(t, file.Close(), nil)

	is(t, errorOf(lossy.UploadFile(ctx, to, io.MultiReader(strings.NewReader(content)))), client.ErrUnreachable)
	equal(t, "attempts", replies.Load(), 4)
	unplugged := errors.New("unplugged")
	err := errorOf(c.UploadFile(ctx, to, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(unplugged))))
	equal(t, fmt.Sprint(err, " is the reader's alone"), errors.Is(err, unplugged) && !errors.Is(err, client.ErrUnreachable), true)

	download := func(c *client.Client) ([]byte, error) {
		body := must(c.DownloadFile(ctx, api.DownloadFileRequest{AtPath: to.AtPath}))(t)
		defer body.Close()
		return io.ReadAll(body)
	}
	equal(t, "the copy", string(must(download(c))(t)), content)
	is(t, errorOf(download(lossy)), client.ErrUnreachable)
}

func TestOutputIsExactThoughItsStreamIsCutAgainAndAgain(t *testing.T) {
	c := connect(t)
	in := rent(t, c)
	var streams atomic.Int64
	lossy := through(t, c, func() int64 { return 400_000 + 999*streams.Add(1) }) // room for an event, and a part of the next
	p := start(t, c, in, "head -c 900000 /dev/urandom | tee sent; echo done >&2; exit 7")
	var stdout, stderr bytes.Buffer
	equal(t, "the exit code", *must(lossy.CopyProcessOutput(t.Context(), p, &stdout, &stderr))(t).ExitCode, 7)
	sent := must(c.DownloadFile(t.Context(), api.DownloadFileRequest{AtPath: api.AtPath{InSandbox: in, Path: "sent"}}))(t)
	defer sent.Close()
	equal(t, "stdout is exact", bytes.Equal(stdout.Bytes(), must(io.ReadAll(sent))(t)), true)
	equal(t, "stderr", stderr.String(), "done\n")
	equal(t, "it was cut", streams.Load() > 2, true)
}

func TestAPortIsReachedThroughAProxyThatPrefersHTTP2(t *testing.T) {
	c := connect(t)
	proxy := proxyTo(t, c, func() int64 { return -1 })
	proxy.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	proxy.EnableHTTP2 = true
	proxy.StartTLS()
	secure := must(client.New(proxy.URL, c.Token))(t)
	secure.HTTPClient = proxy.Client()

	testenv.NeedPrograms(t, "python3")
	p := start(t, secure, rent(t, secure), `python3 -uc 'import socket
s = socket.create_server(("127.0.0.1", 7000)); print("up"); c = s.accept()[0]; c.send(c.recv(5, socket.MSG_WAITALL).upper())'`)
	must(secure.ProcessOutput(t.Context(), api.ProcessOutputRequest{InProcess: p, OutputQuery: api.OutputQuery{Await: api.Await{WaitMS: 60_000}}}))(t)
	conn := must(secure.DialPort(t.Context(), api.InPort{InSandbox: p.InSandbox, Port: 7000}))(t)
	defer conn.Close()
	must(conn.Write([]byte("hello")))(t)
	equal(t, "the answer", string(must(io.ReadAll(conn))(t)), "HELLO")
}
