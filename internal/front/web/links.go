package web

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// A link leads to another state of the same view.
type link struct {
	Label, URL string
	Current    bool
}

// with returns the address of this view with one parameter changed, and without those that are dropped.
func (r *request) with(name, value string, dropped ...string) string {
	query := r.URL.Query()
	query.Set(name, value)
	maps.DeleteFunc(query, func(name string, values []string) bool { return values[0] == "" || slices.Contains(dropped, name) })
	return "#" + (&url.URL{Path: strings.TrimPrefix(r.URL.Path, api.DashboardPath+"views"), RawQuery: query.Encode()}).String()
}

// choices returns a link for each value of a parameter. Before them comes one, labelled absent, that leaves it out.
func (r *request) choices(name, absent string, values ...string) []link {
	links := []link{{absent, r.with(name, "", "cursor"), r.query(name) == ""}}
	for _, value := range values {
		links = append(links, link{value, r.with(name, value, "cursor"), r.query(name) == value})
	}
	return links
}

// pager returns the links to a list's other pages.
func (r *request) pager(next *string) (links []link) {
	if r.query("cursor") != "" {
		links = append(links, link{Label: "Newest", URL: r.with("cursor", "")})
	}
	if next != nil {
		links = append(links, link{Label: "Older", URL: r.with("cursor", *next)})
	}
	return links
}
