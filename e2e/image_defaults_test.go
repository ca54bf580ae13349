package e2e

import (
	"archive/tar"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/sublet-sh/sublet/api"
)

func TestImagesUserAndWorkDirAreTheDefaults(t *testing.T) {
	eachImageProject(t, func(t *testing.T, s *server) {
		d, programs := newDepot(t), busybox(t)
		folder := func(name string, mode int64, owner int) entry {
			return entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: mode, Uid: owner, Gid: owner}}
		}
		files := layerOf(t, folder("opt/site", 0o755, 1001), folder("home/builder", 0o700, 1001), folder("home/node", 0o700, 1000), folder("root", 0o700, 0),
			fileEntry("etc/passwd", "root:x:0:0::/root:/bin/sh\nnode:x:1000:1000::/home/node:/bin/sh\nbuilder:x:1001:1001::/home/builder:/bin/sh\n"),
			fileEntry("etc/group", "root:x:0:\nnode:x:1000:\nbuilder:x:1001:\nstaff:x:50:builder\n"))
		with := func(tag string, config v1.Config) string {
			return d.push(t, "defaults:"+tag, must(mutate.Config(imageOf(t, nil, programs, files), config))(t))
		}
		const look = "pwd; id -un; echo $HOME; touch x ~/y /work/z"
		for want, config := range map[string]v1.Config{
			"/work\nnode\n/home/node\n": {User: "node", WorkingDir: "/"},
			"/work\nroot\n/root\n":      {User: "0:0"},
			"/work\nuser\n/home/user\n": {Env: []string{"HOME=/root"}},
			"/root/app\nuser\n/tmp\n":   {Env: []string{"HOME=/tmp"}, WorkingDir: "/root/app"},
			"/tmp\nuser\n/home/user\n":  {User: "4321", WorkingDir: "/tmp"},
		} {
			tag := strings.NewReplacer("/", "x", "\n", "").Replace(want)
			equal(t, tag, s.job(t, api.RunJobRequest{Image: with(tag, config), Ephemeral: true, Command: look}).Output, want)
		}

		image := with("builder", v1.Config{User: "builder", WorkingDir: "/opt/site"})
		b := s.rent(t, api.CreateSandboxRequest{Image: image})
		equal(t, "its record", []string{b.sandbox.User, b.sandbox.Cwd}, []string{"builder", "/opt/site"})
		equal(t, "a command", b.sh(t, look+"; id; stat -c %U /home/node; sudo id -un"),
			"/opt/site\nbuilder\n/home/builder\nuid=1001(builder) gid=1001(builder) groups=50(staff),1001(builder)\nnode\nroot\n")
		must(b.write(t, "written", "text"))(t)
		equal(t, "a relative path, in a snapshot", s.from(t, b.snapshot(t)).sh(t, "stat -c %U /opt/site/written; echo more >> written"), "builder\n")

		equal(t, "under its other name", b.shAs(t, "user", "id -un; touch ~/z"), "builder\n")

		// A workspace is the user's in every image.
		s.job(t, api.RunJobRequest{Workspace: "shared", Command: "mkdir src; echo host > src/file"})
		equal(t, "a job", s.job(t, api.RunJobRequest{Image: image, Workspace: "shared", Command: look + "; echo builder >> src/file"}).Output, "/work\nbuilder\n/home/builder\n")
		equal(t, "the next", s.job(t, api.RunJobRequest{Workspace: "shared", Command: "echo user >> x; cat src/file x"}).Output, "host\nbuilder\nuser\n")
		checkout := s.mode.folder(t)
		for _, flags := range [][]string{{}, {"--live"}} {
			args := slices.Concat([]string{"run", "-n", "-p", s.project.ProjectID, "--image", image, "--dir", checkout}, flags, []string{"sh", "-c", "id -un >> log"})
			equal(t, "on a folder", finish(t, s.cli(args...)), outcome{})
		}
		equal(t, "the folder", string(must(os.ReadFile(checkout+"/log"))(t)), "builder\nbuilder\n")
	})
}

