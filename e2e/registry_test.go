package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A depot is a registry on loopback.
type depot struct {
	host  string
	inner http.Handler
	// guard, if set, gets each request first, and reports whether it has answered.
	guard atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

// hostAndDepots names every depot for a project, without which it could pull from none.
var hostAndDepots = []string{"host", "127.0.0.1:*/*"}

func newDepot(t *testing.T) *depot {
	d := &depot{inner: registry.New(registry.Logger(log.New(io.Discard, "", 0)))}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if guard := d.guard.Load(); guard == nil || !(*guard)(w, r) {
			d.inner.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(web.Close)
	d.host = strings.TrimPrefix(web.URL, "http://")
	return d
}

// push returns the image's full name.
func (d *depot) push(t *testing.T, tag string, image v1.Image) string {
	t.Helper()
	check(t, remote.Write(must(name.ParseReference(d.host+"/"+tag))(t), image))
	return d.host + "/" + tag
}

// onLayer has guard answer the requests for an image's first layer.
func (d *depot) onLayer(t *testing.T, image v1.Image, guard func(http.ResponseWriter, *http.Request) bool) {
	digest := must(must(image.Layers())(t)[0].Digest())(t).String()
	d.guard.Store(new(func(w http.ResponseWriter, r *http.Request) bool {
		return strings.HasSuffix(r.URL.Path, digest) && guard(w, r)
	}))
}

// An entry is a file of a layer.
type entry struct {
	tar.Header
	content string
}

func fileEntry(name, content string) entry {
	return entry{tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}, content}
}

func linkEntry(name, target string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target}}
}

func layerOf(t *testing.T, entries ...entry) v1.Layer {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, e := range entries {
		check(t, w.WriteHeader(&e.Header))
		must(io.WriteString(w, e.content))(t)
	}
	check(t, w.Close())
	return must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }))(t)
}

func imageOf(t *testing.T, env []string, layers ...v1.Layer) v1.Image {
	t.Helper()
	config := &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, Config: v1.Config{Env: env}, RootFS: v1.RootFS{Type: "layers"}}
	return must(mutate.AppendLayers(must(mutate.ConfigFile(empty.Image, config))(t), layers...))(t)
}

var busyboxesMade atomic.Int64

// busybox returns a layer with no bash and no accounts. Each is unlike any other, so that no server has it yet.
func busybox(t *testing.T) v1.Layer {
	t.Helper()
	testenv.NeedPrograms(t, "busybox")
	program := must(exec.LookPath("busybox"))(t)
	testenv.Need(t, exec.Command("ldd", program).Run() != nil, "a static busybox, from the package busybox-static")
	entries := []entry{fileEntry("bin/busybox", string(must(os.ReadFile(program))(t))), fileEntry("serial", fmt.Sprint(busyboxesMade.Add(1)))}
	for applet := range strings.FieldsSeq(string(must(exec.Command(program, "--list").Output())(t))) {
		if applet != "busybox" {
			entries = append(entries, linkEntry("bin/"+applet, "busybox"))
		}
	}
	return layerOf(t, entries...)
}

// eachImageProject runs a test in a new project that may pull anything, in each mode that has
// images. In the others it checks that they are refused.
func eachImageProject(t *testing.T, test func(*testing.T, *server)) {
	eachProject(t, func(t *testing.T, s *server) {
		s.limit(t, api.Limits{AllowImages: hostAndDepots})
		if s.rent(t, api.CreateSandboxRequest{}).sandbox.Features.RootUser {
			test(t, s)
			return
		}
		refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{Image: "127.0.0.1:1/none"})), api.Unsupported, "subordinate ids")
	})
}

// pull has the admin pull an image, however long that takes.
func (s *server) pull(t *testing.T, image string) (api.Image, error) {
	return s.admin(t).PullImage(t.Context(), api.AwaitImageRequest{InImage: api.InImage{Image: image}, WaitMS: 120_000})
}
