package oauth

import (
	"crypto/sha256"
	"errors"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/oauth2"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/store"
)

const issuer, redirect = "https://sublet.test", "https://client.test/callback"

// A flow is one client, and a project's token that approves it.
type flow struct {
	*testing.T
	service  *Service
	approver project.Caller
	client   Credentials
	verifier string
}

// withFakeClock runs a test in which sleeping takes no time.
func withFakeClock(t *testing.T, test func(flow)) {
	synctest.Test(t, func(t *testing.T) {
		f := flow{T: t, verifier: oauth2.GenerateVerifier()}
		records, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
		f.want("opening the store", err, nil)
		defer records.Close()
		projects := &project.Directory{Store: records}
		f.service = &Service{Store: records, Projects: projects, Sign: func(purpose, message string) []byte {
			sum := sha256.Sum256([]byte(purpose + message))
			return sum[:]
		}}
		err = projects.Create(t.Context(), store.Project{ID: "p", CreatedAt: store.Now()}, api.Event{})
		f.want("making a project", err, nil)
		_, token, issueErr := projects.Issue(store.Token{Project: "p"}, false, api.Event{})
		f.approver, err = projects.Authenticate(t.Context(), token)
		registration, registerErr := Register(Metadata{RedirectURIs: []string{redirect}})
		f.want("setting up", errors.Join(issueErr, err, registerErr), nil)
		f.client = Credentials{registration.ClientID, registration.Secret}
		test(f)
	})
}

func (f flow) want(what string, got, want error) {
	f.Helper()
	if !errors.Is(got, want) {
		f.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// approve returns the form that redeems a code for a connection of one day.
func (f flow) approve() url.Values {
	config := oauth2.Config{ClientID: f.client.ID, RedirectURL: redirect}
	_, query, _ := strings.Cut(config.AuthCodeURL("", oauth2.S256ChallengeOption(f.verifier)), "?")
	request, err := f.service.Review(f.Context(), f.approver, issuer, query)
	f.want("reviewing", err, nil)
	location, err := f.service.Approve(f.Context(), f.approver, request, "p", 1)
	f.want("approving", err, nil)
	_, query, _ = strings.Cut(location, "?")
	form, _ := url.ParseQuery(query)
	form.Set("grant_type", "authorization_code")
	form.Set("code_verifier", f.verifier)
	return form
}

func (f flow) redeem(what string, form url.Values, want error) (tokens Tokens) {
	f.Helper()
	grant, err := f.service.Verify(f.Context(), issuer, f.client, form)
	if err == nil {
		tokens, err = f.service.Redeem(f.Context(), grant)
	}
	f.want(what, err, want)
	return tokens
}

func refreshing(t Tokens) url.Values {
	return url.Values{"grant_type": {"refresh_token"}, "refresh_token": {t.RefreshToken}}
}

func (f flow) call(what string, t Tokens, want error) project.Caller {
	f.Helper()
	caller, err := f.service.Authenticate(f.Context(), issuer, t.AccessToken)
	f.want(what, err, want)
	return caller
}

func TestCodesExpireButTheirReuseStillCounts(t *testing.T) {
	withFakeClock(t, func(f flow) {
		early, late := f.approve(), f.approve()
		time.Sleep(5*time.Minute - time.Second)
		tokens := f.redeem("a code just in time", early, nil)
		time.Sleep(2 * time.Second)
		f.redeem("a late code", late, errOldCode)
		f.redeem("a late reuse", early, errReused)
		f.call("what it had issued", tokens, errEnded)
	})
}

func TestAccessTokensExpireButCallsEndOnlyWithTheConnection(t *testing.T) {
	withFakeClock(t, func(f flow) {
		first := f.redeem("connecting", f.approve(), nil)
		time.Sleep(time.Hour - time.Second)
		second := f.redeem("refreshing", refreshing(first), nil)
		running := f.call("the previous token near its end", first, nil)
		time.Sleep(2 * time.Second)
		f.call("the previous token past its end", first, errBadAccess)
		f.call("the current token", second, nil)
		time.Sleep(time.Hour)
		f.call("the current token past its end", second, errBadAccess)
		f.want("a call that began before", running.Valid.Err(), nil)

		time.Sleep(22*time.Hour - time.Minute)
		last := f.redeem("refreshing near the end", refreshing(second), nil)
		if last.ExpiresIn != 59 {
			f.Errorf("the last token is said to last %d seconds", last.ExpiresIn)
		}
		time.Sleep(time.Minute)
		f.call("a token past the connection's end", last, errEnded)
		f.redeem("refreshing then", refreshing(last), errEnded)
		if running.Valid.Err() == nil {
			f.Error("a call outlasts its connection")
		}
	})
}

func TestARefreshCanBeRepeatedOnlyBriefly(t *testing.T) {
	withFakeClock(t, func(f flow) {
		first := f.redeem("connecting", f.approve(), nil)
		second := f.redeem("refreshing", refreshing(first), nil)
		time.Sleep(29 * time.Second)
		if again := f.redeem("a repeat", refreshing(first), nil); again.RefreshToken != second.RefreshToken {
			f.Error("a repeat got other tokens")
		}
		time.Sleep(2 * time.Second)
		f.redeem("a late repeat", refreshing(first), errReused)
		f.call("the current token", second, errEnded)
	})
}

func TestATokenApprovesABoundedNumberOfConnections(t *testing.T) {
	withFakeClock(t, func(f flow) {
		var tokens Tokens
		for range maxConnections {
			tokens = f.redeem("connecting", f.approve(), nil)
		}
		oneMore := f.approve()
		f.redeem("one too many", oneMore, errTooMany)
		f.want("revoking", f.service.Revoke(f.Context(), f.client, tokens.AccessToken), nil)
		f.redeem("once there is room", oneMore, nil)
	})
}

func TestDocumentsComeOnlyFromPublicAddresses(t *testing.T) {
	for _, address := range []string{
		"127.0.0.1:443", "[::1]:443", "0.0.0.0:443", "10.0.0.1:443", "169.254.169.254:443", "[::ffff:10.0.0.1]:443",
		"[fd00::1]:443", "100.64.0.1:443", "not an address",
	} {
		if refuseUnlessPublic("tcp", address, nil) == nil {
			t.Errorf("%s would be dialled", address)
		}
	}
}
