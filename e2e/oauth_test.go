package e2e

import (
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/state"
)

func TestOAuthRedirectsOnlyToARegisteredURI(t *testing.T) {
	s := oneProject(t)
	a := s.registerApp(t, "app", "http://127.0.0.1:1234/cb", "https://client.test/cb?tenant=a%2Fb", "app://cb")
	for _, uri := range []string{
		"", "https://other.test/callback", callback + "/", callback + "/../x", callback + "?x=1", callback + "#x",
		"https://client.test.other.test/callback", "https://client.test@other.test/callback", "app://cb",
		"https://client.test:8443/callback", "http://client.test/callback", "https://CLIENT.test/callback",
		"http://127.0.0.1:1234/other", "http://localhost:1234/cb", "http://127.0.0.1:1234@other.test/cb",
	} {
		query := a.query("redirect_uri", uri)
		for _, r := range []reply{
			a.send(t, "GET", "/ui/authorize?"+query, ""),
			a.consent(t, s.Token, "POST", query, approvalFor(s.project)),
			a.consent(t, s.Token, "POST", query, `{"decision":"deny"}`),
		} {
			equal(t, uri, r.StatusCode, http.StatusBadRequest)
			contains(t, r.body, "redirect_uri must be exactly")
			lacks(t, r.body, "Return to", "location")
		}
	}
	twice := a.query() + "&redirect_uri=https://other.test/"
	contains(t, a.send(t, "GET", "/ui/authorize?"+twice, "").body, "given twice")
	equal(t, "the trail", s.oauthTrail(t), nil)

	for uri, want := range map[string]string{
		"http://127.0.0.1:4321/cb":            "http://127.0.0.1:4321/cb?code=",
		"https://client.test/cb?tenant=a%2Fb": "https://client.test/cb?tenant=a%2Fb&code=",
	} {
		to := a.approve(t, s.Token, a.query("redirect_uri", uri))
		contains(t, to.String(), want)
		equal(t, "state and iss", []string{to.Query().Get("state"), to.Query().Get("iss")}, []string{"a b&c", s.url})
		equal(t, "the code with another URI", a.redeem(t, to.Query().Get("code")).Error, "invalid_grant")
		equal(t, "with its own", a.redeem(t, to.Query().Get("code"), "redirect_uri", uri).Status, http.StatusOK)
	}
}

func TestOAuthShowsABadRequestInsteadOfRedirecting(t *testing.T) {
	s := oneProject(t)
	a := s.registerApp(t, "app")
	for _, bad := range []struct{ name, value, want string }{
		{"code_challenge", "", "invalid_request"},
		{"code_challenge", "short", "invalid_request"},
		{"code_challenge_method", "plain", "invalid_request"},
		{"code_challenge_method", "", "invalid_request"},
		{"response_type", "token", "unsupported_response_type"},
		{"resource", "https://other.test/mcp", "invalid_target"},
		{"resource", s.url + "/v1", "invalid_target"},
		{"resource", s.url + "/mcp#x", "invalid_target"},
	} {
		query := a.query(bad.name, bad.value)
		page := a.send(t, "GET", "/ui/authorize?"+query, "")
		equal(t, bad.name+"="+bad.value, page.StatusCode, http.StatusBadRequest)
		contains(t, page.body, `href="`+callback+"?error="+bad.want, "iss=", "state=")
		equal(t, "approving it", a.consent(t, s.Token, "POST", query, approvalFor(s.project)).StatusCode, 400)
	}
	for _, id := range []string{"", "unknown", "sbc_e30x", "http://client.test/id", "https://client.test/a/../b"} {
		contains(t, a.send(t, "GET", "/ui/authorize?"+a.query("client_id", id), "").body, "client_id is neither")
	}
	contains(t, a.send(t, "GET", "/ui/authorize?"+a.query("state", strings.Repeat("x", 17<<10)), "").body, "16 KiB")
}

