package web

import (
	"errors"
	"net/http"
	"slices"
	"strconv"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/oauth"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

// A consentPage is where a person lets an OAuth client in. The client's request is its query.
type consentPage struct {
	dashboard
	edge front.Edge
}

// A fault is what is wrong with a client's request.
type fault struct {
	Message string
	// ReturnURL tells the client at Host. It is only ever a link: anyone can register a redirect URI,
	// so following one unasked would make this server an open redirect.
	ReturnURL, Host string
}

func faultOf(r *http.Request, asked oauth.Request, err error) *fault {
	f := &fault{Message: op.Public(r.Context(), "review a connection", err).Message}
	if refusal, isOAuth := errors.AsType[*oauth.Error](err); isOAuth && asked.Redirect != nil {
		f.ReturnURL = asked.RefusalURL(refusal)
		f.Host = asked.Redirect.Host
	}
	return f
}

// serveShell asks a stranger to sign in, unless the request is at fault.
func (c consentPage) serveShell(w http.ResponseWriter, r *http.Request) {
	shell := struct {
		Nonce string
		Fault *fault
	}{Nonce: allowOwnScript(w)}
	if issuer, refusal := c.edge.Issuer(r); refusal != nil {
		shell.Fault = &fault{Message: refusal.Message}
	} else if asked, err := oauth.Precheck(issuer, r.URL.RawQuery); err != nil {
		shell.Fault = faultOf(r, asked, err)
	}
	status := http.StatusOK
	if shell.Fault != nil {
		status = http.StatusBadRequest
	}
	// A client that opens this page in a popup must still reach that window when it returns.
	w.Header().Del("Cross-Origin-Opener-Policy")
	render(w, r, status, "consent", "consent-shell", shell)
}

func (c consentPage) review(r *request) (oauth.Request, error) {
	issuer, refusal := c.edge.Issuer(r.Request)
	if refusal != nil {
		return oauth.Request{}, refusal
	}
	return c.OAuth.Review(r.Context(), r.call.Caller, issuer, r.URL.RawQuery)
}

// serveQuestion shows who asks, and the projects that the session may offer.
func (c consentPage) serveQuestion(w http.ResponseWriter, r *request) {
	asked, err := c.review(r)
	if err != nil {
		render(w, r.Request, http.StatusBadRequest, "consent", "fault", faultOf(r.Request, asked, err))
		return
	}
	projects := projectsToOffer(r)
	if r.refusal != nil {
		front.WriteError(w, r.refusal)
		return
	}
	render(w, r.Request, http.StatusOK, "consent", "question", struct {
		oauth.Request
		Projects []string
	}{asked, projects})
}

func projectsToOffer(r *request) (ids []string) {
	if !r.call.Admin() {
		return []string{r.call.Project}
	}
	for page := (api.Page{Limit: maxSwitchable}); ; {
		listed := listProjects(r, page)
		for _, p := range listed.Data {
			ids = append(ids, p.ProjectID)
		}
		if listed.NextCursor == nil {
			slices.Sort(ids)
			return ids
		}
		page.Cursor = *listed.NextCursor
	}
}

// serveDecision ends the session, and answers with where the browser goes next.
func (c consentPage) serveDecision(w http.ResponseWriter, r *request) {
	fields, release := c.readForm(w, r)
	defer release()
	var location string
	if r.refusal == nil {
		var err error
		location, err = c.decide(r, fields)
		if err == nil {
			err = c.sessions.End(r.Context(), r.Header.Get(keyHeader))
		}
		r.refusal = op.Public(r.Context(), "decide on a connection", err)
	}
	if r.refusal != nil && r.refusal.Code == api.PermissionDenied {
		_ = c.TurnAway(r.Context(), r.call.Caller, r.refusal) // which counts and audits it
	}
	r.answer(w, map[string]string{"location": location})
}

func (c consentPage) decide(r *request, fields form) (location string, err error) {
	asked, err := c.review(r)
	if err != nil {
		return "", err
	}
	switch fields["decision"] {
	case "approve":
		// The document has been read again, and the name is all that a connection takes from it.
		if asked.Document != "" && asked.Name != fields["name"] {
			return "", api.Errorf(api.Conflict, "the client has changed its name since this page showed it; reload")
		}
		days, _ := strconv.Atoi(fields["days"]) // 0 is refused
		return c.OAuth.Approve(r.Context(), r.call.Caller, asked, fields["project"], days)
	case "deny":
		return c.OAuth.Deny(r.Context(), r.call.Caller, asked)
	}
	return "", api.Errorf(api.InvalidArgument, "decision must be approve or deny")
}
