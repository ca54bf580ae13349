package ports

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
)

const (
	cookieName = api.PortTokenParameter
	// e2bTokenHeader is where programs written for E2B put the token.
	e2bTokenHeader = "E2b-Traffic-Access-Token"
)

// without drops the pairs of one name from a list such as a query, and leaves the rest byte for byte.
func without(list, separator, name string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(list, separator), func(pair string) bool {
		key, _, _ := strings.Cut(pair, "=")
		key, _ = url.QueryUnescape(strings.TrimSpace(key))
		return strings.EqualFold(key, name)
	}), separator)
}

func withoutToken(query string) string { return without(query, "&", api.PortTokenParameter) }

// removeCredentials takes all that is Sublet's out of a request's headers, and leaves the app's own logins.
func removeCredentials(header http.Header) {
	header.Del(api.PortTokenHeader)
	header.Del(e2bTokenHeader)
	if page, query, found := strings.Cut(header.Get("Referer"), "?"); found {
		header.Set("Referer", strings.TrimSuffix(page+"?"+withoutToken(query), "?"))
	}
	for i, line := range header["Cookie"] {
		header["Cookie"][i] = strings.TrimSpace(without(line, ";", cookieName))
	}
	for name, lines := range header {
		header[name] = slices.DeleteFunc(lines, func(line string) bool { return project.HoldsToken(line) || name == "Cookie" && line == "" })
	}
}

// confineCookies keeps an app from replacing our cookie, and from setting any for its neighbours or the API.
func confineCookies(reply *http.Response) error {
	var kept []string
	for _, line := range reply.Header["Set-Cookie"] {
		if cookie, attributes, _ := strings.Cut(line, ";"); without(cookie, ";", cookieName) != "" {
			kept = append(kept, strings.TrimSuffix(cookie+";"+without(attributes, ";", "Domain"), ";"))
		}
	}
	reply.Header["Set-Cookie"] = kept
	return nil
}