func TestOAuthRegistration(t *testing.T) {
	s := oneProject(t)
	a := oauthApp{server: s}
	long := `"https://client.test/` + strings.Repeat("x", 480) + `"`
	for want, bodies := range map[string][]string{
		"invalid_redirect_uri": {
			`{}`,
			`{"redirect_uris":["http://client.test/","javascript:alert(1)","https://a@b.test/"]}`,
			`{"redirect_uris":["https://\u0441lient.test/","https://%D1%81.test/","https://a.test/#"]}`,
			`{"redirect_uris":["https://a.test\\.b.test/","https:///a.test","//a.test/"]}`,
		},
		"invalid_client_metadata": {
			`[]`,
			`{"redirect_uris":[` + long + `],"token_endpoint_auth_method":"private_key_jwt"}`,
			`{"redirect_uris":[` + strings.Repeat(long+",", 9) + long + `]}`,
		},
		"invalid_request": {`{"client_name":"` + strings.Repeat("x", 17<<10) + `"}`},
	} {
		for _, body := range bodies {
			refusal := a.post(t, "/oauth/register", body)
			equal(t, body[:min(len(body), 80)], []any{refusal.Status, refusal.Error}, []any{400, want})
		}
	}

	registered := a.post(t, "/oauth/register", `{"redirect_uris":["`+callback+`"]}`)
	a = s.appWithID(registered.ClientID)
	code := a.code(t, s.Token)
	for _, secret := range []string{"", "wrong"} {
		refusal := a.redeem(t, code, "client_secret", secret)
		equal(t, "the secret "+secret, []any{refusal.Status, refusal.Error}, []any{401, "invalid_client"})
	}
	tokens := a.redeem(t, code, "client_secret", registered.ClientSecret)
	equal(t, "with the secret", a.works(t, tokens.Access), true)
	equal(t, "refreshing without it", a.refresh(t, tokens.Refresh).Error, "invalid_client")
	equal(t, "revoking without it", a.revoke(t, tokens.Refresh).Error, "invalid_client")
}

func TestOAuthCodeWorksOnceAndItsReuseRevokes(t *testing.T) {
	s := oneProject(t, allGrants...)
	a, other := s.registerApp(t, "app"), s.registerApp(t, "app")
	code := a.code(t, s.Token)
	claims, _, _ := strings.Cut(code, ".")
	_, signature, _ := strings.Cut(a.code(t, s.Token), ".")
	tryWrongRequests := func() {
		for _, change := range [][]string{
			{"code_verifier", other.verifier}, {"code_verifier", ""}, {"client_id", other.id},
			{"code", claims + "." + signature}, {"code", claims}, {"code", ""},
		} {
			equal(t, "another "+change[0], a.redeem(t, code, change...).Error, "invalid_grant")
		}
		equal(t, "another resource", a.redeem(t, code, "resource", "https://other.test/mcp").Error, "invalid_target")
		equal(t, "another grant", a.redeem(t, code, "grant_type", "password").Error, "unsupported_grant_type")
	}
	tryWrongRequests()
	equal(t, "connections before the code is used", len(s.oauthConnections(t)), 0)
	tokens := a.refresh(t, a.redeem(t, code, "resource", s.url+"/mcp").Refresh)
	tryWrongRequests()
	equal(t, "the connection after others have tried its code", a.works(t, tokens.Access), true)

	contains(t, a.redeem(t, code).Description, "used before")
	a.hasEnded(t, tokens)
	equal(t, "the trail", s.oauthTrail(t),
		[]string{"oauth.approve", "oauth.approve", "oauth.connect", "oauth.refresh", "oauth.revoke code_reused"})

	code = a.code(t, s.Token)
	var winners []oauthAnswer
	for _, answer := range atOnce(func(int) oauthAnswer { return a.redeem(t, code) }) {
		if answer.Error != "invalid_grant" {
			winners = append(winners, answer)
		}
	}
	equal(t, "racing uses of a code that succeed", len(winners), 1)
	a.hasEnded(t, winners[0])
}

func atOnce(ask func(i int) oauthAnswer) []oauthAnswer {
	answers := make([]oauthAnswer, 12)
	var asking sync.WaitGroup
	for i := range answers {
		asking.Go(func() { answers[i] = ask(i) })
	}
	asking.Wait()
	return answers
}

