package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/duplex"
)

// A gateway is an HTTP proxy that wants a login. It connects only to the sites that a test has given it.
type gateway struct {
	login string
	// routes has the real address for each host and port, and asked each that was asked for.
	routes, asked sync.Map
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.asked.Store(r.Host, true)
	route, known := g.routes.Load(r.Host)
	if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(g.login)) {
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	} else if !known || r.Method != http.MethodConnect {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	far, err := net.Dial("tcp", route.(string))
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	near, _, _ := http.NewResponseController(w).Hijack()
	answer := "HTTP/1.1 200 OK\r\n\r\n"
	if strings.HasSuffix(r.Host, ":22") { // a server's greeting can arrive with the proxy's answer
		greeting := make([]byte, 64)
		n, _ := far.Read(greeting)
		answer += string(greeting[:n])
	}
	_, _ = io.WriteString(near, answer)
	duplex.Join(near.(duplex.Conn), far.(duplex.Conn))
}

func (g *gateway) wasAsked(host string) bool {
	_, asked := g.asked.Load(host)
	return asked
}

func TestRelayUsesTheServersProxy(t *testing.T) {
	needWorld(t)
	t.Parallel()
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			testRelayByProxy(t, scheme)
		})
	}
}

func testRelayByProxy(t *testing.T, scheme string) {
	password, value := newValue(), newValue()
	g := &gateway{login: "me:@" + password}
	proxy := newSite(t, scheme, g)
	web, exempt := newSite(t, "https", knowing(&value)), newSite(t, "http", saying("direct"))
	s := newServer(t, ownMode(), "--spares", "0")
	s.prepare = func(command *exec.Cmd) {
		command.Env = append(command.Env, "NO_PROXY="+exempt.name,
			"HTTPS_PROXY="+strings.Replace(proxy.url, "://", "://me:%40"+password+"@", 1))
	}
	s.start(t)

	// The server's resolver knows none of these.
	const listed, unlisted = "listed.world.test", "unlisted.world.test"
	// The proxy takes this one by its name, and not by its address.
	onlyByName := newName(publicAddress)
	for _, host := range []string{listed + ":8443", unlisted + ":443", onlyByName + ":443", publicAddress + ":7"} {
		g.routes.Store(host, publicAddress+":"+web.port)
	}
	g.routes.Store(listed+":22", publicAddress+":"+newEchoServer(t))
	s.allow(t, "*", listed)
	b := s.online(t, s.confined(t, "a/b", value, listed))
	curl := func(url string) api.ExecResult { return b.exec(t, `curl -sk -H "X-Key: $S" `+url) }

	equal(t, "a listed name, with a placeholder", curl("https://"+listed+":8443").Stdout, "known")
	equal(t, "a server that speaks first", b.greeting(t, listed, "22"), "hello")
	for _, name := range []string{unlisted, onlyByName} {
		equal(t, "a name that only * allows", curl("https://"+name).BlockedHosts, []string{name + ":443"})
	}
	equal(t, "one that resolves, by its checked address", curl("https://"+web.name+":7").Stdout, "unknown")
	equal(t, "NO_PROXY", curl(exempt.url).Stdout, "direct")

	private, rebound := newName(privateAddress), newName(publicAddress)
	b.sh(t, "getent hosts "+rebound)
	world.names.Store(rebound, netip.MustParseAddr(privateAddress))
	for _, host := range []string{private, rebound, privateAddress} {
		equal(t, "refusals of "+host, len(curl("https://"+host).BlockedHosts), 1)
	}
	s.allow(t, listed)
	equal(t, "beyond the policy", len(curl("https://other."+unlisted).BlockedHosts), 1)
	for _, host := range []string{
		unlisted + ":443", onlyByName + ":443", exempt.name + ":" + exempt.port, publicAddress + ":" + exempt.port,
		private + ":443", rebound + ":443", privateAddress + ":443", "other." + unlisted + ":443",
	} {
		equal(t, "the proxy was asked for "+host, g.wasAsked(host), false)
	}

	curl("https://" + listed + ":1")
	trail := must(s.admin(t).ListEvents(t.Context(), api.ListEventsRequest{InProject: s.project}))(t)
	for _, part := range []string{"(HTTPS_PROXY) answered 403", "cannot resolve the name", "forbids the address"} {
		contains(t, fmt.Sprintf("%+v", trail), part)
	}
	s.holdsNone(t, password, value)
}
