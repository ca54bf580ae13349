package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// mirroring answers with two lines: the digest of the header X-Key, which no mask hides, and the header itself.
func mirroring(w http.ResponseWriter, r *http.Request) {
	key := strings.Join(r.Header.Values("X-Key"), ",")
	fmt.Fprint(w, mirrored(key, key))
}

func newMirror(t *testing.T) site { return newSite(t, "https", http.HandlerFunc(mirroring)) }

func mirrored(arrived, cameBack string) string {
	return fmt.Sprintf("%x\n%s", sha256.Sum256([]byte(arrived)), cameBack)
}

func (b box) setRules(t *testing.T, rules ...api.HeaderRule) error {
	egress := api.Egress{Network: true, HeaderRules: rules}
	return errorOf(b.SetEgress(t.Context(), api.SetEgressRequest{InSandbox: b.InSandbox, Egress: egress}))
}

func keyRule(host, value string) api.HeaderRule {
	return api.HeaderRule{Host: host, Headers: map[string]string{"X-Key": value}}
}

func (s *server) ownSecret(t *testing.T, name, value string) api.InProjectSecret {
	t.Helper()
	r := api.CreateProjectSecretRequest{Name: name, SecretContent: api.SecretContent{Value: value}}
	return api.InProjectSecret{Secret: must(s.CreateProjectSecret(t.Context(), r))(t).SecretID}
}

func TestHeaderRulesLastAndTheirValuesStayOutside(t *testing.T) {
	needWorld(t)
	t.Parallel()
	s := startServer(t, ownMode(), "--spares", "0")
	web, literal, own := newMirror(t), newValue(), newValue()
	s.ownSecret(t, "own", own)
	rules := []api.HeaderRule{keyRule(web.name, literal+" ${vault://e2b/own}")}
	b := s.rent(t, api.CreateSandboxRequest{Reach: withNetwork, HeaderRules: rules})
	want := mirrored(literal+" "+own, "[masked:rule] [masked:e2b/own]")
	call := "curl -sS -H 'X-Key: mine' " + web.url
	equal(t, "at first", b.sh(t, call), want)

	reset := api.SetSandboxNetworkRequest{InSandbox: b.InSandbox, Network: true, Clear: true}
	must(s.SetSandboxNetwork(t.Context(), reset))(t)
	must(s.admin(t).RotateKey(t.Context()))(t)
	s.crash(t)
	equal(t, "after a new master key and a crash", b.sh(t, call), want)
	s.holdsNoneInside(t, literal, own)
}

func TestHeaderRulesKeepToWhatTheOperatorHasAllowed(t *testing.T) {
	needWorld(t)
	s, value := oneProject(t, allGrants...), newValue()
	s.allow(t, "*")
	web, other := newMirror(t), newMirror(t)
	s.confined(t, "e2b/kept", value, web.name)
	b := s.online(t, nil)
	const kept = "${vault://e2b/kept}"

	for _, host := range []string{other.name, "*.world.test", publicAddress} {
		refused(t, b.setRules(t, keyRule(host, kept)), api.PermissionDenied, "not among its hosts")
	}
	misaimed := api.CreateSandboxRequest{HeaderRules: []api.HeaderRule{keyRule(other.name, kept)}}
	refused(t, errorOf(s.CreateSandbox(t.Context(), misaimed)), api.PermissionDenied, "not among its hosts")
	// A value of the caller's that overlaps the operator's must not show whether it does.
	guess := keyRule(web.name, "abc"+kept)
	guess.Headers["X-Token"] = "abc" + value[:9]
	check(t, b.setRules(t, guess, keyRule(other.name, "${vault://e2b/later}")))
	equal(t, "at its host", b.sh(t, "curl -sS "+web.url), mirrored("abc"+value, "abc[masked:e2b/kept]"))

	contains(t, b.sh(t, "curl -sS "+other.url), "the project has no secret e2b/later")
	s.confined(t, "e2b/later", newValue(), web.name)
	contains(t, b.sh(t, "curl -sS "+other.url), "e2b/later, which is not for "+other.name)

	s.ownSecret(t, "large", strings.Repeat("x", 33<<10))
	check(t, b.setRules(t, guess, keyRule(other.name, "${vault://e2b/large}")))
	contains(t, b.sh(t, "curl -sS "+other.url), "more than 32 KiB")

	at, content := api.InProjectSecret{Secret: "kept"}, api.SecretContent{Value: newValue()}
	update := api.UpdateProjectSecretRequest{InProjectSecret: at, SecretContent: content}
	refused(t, errorOf(s.UpdateProjectSecret(t.Context(), update)), api.PermissionDenied, "the operator's")
	refused(t, errorOf(s.DeleteProjectSecret(t.Context(), at)), api.PermissionDenied, "the operator's")
	create := api.CreateProjectSecretRequest{Name: "KEPT", SecretContent: content}
	refused(t, errorOf(s.CreateProjectSecret(t.Context(), create)), api.Conflict, "already")

	// What a token stores is given to no sandbox, and hides nothing in the trail.
	mine := s.ownSecret(t, "mine", "some-program")
	byReference := api.CreateSandboxRequest{Env: map[string]string{"S": "vault://e2b/mine"}}
	refused(t, errorOf(s.CreateSandbox(t.Context(), byReference)), api.PermissionDenied, "only header rules")
	b.sh(t, ": some-program")
	events := must(s.admin(t).ListEvents(t.Context(), api.ListEventsRequest{InProject: s.project}))(t)
	trail := fmt.Sprintf("%+v", events)
	for _, part := range []string{": some-program", "secret.set", "Secret:e2b/kept", web.name + "=X-Key,X-Token"} {
		contains(t, trail, part)
	}

	s.grant(t, api.GrantSecrets, api.SetGrantRequest{Secrets: []string{"e2b/later"}})
	contains(t, b.sh(t, "curl -sS "+web.url), "does not cover the secret e2b/kept")
	refused(t, b.setRules(t, keyRule(web.name, kept)), api.PermissionDenied, "does not cover")
	create.Name = "new"
	refused(t, errorOf(s.CreateProjectSecret(t.Context(), create)), api.PermissionDenied, "does not cover")
	refused(t, errorOf(s.DeleteProjectSecret(t.Context(), mine)), api.NotFound, "no secret")
	equal(t, "the secrets listed", len(must(s.ListProjectSecrets(t.Context(), api.Page{}))(t).Data), 1)
}

