package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// resolverAddress is the one in a sandbox's /etc/resolv.conf.
const resolverAddress = "198.18.0.1:53"

// DialFromInside connects as a program in the sandbox would, so the relay decides on it in the same way.
func (l *Link) DialFromInside(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	ip, err := netip.ParseAddr(host)
	if err != nil {
		// Package net would look in the host's own /etc/hosts first.
		if ip, err = l.lookUpFromInside(ctx, host); err != nil {
			return nil, fmt.Errorf("cannot resolve %.256s, which the project's network may not allow", host)
		}
	}
	return l.dialInside(ctx, "tcp", net.JoinHostPort(ip.String(), port))
}

// dialInside takes no name, so that the socket is made on the calling thread.
func (l *Link) dialInside(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = l.sandbox.InNetwork(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

func (l *Link) lookUpFromInside(ctx context.Context, host string) (netip.Addr, error) {
	name, err := dnsmessage.NewName(strings.TrimSuffix(host, ".") + ".")
	if err != nil {
		return netip.Addr{}, err
	}
	question := dnsmessage.Question{Name: name, Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
	message := dnsmessage.Message{Questions: []dnsmessage.Question{question}}
	packet, err := message.Pack()
	if err != nil {
		return netip.Addr{}, err
	}
	conn, err := l.dialInside(ctx, "udp", resolverAddress)
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second)) // a socket takes one
	if _, err := conn.Write(packet); err != nil {
		return netip.Addr{}, err
	}
	packet = make([]byte, 1500)
	n, err := conn.Read(packet)
	if err == nil {
		err = message.Unpack(packet[:n])
	}
	for _, answer := range message.Answers {
		if found, ok := answer.Body.(*dnsmessage.AResource); ok {
			return netip.AddrFrom4(found.A), err
		}
	}
	return netip.Addr{}, &net.DNSError{Name: host, UnwrapErr: err, IsNotFound: true}
}
