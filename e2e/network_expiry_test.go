package e2e

import (
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
)

func TestExpiryOfTheGrantResetsOpenConnections(t *testing.T) {
	needWorld(t)
	s, port, name := oneProject(t, allGrants...), newEchoServer(t), newName(publicAddress)
	s.allow(t, name)
	s.grant(t, api.GrantEgress, api.SetGrantRequest{ExpiresAt: time.Now().Add(time.Hour)})
	b := s.online(t, nil)
	p := b.start(t, "cat </dev/tcp/"+name+"/"+port)
	p.await(t, "hello")
	s.grant(t, api.GrantEgress, api.SetGrantRequest{ExpiresAt: time.Now().Add(2 * time.Second)})
	contains(t, textOf(p.wait(t)), "reset")
	equal(t, "a new connection", b.greeting(t, name, port), "")
}
