package client_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

func answer(status int, body string, headers ...string) roundTripper {
	return func(*http.Request) (*http.Response, error) {
		response := &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
		for i := 0; i < len(headers); i += 2 {
			response.Header.Set(headers[i], headers[i+1])
		}
		return response, nil
	}
}

func busy(retryAfter string) roundTripper {
	return answer(429, `{"error":{"code":"quota_exceeded"}}`, "Retry-After", retryAfter)
}

func down(*http.Request) (*http.Response, error) {
	return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
}

func TestHowLongACallWaits(t *testing.T) {
	type answers = []roundTripper
	const s = time.Second
	ok, unavailable, gateway := answer(200, "{}"), answer(503, `{"error":{"code":"unavailable"}}`), answer(502, "<html>")
	lostLate := func(*http.Request) (*http.Response, error) { time.Sleep(time.Hour); return nil, io.EOF }
	lostSlowly := func(*http.Request) (*http.Response, error) { time.Sleep(20 * s); return nil, io.EOF }
	inDoubt := answer(503, `{"error":{"code":"unavailable","in_doubt":true}}`)
	for name, test := range map[string]struct {
		answers       answers // the last one stays
		read, off     bool
		deadline      time.Duration
		attempts      int // 0 for many
		least, most   time.Duration
		code          api.Code
		unreachable   bool
		otherwiseFail bool
	}{
		"a server that comes back":     {answers: answers{down, down, down, ok}, attempts: 4, least: s / 6, most: s / 2},
		"one that stays down":          {answers: answers{down}, least: 30 * s, most: 30 * s, unreachable: true},
		"a deadline in an outage":      {answers: answers{down}, deadline: 2 * s, least: 2 * s, most: 2 * s, unreachable: true},
		"an outage, with retries off":  {answers: answers{down}, off: true, attempts: 1, unreachable: true},
		"a long wait is no outage":     {answers: answers{lostLate, ok}, read: true, attempts: 2, least: 3600 * s, most: 3601 * s},
		"slow failures are one":        {answers: answers{lostSlowly}, read: true, attempts: 3, least: 60 * s, most: 61 * s, unreachable: true},
		"a final refusal after a loss": {answers: answers{gateway, unavailable}, read: true, attempts: 2, most: s, code: api.Unavailable, unreachable: true},
		"nonsense after a loss":        {answers: answers{gateway, answer(404, "<html>")}, read: true, attempts: 2, most: s, unreachable: true},
		"a read in doubt":              {answers: answers{inDoubt, ok}, read: true, attempts: 2, most: s},
		"a change in doubt":            {answers: answers{inDoubt, ok}, attempts: 1, code: api.Unavailable, unreachable: true},
		"a proxy's 429":                {answers: answers{answer(429, "<html>", "Retry-After", "20")}, attempts: 2, least: 20 * s, most: 22 * s, code: api.QuotaExceeded},
		"Retry-After":                  {answers: answers{busy("5"), ok}, attempts: 2, least: 5 * s, most: 6 * s},
		"as a date":                    {answers: answers{busy("Sat, 01 Jan 2000 00:00:07 GMT"), ok}, attempts: 2, least: 7 * s, most: 9 * s},
		"time after time":              {answers: answers{busy("10")}, attempts: 4, least: 30 * s, most: 33 * s, code: api.QuotaExceeded},
		"too far off":                  {answers: answers{busy("9223372036854775807")}, attempts: 1, code: api.QuotaExceeded},
		"past the deadline":            {answers: answers{busy("5")}, deadline: 2 * s, attempts: 1, code: api.QuotaExceeded},
		"with retries off":             {answers: answers{busy("1")}, off: true, attempts: 1, code: api.QuotaExceeded},
		"after a reply was lost":       {answers: answers{gateway, busy("99")}, read: true, attempts: 2, most: s, code: api.QuotaExceeded, unreachable: true},
		"a refusal without it":         {answers: answers{unavailable}, read: true, attempts: 1, code: api.Unavailable},
		"a proxy's error for a read":   {answers: answers{gateway, ok}, read: true, attempts: 2, most: s},
		"a proxy's error for a change": {answers: answers{gateway, ok}, attempts: 1, unreachable: true},
		"a redirect":                   {answers: answers{answer(307, "", "Location", "/elsewhere"), ok}, attempts: 1, otherwiseFail: true},
		"another kind of server":       {answers: answers{answer(200, "<html>")}, read: true, attempts: 1, otherwiseFail: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, attempts, began := t.Context(), 0, time.Now()
				c := answeredBy(t, func(r *http.Request) (*http.Response, error) {
					attempts++
					return test.answers[min(attempts, len(test.answers))-1](r)
				})
				if test.off {
					c.Retry = client.Retry{}
				}
				if test.deadline > 0 {
					var cancel func()
					ctx, cancel = context.WithTimeout(ctx, test.deadline)
					defer cancel()
				}
				var err error
				if test.read {
					_, err = c.Identity(ctx)
				} else {
					_, err = c.RotateKey(ctx)
				}
				if waited := time.Since(began); waited < test.least || waited > test.most || test.attempts > 0 && attempts != test.attempts || attempts > 70 {
					t.Errorf("made %d attempts in %s", attempts, waited)
				}
				equal(t, "it failed", err != nil, test.code != "" || test.unreachable || test.otherwiseFail)
				equal(t, "the code", api.CodeOf(err), test.code)
				equal(t, "unreachable", errors.Is(err, client.ErrUnreachable), test.unreachable)
				equal(t, "the deadline's error", errors.Is(err, context.DeadlineExceeded), ctx.Err() != nil)
			})
		})
	}
}

func TestAStreamThatAlwaysBreaksIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := api.InJob{InProject: api.InProject{ProjectID: "p"}, JobID: "j"}
		c := answeredBy(t, answer(200, "event: output\ndata: {"))
		is(t, errorOf(c.CopyJobOutput(t.Context(), job, nil, nil)), client.ErrUnreachable)
	})
}

func TestAnUntrustedCertificateIsNotRetried(t *testing.T) {
	stranger := httptest.NewTLSServer(http.NotFoundHandler())
	defer stranger.Close()
	c, attempts := must(client.New(stranger.URL, "token"))(t), 0
	c.Locate = func() (string, error) { attempts++; return stranger.URL, nil }
	is(t, errorOf(c.Identity(t.Context())), client.ErrUnreachable)
	equal(t, "attempts", attempts, 1)
}

func TestBadSettingsAreNamedAndNotRepeated(t *testing.T) {
	for _, test := range []struct{ url, token, want string }{
		{"", "hidden", "SUBLET_URL must"},
		{"hidden", "http://127.0.0.1:1", "SUBLET_URL must"},
		{"http://user:hidden@127.0.0.1:1", "token", "SUBLET_URL must"},
		{"http://127.0.0.1:1/?hidden", "token", "SUBLET_URL must"},
		{"http://127.0.0.1:1", " ", "SUBLET_TOKEN is empty"},
		{"http://127.0.0.1:1", "hidden\nmore", "SUBLET_TOKEN has"},
	} {
		t.Setenv("SUBLET_URL", test.url)
		t.Setenv("SUBLET_TOKEN", test.token)
		if _, err := client.FromEnv(); err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%+v: got %v", test, err)
		}
	}
	c := answeredBy(t, answer(200, "{}"))
	equal(t, "a target that is no path", api.CodeOf(errorOf(c.Send(t.Context(), "GET", "0/", nil, nil))), api.InvalidArgument) //nolint:bodyclose // there is none
	equal(t, "an id that is a path", api.CodeOf(errorOf(c.GetSandbox(t.Context(), api.InSandbox{SandboxID: ".."}))), api.InvalidArgument)
}

func TestARefusalHasItsRequestID(t *testing.T) {
	c := answeredBy(t, answer(404, `{"error":{"code":"not_found"}}`, api.RequestIDHeader, "req_1"))
	refusal, _ := errors.AsType[*api.Error](errorOf(c.Identity(t.Context())))
	equal(t, "the refusal", *refusal, api.Error{Code: api.NotFound, RequestID: "req_1"})
}

func TestPrintingAClientHidesItsToken(t *testing.T) {
	c := must(client.New("http://127.0.0.1:1", "dummy-value"))(t)
	var printed strings.Builder
	for _, value := range []any{c, *c, struct{ Client client.Client }{*c}} {
		fmt.Fprintf(&printed, "%v %+[1]v %#[1]v\n", value)
		slog.New(slog.NewJSONHandler(&printed, nil)).Info("calling", "client", value)
	}
	if strings.Contains(printed.String(), c.Token) {
		t.Errorf("the token is in:\n%s", &printed)
	}
}