func TestOAuthRefreshRotatesAndItsReuseRevokes(t *testing.T) {
	s := oneProject(t, allGrants...)
	a, other := s.registerApp(t, "app"), s.registerApp(t, "app")
	first := a.connect(t, s.Token)
	equal(t, "the life of an access token", first.ExpiresIn > 3500 && first.ExpiresIn <= 3600, true)
	equal(t, "by another client", other.refresh(t, first.Refresh).Error, "invalid_grant")
	equal(t, "for another resource", a.refresh(t, first.Refresh, "resource", "https://a.test").Error, "invalid_target")
	equal(t, "by an access token", a.refresh(t, first.Access).Error, "invalid_grant")
	equal(t, "a refresh token at /mcp", a.works(t, first.Refresh), false)

	parallel := atOnce(func(int) oauthAnswer { return a.refresh(t, first.Refresh) })
	second := parallel[0]
	for _, answer := range parallel {
		equal(t, "a parallel refresh", answer.Access+answer.Refresh+answer.Error, second.Access+second.Refresh)
	}
	equal(t, "the tokens are new", second.Access != first.Access && second.Refresh != first.Refresh, true)
	equal(t, "both access tokens work", a.works(t, first.Access) && a.works(t, second.Access), true)
	third := a.refresh(t, second.Refresh)
	equal(t, "the first and the third", []bool{a.works(t, first.Access), a.works(t, third.Access)}, []bool{false, true})
	equal(t, "connections", len(s.oauthConnections(t)), 1)

	contains(t, a.refresh(t, first.Refresh).Description, "used before")
	a.hasEnded(t, third)
	equal(t, "the trail", s.oauthTrail(t), []string{
		"oauth.approve", "oauth.connect", "oauth.refresh", "oauth.refresh", "oauth.revoke refresh_token_reused",
	})
}

func TestOAuthTokenWorksOnlyAtItsOwnResource(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0", "--public-url", "https://one.test,https://two.test:8443")
	a := s.registerApp(t, "app")
	a.host = "one.test"
	code := a.approve(t, s.Token, a.query("resource", "https://ONE.test:443/mcp?tools=rent")).Query().Get("code")
	elsewhere := []oauthApp{a, a, a.at(sharedServer(t, ownMode()))}
	elsewhere[0].host, elsewhere[1].host, elsewhere[2].host = "two.test:8443", "", ""
	for _, there := range elsewhere {
		equal(t, "the code at "+there.host, there.redeem(t, code).Error, "invalid_grant")
	}
	tokens := a.redeem(t, code)
	for _, there := range elsewhere {
		there.hasEnded(t, tokens)
	}
	equal(t, "at its own", a.works(t, tokens.Access), true)

	id := s.oauthConnections(t)[0].TokenID
	for _, token := range []string{tokens.Access, tokens.Refresh, id, "oauth " + id, "sbl_" + tokens.Access[4:]} {
		for _, route := range []string{
			"GET /v1/sandboxes", "POST /v1/dashboard/links", "GET /openapi.json", "POST /ui/session",
			"GET /ui/consent", "GET /v1/sandboxes/box/ssh", "GET /metrics",
		} {
			method, path, _ := strings.Cut(route, " ")
			r := a.send(t, method, path, "", "Authorization", "Bearer "+token, "Sublet-Session", token)
			equal(t, route, r.StatusCode, http.StatusUnauthorized)
		}
		equal(t, "as E2B's key", a.send(t, "GET", "/e2b/v2/sandboxes", "", "X-API-Key", token).StatusCode, 401)
	}
	equal(t, "in the URL", a.send(t, "POST", "/mcp?access_token="+tokens.Access, "{}").StatusCode, 401)
	s.holdsNone(t, tokens.Access[4:], tokens.Refresh[4:44], tokens.Refresh[44:], code[len(code)-40:])
}

