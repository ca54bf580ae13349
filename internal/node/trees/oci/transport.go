package oci

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/internal/node/network/egress"
)

var (
	// ErrNotPublic refuses an anonymous pull that would reach this machine or a private network.
	ErrNotPublic = errors.New("the registry, or a host that it leads to, has no public address " +
		"(behind a proxy, it must show that by HTTPS)")
	errLinkLocal = errors.New("a link-local address is no registry")
)

var (
	anyAddress = sync.OnceValue(func() *http.Transport {
		return newTransport(http.ProxyFromEnvironment, checkAddress)
	})
	publicAddress = sync.OnceValue(func() *http.Transport { return newTransport(nil, checkPublic) })
)

// newTransport has check decide on the very address that is dialled.
func newTransport(proxy func(*http.Request) (*url.URL, error), check func(netip.Addr) error) *http.Transport {
	dialer := &net.Dialer{Timeout: 10 * time.Second, Control: func(_, address string, _ syscall.RawConn) error {
		to, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return check(to.Addr())
	}}
	return &http.Transport{
		Proxy: proxy, DialContext: dialer.DialContext, ForceAttemptHTTP2: true,
		TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: time.Minute, IdleConnTimeout: 10 * time.Second,
	}
}

// checkAddress keeps any name from leading to a cloud's metadata service.
func checkAddress(to netip.Addr) error {
	if to.Unmap().IsLinkLocalUnicast() || netip.MustParsePrefix("fd00:ec2::/32").Contains(to) {
		return errLinkLocal
	}
	return nil
}

func checkPublic(to netip.Addr) error {
	if !egress.IsPublic(to) {
		return ErrNotPublic
	}
	return nil
}

// publicOnly reaches only public addresses, redirects and token services included.
type publicOnly struct{}

func (publicOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if proxy, err := http.ProxyFromEnvironment(r); err != nil || proxy == nil {
		return publicAddress().RoundTrip(r)
	}
	// The proxy dials, and may find another address. No private service has a certificate for a stranger's name.
	if r.URL.Scheme != "https" {
		return nil, ErrNotPublic
	}
	addresses, _ := net.DefaultResolver.LookupNetIP(r.Context(), "ip", r.URL.Hostname())
	for _, address := range addresses {
		if err := checkPublic(address); err != nil {
			return nil, err
		}
	}
	return anyAddress().RoundTrip(r)
}
