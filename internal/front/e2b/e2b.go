// Package e2b serves the protocols of E2B's SDK, by calling the same operations as every other front.
//
// The control plane is REST below /e2b, with a project's token. Calls inside a sandbox, which E2B's
// envd would answer, are at the root: Connect services and /files, with a key to that one sandbox.
// So are /execute and /contexts, of its code interpreter, and /volumecontent, with a key to one volume.
package e2b

import (
	"net/http"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/front"
	"github.com/sublet-sh/sublet/internal/store"
)

// envdVersion opens every feature of the SDK.
const envdVersion = "0.6.4"

type server struct {
	*front.Gate
	edge     front.Edge
	watchers watchers
	misses   *misses
}

// Wrappers take the requests that must not pass the server's usual checks of their origin and host.
type Wrappers struct {
	// SignedFiles wraps the handler of /files. A signed request may come from any web page.
	SignedFiles func(http.Handler) http.Handler
	// VolumeHost wraps the handler of all hosts, since its own is among those of ports.
	VolumeHost func(http.Handler) http.Handler
}

// Register adds the routes.
func Register(mux *http.ServeMux, gate *front.Gate, edge front.Edge) Wrappers {
	s := &server{Gate: gate, edge: edge, misses: newMisses()}
	s.registerControl(mux)
	s.registerProcesses(mux)
	s.registerFilesystem(mux)
	s.registerInterpreter(mux)
	s.registerVolumeContent(mux)
	mux.Handle("GET /files", s.inside(http.HandlerFunc(download)))
	mux.Handle("POST /files", s.inside(http.HandlerFunc(upload)))
	mux.Handle("GET /health", s.inside(http.HandlerFunc(health)))
	// An SDK asks for these when one of its URLs is set wrongly.
	for _, pattern := range []string{"/sandboxes", "/sandboxes/", "/v2/", "/e2b" + processService, "/e2b" + filesystemService, "/e2b/files", "/e2b/execute"} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			writeFailure(w, &failure{Code: http.StatusBadRequest, Message: "E2B_API_URL must be the server's URL with /e2b at its end, and E2B_SANDBOX_URL the same without"})
		})
	}
	return Wrappers{SignedFiles: s.signedFiles, VolumeHost: s.volumeHost}
}

// theirID leaves out the prefix, since the SDK puts ids in host names.
func theirID(id string) string { return strings.TrimPrefix(id, store.SandboxPrefix) }

func ourID(id string) api.InSandbox {
	return api.InSandbox{SandboxID: store.SandboxPrefix + theirID(id)}
}