func TestOAuthDiscoveryNamesTheOriginThatClientsSee(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0", "--public-url", "https://one.test:8443,http://plain.test")
	const metadata = "/.well-known/oauth-protected-resource/mcp?tools=rent"
	for host, origin := range map[string]string{
		"": s.url, "one.test:8443": "https://one.test:8443", "one.test": "https://one.test:8443",
	} {
		a := oauthApp{server: s, host: host}
		refusal := a.send(t, "POST", "/mcp?tools=rent", "{}", "X-Forwarded-Host", "a.test")
		challenge := refusal.Header.Get("WWW-Authenticate")
		contains(t, challenge, `resource_metadata="`+origin+metadata+`"`)
		lacks(t, challenge, "error")
		contains(t, a.send(t, "GET", metadata, "").body, `"resource":"`+origin+`/mcp?tools=rent"`)
		described := a.send(t, "GET", "/.well-known/oauth-authorization-server", "").body
		contains(t, described, `"issuer":"`+origin+`"`, `"code_challenge_methods_supported":["S256"]`)
		lacks(t, described, "jwks_uri")
	}
	a := oauthApp{server: s}
	challenge := a.send(t, "POST", `/mcp?a="b`, "{}", "Authorization", "Bearer sbo_0").Header.Get("WWW-Authenticate")
	contains(t, challenge, `/mcp", error="invalid_token"`)
	equal(t, "from a web page", a.send(t, "POST", "/oauth/register", "{}", "Origin", "https://a.test").StatusCode, 403)
	equal(t, "by an unknown name", a.send(t, "GET", metadata, "", "Host", "a.test").StatusCode, 403)

	a.host = "plain.test"
	lacks(t, a.send(t, "POST", "/mcp", "{}").Header.Get("WWW-Authenticate"), "resource_metadata")
	for _, path := range []string{metadata, "/ui/authorize"} {
		contains(t, a.send(t, "GET", path, "").body, "OAuth needs https")
	}
	equal(t, "a project's token with no TLS", a.works(t, s.Token), true)
}

func TestOAuthConsentGivesNoMoreThanItsTokenHas(t *testing.T) {
	s := oneProject(t, allGrants...)
	other, a := s.newProject(t, allGrants...), s.registerApp(t, "app")
	approveWith := func(key, origin string) int {
		path := "/ui/consent?" + a.query()
		return a.send(t, "POST", path, approvalFor(s.project), "Sublet-Session", key, "Origin", origin).StatusCode
	}
	key := s.consentKey(t, s.Token)
	equal(t, "with no session", approveWith("", ""), 401)
	equal(t, "with a dashboard's", approveWith(s.linkFor(t, s.Token).signIn(t).key, ""), 401)
	equal(t, "from another site", approveWith(key, "https://client.test"), 403)
	equal(t, "its key in the dashboard", tab{s, key}.ask(t, "GET", "views"+s.uiPath(), "").StatusCode, 401)
	equal(t, "two decisions", []int{approveWith(key, s.url), approveWith(key, s.url)}, []int{200, 401})
	lacks(t, a.consent(t, s.Token, "GET", a.query(), "").body, ">"+other.project.ProjectID+"<", ">default<")
	contains(t, a.consent(t, s.Token, "POST", a.query(), approvalFor(other.project)).body, "only to its own project")
	contains(t, s.events(t, api.EventFilter{Kind: api.KindRefusal})[0].Message, "only to its own project")
	for body, want := range map[string]string{
		approvalFor(api.InProject{}):                              "no project",
		approvalFor(api.InProject{ProjectID: "nosuch"}):           "no project",
		`{"decision":"approve","project":"default","days":"366"}`: "1 to 365 days",
		`{"project":"default","days":"1"}`:                        "approve or deny",
	} {
		contains(t, a.consent(t, s.admin(t).Token, "POST", a.query(), body).body, want)
	}

	byAdmin := a.connect(t, s.admin(t).Token)
	contains(t, a.callTool(t, byAdmin, "executor_sandbox", `{"project_id":"`+s.project.ProjectID+`"}`), `"grants"`)
	contains(t, a.callTool(t, byAdmin, "executor_sandbox", `{"project_id":"`+other.project.ProjectID+`"}`), "not_found")

	end := time.Now().Add(10 * time.Minute).Truncate(time.Second)
	brief, _ := s.newToken(t, api.CreateTokenRequest{ExpiresAt: end})
	tokens := a.connect(t, brief.Token)
	equal(t, "it ends with its approver", s.oauthConnections(t)[0].ExpiresAt.Equal(end) && tokens.ExpiresIn <= 600, true)
}

