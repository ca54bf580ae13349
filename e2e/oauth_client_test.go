package e2e

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/oauth2"

	"github.com/sublet-sh/sublet/api"
)

// callback is never visited: these tests read the redirect instead of following it.
const callback = "https://client.test/callback"

// An oauthApp is an OAuth client that makes each request by hand, so that it can make wrong ones.
type oauthApp struct {
	*server
	id, verifier string
	// host, if set, is the name by which it calls the server.
	host string
}

// An oauthAnswer is what an endpoint says.
type oauthAnswer struct {
	Status       int    `json:"-"`
	Error        string `json:"error"`
	Description  string `json:"error_description"`
	ClientID     string `json:"client_id"`
	ClientSecret string `json:"client_secret"`
	Access       string `json:"access_token"`
	Refresh      string `json:"refresh_token"`
	ExpiresIn    int    `json:"expires_in"`
}

func (a oauthApp) send(t *testing.T, method, path, body string, headers ...string) reply {
	t.Helper()
	return a.http(t, method, path, body, append([]string{"Authorization", "", "Host", a.host}, headers...)...)
}

func (a oauthApp) post(t *testing.T, path, body string, headers ...string) oauthAnswer {
	t.Helper()
	r := a.send(t, "POST", path, body, headers...)
	answer := decode[oauthAnswer](t, r.body)
	answer.Status = r.StatusCode
	equal(t, "caching of "+path, r.Header.Get("Cache-Control"), "no-store")
	return answer
}

func (s *server) appWithID(id string) oauthApp {
	return oauthApp{server: s, id: id, verifier: oauth2.GenerateVerifier()}
}

func (s *server) registerApp(t *testing.T, name string, redirects ...string) oauthApp {
	t.Helper()
	body := must(json.Marshal(struct {
		Name      string   `json:"client_name"`
		Redirects []string `json:"redirect_uris"`
		Method    string   `json:"token_endpoint_auth_method"`
	}{name, append(redirects, callback), "none"}))(t)
	answer := oauthApp{server: s}.post(t, "/oauth/register", string(body))
	equal(t, "registering", answer.Status, http.StatusCreated)
	return s.appWithID(answer.ClientID)
}

// at returns the app as it calls another server.
func (a oauthApp) at(other *server) oauthApp {
	a.server = other
	return a
}

// encodeWith takes changes as name, value. An empty value removes a parameter.
func encodeWith(parameters url.Values, changes []string) string {
	for i := 0; i < len(changes); i += 2 {
		parameters.Set(changes[i], changes[i+1])
	}
	maps.DeleteFunc(parameters, func(_ string, values []string) bool { return values[0] == "" })
	return parameters.Encode()
}

// query returns an authorization request.
func (a oauthApp) query(changes ...string) string {
	return encodeWith(url.Values{
		"client_id": {a.id}, "redirect_uri": {callback}, "response_type": {"code"}, "state": {"a b&c"},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(a.verifier)}, "code_challenge_method": {"S256"},
	}, changes)
}

// consent makes one of the consent page's requests, signed in with a token.
func (a oauthApp) consent(t *testing.T, token, method, query, body string) reply {
	t.Helper()
	return a.send(t, method, "/ui/consent?"+query, body, "Sublet-Session", a.consentKey(t, token))
}

func (s *server) consentKey(t *testing.T, token string) string {
	t.Helper()
	return decode[struct{ Key string }](t, s.linkFor(t, token).ask(t, "POST", "consent/session", "").body).Key
}

// hostedName is the name in the tests' metadata documents.
const hostedName = "Hosted"

func approvalFor(project api.InProject) string {
	return `{"decision":"approve","name":"` + hostedName + `","days":"30","project":"` + project.ProjectID + `"}`
}

// approve returns where the browser is sent once a token has let a request into the app's project.
func (a oauthApp) approve(t *testing.T, token, query string) *url.URL {
	t.Helper()
	r := a.consent(t, token, "POST", query, approvalFor(a.project))
	if r.StatusCode != http.StatusOK {
		t.Fatalf("approving: %s", r.body)
	}
	return must(url.Parse(decode[struct{ Location string }](t, r.body).Location))(t)
}

func (a oauthApp) code(t *testing.T, approver string) string {
	t.Helper()
	return a.approve(t, approver, a.query()).Query().Get("code")
}

