package ports

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/port"
)

// recheckInterval is how long a WebSocket or a stream can outlast its visitor's right to it.
const recheckInterval = time.Second

// whileAdmitted returns a context that ends with the request's, or when its visitor would no longer be admitted.
func (h *handler) whileAdmitted(r *http.Request, at api.InPort) (context.Context, context.CancelFunc) {
	ctx, cutOff := context.WithCancel(r.Context())
	var recheck func()
	recheck = func() {
		if ctx.Err() != nil {
			return
		}
		if _, err := h.admit(r, at); errors.Is(err, port.ErrNoLink) || api.CodeOf(err) == api.PermissionDenied {
			cutOff()
		} else {
			time.AfterFunc(recheckInterval, recheck)
		}
	}
	time.AfterFunc(recheckInterval, recheck)
	return ctx, cutOff
}

// admit checks a visitor, and returns a cookie for one who came by a link.
func (h *handler) admit(r *http.Request, at api.InPort) (*http.Cookie, error) {
	ctx := r.Context()
	if token := r.URL.Query().Get(api.PortTokenParameter); token != "" {
		if expires, err := h.Check(ctx, at, token); err == nil {
			return &http.Cookie{Name: cookieName, Value: token, Path: "/", Expires: expires, HttpOnly: true, Secure: h.Secure(), SameSite: http.SameSiteLaxMode}, nil
		}
	}
	if public, err := h.Public(ctx, at); public || err != nil {
		return nil, err
	}
	tokens := []string{r.Header.Get(api.PortTokenHeader), r.Header.Get(e2bTokenHeader)}
	if h.isFromSameSandbox(r, at) {
		for _, cookie := range r.CookiesNamed(cookieName) {
			tokens = append(tokens, cookie.Value)
		}
	}
	for _, token := range tokens {
		if _, err := h.Check(ctx, at, token); !errors.Is(err, port.ErrNoLink) {
			return nil, err
		}
	}
	// Programs written for E2B know a sandbox that they have closed by this status.
	if record, _ := h.Sandboxes.Live(at.SandboxID); record.Ports.Private {
		return nil, api.Errorf(api.PermissionDenied, "%s", port.ErrNoLink.Message)
	}
	return nil, port.ErrNoLink
}

// isFromSameSandbox keeps one sandbox's page from spending a visitor's cookie on another's, which SameSite lets through.
func (h *handler) isFromSameSandbox(r *http.Request, at api.InPort) bool {
	site, source := r.Header.Get("Sec-Fetch-Site"), cmp.Or(r.Header.Get("Origin"), r.Header.Get("Referer"))
	if site == "same-origin" || isNavigation(r) || site == "" && source == "" {
		return true
	}
	origin, err := url.Parse(source)
	if err != nil {
		return false
	}
	from, _ := h.Locate(origin.Host)
	return from.SandboxID == at.SandboxID
}

// isNavigation tells a browser that opens a page, and so keeps cookies, from a program or a frame, which may not.
func isNavigation(r *http.Request) bool {
	destination := r.Header.Get("Sec-Fetch-Dest") // which only secure origins get
	return r.Method == http.MethodGet && (destination == "document" || destination == "" && r.Header.Get("Upgrade-Insecure-Requests") != "")
}
