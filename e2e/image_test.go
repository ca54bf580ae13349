package e2e

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/state"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestImageWithNoBashAndNoAccountsWorks(t *testing.T) {
	eachImageProject(t, func(t *testing.T, s *server) {
		image := newDepot(t).push(t, "box:1", imageOf(t, []string{"PATH=/bin", "A=image", "B=image"}, busybox(t), layerOf(t,
			entry{tar.Header{Name: "work/brought", Mode: 0o644, Uid: 1000, Gid: 1000, Size: 3}, "in\n"})))
		b := s.rent(t, api.CreateSandboxRequest{Image: image, Env: map[string]string{"B": "sandbox"}})
		equal(t, "the record", []any{b.sandbox.Image, b.sandbox.Features.WritableSystem}, []any{image, true})
		equal(t, "its setting", b.sh(t, "whoami; pwd; echo $A $B $SHELL; touch ~/x /tmp/x; echo more >>brought; cat brought; ls /usr/bin"),
			"user\n/work\nimage sandbox /bin/sh\nin\nmore\nsudo\n")
		equal(t, "its root", b.sh(t, "sudo rm /bin/ls && sudo touch /new && stat -c %U /new /bin/busybox"), "root\nroot\n")
		equal(t, "the next", s.job(t, api.RunJobRequest{Image: image, Command: "/bin/ls /new; cat brought"}).Output, "ls: /new: No such file or directory\nin\n")
		equal(t, "with a workspace", s.job(t, api.RunJobRequest{Image: image, Workspace: "w", Argv: []string{"touch", "file"}}).Outcome, exited(0))
	})
}

func TestMuslProgramsResolveNames(t *testing.T) {
	testenv.NeedPrograms(t, "musl-gcc")
	s, site := oneProject(t, append(allGrants, api.GrantEgress)...), newSite(t, "http", saying("hello"))
	program, loader := filepath.Join(t.TempDir(), "lookup"), must(filepath.Glob("/lib/ld-musl-*.so.1"))(t)[0]
	compile := exec.Command("musl-gcc", "-x", "c", "-o", program, "-")
	compile.Stdin = strings.NewReader(`#include <netdb.h>
		#include <pwd.h>
		#include <stdio.h>
		int main(int n, char **v) { struct addrinfo *a; printf("%s %d\n", getpwuid(1000)->pw_name, getaddrinfo(v[1], 0, 0, &a)); }`)
	equal(t, "compiling", finish(t, compile), outcome{})
	image := newDepot(t).push(t, "musl:1", imageOf(t, nil, layerOf(t,
		fileEntry(loader, string(must(os.ReadFile(loader))(t))), fileEntry("bin/lookup", string(must(os.ReadFile(program))(t))))))
	s.limit(t, api.Limits{AllowImages: hostAndDepots})
	must(s.admin(t).SetNetwork(t.Context(), api.SetNetworkRequest{InProject: s.project, Network: api.Network{AllowHosts: []string{"*"}}}))(t)
	equal(t, "the program", s.job(t, api.RunJobRequest{Image: image, Argv: []string{"lookup", site.name}, Reach: api.Reach{Network: new(true)}}).Output, "user 0\n")
	equal(t, "a script, with no shell", s.job(t, api.RunJobRequest{Image: image, Command: "true"}).Outcome, exited(127))
}

func TestLayersAreAppliedInOrderWithTheirWhiteouts(t *testing.T) {
	eachImageProject(t, func(t *testing.T, s *server) {
		image := newDepot(t).push(t, "layers:1", imageOf(t, nil, busybox(t),
			layerOf(t, fileEntry("a/gone", ""), fileEntry("a/kept", "1"), fileEntry("a/tree/deep", ""), fileEntry("b/old", ""), fileEntry("c/file", ""), linkEntry("d", "/a"),
				fileEntry("etc/passwd", "root:x:0:0::/root:/bin/sh\r\nnode:x:1000:1000::/home/node:/bin/sh")),
			layerOf(t, fileEntry("a/.wh.gone", ""), fileEntry("a/.wh.tree", ""), fileEntry("b/new", ""), fileEntry("b/.wh..wh..opq", ""), fileEntry("c", "now a file"),
				fileEntry("d/through", ""), entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: "a/twin", Linkname: "a/kept", Mode: 0o755}})))
		equal(t, "the files", s.job(t, api.RunJobRequest{Image: image, Command: "cd /; echo a/* b/* a/.wh* ; cat c; stat -c ' %h' a/twin; whoami; id -u node"}).Output,
			"a/kept a/through a/twin b/new a/.wh*\nnow a file 2\nuser\n1000\n")
	})
}

