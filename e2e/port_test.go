package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// mirror answers a request with its own head, and on a WebSocket says one word.
const mirror = `python3 -c '
import base64, hashlib, http.server, socket, sys
class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if key := self.headers["Sec-WebSocket-Key"]:
            accept = base64.b64encode(hashlib.sha1(key.encode() + b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
            self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n" % accept)
            self.wfile.write(b"\x81\x09got %d ws!" % len(self.rfile.read(8)))
            return
        self.wfile.write(b"HTTP/1.0 200 OK\r\nSet-Cookie: sublet_token=x\r\nSet-Cookie: app=1; Domain=localhost; Path=/\r\n\r\n")
        self.wfile.write(f"{self.requestline}\n{self.headers}".encode())
    do_POST = do_GET
class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
server = Server((sys.argv[1], 8000), Mirror)
print("listening"); server.serve_forever()' `

func (b box) serveMirror(t *testing.T, address string) {
	t.Helper()
	testenv.NeedPrograms(t, "python3", "curl")
	b.start(t, mirror+address).await(t, "listening")
}

func (b box) port(number int) api.InPort { return api.InPort{InSandbox: b.InSandbox, Port: number} }

func (b box) link(t *testing.T, port int) (api.PortURL, *url.URL) {
	t.Helper()
	link := must(b.PortURL(t.Context(), api.PortURLRequest{InPort: b.port(port)}))(t)
	return link, must(url.Parse(link.URL))(t)
}

// visit sends a request for a host to the server, with no bearer token unless the headers give one.
func (s *server) visit(t *testing.T, host, path string, headers ...string) reply {
	t.Helper()
	return s.http(t, "GET", path, "", append([]string{"Host", host, "Authorization", ""}, headers...)...)
}

func TestLinkWorksInCurlAndForWebSockets(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		b.serveMirror(t, "127.0.0.1")
		link := call[api.PortURL](t, b.server, "rent_get_port_url", `{"sandbox_id":"`+b.SandboxID+`","port":8000}`)
		contains(t, link.URL, "http://8000-"+strings.TrimPrefix(b.SandboxID, "lse_")+".localhost:")
		contains(t, finish(t, exec.Command("curl", "-sS", "--noproxy", "*", link.URL+"&a=1")).stdout, "GET /?a=1 HTTP/1.1")

		address := must(url.Parse(link.URL))(t)
		socket, _, err := websocket.Dial(t.Context(), b.url+address.RequestURI(), &websocket.DialOptions{Host: address.Host}) //nolint:bodyclose // the socket is the body
		check(t, err)
		defer func() { _ = socket.CloseNow() }()
		check(t, socket.Write(t.Context(), websocket.MessageText, []byte("hi")))
		_, message, err := socket.Read(t.Context())
		check(t, err)
		equal(t, "the message", string(message), "got 8 ws!")
	})
}

