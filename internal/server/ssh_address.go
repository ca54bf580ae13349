package server

import (
	"strconv"

	"github.com/sublet-sh/sublet/internal/control/sshaccess"
)

// sshAddress returns where SSH clients reach the API's socket. A public URL counts only if it
// can lead straight there, since a proxy for HTTP does not pass SSH on.
func (s *server) sshAddress() sshaccess.Address {
	scheme, port := "http", 80
	if s.config.TLSCertificate != "" {
		scheme, port = "https", 443
	}
	for _, public := range s.public {
		if public.Scheme != scheme || s.listeners.onLoopback() {
			continue
		}
		if given, err := strconv.Atoi(public.Port()); err == nil {
			port = given
		}
		return sshaccess.Address{Host: public.Hostname(), Port: port}
	}
	listening := addressOf(s.listeners.public)
	host := listening.Addr().Unmap()
	if host.IsUnspecified() {
		host = ownAddress()
	}
	return sshaccess.Address{Host: host.String(), Port: int(listening.Port())}
}