func TestImagesLeadNowhereOutside(t *testing.T) {
	eachImageProject(t, func(t *testing.T, s *server) {
		host, d := s.mode.folder(t), newDepot(t)
		check(t, os.WriteFile(host+"/private", []byte("of the host"), 0o666))
		for i, hostile := range []entry{fileEntry("../../planted", ""), {Header: tar.Header{Typeflag: tar.TypeLink, Name: "hard", Linkname: "../../../../admin.token"}}} {
			refused(t, errorOf(s.pull(t, d.push(t, fmt.Sprint("bad:", i), imageOf(t, nil, layerOf(t, hostile))))), api.InvalidArgument, "cannot be unpacked")
		}
		image := d.push(t, "sly:1", imageOf(t, nil, busybox(t), layerOf(t,
			linkEntry("out", host), fileEntry("out/planted", ""), linkEntry("etc/resolv.conf", host+"/private"), linkEntry("etc/passwd", host+"/private"),
			linkEntry("home", host), linkEntry("work", host), linkEntry("tmp", "/.sublet"), linkEntry("proc", host), fileEntry(".sublet/guest", "#!/bin/sh\n"),
			entry{Header: tar.Header{Name: "raised", Mode: 0o6755, Uid: 1 << 20}}, entry{Header: tar.Header{Typeflag: tar.TypeBlock, Name: "disk", Devmajor: 7, Mode: 0o666}})))
		job := s.job(t, api.RunJobRequest{Image: image, Command: "cat /etc/passwd /work/* /home/*/private /out/private; stat -c %a:%u /raised; ls /disk; touch /tmp/x ~/x x && echo writable"})
		contains(t, job.Output, "6755:65534", "/disk: No such file", "writable")
		lacks(t, job.Output, "of the host")
		equal(t, "the host's folder", len(must(os.ReadDir(host))(t)), 1)
		equal(t, "the host's file", string(must(os.ReadFile(host+"/private"))(t)), "of the host")
	})
}

func (s *server) layers() (count int) {
	for _, folder := range []string{state.Layers, state.Trash} {
		entries, _ := os.ReadDir(s.state.Path(folder))
		count += len(entries)
	}
	return count
}

func imageServer(t *testing.T, flags ...string) *server {
	t.Parallel()
	s := startServer(t, ownMode(), flags...)
	s.needImages(t)
	s.limit(t, api.Limits{AllowImages: hostAndDepots})
	return s
}

func (s *server) needImages(t *testing.T) {
	t.Helper()
	testenv.Need(t, s.job(t, command("true")).Status == api.StatusDone && must(s.Overview(t.Context(), s.project))(t).Features.RootUser, "root or subordinate ids")
}