func TestSandboxStartsTheImagesEntrypoint(t *testing.T) {
	w := oneWorkbench(t)
	const dockerfile = `FROM BASE
WORKDIR /srv
ENTRYPOINT ["sh", "-c"]
CMD ["echo $(id -un) $PWD $WORD >> starts; sleep 0.1; echo ready > index.html; exec httpd -f -p 80"]
HEALTHCHECK CMD wget -qO- http://127.0.0.1/
`
	w.build(t, dockerfile)
	const look = "cat /srv/starts; wget -qO- http://127.0.0.1/"
	contains(t, w.rent(t, api.CreateSandboxRequest{Image: "app"}).exec(t, look).Stderr, "No such file")
	b := w.rent(t, api.CreateSandboxRequest{Image: "app", Entrypoint: new(true), AutoResume: true, Env: map[string]string{"WORD": "hi"}})
	equal(t, "at once", b.sh(t, look), "root /srv hi\nready\n")
	eventually(t, "the probes have left the list", func() bool {
		return len(must(b.ListProcesses(t.Context(), api.ListProcessesRequest{InSandbox: b.InSandbox}))(t).Data) == 2
	})
	must(b.PauseSandboxWith(t.Context(), api.PauseSandboxRequest{InSandbox: b.InSandbox, Keep: api.KeepFiles}))(t)
	woken := b.exec(t, look)
	equal(t, "after it was on disk", woken.Stdout, "root /srv hi\nroot /srv hi\nready\n")
	equal(t, "a note of loss", woken.Note, "")

	w.build(t, dockerfile+"LABEL sublet.entrypoint=true\nCMD [\"echo broken; exit 1\"]")
	contains(t, w.rent(t, api.CreateSandboxRequest{Image: "app"}).sandbox.Note, "entrypoint has failed")
	equal(t, "turned off", w.rent(t, api.CreateSandboxRequest{Image: "app", Entrypoint: new(false)}).sandbox.Note, "")
	refused(t, errorOf(w.CreateSandbox(t.Context(), api.CreateSandboxRequest{Entrypoint: new(true)})), api.InvalidArgument, "ENTRYPOINT")
}

func TestImagesShareTheirLayers(t *testing.T) {
	s, d := imageServer(t, "--images-mb", "12"), newDepot(t)
	programs, large := busybox(t), layerOf(t, fileEntry("large", strings.Repeat("x", 6<<20)))
	var downloads atomic.Int64
	images := map[string]string{}
	for _, word := range []string{"one", "two", "three"} {
		images[word] = d.push(t, word+":1", imageOf(t, nil, programs, large, layerOf(t, fileEntry("word", word))))
	}
	d.onLayer(t, imageOf(t, nil, large), func(http.ResponseWriter, *http.Request) bool {
		downloads.Add(1)
		return false
	})
	for word, image := range images {
		equal(t, "its own file", s.job(t, api.RunJobRequest{Image: image, Command: "cat /word"}).Output, word)
	}
	equal(t, "downloads of the shared layer", downloads.Load(), 1)
	equal(t, "deleting two", finish(t, s.cli("image", "rm", images["one"], images["two"])).status, 0)
	eventually(t, "only the third's layers are left", func() bool { return s.layers() == 4 })
	other := s.newProject(t, allGrants...)
	equal(t, "in another project", other.job(t, api.RunJobRequest{Image: images["three"], Command: "stat -c '%U %s' /large"}).Output, "root 6291456\n")
}

func TestAnImageCannotBorrowAPrivateLayerByItsDigest(t *testing.T) {
	needWorld(t)
	s, d := imageServer(t), newDepot(t)
	private := imageOf(t, nil, busybox(t))
	must(s.pull(t, d.push(t, "private:1", private)))(t)
	d.push(t, "borrower:1", imageOf(t, []string{"A=1"}, must(private.Layers())(t)...))
	var withholds atomic.Bool
	layer := must(must(private.Layers())(t)[0].Digest())(t).String()
	public := newSite(t, "https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if withholds.Load() && strings.HasSuffix(r.URL.Path, layer) {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		d.inner.ServeHTTP(w, r)
	}))
	s.limit(t, api.Limits{AllowImages: []string{"*"}})
	request := api.RunJobRequest{Image: public.name + ":" + public.port + "/borrower:1", Command: "true"}
	withholds.Store(true)
	refused(t, errorOf(s.tryJob(t, request)), api.NotFound)
	withholds.Store(false)
	equal(t, "once its registry has the layer", s.job(t, request).Outcome, exited(0))
}