func TestOAuthRevocationEndsCallsButRefreshingDoesNot(t *testing.T) {
	s := oneProject(t, allGrants...)
	a, b := s.registerApp(t, "My\x1b[2J\u202e app\n"), s.rent(t, api.CreateSandboxRequest{})
	tokens := a.connect(t, s.admin(t).Token)
	call := a.startCall(t, tokens, b)
	tokens = a.refresh(t, a.refresh(t, tokens.Refresh).Refresh)
	b.sh(t, "touch /tmp/go")
	contains(t, <-call, "finished")

	id := s.oauthConnections(t)[0].TokenID
	listed := finish(t, s.cli("token", "ls", "--project", s.project.ProjectID)).stdout
	contains(t, listed, id, "My [2J app", "client.test")
	call = a.startCall(t, tokens, b)
	equal(t, "revoking", finish(t, s.cli("token", "revoke", id)).status, 0)
	contains(t, <-call, "revoked")
	a.hasEnded(t, tokens)
	equal(t, "its commands in the trail", len(s.events(t, api.EventFilter{TokenID: id, Kind: api.KindCommandStart})), 2)

	for _, own := range []*string{&tokens.Access, &tokens.Refresh} {
		tokens = a.connect(t, s.Token)
		equal(t, "by another client", s.registerApp(t, "other").revoke(t, *own).Error, "invalid_grant")
		call = a.startCall(t, tokens, b)
		for _, token := range []string{"unknown", *own, *own} {
			equal(t, "by its client", a.revoke(t, token).Status, http.StatusOK)
		}
		contains(t, <-call, "revoked")
		a.hasEnded(t, tokens)
	}
	equal(t, "revocations by clients", strings.Count(strings.Join(s.oauthTrail(t), ","), "oauth.revoke by_client"), 2)
}

func TestOAuthConnectionEndsWithItsApprover(t *testing.T) {
	s := oneProject(t, allGrants...)
	approver, at := s.newToken(t, api.CreateTokenRequest{})
	a, b := s.registerApp(t, "app"), s.rent(t, api.CreateSandboxRequest{})
	bystander := a.connect(t, s.Token)
	tokens, unused := a.connect(t, approver.Token), a.code(t, approver.Token)
	contains(t, a.callTool(t, tokens, "rent_create_sandbox", "{}"), `"sandbox_id"`)
	arguments := `{"project_id":"` + s.project.ProjectID + `","sandbox_id":"` + b.SandboxID + `"}`
	l := loginWith(t, decode[api.SSHAccess](t, a.callTool(t, tokens, "executor_ssh_access", arguments)))
	equal(t, "SSH by its ticket", l.run(t, "echo in").stdout, "in\n")
	call := a.startCall(t, tokens, b)

	revoked := must(s.admin(t).RevokeToken(t.Context(), api.RevokeTokenRequest{InToken: at, Terminate: true}))(t)
	equal(t, "sandboxes and processes that were ended", []int{revoked.Sandboxes, revoked.Processes}, []int{1, 1})
	contains(t, <-call, "revoked")
	a.hasEnded(t, tokens)
	equal(t, "SSH afterwards", l.run(t, "echo in").stdout, "")
	equal(t, "a code that it had approved", a.redeem(t, unused).Error, "invalid_grant")
	listed := s.oauthConnections(t)[0]
	equal(t, "its record", []any{listed.ApprovedBy, listed.RevokedAt}, []any{at.TokenID, revoked.RevokedAt})
	equal(t, "another token's connection", a.works(t, bystander.Access), true)
}

func TestOAuthConnectionIsNotReplacedByATokenOfItsName(t *testing.T) {
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	a := s.registerApp(t, "default.token")
	tokens := a.connect(t, s.admin(t).Token)
	s.stop(t, syscall.SIGTERM)
	check(t, os.Remove(s.state.Path("default"+state.TokenSuffix)))
	s.start(t)
	equal(t, "the connection works", a.works(t, a.refresh(t, tokens.Refresh).Access), true)
}

func TestOAuthDescribesItsResourceAtTheRootToo(t *testing.T) {
	t.Parallel()
	a := oauthApp{server: sharedServer(t, ownMode())}
	contains(t, a.send(t, "GET", "/.well-known/oauth-protected-resource", "").body, `"resource":"`+a.url+`/mcp"`)
}