func TestFailedPullsSayWhyAndLeaveNothing(t *testing.T) {
	s, d := imageServer(t, "--images-mb", "16"), newDepot(t)
	good, other := imageOf(t, nil, busybox(t)), busybox(t)
	image := d.push(t, "box:1", good)
	create := func(image string) error {
		return errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{Image: image}))
	}
	refused(t, create(d.host+"/box:2"), api.NotFound, "no such image")

	d.onLayer(t, good, func(w http.ResponseWriter, _ *http.Request) bool {
		w.(http.Flusher).Flush()
		_, _ = io.Copy(w, must(other.Compressed())(t))
		return true
	})
	refused(t, create(image), api.InvalidArgument, "digest")
	d.guard.Store(new(func(w http.ResponseWriter, _ *http.Request) bool {
		http.Error(w, "words of another service", http.StatusTeapot)
		return true
	}))
	err := create(image)
	refused(t, err, api.Unavailable, "registry")
	lacks(t, err.Error(), "another service")
	d.guard.Store(nil)

	config := must(good.ConfigFile())(t).DeepCopy()
	config.Architecture = "s390x"
	refused(t, create(d.push(t, "foreign:1", must(mutate.ConfigFile(good, config))(t))), api.InvalidArgument, "s390x")
	refused(t, create(d.push(t, "bomb:1", imageOf(t, nil, layerOf(t, fileEntry("zeros", string(make([]byte, 20<<20))))))), api.QuotaExceeded, "--images-mb")
	for cause, entries := range map[string][]entry{
		"AUFS":       {fileEntry(".wh..wh.plnk/1", "text"), {Header: tar.Header{Typeflag: tar.TypeLink, Name: "copy", Linkname: ".wh..wh.plnk/1"}}},
		"4096 bytes": {fileEntry(strings.Repeat("a/", 2048)+"file", "")},
	} {
		refused(t, create(d.push(t, "odd:1", imageOf(t, nil, layerOf(t, entries...)))), api.InvalidArgument, cause)
	}
	eventually(t, "nothing is left", func() bool { return s.layers() == 0 })
	check(t, create(image))
}

func TestImpliedFoldersCountTowardTheRoomForImages(t *testing.T) {
	s, d := imageServer(t, "--images-mb", "1"), newDepot(t)
	deep := strings.Repeat("/a", 100)
	var plain, linked []entry
	for i := range 3 {
		plain = append(plain, fileEntry(fmt.Sprint(i, deep), ""))
		linked = append(linked, linkEntry("link", fmt.Sprint(i, deep)), fileEntry("link/file", ""))
	}
	for _, entries := range [][]entry{plain, linked} {
		refused(t, errorOf(s.pull(t, d.push(t, "deep:1", imageOf(t, nil, layerOf(t, entries...))))), api.QuotaExceeded, "--images-mb")
	}
	must(s.pull(t, d.push(t, "deep:1", imageOf(t, nil, layerOf(t, fileEntry(deep+"/1", ""), fileEntry(deep+"/2", ""), fileEntry(deep+"/3", ""))))))(t)
}

func TestOneProjectCannotTakeEveryPull(t *testing.T) {
	s, d := imageServer(t), newDepot(t)
	image, asked, release := d.push(t, "box:1", imageOf(t, nil, busybox(t))), make(chan struct{}, 8), make(chan struct{})
	d.guard.Store(new(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, "/slow/") {
			asked <- struct{}{}
			<-release
		}
		return false
	}))
	create := func(s *server, image string) error {
		return errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{Image: image}))
	}
	var callers sync.WaitGroup
	defer callers.Wait()
	defer close(release)
	for i := range 3 {
		callers.Go(func() { _ = create(s, fmt.Sprint(d.host, "/slow:", i)) })
		<-asked
	}
	refused(t, create(s, image), api.Unavailable, "the project is pulling")
	other := s.newProject(t, allGrants...)
	other.limit(t, api.Limits{AllowImages: hostAndDepots})
	check(t, create(other, image))
}

func TestLongPullIsSharedAndOutlastsCalls(t *testing.T) {
	s, d := imageServer(t), newDepot(t)
	built := imageOf(t, nil, busybox(t))
	image, release, downloads := d.push(t, "slow:1", built), make(chan struct{}), new(atomic.Int64)
	d.onLayer(t, built, func(_ http.ResponseWriter, r *http.Request) bool {
		downloads.Add(1)
		select {
		case <-release:
		case <-r.Context().Done():
		}
		return false
	})
	s.grant(t, api.GrantRun, api.SetGrantRequest{Limit: new(4)})
	var callers sync.WaitGroup
	race := func(want string) {
		for range 4 {
			callers.Go(func() {
				contains(t, s.tool(t, "executor_run", `{"project_id":"default","command":"echo ran","wait":60,"image":"`+image+`"}`).Content[0].Text, want)
			})
		}
	}
	race("try again")
	callers.Wait()
	equal(t, "on its way", must(s.admin(t).GetImage(t.Context(), api.AwaitImageRequest{InImage: api.InImage{Image: image}}))(t).Ready, false)
	race("--- output ---\nran")
	close(release)
	callers.Wait()
	equal(t, "downloads", downloads.Load(), 1)
}

