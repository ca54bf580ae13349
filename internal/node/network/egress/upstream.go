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
func (r *Relay) resolveForProxy(ctx context.Context, d Destination) []netip.Addr {
	if d.Name == "" {
		return []netip.Addr{d.Address}
	}
	failure, _ := r.unresolved.Load(d.Name)
	if at, failed := failure.(time.Time); failed && time.Since(at) < unresolvedMemory {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, proxiedLookupTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", d.Name)
	if err != nil {
		r.unresolved.Store(d.Name, time.Now())
	}
	for i, address := range addresses {
		addresses[i] = address.Unmap()
	}
	return addresses
}

// mayLeaveToProxy reports whether a name may be reached at an address that only the proxy knows. Anyone can make
// a name that * allows and that leads to a private address, so such a name must show its certificate, on one port.
func (p Policy) mayLeaveToProxy(d Destination) bool {
	return d.Name != "" && p.mayResolve(d) && (p.Project.Gives(d) || d.Port == httpsPort)
}

const onlyProxyResolves = "Only the server's proxy can resolve the name, " +
	"so the server cannot tell that it is public. For any port but 443, an entry must name it."

// dialByProxy returns a connection, and the address that was checked for it if there is one.
func (r *Relay) dialByProxy(ctx context.Context, d Destination, proxy *url.URL) (outbound, error) {
	addresses := r.resolveForProxy(ctx, d)
	allowed := slices.DeleteFunc(slices.Clone(addresses), func(a netip.Addr) bool { return !r.permits(d, a) })
	switch {
	case len(addresses) == 0 && !r.permits(d, netip.Addr{}):
		r.keeper.Blocked(d.String(), onlyProxyResolves)
		return outbound{}, errBlocked
	case len(addresses) > 0 && len(allowed) == 0:
		r.keeper.Blocked(d.String(), notGiven(addresses[0]))
		return outbound{}, errBlocked
	case len(allowed) > 0 && upstreamFor(Destination{Address: allowed[0], Port: d.Port}) == nil:
		return r.dialDirectly(ctx, d)
	}
	limited, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	isListed := r.keeper.Policy().Project.Gives(d)
	server, err := openChecked(limited, proxy, d, allowed, isListed, len(allowed) == len(addresses))
	if err != nil && ctx.Err() == nil {
		r.keeper.Unreachable(d, err)
	}
	return server, err
}

// openChecked asks the proxy for a name that the operator has listed, since proxies have rules by name.
// For any other it asks for an address that was checked, which the name's owner cannot then change.
func openChecked(
	ctx context.Context, proxy *url.URL, d Destination, allowed []netip.Addr, isListed, isAllAllowed bool,
) (server outbound, err error) {
	if isListed && isAllAllowed {
		server, err = tunnel(ctx, proxy, d)
		if len(allowed) > 0 {
			server.address = allowed[0]
		}
		return server, err
	}
	for _, address := range allowed {
		if server, err = tunnel(ctx, proxy, Destination{Address: address, Port: d.Port}); err == nil {
			server.address = address
			return server, nil
		}
	}
	refusal, _ := errors.AsType[proxyRefusal](err)
	if d.Name == "" || d.Port != httpsPort || !isAllAllowed || err != nil && refusal != http.StatusForbidden {
		return outbound{}, err
	}
	if err := checkCertificate(ctx, proxy, d); err != nil {
		return outbound{}, err
	}
	return tunnel(ctx, proxy, d)
}

// checkCertificate has a host prove its name, which no private service can do for a name that a stranger has made.
func checkCertificate(ctx context.Context, proxy *url.URL, d Destination) error {
	probe, err := tunnel(ctx, proxy, d)
	if err != nil {
		return err
	}
	defer probe.socket.Close()
	if tls.Client(probe, &tls.Config{ServerName: d.Name}).HandshakeContext(ctx) != nil {
		return errors.New("only * allows the name, and the host to which the server's proxy leads " +
			"has no certificate for it that the server trusts; an entry must name it")
	}
	return nil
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
		server.stream = tls.Client(socket, &tls.Config{ServerName: proxy.Hostname()})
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