func TestBrowserTradesTheLinkForACookieAndTheAppSeesNeither(t *testing.T) {
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{})
	b.serveMirror(t, "::1")
	link, address := b.link(t, 8000)
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, s.url+"//other.test/?a=1&"+address.RawQuery, nil))(t)
	request.Host, request.Header["Sec-Fetch-Dest"] = address.Host, []string{"document"}
	redirect, err := http.DefaultTransport.RoundTrip(request)
	check(t, err)
	defer redirect.Body.Close()
	equal(t, "the redirect", redirect.Header.Get("Location"), "http://"+address.Host+"//other.test/?a=1")
	cookie := redirect.Cookies()[0]
	equal(t, "the cookie", []any{cookie.HttpOnly, cookie.Domain, cookie.Expires}, []any{true, "", *link.ExpiresAt})

	cookies := "theme=dark; " + cookie.Name + "=" + cookie.Value
	page := s.visit(t, address.Host, "/page", "Cookie", cookies, "Referer", link.URL, "Authorization", "Bearer "+s.Token, "X-Api-Key", s.Token, "Sublet-Port-Token", "wrong")
	contains(t, page.body, "GET /page", "Cookie: theme=dark\n", "Host: "+address.Host)
	lacks(t, page.body, link.Token, s.Token, "sublet_token", "Sublet-Port")
	equal(t, "the app's cookies", page.Header["Set-Cookie"], []string{"app=1; Path=/"})
	contains(t, s.visit(t, address.Host, "/", "Sublet-Port-Token", link.Token, "Authorization", "Bearer the-apps-own").body, "the-apps-own")

	_, sibling := b.link(t, 3000)
	_, neighbour := s.rent(t, api.CreateSandboxRequest{}).link(t, 8000)
	for headers, status := range map[string]int{
		"Origin http://" + sibling.Host: 200, "Origin null Sec-Fetch-Site same-origin": 200, "Sec-Fetch-Site cross-site Sec-Fetch-Dest document": 200,
		"Origin http://" + neighbour.Host: 401, "Referer http://" + neighbour.Host: 401, "Origin null": 401, "Sec-Fetch-Site same-site": 401,
	} {
		equal(t, "a request with "+headers, s.visit(t, address.Host, "/", append(strings.Fields(headers), "Cookie", cookies)...).StatusCode, status)
	}
}

func TestPortNeedsItsOwnLinkAndNeverServesOurRoutes(t *testing.T) {
	s := oneProject(t, allGrants...)
	agent, token := s.newToken(t, api.CreateTokenRequest{})
	b := s.rent(t, api.CreateSandboxRequest{})
	b.serveMirror(t, "0.0.0.0")
	_, address := b.link(t, 8000)
	_, closed := b.link(t, 8001)
	_, other := s.rent(t, api.CreateSandboxRequest{}).link(t, 8000)
	status := func(host, path string) int { return s.visit(t, host, path).StatusCode }
	for _, path := range []string{"/", "/healthz", closed.RequestURI(), other.RequestURI(), strings.Replace(address.RequestURI(), "=1", "=2", 1)} {
		equal(t, path, status(address.Host, path), 401)
	}
	for _, host := range []string{address.Host, strings.ToUpper(address.Hostname()) + ".", "8000-0.localhost", "1-.localhost"} {
		equal(t, "our token at "+host, s.http(t, "GET", "/v1/whoami", "", "Host", host).StatusCode, 401)
	}
	contains(t, s.visit(t, address.Host, "/v1/whoami?"+address.RawQuery).body, "GET /v1/whoami")
	equal(t, "a closed port", status(closed.Host, closed.RequestURI()), 502)
	refused(t, errorOf(s.newProject(t, allGrants...).PortURL(t.Context(), api.PortURLRequest{InPort: b.port(8000)})), api.NotFound)

	brief := must(url.Parse(must(s.PortURL(t.Context(), api.PortURLRequest{InPort: b.port(8000), ExpiresS: 1}))(t).URL))(t)
	eventually(t, "a link expires", func() bool { return status(brief.Host, brief.RequestURI()) == 401 })
	_, agents := box{agent, b.InSandbox, b.sandbox}.link(t, 8000)
	equal(t, "another token's link", status(agents.Host, agents.RequestURI()), 200)
	must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: token}))(t)
	equal(t, "once that is revoked", status(agents.Host, agents.RequestURI()), 401)

	for _, public := range []bool{true, false} {
		must(s.admin(t).SetNetwork(t.Context(), api.SetNetworkRequest{InProject: s.project, Network: api.Network{PublicPorts: public}}))(t)
		link, _ := b.link(t, 8000)
		equal(t, "open, and with no token", []bool{status(address.Host, "/") == 200, link.Token == ""}, []bool{public, public})
	}
	must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
	equal(t, "after the end", status(address.Host, address.RequestURI()), 410)
}

