package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// comparedDockerfiles follow their FROM. They keep to what the buildah of Debian 12 knows.
var comparedDockerfiles = map[string]string{
	"run": `ARG N=2
ENV A="x y" B=$N
RUN mkdir -p /a/b /gone/deep && echo "$A $B $N $(pwd)" > /a/b/c && ln /a/b/c /a/hard && ln -s b/c /a/soft && mkfifo /a/pipe
RUN rm -r /gone /bin/yes && mv /a/b /a/moved && chmod 4711 /a/moved/c && mkdir -m 1777 /sticky && mkdir /gone && touch /gone/new
RUN ["sh", "-c", "echo '$A' > /exec && chown 5:6 /exec && rm /serial && mkdir /serial"]
RUN echo 192.0.2.1 other >> /etc/hosts
LABEL first=1 second="$A"
EXPOSE 80 53/udp
VOLUME /data
STOPSIGNAL SIGINT
ENTRYPOINT ["echo"]
CMD ["hi"]`,
	"copy": `RUN mkdir -m 700 /existing && ln -s /existing /alias && echo old > /existing/old
COPY file /plain
COPY file /existing
COPY tree /existing/
COPY file /alias/through
COPY tree/*.txt run.sh /several/deep/
COPY --chown=7:8 tree /owned
COPY --chown=9 --chmod=640 file /existing/mode
COPY ["with space", "/spaced"]
COPY link /followed
WORKDIR /relative/place
COPY file .
COPY tree ../sibling
COPY . /everything/`,
	"add": `ADD files.tar.gz /unpacked/
ADD file tree /plain/
COPY files.tar.gz /kept/`,
	"stages": `RUN add-account app && mkdir /out && chown app /out
USER app
RUN id > /out/id && echo $HOME > /out/home
FROM first AS second
USER root
RUN --mount=type=cache,target=/out/cache touch /out/cache/x; touch /out/second
FROM scratch
COPY --from=second /out/id /out/home /out/second /files/
COPY --from=0 /home /home
COPY --from=BASE /bin/busybox /sh
CMD echo hi`,
}

