package e2e

import (
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestPreflightToAPrivatePortIsAnswered(t *testing.T) {
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{})
	b.serveMirror(t, "127.0.0.1")
	link, address := b.link(t, 8000)
	_, sibling := b.link(t, 3000)
	options := func(headers ...string) reply {
		return s.http(t, "OPTIONS", "/", "", append([]string{"Host", address.Host, "Authorization", ""}, headers...)...)
	}
	const page = "https://page.test"
	for origin, withCookies := range map[string]string{page: "", "http://" + sibling.Host: "true"} {
		got := options("Origin", origin, "Access-Control-Request-Method", "PUT",
			"Access-Control-Request-Headers", "content-type,sublet-port-token")
		equal(t, "the status", got.StatusCode, 204)
		for name, want := range map[string]string{
			"Origin": origin, "Methods": "PUT", "Headers": "content-type,sublet-port-token", "Credentials": withCookies,
		} {
			equal(t, name, got.Header.Get("Access-Control-Allow-"+name), want)
		}
	}
	equal(t, "any other OPTIONS", options("Origin", page).StatusCode, 401)
	equal(t, "the request without a token", s.visit(t, address.Host, "/", "Origin", page).StatusCode, 401)
	equal(t, "with it", s.visit(t, address.Host, "/", "Origin", page, api.PortTokenHeader, link.Token).StatusCode, 200)
}