func TestPortsBehindAProxyKeepTheirLinksAcrossARestart(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--port-domain", "https://apps.world.test", "--spares", "0")
		b := s.rent(t, api.CreateSandboxRequest{})
		b.serveMirror(t, "127.0.0.1")
		link, address := b.link(t, 8000)
		contains(t, link.URL, "https://8000-", ".apps.world.test/?")
		s.crash(t)
		page := s.visit(t, address.Host, address.RequestURI())
		contains(t, page.body, "X-Forwarded-Proto: https")
		equal(t, "the cookie is secure", page.Cookies()[0].Secure, true)
		equal(t, "any other name there", s.visit(t, "api.apps.world.test", "/healthz").StatusCode, 401)
	})
}

func TestForwardCarriesPlainTCP(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	eachBox(t, func(t *testing.T, b box) {
		b.start(t, `python3 -c '
import socket
server = socket.create_server(("127.0.0.1", 7000)); print("listening")
while c := server.accept()[0]:
    c.sendall(b"hello "); c.sendall(b"%d" % len(c.makefile("rb").read())); c.close()'`).await(t, "listening")
		forward := b.cli("sandbox", "forward", b.SandboxID, "0:7000")
		stdout := must(forward.StdoutPipe())(t)
		check(t, forward.Start())
		defer func() { _ = forward.Process.Kill() }()
		var address string
		must(fmt.Fscan(stdout, &address))(t)

		conn := must(net.DialTCP("tcp", nil, must(net.ResolveTCPAddr("tcp", address))(t)))(t)
		defer conn.Close()
		must(conn.Write(make([]byte, 5<<20)))(t)
		check(t, conn.CloseWrite())
		equal(t, "the answer", string(must(io.ReadAll(conn))(t)), "hello 5242880")
		refused(t, errorOf(b.DialPort(t.Context(), b.port(7001))), api.Unavailable, "port 7001")
		equal(t, "with no upgrade", b.http(t, "GET", "/v1/sandboxes/"+b.SandboxID+"/ports/7000/tunnel", "").StatusCode, 400)

		must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
		defer must(net.Dial("tcp", address))(t).Close()
		equal(t, "its status after the end", statusOf(forward), 1)
	})
}

func TestLinkWorksOnlyWhileItsProjectHasTheGrant(t *testing.T) {
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{})
	b.serveMirror(t, "127.0.0.1")
	_, address := b.link(t, 8000)
	status := func() int { return s.visit(t, address.Host, address.RequestURI()).StatusCode }
	must(s.admin(t).DeleteGrant(t.Context(), api.InGrant{InProject: s.project, Grant: api.GrantRent}))(t)
	equal(t, "without the grant", status(), 401)
	s.grant(t, api.GrantRent, api.SetGrantRequest{})
	equal(t, "with it again", status(), 200)
}

func TestOpenWebSocketEndsWithItsLink(t *testing.T) {
	s := oneProject(t, api.GrantRent)
	b := s.rent(t, api.CreateSandboxRequest{})
	b.serveMirror(t, "127.0.0.1")
	agent, token := s.newToken(t, api.CreateTokenRequest{})
	open := func(holder *server, seconds int) *websocket.Conn {
		address := must(url.Parse(must(holder.PortURL(t.Context(), api.PortURLRequest{InPort: b.port(8000), ExpiresS: seconds}))(t).URL))(t)
		socket, _, err := websocket.Dial(t.Context(), b.url+address.RequestURI(), &websocket.DialOptions{Host: address.Host}) //nolint:bodyclose // the socket is the body
		check(t, err)
		t.Cleanup(func() { _ = socket.CloseNow() })
		return socket
	}
	revoked, expiring, lasting := open(agent, 3600), open(s, 4), open(s, 3600)
	must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: token}))(t)
	for _, socket := range []*websocket.Conn{revoked, expiring} {
		_, _, err := socket.Read(t.Context())
		contains(t, fmt.Sprint(err), "EOF")
	}
	check(t, lasting.Write(t.Context(), websocket.MessageText, []byte("hi")))
	_, _, err := lasting.Read(t.Context())
	check(t, err)
}