// withBuildah runs a script in a mount namespace of its own. There buildah has a store of its own, in the folder $0.
func withBuildah(t *testing.T, folder, script string, args ...string) string {
	t.Helper()
	const prelude = `set -e; export TMPDIR=$0; mkdir -p "$0/store"; mount -t tmpfs store "$0/store"
		buildah() { command buildah --root "$0/store/root" --runroot "$0/store/run" --storage-driver overlay "$@"; }
	`
	command := exec.Command("sh", append([]string{"-c", prelude + script, folder}, args...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	return succeed(t, command)
}

func succeed(t *testing.T, command *exec.Cmd) string {
	t.Helper()
	result := finish(t, command)
	if result.status != 0 {
		t.Fatalf("%v exited with %d:\n%s%s", command.Args, result.status, result.stdout, result.stderr)
	}
	return result.stdout
}

func (w workbench) export(t *testing.T) (file string) {
	t.Helper()
	file = filepath.Join(w.mode.folder(t), "app.tar")
	succeed(t, w.remote("image", "export", "app", "-o", file))
	return file
}

func TestBuildsMatchThoseOfBuildah(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "buildah")
	w := oneWorkbench(t)
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	entries := []entry{
		{Header: tar.Header{Typeflag: tar.TypeDir, Name: "d/", Mode: 0o750, Uid: 3}}, fileEntry("d/f", "packed"), linkEntry("l", "d/f"),
	}
	must(io.Copy(compressed, must(layerOf(t, entries...).Uncompressed())(t)))(t)
	check(t, compressed.Close())
	w.put(t, map[string]string{
		"file": "1", "with space": "2", "run.sh": "3", "tree/a.txt": "4", "tree/b.md": "5", "tree/sub/.c": "6", "tree/sub/d.tmp": "",
		"files.tar.gz": archive.String(), ".dockerignore": "**/*.tmp\nDockerfile*\n",
	})
	check(t, errors.Join(os.Chmod(w.folder+"/run.sh", 0o711), os.Symlink("file", w.folder+"/link"), os.Symlink("../file", w.folder+"/tree/up")))

	for name, instructions := range comparedDockerfiles {
		w.build(t, "FROM BASE AS first\n"+instructions)
		store := t.TempDir()
		withBuildah(t, store, `describe() (
				buildah inspect --type image "$1" >"$0/$2.json"
				cd "$(buildah mount "$(buildah from -q "$1")")"
				{ find . -mindepth 1 -printf '%P %y %m %U:%G %l\n'; find . -type f -printf '%P has %n names\n' -exec md5sum {} +; } >"$0/$2"
			)
			describe "$(buildah bud -q --layers --isolation=chroot --tls-verify=false --format=docker "$1" | tail -n 1)" theirs
			describe "$(buildah pull -q "oci-archive:$2")" ours`, w.folder, w.export(t))
		if difference := cmp.Diff(describedIn(t, store+"/theirs"), describedIn(t, store+"/ours"), cmpopts.EquateEmpty()); difference != "" {
			t.Errorf("%s (-buildah +sublet):\n%s", name, difference)
		}
	}
}

// A description has an image's files without their times, and its configuration.
type description struct {
	Files  []string
	Config v1.Config
}

func describedIn(t *testing.T, file string) description {
	t.Helper()
	inspected := decode[struct{ Docker struct{ Config v1.Config } }](t, string(must(os.ReadFile(file+".json"))(t)))
	d := description{Config: inspected.Docker.Config}
	d.Config.Hostname, d.Config.Image = "", ""
	delete(d.Config.Labels, "io.buildah.version")
	// Buildah leaves its own mount points behind.
	leftover := regexp.MustCompile(`(^|  \./)(dev|proc|sys|run|run/.containerenv|data|out/cache|etc/(hosts|hostname|resolv.conf))( |\n)`)
	lines := strings.Lines(string(must(os.ReadFile(file))(t)))
	d.Files = slices.DeleteFunc(slices.Sorted(lines), leftover.MatchString)
	return d
}

// runcSpec is for a process's arguments, variables and folder, each as JSON.
const runcSpec = `{
	"ociVersion": "1.0.2", "root": {"path": "rootfs"},
	"process": {"args": %s, "env": %s, "cwd": %s, "user": {"uid": 1234, "gid": 1234}},
	"mounts": [{"destination": "/proc", "type": "proc"}, {"destination": "/dev", "type": "tmpfs"}],
	"linux": {"namespaces": [{"type": "mount"}, {"type": "pid"}, {"type": "network"}]}
}`

func TestExportedImageRunsUnderRunc(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.NeedPrograms(t, "buildah", "runc")
	eachWorkbench(t, func(t *testing.T, w workbench) {
		w.build(t, `FROM BASE
RUN add-account app && mkdir /old && touch /old/file
RUN rm -r /old /bin/yes && mkdir /old
USER app
WORKDIR /site
ENV WORD=hello
RUN echo built > file
ENTRYPOINT ["sh", "-c"]
CMD ["id -un; echo $WORD; cat file; ls -A /old; ls /bin/yes /.sublet /work 2>/dev/null; grep -c . /etc/passwd"]`)
		archive, store := w.export(t), t.TempDir()
		config := must(must(tarball.ImageFromPath(archive, nil))(t).ConfigFile())(t).Config
		encode := func(value any) []byte { return must(json.Marshal(value))(t) }
		spec := fmt.Appendf(nil, runcSpec, encode(append(config.Entrypoint, config.Cmd...)), encode(config.Env), encode(config.WorkingDir))
		check(t, os.WriteFile(store+"/config.json", spec, 0o644))
		// With the cgroups read-only in its own mount namespace, a rootless runc goes without one.
		equal(t, "what it prints", withBuildah(t, store, `mkdir "$0/rootfs"
			mount --bind "$(buildah mount "$(buildah from -q "oci-archive:$1")")" "$0/rootfs"
			for m in $(findmnt -rno TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro "$m"; done
			runc --root "$0/store/runc" --rootless=true run --bundle "$0" exported`, archive), "app\nhello\nbuilt\n2\n")

		withBuildah(t, store, `printf 'FROM oci-archive:%s\nCOPY config.json /a\nCOPY config.json /b' "$1" >"$0/Dockerfile"
			buildah bud -q --layers "$0"`, archive)

		file := must(os.Open(archive))(t)
		defer file.Close()
		imported := fmt.Sprint(w.project.ProjectID, ".invalid/imported")
		must(w.admin(t).ImportImages(t.Context(), api.ImportImageRequest{Image: imported}, file))(t)
		w.limit(t, api.Limits{})
		equal(t, "imported again", w.job(t, api.RunJobRequest{Image: imported, Ephemeral: true, Command: "id -un; cat file; ls /old"}).Output, "app\nbuilt\n")
	})
}