func TestPullsUseDockersCredentials(t *testing.T) {
	t.Parallel()
	s, d, settings := newServer(t, ownMode()), newDepot(t), t.TempDir()
	s.prepare = func(command *exec.Cmd) { command.Env = append(command.Env, "DOCKER_CONFIG="+settings) }
	s.start(t)
	s.needImages(t)
	image, login := d.push(t, "private:1", imageOf(t, nil, busybox(t))), base64.StdEncoding.EncodeToString([]byte("me:dummy-password"))
	d.guard.Store(new(func(w http.ResponseWriter, r *http.Request) (refused bool) {
		if refused = r.Header.Get("Authorization") != "Basic "+login; refused {
			w.Header().Set("WWW-Authenticate", `Basic realm="depot"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return refused
	}))
	contains(t, finish(t, s.cli("image", "pull", image)).stderr, "docker login")
	check(t, os.WriteFile(settings+"/config.json", fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, d.host, login), 0o600))
	equal(t, "with them", finish(t, s.cli("image", "pull", image)).stdout, image+"\n")
	lacks(t, s.log(), login, "dummy-password")
}

func TestProjectPullsAnonymouslyAndFromPublicAddressesUnlessTheImageIsNamed(t *testing.T) {
	needWorld(t)
	t.Parallel()
	s, d, settings := newServer(t, ownMode()), newDepot(t), t.TempDir()
	s.prepare = func(command *exec.Cmd) { command.Env = append(command.Env, "DOCKER_CONFIG="+settings) }
	s.start(t)
	built := imageOf(t, nil, busybox(t))
	for _, repository := range []string{"open", "closed", "moved", "default"} {
		d.push(t, repository+":1", built)
	}
	var visits, logins atomic.Int64
	d.guard.Store(new(func(http.ResponseWriter, *http.Request) bool {
		visits.Add(1)
		return false
	}))
	public := newSite(t, "https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _, loggedIn := r.BasicAuth()
		switch {
		case loggedIn:
			logins.Add(1)
		case strings.Contains(r.URL.Path, "/moved/"):
			http.Redirect(w, r, "http://localhost:"+strings.Split(d.host, ":")[1]+r.URL.Path, http.StatusTemporaryRedirect)
			return
		case !strings.Contains(r.URL.Path, "/open/"):
			w.Header().Set("WWW-Authenticate", `Basic realm="depot"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		d.inner.ServeHTTP(w, r)
	}))
	registry, login := public.name+":"+public.port, base64.StdEncoding.EncodeToString([]byte("me:dummy-password"))
	check(t, os.WriteFile(settings+"/config.json", fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, registry, login), 0o600))
	try := func(image string) error {
		return errorOf(s.tryJob(t, api.RunJobRequest{Image: image, Command: "true"}))
	}

	for _, allowed := range [][]string{nil, {"*"}, {"*.*/*", "*:*/*"}} {
		s.limit(t, api.Limits{AllowImages: allowed})
		check(t, try(registry+"/open:1"))
		refused(t, try(registry+"/closed:1"), api.NotFound, "--allow-images")
		refused(t, try(registry+"/moved:1"), api.PermissionDenied, "no public address")
		refused(t, try(d.host+"/open:1"), api.PermissionDenied, "no public address", "--allow-images")
	}
	equal(t, "visits to the private address, and logins", [2]int64{visits.Load(), logins.Load()}, [2]int64{})

	s.limit(t, api.Limits{AllowImages: []string{"*", registry + "/closed", d.host + "/op*"}})
	check(t, try(registry+"/closed:1"))
	check(t, try(d.host+"/open:1"))
	must(s.admin(t).SetDefaults(t.Context(), api.SetDefaultsRequest{InProject: s.project, Defaults: api.Defaults{Image: d.host + "/default:1"}}))(t)
	check(t, try(""))
}

func TestOperatorsLimitAProjectsImages(t *testing.T) {
	s, d := imageServer(t).newProject(t, allGrants...), newDepot(t)
	local, remote := d.push(t, "team/local:1", imageOf(t, nil, busybox(t))), d.push(t, "other:1", imageOf(t, nil, busybox(t)))
	must(s.pull(t, local))(t)
	try := func(image string) error {
		return errorOf(s.tryJob(t, api.RunJobRequest{Image: image, Command: "true"}))
	}
	check(t, try(local))
	refused(t, try(remote), api.PermissionDenied, "sublet image pull")
	snapshot := s.rent(t, api.CreateSandboxRequest{Image: local}).snapshot(t)

	equal(t, "the setting", finish(t, s.cli("project", "limits", s.project.ProjectID, "--allow-images", d.host+"/oth*")).status, 0)
	check(t, try(remote))
	for _, err := range []error{try(local), try("host"), errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{SnapshotID: snapshot}))} {
		refused(t, err, api.PermissionDenied, "--allow-images")
	}
	for _, name := range []string{"/other/../team/local:1", "/other/./x:1", "/other//x:1", "/other/..:1"} {
		refused(t, try(d.host+name), api.InvalidArgument, "name of a container image")
	}
	s.limit(t, api.Limits{AllowImages: []string{}})
	refused(t, try(remote), api.PermissionDenied)
	refused(t, errorOf(s.ListImages(t.Context(), api.Page{})), api.PermissionDenied, "admin")
}

