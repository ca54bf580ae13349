package egress

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// maxLookups bounds the queries of one sandbox that are in progress. More wait in the socket.
	maxLookups    = 64
	lookupTimeout = 10 * time.Second
	answerSeconds = 60
)

func (r *Relay) answerQueries() {
	turns := make(chan struct{}, maxLookups)
	buffer := make([]byte, 1500)
	for {
		n, from, err := r.queries.ReadFromUDPAddrPort(buffer)
		if err != nil {
			return
		}
		query := bytes.Clone(buffer[:n])
		turns <- struct{}{}
		go func() {
			defer func() { <-turns }()
			if answer, err := answerQuery(query, r.resolve); err == nil {
				_, _ = r.queries.WriteToUDPAddrPort(answer, from) // the program asks again
			}
		}()
	}
}

// answerQuery answers with the address from resolve. Other kinds of record are never there,
// so that a query carries nothing out of the sandbox but an allowed name.
func answerQuery(query []byte, resolve func(name string) (netip.Addr, dnsmessage.RCode)) ([]byte, error) {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil {
		return nil, err
	}
	question, err := parser.Question()
	if err != nil || header.Response {
		return nil, errors.New("not a query")
	}
	answer := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: header.ID, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
		},
		Questions: []dnsmessage.Question{question},
	}
	if question.Type != dnsmessage.TypeA && question.Type != dnsmessage.TypeAAAA {
		return answer.Pack()
	}
	var address netip.Addr
	address, answer.RCode = resolve(strings.TrimSuffix(question.Name.String(), "."))
	if address.IsValid() && question.Type == dnsmessage.TypeA {
		answer.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET, TTL: answerSeconds},
			Body:   &dnsmessage.AResource{A: address.As4()},
		}}
	}
	return answer.Pack()
}

func (r *Relay) resolve(asked string) (netip.Addr, dnsmessage.RCode) {
	d := Destination{Name: Canonical(asked)}
	if d.Name == "" {
		return netip.Addr{}, dnsmessage.RCodeNameError
	}
	if !r.keeper.Policy().mayResolve(d) {
		r.keeper.Blocked(asked, "")
		return netip.Addr{}, dnsmessage.RCodeNameError
	}
	if !r.names.has(d.Name) {
		if code := r.lookUp(asked, d); code != dnsmessage.RCodeSuccess {
			return netip.Addr{}, code
		}
	}
	address, err := r.names.address(d.Name)
	if err != nil {
		return netip.Addr{}, dnsmessage.RCodeServerFailure
	}
	return address, dnsmessage.RCodeSuccess
}

// lookUp gives a program the usual error for a name that leads nowhere. It guards nothing: each connection is checked.
func (r *Relay) lookUp(asked string, d Destination) dnsmessage.RCode {
	// The proxy may know a name that this machine does not. A connection then says what is wrong.
	if upstreamFor(Destination{Name: d.Name, Port: httpsPort}) != nil {
		return dnsmessage.RCodeSuccess
	}
	ctx, cancel := context.WithTimeout(r.life, lookupTimeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", outside(d).Host())
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return dnsmessage.RCodeNameError
	} else if err != nil {
		return dnsmessage.RCodeServerFailure
	}
	if !slices.ContainsFunc(addresses, func(address netip.Addr) bool { return r.permits(d, address) }) {
		r.keeper.Blocked(asked, notGiven(addresses[0]))
		return dnsmessage.RCodeNameError
	}
	return dnsmessage.RCodeSuccess
}