func (a oauthApp) postForm(t *testing.T, path string, form url.Values, changes []string) oauthAnswer {
	t.Helper()
	form.Set("client_id", a.id)
	return a.post(t, path, encodeWith(form, changes), "Content-Type", "application/x-www-form-urlencoded")
}

func (a oauthApp) redeem(t *testing.T, code string, changes ...string) oauthAnswer {
	t.Helper()
	return a.postForm(t, "/oauth/token", url.Values{
		"grant_type": {"authorization_code"}, "code": {code}, "code_verifier": {a.verifier}, "redirect_uri": {callback},
	}, changes)
}

func (a oauthApp) refresh(t *testing.T, token string, changes ...string) oauthAnswer {
	t.Helper()
	return a.postForm(t, "/oauth/token", url.Values{"grant_type": {"refresh_token"}, "refresh_token": {token}}, changes)
}

func (a oauthApp) revoke(t *testing.T, token string, changes ...string) oauthAnswer {
	t.Helper()
	return a.postForm(t, "/oauth/revoke", url.Values{"token": {token}}, changes)
}

// connect goes through the whole flow, and returns tokens that work.
func (a oauthApp) connect(t *testing.T, approver string) oauthAnswer {
	t.Helper()
	tokens := a.redeem(t, a.code(t, approver))
	if !a.works(t, tokens.Access) {
		t.Fatalf("connecting: %+v", tokens)
	}
	return tokens
}

// works reports whether /mcp takes an access token.
func (a oauthApp) works(t *testing.T, access string) bool {
	t.Helper()
	r := a.send(t, "POST", "/mcp", `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`, "Authorization", "Bearer "+access)
	if r.StatusCode != http.StatusOK {
		equal(t, "the status of a refusal", r.StatusCode, http.StatusUnauthorized)
	}
	return strings.Contains(r.body, `"tools"`)
}

// hasEnded checks that neither of a connection's tokens works.
func (a oauthApp) hasEnded(t *testing.T, tokens oauthAnswer) {
	t.Helper()
	equal(t, "the access token works", a.works(t, tokens.Access), false)
	equal(t, "refreshing", a.refresh(t, tokens.Refresh).Error, "invalid_grant")
}

// callTool returns the text of a tool's result, or else the whole refusal.
func (a oauthApp) callTool(t *testing.T, tokens oauthAnswer, name, arguments string) string {
	t.Helper()
	r := a.send(t, "POST", "/mcp", toolCall(name, arguments), "Authorization", "Bearer "+tokens.Access)
	if content := decode[struct{ Result toolResult }](t, r.body).Result.Content; len(content) == 1 {
		return content[0].Text
	}
	return r.body
}

// startCall begins a call that lasts until its sandbox has the file /tmp/go, and returns once it runs.
func (a oauthApp) startCall(t *testing.T, tokens oauthAnswer, b box) (answer <-chan string) {
	t.Helper()
	b.sh(t, "rm -f /tmp/go /tmp/began")
	result := make(chan string, 1)
	go func() {
		defer close(result)
		const cmd = "touch /tmp/began; until [ -e /tmp/go ]; do sleep 0.1; done; echo finished"
		result <- a.callTool(t, tokens, "rent_exec", `{"sandbox_id":"`+b.SandboxID+`","timeout_s":300,"cmd":"`+cmd+`"}`)
	}()
	eventually(t, "the call runs", func() bool { return len(result) > 0 || errorOf(b.read(t, "/tmp/began")) == nil })
	if len(result) > 0 {
		t.Fatalf("the call ended at once: %s", <-result)
	}
	return result
}

// oauthConnections lists the project's, newest first.
func (s *server) oauthConnections(t *testing.T) (found []api.Token) {
	t.Helper()
	all := must(s.admin(t).ListTokens(t.Context(), api.ListInProjectRequest{InProject: s.project}))(t)
	for _, token := range all.Data {
		if token.OAuthClient != "" {
			found = append(found, token)
		}
	}
	return found
}

// oauthTrail returns the project's OAuth events, each as its kind and any reason.
func (s *server) oauthTrail(t *testing.T) (told []string) {
	t.Helper()
	for _, e := range s.events(t, api.EventFilter{Kind: "oauth"}) {
		told = append(told, strings.TrimSpace(string(e.Kind)+" "+e.Arguments["reason"]))
	}
	return told
}