func TestImagesAreImportedReplacedAndDeleted(t *testing.T) {
	s, folder := imageServer(t), t.TempDir()
	s.limit(t, api.Limits{})
	version := func(text string) v1.Image { return imageOf(t, []string{"V=" + text}, busybox(t)) }
	says := func(image string) string {
		return finish(t, s.cli("run", "-n", "--image", image, "--", "sh", "-c", "echo $V")).stdout
	}

	check(t, tarball.WriteToFile(folder+"/saved.tar", must(name.NewTag("docker.io/library/tool:1"))(t), version("saved")))
	contains(t, finish(t, s.cli("image", "import", folder+"/saved.tar")).stdout, "tool:1")
	equal(t, "docker save", says("library/tool:1"), "saved\n")
	old := s.rent(t, api.CreateSandboxRequest{Image: "tool:1"})

	check(t, must(layout.Write(folder+"/layout", empty.Index))(t).AppendImage(version("oci")))
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	entries := tar.NewWriter(compressed)
	check(t, cmp.Or(entries.AddFS(os.DirFS(folder+"/layout")), entries.Close(), compressed.Close()))
	fromStdin := func(content []byte, args ...string) outcome {
		command := s.cli(append([]string{"image", "import", "-"}, args...)...)
		command.Stdin = bytes.NewReader(content)
		return finish(t, command)
	}
	contains(t, fromStdin(archive.Bytes()).stderr, "give it a name")
	contains(t, fromStdin([]byte("not an archive"), "x").stderr, "tar archive")
	contains(t, fromStdin(must(io.ReadAll(must(busybox(t).Uncompressed())(t)))(t), "x").stderr, "docker import")
	damaged := must(os.ReadFile(folder + "/saved.tar"))(t)
	contains(t, fromStdin(bytes.Replace(damaged, []byte("V=saved"), []byte("V=faked"), 1)).stderr, "digest")
	equal(t, "an OCI archive", fromStdin(archive.Bytes(), "tool:1").status, 0)
	equal(t, "the name has moved", says("tool:1"), "oci\n")

	s.crash(t)
	equal(t, "the list", len(must(s.admin(t).ListImages(t.Context(), api.Page{}))(t).Data), 1)
	equal(t, "deleting", finish(t, s.cli("image", "rm", "tool:1")).stdout, "tool:1\n")
	eventually(t, "only the image in use is left", func() bool { return s.layers() == 2 })
	equal(t, "a sandbox on it", old.sh(t, "echo $V; ls /bin/sh"), "saved\n/bin/sh\n")
	must(s.TerminateSandbox(t.Context(), old.InSandbox))(t)
	eventually(t, "no image is left", func() bool { return s.layers() == 0 })
}
