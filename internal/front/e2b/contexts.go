package e2b

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/op"
)

// interpreterPort is where the SDK of E2B's code interpreter believes its server to be.
const interpreterPort = "49999"

// theirLanguages has the names that the SDK may send, in lower case.
var theirLanguages = map[string]api.Language{
	"": api.Python, "python": api.Python, "javascript": api.JavaScript, "js": api.JavaScript,
	"typescript": api.TypeScript, "ts": api.TypeScript, "bash": api.Bash,
}

// standingContexts exist from the start, as the SDK sees it. Here each is started at its first use.
var standingContexts = []api.Language{api.Python, api.JavaScript}

func (s *server) registerInterpreter(mux *http.ServeMux) {
	mux.Handle("POST /execute", s.insidePort(interpreterPort, http.HandlerFunc(s.execute)))
	for pattern, serve := range map[string]func(*visit, *http.Request, []byte) (any, error){
		"POST /contexts":              (*visit).createContext,
		"GET /contexts":               (*visit).listContexts,
		"POST /contexts/{id}/restart": (*visit).restartContext,
		"DELETE /contexts/{id}":       (*visit).deleteContext,
	} {
		mux.Handle(pattern, s.withTrafficToken(func(w http.ResponseWriter, r *http.Request) {
			v := visitOf(r.Context())
			body, release, refusal := s.ReadJSON(w, r, v.Project)
			defer release()
			if refusal != nil {
				writeFailure(w, failureOf(r.Context(), refusal))
			} else if result, err := serve(v, r, body); err != nil {
				writeFailure(w, v.failureInside(r.Context(), err))
			} else {
				front.WriteJSON(w, http.StatusOK, result)
			}
		}))
	}
}

// withTrafficToken is [server.inside] for the calls on contexts, with which the SDK sends no access token.
func (s *server) withTrafficToken(next http.HandlerFunc) http.Handler {
	withAccessToken := s.insidePort(interpreterPort, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Access-Token") != "" {
			withAccessToken.ServeHTTP(w, r)
			return
		}
		at := ourID(r.Header.Get("E2b-Sandbox-Id"))
		caller, err := s.Ports.TrafficHolder(r.Context(), at.SandboxID, r.Header.Get("E2b-Traffic-Access-Token"))
		s.admit(w, r, caller, at, err, next)
	})
}

func languageOf(name string) (api.Language, error) {
	language, known := theirLanguages[strings.ToLower(strings.TrimSpace(name))]
	if !known {
		const message = "Sublet has no cells in %.32q; there are python, javascript, typescript and bash"
		return "", &failure{Code: http.StatusInternalServerError, Message: fmt.Sprintf(message, name)}
	}
	return language, nil
}

type codeContext struct {
	ID       string       `json:"id"`
	Language api.Language `json:"language"`
	Cwd      string       `json:"cwd"`
}

func contextOf(c api.Context) codeContext { return codeContext{c.ContextID, c.Language, c.Cwd} }

func (v *visit) createContext(r *http.Request, body []byte) (any, error) {
	var wanted struct {
		Language string `json:"language"`
		Cwd      string `json:"cwd"`
	}
	if err := decode(body, &wanted); err != nil {
		return nil, err
	}
	language, err := languageOf(wanted.Language)
	if err != nil {
		return nil, err
	}
	return v.openContext(r.Context(), "", language, wanted.Cwd)
}

// openContext starts a context, unless it exists.
func (v *visit) openContext(ctx context.Context, id string, language api.Language, cwd string) (codeContext, error) {
	request := api.CreateContextRequest{
		InSandbox: v.InSandbox, ContextID: id, Language: language, Cwd: fromHome(cmp.Or(cwd, v.cellsDir())),
	}
	opened, err := op.Invoke[api.Context](ctx, v.Call, "create_context", request)
	return contextOf(opened), err
}

// cellsDir returns where a context starts by default. The SDK shows it, so it is absolute where that is known.
func (v *visit) cellsDir() string {
	if record, _ := v.Sandboxes.Live(v.SandboxID); v.Catalog.NotesOf(record.Origin).User != nil {
		return cmp.Or(v.workDir(), "~")
	}
	return cmp.Or(v.workDir(), guestapi.UserHome)
}

func (v *visit) contexts(ctx context.Context) ([]codeContext, error) {
	list, err := op.Invoke[api.List[api.Context]](ctx, v.Call, "list_contexts", v.InSandbox)
	all := mapped(list.Data, contextOf)
	for _, language := range standingContexts {
		if !slices.ContainsFunc(all, func(c codeContext) bool { return c.ID == string(language) }) {
			all = append(all, codeContext{string(language), language, v.cellsDir()})
		}
	}
	return all, err
}

func (v *visit) findContext(ctx context.Context, id string) (codeContext, error) {
	all, err := v.contexts(ctx)
	if i := slices.IndexFunc(all, func(c codeContext) bool { return c.ID == id }); i >= 0 {
		return all[i], err
	}
	return codeContext{}, cmp.Or[error](err, api.Errorf(api.NotFound, "the context %.64q was not found", id))
}

func (v *visit) listContexts(r *http.Request, _ []byte) (any, error) { return v.contexts(r.Context()) }

func (v *visit) restartContext(r *http.Request, _ []byte) (any, error) {
	return v.endContext(r, "restart_context")
}

func (v *visit) deleteContext(r *http.Request, _ []byte) (any, error) {
	return v.endContext(r, "delete_context")
}

func (v *visit) endContext(r *http.Request, operation string) (codeContext, error) {
	found, err := v.findContext(r.Context(), r.PathValue("id"))
	if err != nil {
		return found, err
	}
	at := api.InContext{InSandbox: v.InSandbox, ContextID: found.ID}
	_, err = op.Invoke[api.Context](r.Context(), v.Call, operation, at)
	if api.CodeOf(err) == api.NotFound {
		return found, nil // a standing one that has not started has nothing to lose
	}
	return found, err
}
