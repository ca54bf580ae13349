package ports

import (
	"net/http"
	"net/url"

	"github.com/sublet-sh/sublet/api"
)

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions &&
		r.Header.Get("Origin") != "" && r.Header.Get("Access-Control-Request-Method") != ""
}

// answerPreflight lets a page send the request that will have a token, which no preflight has. The app is not asked.
// Its own CORS headers still decide whether the page can read its reply.
func (h *handler) answerPreflight(w http.ResponseWriter, r *http.Request, at api.InPort) {
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
	header.Set("Access-Control-Allow-Methods", r.Header.Get("Access-Control-Request-Method"))
	header["Access-Control-Allow-Headers"] = r.Header.Values("Access-Control-Request-Headers")
	header.Set("Vary", "Origin, Access-Control-Request-Method, Access-Control-Request-Headers")
	// Only the sandbox's own pages may spend a visitor's cookies.
	if origin, err := url.Parse(r.Header.Get("Origin")); err == nil {
		if from, _ := h.Locate(origin.Host); from.SandboxID != "" && from.SandboxID == at.SandboxID {
			header.Set("Access-Control-Allow-Credentials", "true")
		}
	}
	w.WriteHeader(http.StatusNoContent)
}
