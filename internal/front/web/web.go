// Package web serves the dashboard.
//
// The page at /ui/ is an empty shell. Its script signs in, and then asks for views, which
// html/template renders, and posts actions. Each of those runs declared operations as the
// session's token, so the dashboard has no rules of its own. A session's key travels in
// a header, never in a cookie: cookies ignore ports, and would reach a forwarded app.
package web

import (
	"crypto/rand"
	"embed"
	"net/http"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/front"
)

//go:embed static templates
var files embed.FS

const (
	inProject = "/projects/{project_id}"
	inSandbox = inProject + "/sandboxes/{sandbox_id}"
	inProcess = inSandbox + "/processes/{process_id}"
	inJob     = inProject + "/jobs/{job_id}"
)

// policy trusts a nonce and not 'self', since this origin also serves files out of sandboxes.
const policy = "default-src 'none'; script-src 'nonce-NONCE'; style-src 'nonce-NONCE'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types view"

type dashboard struct {
	*front.Gate
	sessions project.Sessions
}

// Register adds the dashboard's routes, and OAuth's consent page.
func Register(mux *http.ServeMux, gate *front.Gate, edge front.Edge) {
	d := dashboard{gate, gate.Sessions()}
	handle := func(method, path string, serve http.HandlerFunc) {
		mux.Handle(method+" "+api.DashboardPath+path, hardened(serve))
	}
	handle("GET", "{$}", serveShell)
	handle("GET", "static/{file}", serveStatic)
	handle("POST", "session", d.signIn)
	handle("DELETE", "session", d.signOut)
	consent := consentPage{dashboard{gate, d.sessions.ForConsent()}, edge}
	mux.Handle("GET "+front.ConsentPath, hardened(consent.serveShell))
	handle("POST", "consent/session", consent.signIn)
	handle("GET", "consent", consent.signedIn(consent.serveQuestion))
	handle("POST", "consent", consent.signedIn(consent.serveDecision))
	for path, v := range map[string]view{
		"/":                      nowhere,
		"/projects":              projectsView,
		inProject:                overviewView,
		inProject + "/sandboxes": sandboxesView,
		inSandbox:                sandboxView,
		inProject + "/jobs":      jobsView,
		inJob:                    jobView,
		inProject + "/network":   networkView,
		inProject + "/grants":    grantsView,
		inProject + "/secrets":   secretsView,
		inProject + "/audit":     auditView,
	} {
		handle("GET", "views"+path, d.signedIn(v.serve))
	}
	for path, a := range map[string]action{
		inSandbox + "/stop":                  stopSandbox,
		inProcess + "/stop":                  stopProcess,
		inJob + "/stop":                      stopJob,
		inProject + "/network/allow":         allowHost,
		inProject + "/network/remove":        removeHost,
		inProject + "/grants/{grant}/set":    setGrant,
		inProject + "/grants/{grant}/delete": deleteGrant,
		inProject + "/secrets/set":           setSecret,
		inProject + "/secrets/delete":        deleteSecret,
	} {
		handle("POST", "actions"+path, d.signedIn(d.perform(a)))
	}
	handle("GET", "output"+inProcess, d.signedIn(serveProcessOutput))
	handle("GET", "output"+inJob, d.signedIn(serveJobOutput))
}

func hardened(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
		header.Set("Cache-Control", "no-store")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("X-Content-Type-Options", "nosniff")
		next(w, r)
	}
}

func serveShell(w http.ResponseWriter, r *http.Request) {
	render(w, r, http.StatusOK, "shell", "shell", allowOwnScript(w))
}

// allowOwnScript sets a page's policy, and returns the nonce that its script and styles need.
func allowOwnScript(w http.ResponseWriter) string {
	nonce := rand.Text()
	w.Header().Set("Content-Security-Policy", strings.ReplaceAll(policy, "NONCE", nonce))
	return nonce
}

func serveStatic(w http.ResponseWriter, r *http.Request) {
	http.ServeFileFS(w, r, files, "static/"+r.PathValue("file"))
}
