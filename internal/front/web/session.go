package web

import (
	"net/http"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

// keyHeader holds a link's code while signing in, and the session's key from then on. No other front reads it.
const keyHeader = "Sublet-Session"

// A welcome answers a sign-in.
type welcome struct {
	Key string `json:"key"`
	// Home is the view to start at.
	Home string `json:"home"`
}

func (d dashboard) signIn(w http.ResponseWriter, r *http.Request) {
	key, caller, err := d.sessions.Start(r.Context(), r.Header.Get(keyHeader))
	if err != nil {
		front.WriteError(w, d.TurnAway(r.Context(), caller, err))
		return
	}
	home := "/projects/" + caller.Project
	if caller.Admin() {
		home = "/projects"
		if all := listProjects(&request{Request: r, call: op.Call{Services: d.Services, Caller: caller}}, api.Page{Limit: 2}).Data; len(all) == 1 {
			home += "/" + all[0].ProjectID
		}
	}
	front.WriteJSON(w, http.StatusOK, welcome{Key: key, Home: home})
}

func (d dashboard) signOut(w http.ResponseWriter, r *http.Request) {
	if err := d.sessions.End(r.Context(), r.Header.Get(keyHeader)); err != nil {
		front.WriteError(w, d.TurnAway(r.Context(), project.Caller{}, err))
		return
	}
	front.WriteJSON(w, http.StatusOK, struct{}{})
}

// signedIn refuses requests that have no live session, or that come too fast.
func (d dashboard) signedIn(next func(http.ResponseWriter, *request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, err := d.sessions.Holder(r.Context(), r.Header.Get(keyHeader))
		refusal := d.TurnAway(r.Context(), caller, err)
		if stopsWork := strings.HasSuffix(r.Pattern, "/stop"); refusal == nil && !stopsWork {
			refusal = d.Pace(caller)
		}
		if refusal != nil {
			front.WriteError(w, refusal)
			return
		}
		caller.Defaults.MaxBytes = outputBytes
		next(w, &request{Request: r, call: op.Call{Services: d.Services, Caller: caller}})
	}
}
