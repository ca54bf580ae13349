package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/sublet-sh/sublet/internal/duplex"
)

const (
	httpsPort = 443
	// A machine that needs a proxy often has a resolver that never answers. It gets little time, and is seldom asked.
	proxiedLookupTimeout = 3 * time.Second
	unresolvedMemory     = time.Minute
	maxProxyReplyBytes   = 16 << 10
)

// upstreamFor returns the proxy of HTTPS_PROXY, or nil if there is none or NO_PROXY has the destination.
func upstreamFor(d Destination) *url.URL {
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: &url.URL{Scheme: "https", Host: outside(d).String()}})
	return proxy
}

// resolveForProxy returns the addresses of a destination, or none if only the proxy may know them.
func (r *Relay) resolveForProxy(ctx context.Context, d Destination, isListed bool) []netip.Addr {
	if d.Name == "" {
		return []netip.Addr{d.Address}
	}
	// Any other name is refused without an address, so one failed lookup must not count for long.
	failure, _ := r.unresolved.Load(d.Name)
	if at, failed := failure.(time.Time); isListed && failed && time.Since(at) < unresolvedMemory {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, proxiedLookupTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", d.Name)
	if err != nil && isListed {
		r.unresolved.Store(d.Name, time.Now())
	}
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}
	return addresses
}

// mayLeaveToProxy reports whether the proxy may be asked for a name, and so choose the address. The operator
// must have listed it: anyone can make a name that * allows, and lead it to a private address at any moment.
func (p Policy) mayLeaveToProxy(d Destination) bool {
	return d.Name != "" && p.Project.Gives(d) && p.mayResolve(d)
}

const (
	listTheName = " The proxy is asked for a name only if the project's allow_hosts lists it, and * does not count."

	unresolvedName   = "The server cannot resolve the name, so it cannot tell that it is public." + listTheName
	forbiddenAddress = "The server's proxy (HTTPS_PROXY) forbids the address that the name resolves to." + listTheName
)

// dialByProxy asks the proxy for a name that the operator has listed, since proxies have rules by name.
// For any other it asks for an address that was checked, which the name's owner cannot then change.
func (r *Relay) dialByProxy(ctx context.Context, d Destination, proxy *url.URL) (outbound, error) {
	isListed := r.keeper.Policy().mayLeaveToProxy(d)
	addresses := r.resolveForProxy(ctx, d, isListed)
	allowed := slices.DeleteFunc(slices.Clone(addresses), func(a netip.Addr) bool { return !r.permits(d, a) })
	switch {
	case ctx.Err() != nil:
		return outbound{}, ctx.Err()
	case len(addresses) == 0 && !isListed:
		r.keeper.Blocked(d.String(), unresolvedName)
		return outbound{}, errBlocked
	case len(addresses) > 0 && len(allowed) == 0:
		r.keeper.Blocked(d.String(), notGiven(addresses[0]))
		return outbound{}, errBlocked
	case len(allowed) > 0 && upstreamFor(Destination{Address: allowed[0], Port: d.Port}) == nil:
		return r.dialDirectly(ctx, d)
	}
	server, err := openChecked(ctx, proxy, d, allowed, isListed && len(allowed) == len(addresses))
	if d.Name != "" && !isListed && errors.Is(err, proxyRefusal(http.StatusForbidden)) {
		r.keeper.Blocked(d.String(), forbiddenAddress)
	} else if err != nil && ctx.Err() == nil {
		r.keeper.Unreachable(d, err)
	}
	return server, err
}

// openChecked asks the proxy for a destination by its name, or else for each allowed address in turn.
func openChecked(
	ctx context.Context, proxy *url.URL, d Destination, allowed []netip.Addr, byName bool,
) (server outbound, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if byName {
		server, err = tunnel(ctx, proxy, d)
		if len(allowed) > 0 {
			server.address = allowed[0]
		}
		return server, err
	}
	for _, address := range allowed {
		if server, err = tunnel(ctx, proxy, Destination{Address: address, Port: d.Port}); err == nil {
			server.address = address
			break
		}
	}
	return server, err
}

// A proxyRefusal is the status of a proxy's answer. Its text may quote the login.
type proxyRefusal int

func (status proxyRefusal) Error() string {
	return fmt.Sprintf("the server's proxy (HTTPS_PROXY) answered %d %s", int(status), http.StatusText(int(status)))
}

// tunnel has the proxy connect to a destination.
func tunnel(ctx context.Context, proxy *url.URL, to Destination) (outbound, error) {
	port := map[string]string{"http": "80", "https": "443"}[proxy.Scheme]
	if port == "" {
		return outbound{}, errors.New("the server's HTTPS_PROXY must start with http:// or https://")
	} else if proxy.Port() != "" {
		port = proxy.Port()
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(proxy.Hostname(), port))
	if err != nil {
		return outbound{}, fmt.Errorf("the server's proxy (HTTPS_PROXY) cannot be reached: %w", err)
	}
	socket, _ := conn.(*net.TCPConn)
	server := outbound{stream: socket, socket: socket}
	if proxy.Scheme == "https" {
		secured := tls.Client(socket, &tls.Config{ServerName: proxy.Hostname()})
		server.stream = securedStream{secured, bufio.NewReader(secured)}
	}
	inTime := context.AfterFunc(ctx, func() { socket.Close() })
	err = askToConnect(server, proxy.User, to)
	if !inTime() {
		err = errors.New("the server's proxy (HTTPS_PROXY) did not answer in time")
	}
	if err != nil {
		duplex.Reset(socket)
		return outbound{}, err
	}
	return server, nil
}

// A securedStream leads through a proxy that has TLS. Its socket does not tell whether there is something to read.
type securedStream struct {
	*tls.Conn
	ahead *bufio.Reader
}

func (s securedStream) Read(p []byte) (int, error) { return s.ahead.Read(p) }

func askToConnect(proxy io.ReadWriter, login *url.Userinfo, to Destination) error {
	request := &http.Request{
		Method: http.MethodConnect, URL: &url.URL{Opaque: to.String()}, Host: to.String(),
		Header: http.Header{"User-Agent": {"sublet"}},
	}
	if login != nil {
		password, _ := login.Password()
		encoded := base64.StdEncoding.EncodeToString([]byte(login.Username() + ":" + password))
		request.Header.Set("Proxy-Authorization", "Basic "+encoded)
	}
	if err := request.Write(proxy); err != nil {
		return fmt.Errorf("the server's proxy (HTTPS_PROXY) cannot be asked: %w", err)
	}
	//nolint:bodyclose // what follows is the tunnel
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(byteByByte{proxy}, maxProxyReplyBytes)), request)
	if err != nil {
		return errors.New("the server's proxy (HTTPS_PROXY) hung up, or does not speak HTTP")
	} else if reply.StatusCode/100 != 2 {
		return proxyRefusal(reply.StatusCode)
	}
	return nil
}

// byteByByte keeps a buffer from taking the first words of a server that speaks first.
type byteByByte struct{ io.Reader }

func (b byteByByte) Read(p []byte) (int, error) { return b.Reader.Read(p[:min(len(p), 1)]) }
