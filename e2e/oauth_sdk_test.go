package e2e

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/auth"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/sublet-sh/sublet/internal/testenv"
)

// startTLSServer returns a server, and the host and port at which it has TLS.
func startTLSServer(t *testing.T) (s *server, host string) {
	t.Helper()
	folder := ownMode().folder(t)
	key := must(x509.MarshalPKCS8PrivateKey(worldCertificate.PrivateKey))(t)
	for kind, content := range map[string][]byte{"CERTIFICATE": worldCertificate.Certificate[0], "PRIVATE KEY": key} {
		check(t, os.WriteFile(folder+"/"+kind, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
	}
	s = startServer(t, ownMode(), "--spares", "0", "--listen", ownAddress+":0",
		"--tls-cert", folder+"/CERTIFICATE", "--tls-key", folder+"/PRIVATE KEY")
	var listen []string
	eventually(t, "the log has the port", func() bool {
		listen = regexp.MustCompile(`listen=\S+:(\d+)`).FindStringSubmatch(s.log())
		return listen != nil
	})
	return s, newName(ownAddress) + ":" + listen[1]
}

func TestOAuthWithTheOfficialGoClient(t *testing.T) {
	needWorld(t)
	t.Parallel()
	s, host := startTLSServer(t)
	origin := "https://" + host
	web := newSite(t, "https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		saying(`{"client_id":"https://`+r.Host+`/id","client_name":"`+hostedName+`",`+
			`"redirect_uris":["`+callback+`"]}`)(w, r)
	}))
	registering := func(method string) auth.AuthorizationCodeHandlerConfig {
		m := oauthex.ClientRegistrationMetadata{RedirectURIs: []string{callback}, TokenEndpointAuthMethod: method}
		return auth.AuthorizationCodeHandlerConfig{
			DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: &m},
		}
	}
	for name, config := range map[string]auth.AuthorizationCodeHandlerConfig{
		"public": registering("none"), "basic": registering(""), "post": registering("client_secret_post"),
		"document": {ClientIDMetadataDocumentConfig: &auth.ClientIDMetadataDocumentConfig{URL: web.url + "/id"}},
	} {
		t.Run(name, func(t *testing.T) {
			tenant := s.newProject(t, allGrants...)
			tenant.url = origin
			config.RedirectURL = callback
			config.AuthorizationCodeFetcher = func(
				_ context.Context, args *auth.AuthorizationArgs,
			) (*auth.AuthorizationResult, error) {
				asked := must(url.Parse(args.URL))(t)
				q := oauthApp{server: tenant}.approve(t, tenant.Token, asked.RawQuery).Query()
				return &auth.AuthorizationResult{Code: q.Get("code"), State: q.Get("state"), Iss: q.Get("iss")}, nil
			}
			// It starts with no access token, and so has to refresh.
			config.NewTokenSource = func(
				ctx context.Context, c *oauth2.Config, token *oauth2.Token,
			) (oauth2.TokenSource, error) {
				return c.TokenSource(ctx, &oauth2.Token{RefreshToken: token.RefreshToken}), nil
			}
			session := must(sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(),
				&sdk.StreamableClientTransport{
					Endpoint:     origin + "/mcp?tools=executor&workspace=app",
					OAuthHandler: must(auth.NewAuthorizationCodeHandler(&config))(t),
				}, nil))(t)
			defer session.Close()

			for _, tool := range must(session.ListTools(t.Context(), nil))(t).Tools {
				equal(t, tool.Name+" is of the family", strings.HasPrefix(tool.Name, "executor_"), true)
			}
			id := tenant.project.ProjectID
			run := json.RawMessage(`{"project_id":"` + id + `","command":"echo $((6*7))","wait":30}`)
			ran := must(session.CallTool(t.Context(), &sdk.CallToolParams{Name: "executor_run", Arguments: run}))(t)
			contains(t, string(must(json.Marshal(ran.StructuredContent))(t)), `"42\n"`, `"workspace":"app"`)
			equal(t, "the trail", tenant.oauthTrail(t), []string{"oauth.approve", "oauth.connect", "oauth.refresh"})
		})
	}
}

func TestOAuthWithTheOfficialClientsInChromium(t *testing.T) {
	node := needNode(t, 20)
	testenv.NeedPrograms(t, "chromium")
	s := startServer(t, ownMode(), "--spares", "0")
	tenant := s.newProject(t, allGrants...)
	settings := map[string]string{
		"chromium": must(exec.LookPath("chromium"))(t), "url": s.url, "project": tenant.project.ProjectID,
		"token": tenant.Token, "adminLink": strings.TrimSpace(finish(t, s.cli("ui", "--no-open")).stdout),
	}
	scenario := node.command(t, "oauth.js")
	scenario.Stdin = bytes.NewReader(must(json.Marshal(settings))(t))
	if output, err := scenario.CombinedOutput(); err != nil || !bytes.HasSuffix(output, []byte("done\n")) {
		t.Fatalf("the scenario ended with %v:\n%s", err, output)
	}
	once := []string{"oauth.approve", "oauth.connect", "oauth.refresh"}
	equal(t, "the trail", tenant.oauthTrail(t), append(append(once, once...), "oauth.deny"))
}