func TestPlaceholderInAURLIsReplacedOnlyWithInURL(t *testing.T) {
	needWorld(t)
	s, value := oneProject(t, allGrants...), newValue()+":/+& ?#%"+newValue()
	s.allow(t, "*")
	web := newSite(t, "https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.URL.Path == "/bot"+value+"/a/b", r.URL.Query().Get("appid") == value, r.RequestURI)
	}))
	b := s.online(t, s.confined(t, "a/b", value, web.name))
	target := b.sh(t, `echo "/bot$S/a%2Fb?appid=$S&q=a;b"`)
	for _, step := range []struct {
		what  string
		given api.Confinement
		want  string
	}{
		{"by default", api.Confinement{}, "false false "},
		{"turned on", api.Confinement{InURL: new(true)}, "true true "},
		{"with only a new value", api.Confinement{}, "true true "},
		{"with hosts again", api.Confinement{Hosts: []string{web.name}}, "false false "},
		{"with both", api.Confinement{Hosts: []string{web.name}, InURL: new(true)}, "true true "},
		{"turned off", api.Confinement{InURL: new(false)}, "false false "},
	} {
		r := api.SetSecretRequest{InSecret: s.inSecret("a/b"), Value: value, Confinement: step.given}
		must(s.admin(t).SetSecret(t.Context(), r))(t)
		equal(t, step.what, b.sh(t, "curl -sS '"+web.url+strings.TrimSpace(target)+"'"), step.want+target)
	}
	set := s.cli("secret", "set", "a/b", "--in-url", "--project", s.project.ProjectID)
	set.Stdin = strings.NewReader(value)
	equal(t, "from the CLI", finish(t, set).status, 0)
	contains(t, finish(t, s.cli("secret", "ls", "--project", s.project.ProjectID)).stdout, web.name+", in URLs too")
	r := api.SetSecretRequest{InSecret: s.inSecret("a/new"), Value: value}
	r.InURL = new(true)
	refused(t, errorOf(s.admin(t).SetSecret(t.Context(), r)), api.InvalidArgument, "a secret that has hosts")
}

func TestPlaceholderCannotCompleteAnEscapeInAURL(t *testing.T) {
	needWorld(t)
	rest := newValue()
	s, value := oneProject(t, allGrants...), "41"+rest+"/?"
	s.allow(t, "*")
	web := newSite(t, "https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.URL.Query().Get("q"), r.RequestURI)
	}))
	env := s.confined(t, "a/b", value, web.name)
	r := api.SetSecretRequest{InSecret: s.inSecret("a/b"), Value: value}
	r.InURL = new(true)
	must(s.admin(t).SetSecret(t.Context(), r))(t)
	b := s.online(t, env)
	// The site would decode the value's first bytes, and repeat the others. The last has the placeholder in two forms.
	for _, target := range []string{"/?q=%$S", "/?q=%4$S", "/$S/%73${S#s}"} {
		got := b.sh(t, `curl -sS "`+web.url+target+`"`)
		contains(t, got, "ublet-placeholder-")
		equal(t, "the reply to "+target+" has the value", strings.Contains(got, rest), false)
	}
}