func TestOAuthMetadataDocument(t *testing.T) {
	needWorld(t)
	s := oneProject(t, allGrants...)
	var fetched sync.Map
	web := newSite(t, "https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetched.Store(r.Host+r.URL.Path, true)
		id, more := "https://"+r.Host+r.URL.Path, ""
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/good", http.StatusFound)
			return
		case "/slow":
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
			panic(http.ErrAbortHandler) // a client that is hanging up could still read a reply
		case "/other":
			id += "-client"
		case "/large":
			more = strings.Repeat(" ", 17<<10)
		case "/broken":
			more = ","
		case "/keyed":
			more = `,"token_endpoint_auth_method":"private_key_jwt"`
		case "/good":
			more = `,"token_endpoint_auth_method":"private_key_jwt","token_endpoint_auth_methods_supported":["none"]`
		}
		saying(`{"client_id":"`+id+`","client_name":"`+hostedName+`",`+
			`"redirect_uris":["`+callback+`","app://cb"]`+more+`}`)(w, r)
	}))
	wasFetched := func(id string) bool {
		u := must(url.Parse(id))(t)
		_, was := fetched.Load(u.Host + u.Path)
		return was
	}

	a := s.appWithID(web.url + "/good")
	equal(t, "the page for a stranger", a.send(t, "GET", "/ui/authorize?"+a.query(), "").StatusCode, http.StatusOK)
	equal(t, "a stranger's review", a.send(t, "GET", "/ui/consent?"+a.query(), "").StatusCode, 401)
	equal(t, "a stranger's code", a.redeem(t, "guess").Error, "invalid_grant")
	for path, want := range map[string]string{
		"/moved": "cannot be read", "/slow": "cannot be read", "/other": "not its own URL", "/large": "larger than",
		"/broken": "not JSON", "/keyed": "must allow",
	} {
		query := a.query("client_id", web.url+path)
		contains(t, a.consent(t, s.Token, "POST", query, approvalFor(s.project)).body, want)
	}
	equal(t, "fetched for a stranger, or by a redirect", wasFetched(a.id), false)

	// The site answers at all of these, which are the made-up world's.
	for _, address := range []string{privateAddress, privateAddress6, metadataAddress} {
		id := "https://" + newName(address) + ":" + web.port + "/good"
		contains(t, a.consent(t, s.Token, "GET", a.query("client_id", id), "").body, "public address")
		equal(t, "fetched from "+address, wasFetched(id), false)
	}
	for _, uri := range []string{"https://other.test/", "app://cb"} {
		contains(t, a.consent(t, s.Token, "GET", a.query("redirect_uri", uri), "").body, "redirect_uri must be exactly")
	}
	contains(t, a.consent(t, s.Token, "GET", a.query(), "").body, hostedName, a.id)
	equal(t, "after a refresh", a.works(t, a.refresh(t, a.connect(t, s.Token).Refresh).Access), true)
}

func TestOAuthStoresOnlyTheNameThatWasShown(t *testing.T) {
	needWorld(t)
	s := oneProject(t, allGrants...)
	var fetches atomic.Int32
	web := newSite(t, "https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := hostedName
		if fetches.Add(1) > 1 {
			name = "Another"
		}
		saying(`{"client_id":"https://`+r.Host+`/id","client_name":"`+name+`","redirect_uris":["`+callback+`"]}`)(w, r)
	}))
	a := s.appWithID(web.url + "/id")
	contains(t, a.consent(t, s.Token, "GET", a.query(), "").body, `name="name" value="`+hostedName+`"`)
	contains(t, a.consent(t, s.Token, "POST", a.query(), approvalFor(s.project)).body, "has changed its name")
	equal(t, "what is on record", len(s.oauthTrail(t)), 0)
}

func TestOAuthDocumentsCanBeTurnedOff(t *testing.T) {
	needWorld(t)
	t.Parallel()
	const path, offer = "/.well-known/oauth-authorization-server", `"client_id_metadata_document_supported":true`
	web := newSite(t, "https", http.NotFoundHandler())
	on := sharedServer(t, ownMode()).appWithID(web.url + "/id")
	contains(t, on.send(t, "GET", path, "").body, offer)
	contains(t, on.consent(t, on.Token, "GET", on.query(), "").body, "--oauth-documents=false")

	off := on.at(startServer(t, ownMode(), "--oauth-documents=false"))
	lacks(t, off.send(t, "GET", path, "").body, offer)
	contains(t, off.consent(t, off.Token, "GET", off.query(), "").body, "is not read by this server")
	off.registerApp(t, "app").connect(t, off.Token)
}
