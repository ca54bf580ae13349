package web

import (
	"bytes"
	"html/template"
	"io/fs"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/op"
)

// maxSwitchable is how many projects the switcher names. The list of projects has the rest.
const maxSwitchable = 100

// A view gathers what one page shows.
type view func(*request) page

// A page is the data of a template that defines "body".
type page struct {
	template string
	Title    string
	// Section is the part of the navigation that the page belongs to.
	Section string
	Body    any
}

// A frame is a page with what surrounds it.
type frame struct {
	page
	Project, TokenID string
	Admin            bool
	Projects         []api.Project
}

func (v view) serve(w http.ResponseWriter, r *request) {
	f := frame{Project: r.call.Project, TokenID: r.call.TokenID, Admin: r.call.Admin()}
	if f.Admin {
		f.Project, f.Projects = r.project().ProjectID, listProjects(r, api.Page{Limit: maxSwitchable}).Data
		slices.SortFunc(f.Projects, func(a, b api.Project) int { return strings.Compare(a.ProjectID, b.ProjectID) })
	}
	status := http.StatusOK
	f.page = v(r)
	if r.refusal != nil {
		status = r.refusal.Code.Status()
		f.page = page{template: "refusal", Title: http.StatusText(status), Section: f.Section, Body: r.refusal}
	}
	render(w, r.Request, status, f.template, "frame", f)
}

func nowhere(r *request) page {
	r.refusal = api.Errorf(api.NotFound, "the dashboard has no such page")
	return page{}
}

// templates has a set for each file. They are parsed at first use, since every sandbox starts this binary.
var templates = sync.OnceValue(func() map[string]*template.Template {
	sets := map[string]*template.Template{}
	names, _ := fs.Glob(files, "templates/*.html") // only a bad pattern fails
	for _, name := range names {
		set := template.New("").Funcs(formats())
		sets[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(set.ParseFS(files, "templates/parts/*.html", name))
	}
	return sets
})

func render(w http.ResponseWriter, r *http.Request, status int, set, name string, data any) {
	var html bytes.Buffer
	if err := templates()[set].ExecuteTemplate(&html, name, data); err != nil {
		front.WriteError(w, op.Public(r.Context(), "render "+set, err))
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	front.BoundWrite(w)
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // a caller who has left wants no answer
}
