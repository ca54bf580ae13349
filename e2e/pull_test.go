package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/sublet-sh/sublet/api"
)

func TestPullCopesWithARealRegistrysWays(t *testing.T) {
	t.Parallel()
	s, settings := newServer(t, ownMode(), "--spares", "0"), t.TempDir()
	s.prepare = func(command *exec.Cmd) { command.Env = append(command.Env, "DOCKER_CONFIG="+settings) }
	s.start(t)
	s.needImages(t)

	for _, hasRanges := range []bool{true, false} {
		t.Run(fmt.Sprint("a layer is cut, ranges ", hasRanges), func(t *testing.T) {
			d, image := newDepot(t), imageOf(t, nil, layerOf(t, fileEntry("file", newValue())))
			tag := d.push(t, "cut:1", image)
			layer := must(io.ReadAll(must(must(image.Layers())(t)[0].Compressed())(t)))(t)
			var requests atomic.Int32
			d.onLayer(t, image, func(w http.ResponseWriter, r *http.Request) bool {
				if requests.Add(1) == 1 {
					_, _ = w.Write(layer[:50])
					w.(http.Flusher).Flush()
					panic(http.ErrAbortHandler)
				}
				equal(t, "the range", r.Header.Get("Range"), "bytes=50-")
				if !hasRanges {
					r.Header.Del("Range")
				}
				http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(layer))
				return true
			})
			must(s.pull(t, tag))(t)
			equal(t, "requests", requests.Load(), 2)
		})
	}

	t.Run("it asks for a wait", func(t *testing.T) {
		d, image := newDepot(t), imageOf(t, nil, layerOf(t, fileEntry("file", newValue())))
		tag := d.push(t, "limited:1", image)
		limit := func(w http.ResponseWriter, _ *http.Request) bool {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		}
		for _, begin := range []func(){func() { d.guard.Store(&limit) }, func() { d.onLayer(t, image, limit) }} {
			begin()
			err := errorOf(s.pull(t, tag))
			refused(t, err, api.Unavailable, "limits how often")
			refusal, _ := errors.AsType[*api.Error](err)
			equal(t, "the wait", refusal.RetryAfter, 3600)
		}
	})

	t.Run("a demanding variant comes first", func(t *testing.T) {
		d, index := newDepot(t), v1.ImageIndex(empty.Index)
		add := func(tag, variant string, image v1.Image) string {
			platform := &v1.Platform{OS: "linux", Architecture: runtime.GOARCH, Variant: variant}
			entry := mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}}
			index = mutate.AppendManifests(index, entry)
			check(t, remote.WriteIndex(must(name.ParseReference(d.host+tag))(t), index))
			return d.host + tag
		}
		demanding := imageOf(t, nil, layerOf(t, fileEntry("file", newValue())))
		refused(t, errorOf(s.pull(t, add("/variants:1", "v99", demanding))), api.InvalidArgument, "this processor")
		add("/variants:2", "v4", demanding)
		tag := add("/variants:3", "", imageOf(t, nil, layerOf(t, fileEntry("file", newValue()))))
		d.onLayer(t, demanding, func(http.ResponseWriter, *http.Request) bool {
			t.Error("the demanding variant was taken")
			return false
		})
		must(s.pull(t, tag))(t)
	})

	t.Run("a credential helper is missing", func(t *testing.T) {
		check(t, os.WriteFile(settings+"/config.json", []byte(`{"credsStore":"absent"}`), 0o600))
		refused(t, errorOf(s.pull(t, newDepot(t).host+"/any:1")), api.Unavailable, "docker-credential-absent")
	})
}
