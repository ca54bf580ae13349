package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A workbench is a project, a base image with busybox, and a folder to build from.
type workbench struct {
	*server
	base, folder string
}

func (s *server) workbench(t *testing.T) workbench {
	t.Helper()
	accounts := layerOf(t, fileEntry("etc/passwd", "root:x:0:0::/root:/bin/sh\n"), fileEntry("etc/group", "root:x:0:\n"),
		fileEntry("bin/add-account", "#!/bin/sh\necho $1:x:1234:1234::/home/$1:/bin/sh >>/etc/passwd; echo $1:x:1234: >>/etc/group; mkdir -p /home/$1; chown $1: /home/$1"))
	return workbench{s, newDepot(t).push(t, "base:1", imageOf(t, nil, busybox(t), accounts)), s.mode.folder(t)}
}

// eachWorkbench runs a test in each mode that has images.
func eachWorkbench(t *testing.T, test func(*testing.T, workbench)) {
	eachImageProject(t, func(t *testing.T, s *server) { test(t, s.workbench(t)) })
}

// oneWorkbench is for a test of what does not depend on the mode.
func oneWorkbench(t *testing.T) workbench {
	t.Helper()
	s := oneProject(t, allGrants...)
	testenv.Need(t, must(s.Overview(t.Context(), s.project))(t).Features.RootUser, "root or subordinate ids")
	s.limit(t, api.Limits{AllowImages: append([]string{"scratch"}, hostAndDepots...)})
	return s.workbench(t)
}

// put writes files to the folder. In each, BASE stands for the base image.
func (w workbench) put(t *testing.T, files map[string]string) {
	t.Helper()
	for name, content := range files {
		name = filepath.Join(w.folder, name)
		check(t, os.MkdirAll(filepath.Dir(name), 0o755))
		check(t, os.WriteFile(name, []byte(strings.ReplaceAll(content, "BASE", w.base)), 0o644))
	}
}

// remote returns a command of someone who has only the server's URL and the project's token.
func (s *server) remote(args ...string) *exec.Cmd {
	command := s.mode.command(append([]string{binary}, args...)...)
	command.Env = append(command.Env, "SUBLET_URL="+s.url, "SUBLET_TOKEN="+s.Token, "SUBLET_STATE=/nonexistent")
	return command
}

// try builds a Dockerfile as the image app.
func (w workbench) try(t *testing.T, dockerfile string, flags ...string) outcome {
	t.Helper()
	w.put(t, map[string]string{"Dockerfile": dockerfile})
	return finish(t, w.remote(append([]string{"build", "-t", "app", w.folder}, flags...)...))
}

// build returns the progress of a build that must succeed.
func (w workbench) build(t *testing.T, dockerfile string, flags ...string) string {
	t.Helper()
	result := w.try(t, dockerfile, flags...)
	if result.status != 0 {
		t.Fatalf("the build exited with %d:\n%s", result.status, result.stderr)
	}
	return result.stderr
}

// fails checks what a build says as it fails.
func (w workbench) fails(t *testing.T, dockerfile string, parts ...string) {
	t.Helper()
	result := w.try(t, dockerfile)
	equal(t, "the status of "+dockerfile, result.status, 1)
	contains(t, result.stderr, parts...)
}

// inApp returns the output of a script in that image.
func (w workbench) inApp(t *testing.T, script string) string {
	t.Helper()
	return w.job(t, api.RunJobRequest{Image: "app", Ephemeral: true, Command: script}).Output
}

const wholeDockerfile = `# syntax=docker/dockerfile:1
ARG FROM=BASE
FROM $FROM AS maker
ARG GREETING=hello
ENV PLACE=/opt/site
WORKDIR $PLACE

COPY <<EOF template
"$GREETING" from \$HOME
EOF
RUN ["cp", "template", "exec-form"]
RUN <<EOF
echo "$GREETING" > made
echo $(id -u) $HOME $PWD >> made
EOF
RUN <<'EOF'
#!/bin/awk -f
BEGIN { print "awk" > "by-awk" }
EOF

FROM BASE AS unused
RUN exit 9

FROM BASE
RUN add-account builder
SHELL ["/bin/sh", "-ec"]
COPY --from=maker --chown=builder /opt/site /opt/site/
COPY --chmod=750 src/*.sh /usr/local/bin/
COPY . /all
USER builder
WORKDIR /opt/site
RUN id -un > who
ENV A=1 B="two words"
`

func TestBuildMakesAnImageOfADockerfile(t *testing.T) {
	eachWorkbench(t, func(t *testing.T, w workbench) {
		w.put(t, map[string]string{
			"src/a.sh": "a", "src/b.txt": "b", "keys/id": "private", "keys/public": "", "x.log": "",
			".dockerignore": "\ufeff# comment\r\n\r\nkeys\r\n!keys/public\r\n*.log\r\nDockerfile\r\n",
		})
		const look = `id -un; pwd; echo $A $B $GREETING; cat template exec-form made by-awk who; stat -c '%U %a %n' made /usr/local/bin/a*
			cd /all; find . -type f | sort | xargs; touch /opt/site/new ~/new`
		want := func(greeting string) string {
			return "builder\n/opt/site\n1 two words\n" + strings.Repeat(`"`+greeting+`" from $HOME`+"\n", 2) + greeting +
				"\n0 /root /opt/site\nawk\nbuilder\nbuilder 644 made\nroot 750 /usr/local/bin/a.sh\n" +
				"./.dockerignore ./keys/public ./src/a.sh ./src/b.txt\n"
		}
		progress := w.build(t, wholeDockerfile)
		contains(t, progress, "[1/18] FROM $FROM AS maker\n", "[18/18] ENV A=1", "Built app:latest")
		lacks(t, progress, "cached", "exit 9")
		equal(t, "the image", w.inApp(t, look), want("hello"))

		// As an editor on Windows saves it.
		saved := "\ufeff" + strings.ReplaceAll(wholeDockerfile, "\n", "\r\n") + "\r\n\r\n"
		first := must(w.GetProjectImage(t.Context(), w.app()))(t)
		equal(t, "the cached steps", strings.Count(w.build(t, saved), "cached"), 11)
		request := api.BuildImageRequest{Dockerfile: strings.ReplaceAll(saved, "BASE", w.base), Target: "maker"}
		equal(t, "the cached steps, over REST", strings.Count(w.buildJob(t, request, "other").Output, "cached"), 5)
		equal(t, "its id", must(w.GetProjectImage(t.Context(), w.app()))(t).ImageID, first.ImageID)

		equal(t, "what an agent is told", must(w.Overview(t.Context(), w.project))(t).Images, []string{"other:latest", "app:latest"})

		w.build(t, wholeDockerfile, "--build-arg", "GREETING=hi")
		equal(t, "with an argument", w.inApp(t, look), want("hi"))

		// The context is sent once, and an upload has an event as it starts and one as it ends.
		for kind, count := range map[api.Kind]int{
			api.KindImageBuild: 4, api.KindBuildContextPut: 2, "build": 2,
			api.KindImageTag: 0, api.KindImageExport: 0, api.KindBuildCacheClear: 0,
		} {
			equal(t, "events of the kind "+string(kind), len(w.events(t, api.EventFilter{Kind: kind})), count)
		}
	})
}

func (w workbench) app() api.InProjectImage {
	return api.InProjectImage{InProject: w.project, InImage: api.InImage{Image: "app"}}
}

// buildJob waits for a build that the API has started.
func (s *server) buildJob(t *testing.T, r api.BuildImageRequest, name string) api.Job {
	t.Helper()
	r.InProject, r.Names, r.Wait = s.project, []string{name}, 120
	return must(s.BuildImage(t.Context(), r))(t)
}

// startBuild does not wait for a build of some instructions on the base image.
func (w workbench) startBuild(t *testing.T, instructions string) api.Job {
	t.Helper()
	request := api.BuildImageRequest{InProject: w.project, Names: []string{"app"}, Dockerfile: "FROM " + w.base + "\n" + instructions}
	return must(w.BuildImage(t.Context(), request))(t)
}

func TestBuildRunsOnlyWhatHasChanged(t *testing.T) {
	w := oneWorkbench(t)
	const dockerfile = `FROM BASE
COPY list /list
RUN echo installing; cat /proc/sys/kernel/random/uuid > /first
COPY src /src
RUN --mount=type=bind,source=bound,target=/bound echo compiling; cat /bound /src/* > /second`
	w.put(t, map[string]string{"list": "1", "src/a": "a", "bound": "b", "other": ""})
	ran := func(flags ...string) (steps []string) {
		for line := range strings.Lines(w.build(t, dockerfile, flags...)) {
			if strings.HasSuffix(line, "ing\n") {
				steps = append(steps, strings.TrimSpace(line))
			}
		}
		return steps
	}
	both := []string{"installing", "compiling"}
	equal(t, "at first", ran(), both)
	first := w.inApp(t, "cat /first")
	w.put(t, map[string]string{"other": "changed", "list": "1"})
	equal(t, "with a newer time, and another file changed", ran(), nil)
	w.put(t, map[string]string{"src/a": "A"})
	equal(t, "with new content", ran(), both[1:])
	w.put(t, map[string]string{"bound": "B"})
	equal(t, "with a new bound file", ran(), both[1:])
	equal(t, "the files", w.inApp(t, "cat /first /second; ls /bound"), first+"BAls: /bound: No such file or directory\n")
	check(t, os.Chmod(w.folder+"/list", 0o755))
	equal(t, "with a new mode", ran(), both)
	equal(t, "with no cache", ran("--no-cache"), both)
	latest := w.inApp(t, "cat /first")
	equal(t, "after that", ran(), nil)
	equal(t, "which result it takes", w.inApp(t, "cat /first"), latest)

	other := workbench{w.newProject(t, allGrants...), w.base, w.folder}
	other.limit(t, api.Limits{AllowImages: hostAndDepots})
	refused(t, errorOf(other.GetProjectImage(t.Context(), other.app())), api.NotFound)
	refused(t, errorOf(other.ExportProjectImage(t.Context(), w.app())), api.NotFound)
	refused(t, errorOf(other.tryJob(t, api.RunJobRequest{Image: "app", Command: "true"})), api.PermissionDenied)
	lacks(t, other.build(t, dockerfile), "cached")

	contains(t, finish(t, w.remote("image", "prune")).stdout, "Freed")
	equal(t, "the image, with no cache", w.inApp(t, "cat /first"), latest)
	equal(t, "after a prune", ran(), both)
}

func TestFailedBuildNamesItsLine(t *testing.T) {
	w := oneWorkbench(t)
	w.put(t, map[string]string{"a": "", "b": "", "hidden": "", ".dockerignore": "hidden"})
	w.build(t, "FROM BASE\nRUN echo kept > /file")
	w.fails(t, "FROM BASE\n\nRUN echo fine\n# a comment\nRUN printf oops && \\\n  exit 3", "oops\n", "line 5 of the Dockerfile", "exited with 3")
	equal(t, "the earlier image", w.inApp(t, "cat /file"), "kept\n")
	contains(t, w.build(t, "FROM BASE\nRUN echo fine\nARG A", "--build-arg", "A=1", "--build-arg", "B=1"), "cached", "arguments: B\n")
	equal(t, "a list that is whole", finish(t, w.remote("image", "ls")).stderr, "")

	for instruction, cause := range map[string]string{
		"RUM true":                                "unknown instruction: RUM",
		"COPY --frob a /":                         "frob",
		"COPY missing /":                          `"missing" does not exist in the build context`,
		"COPY hidden /":                           ".dockerignore",
		"COPY ../../../../etc/passwd /":           "does not exist",
		"COPY a b /file":                          "must be a folder",
		"COPY --chown=nobody a /":                 `"nobody" is in neither`,
		"COPY --chown=100000 a /":                 "id above 65534",
		"COPY --chmod=zzz a /":                    "--chmod=zzz is no mode",
		"COPY --from=0 a /":                       "must come before",
		"COPY --from=example.invalid/x a /":       "--allow-images",
		"WORKDIR /bin/busybox/x":                  "not a directory",
		`RUN ["nothing"]`:                         "exited with 127",
		"EXPOSE http":                             "no port",
		"ONBUILD RUN true":                        "ONBUILD is not supported",
		"RUN --mount=type=ssh true":               "type=ssh is not supported",
		"RUN --network=host true":                 "--network=host is not supported",
		"RUN --security=insecure true":            "insecure is not supported",
		"RUN --mount=target=/proc true":           "nothing can be mounted",
		"RUN --mount=type=secret,id=k,required :": `a secret with the id "k"`,
		"ADD git@example.invalid:x.git /x":        "git repository is not supported",
		"ADD http://example.invalid/x /x":         "no network",
		"FROM --platform=linux/s390x BASE":        "s390x is not supported",
	} {
		w.fails(t, "FROM BASE\n"+instruction, "line 2 of the Dockerfile", cause)
	}
	w.fails(t, "# syntax=example.invalid/other\nFROM BASE", "line 1", "syntax=example.invalid/other is not supported")
	w.fails(t, "\n# nothing\n", "no instructions")
	w.fails(t, "\xff\xfeF\x00R\x00O\x00M\x00", "UTF-16")
	w.fails(t, "FROM BASE\nENV A=0123456789\n"+strings.Repeat("ENV A=$A$A$A$A\n", 50), "KiB")
	large := "FROM BASE\nENV A=" + strings.Repeat("x", 60_000) + "\n"
	w.fails(t, large+"VOLUME /1$A /2$A /3$A /4$A /5$A /6$A /7$A /8$A", "line 3", "512 KiB")
	w.fails(t, large+"ARG a=$A b=$A c=$A d=$A e=$A f=$A g=$A h=$A", "line 3", "512 KiB")
	w.fails(t, "FROM BASE\nEXPOSE 1-65535", "line 2", "512 KiB")
	w.fails(t, "FROM BASE\nUSER stranger", "USER")
	contains(t, w.try(t, "FROM BASE", "--target", "none").stderr, `no stage "none"`)
	contains(t, w.try(t, "FROM BASE", "-t", "host").stderr, "cannot name an image")
	contains(t, w.try(t, "FROM BASE", "-t", "No Name").stderr, "no name for an image")
}

func TestBuildLeadsNowhereOutside(t *testing.T) {
	eachWorkbench(t, func(t *testing.T, w workbench) {
		host := w.mode.folder(t)
		check(t, os.WriteFile(host+"/private", []byte("of the host"), 0o666))
		w.put(t, map[string]string{"file": "x", "real/file": "linked"})
		check(t, os.Symlink(host+"/private", w.folder+"/out"))
		check(t, os.Symlink("real", w.folder+"/in"))
		w.fails(t, "FROM BASE\nCOPY out /", "does not exist")
		links := "FROM BASE AS links\nRUN ln -s " + host + " /abs && ln -s ../../../../../../.." + host + " /rel\n"
		w.fails(t, links+"FROM BASE\nCOPY --from=links /abs/private /", "does not exist")
		w.fails(t, links+"FROM BASE\nRUN --mount=from=links,source=/rel/private,target=/x cat /x", "does not exist")
		w.build(t, links+"COPY file /abs/\nCOPY in/file /rel/second\nWORKDIR /abs/third\nRUN --mount=type=cache,target=/rel/cache true")
		equal(t, "in the image", w.inApp(t, "cd "+host+"; ls; cat second"), "file\nsecond\nthird\nlinked")

		// Through a link to a link, no link of the host's may be read either.
		check(t, os.Symlink("/of-the-host", host+"/link"))
		packed := must(io.ReadAll(must(layerOf(t, fileEntry("twice/link/unpacked", "")).Uncompressed())(t)))(t)
		w.put(t, map[string]string{"files.tar": string(packed)})
		chain := links + "RUN ln -s /abs /twice\n"
		for _, instruction := range []string{
			"WORKDIR /twice/link/made", "COPY file /twice/link/", "ADD files.tar /", "RUN --mount=type=tmpfs,target=/twice/link/t true",
		} {
			w.build(t, chain+instruction+"\nRUN ! test -e /of-the-host")
		}
		w.build(t, chain+"RUN mkdir /of-the-host && touch /of-the-host/guess\nFROM BASE\nCOPY --from=links /twice/link/* /\nRUN ! test -e /guess")
		equal(t, "the host's folder", len(must(os.ReadDir(host))(t)), 2)
	})
}

func TestCopyCountsOnlyWhatItTakes(t *testing.T) {
	w := oneWorkbench(t)
	w.put(t, map[string]string{"src/a/list": "1", "src/a/other": "", "src/b/skipped/x": ""})
	const dockerfile = "FROM BASE\nCOPY --parents src/*/list /\nCOPY --exclude=b src /all\nRUN echo ran; find /src /all -type f | sort | xargs"
	contains(t, w.build(t, dockerfile), "ran\n/all/a/list /all/a/other /src/a/list\n")
	w.put(t, map[string]string{"src/b/new/x": ""})
	equal(t, "the cached steps", strings.Count(w.build(t, dockerfile), "cached"), 3)
	w.build(t, `FROM BASE
RUN mkdir /d && dd if=/dev/zero of=/d/0 bs=1M count=2 && for i in $(seq 30); do ln /d/0 /d/$i; done
FROM BASE
COPY --from=0 /d /d`, "--disk-mb", "32")
}

func TestBuildReadsAccountsThroughALink(t *testing.T) {
	w := oneWorkbench(t)
	w.build(t, "FROM BASE\nRUN add-account app && mv /etc/passwd /stored && ln -s /stored /etc/passwd\nUSER app\nRUN test $(id -u) = 1234")
	equal(t, "the user", w.inApp(t, "id -un"), "app\n")
}

func TestLaterOfArgAndEnvCounts(t *testing.T) {
	w := oneWorkbench(t)
	progress := w.build(t, "FROM BASE\nENV A=env B=env\nARG A=arg B C=arg\nENV C=env\nRUN echo $A $B $C")
	contains(t, progress, "\narg env env\n")
	equal(t, "the image's own", w.inApp(t, "echo $A"), "env\n")
}

func TestImageLacksTheStandInForSudo(t *testing.T) {
	w := oneWorkbench(t)
	w.build(t, `FROM BASE AS own
RUN mkdir -p /usr/bin /usr/local/bin && touch /usr/bin/sudo
RUN chown -hR 5 /usr/local /usr/bin
FROM own
RUN --mount=from=own,source=/usr,target=/own test -f /own/bin/sudo -a ! -L /own/bin/sudo -a ! -L /own/local/bin/sudo
USER 5
RUN test "$(/usr/bin/sudo id -u)" = 0`)
	equal(t, "by its path, in a sandbox", w.inApp(t, "/usr/bin/sudo id -u"), "0\n")
}

func TestBuildFromTheHost(t *testing.T) {
	eachWorkbench(t, func(t *testing.T, w workbench) {
		w.put(t, map[string]string{"tool": "#!/bin/sh\necho tool\n"})
		const dockerfile = `FROM host
COPY --chmod=755 tool /usr/local/bin/
RUN useradd --create-home builder && rm /usr/bin/yes && tool > /opt/said
USER builder
ENV MINE=1`
		if !must(w.Overview(t.Context(), w.project))(t).Features.WritableSystem {
			w.fails(t, dockerfile, "line 1", "FROM host needs")
			return
		}
		w.build(t, dockerfile)
		equal(t, "the image", w.inApp(t, "id -un; tool; cat /opt/said; echo $MINE; type -P yes; touch x ~/x; sudo whoami"), "builder\ntool\ntool\n1\nroot\n")
		equal(t, "its other account", w.rent(t, api.CreateSandboxRequest{Image: "app"}).shAs(t, "user", "id -un; touch ~/x"), "user\n")
		refused(t, errorOf(w.ExportProjectImage(t.Context(), w.app())), api.Unsupported, "FROM host")
		w.build(t, "FROM app\nRUN tool > ~/again")
		b := w.rent(t, api.CreateSandboxRequest{Image: "app"})
		b.sh(t, "echo saved >> ~/again")
		equal(t, "a snapshot on it", w.from(t, b.snapshot(t)).sh(t, "cat ~/again"), "tool\nsaved\n")
		w.limit(t, api.Limits{AllowImages: []string{"app"}})
		refused(t, errorOf(w.tryJob(t, api.RunJobRequest{Image: "app", Command: "true"})), api.PermissionDenied, "--allow-images")
	})
}

func TestBuildNeedsSubordinateIDs(t *testing.T) {
	t.Parallel()
	s := sharedServer(t, asSingle)
	request := api.BuildImageRequest{InProject: s.project, Names: []string{"app"}, Dockerfile: "FROM scratch"}
	refused(t, errorOf(s.BuildImage(t.Context(), request)), api.Unsupported, "subordinate ids")
}

func TestBuiltImagesOutlastACrashAndABackup(t *testing.T) {
	w := imageServer(t).workbench(t)
	const dockerfile = "FROM BASE\nRUN echo one > /file && rm /bin/yes && chown 7:8 /file && mkdir /d && touch /d/old\nRUN rm -r /d && mkdir /d\n"
	w.build(t, dockerfile)
	equal(t, "a second name", finish(t, w.cli("image", "tag", "app", "kept:1")).status, 0)
	w.put(t, map[string]string{"Dockerfile": dockerfile + "RUN echo two > /two\nRUN echo waiting; sleep 600"})
	job := api.Job{JobSummary: api.JobSummary{JobID: strings.TrimSpace(finish(t, w.cli("build", "-d", "-t", "app", w.folder)).stdout)}}
	w.awaitJobOutput(t, job, "(?m)^waiting")
	w.crash(t)
	equal(t, "the build", w.poll(t, job, 60).Reason, api.ReasonLost)
	const look, seen = "cat /file; stat -c %u:%g /file; ls /bin/yes /two /d/old 2>/dev/null", "one\n7:8\n"
	equal(t, "the image", w.inApp(t, look), seen)
	contains(t, w.build(t, dockerfile), "cached")

	for _, m := range modes() {
		if m != asSingle {
			restored, _ := w.restoreAs(t, m, w.backUp(t))
			equal(t, "after a restore", workbench{server: restored}.inApp(t, look), seen)
		}
	}
	contains(t, finish(t, w.cli("image", "ls")).stdout, "kept:1", "app:latest", w.base)
	equal(t, "deleting", finish(t, w.cli("image", "rm", "app", "kept:1", w.base)).status, 0)
	eventually(t, "no layer is left", func() bool { return w.layers() == 0 })
}

func TestBuildsMeetOnOneNodeOfACluster(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	home, door := f.add(t, "home"), f.add(t, "door", noRoom...)
	testenv.Need(t, must(home.Overview(t.Context(), home.project))(t).Features.RootUser, "root or subordinate ids")
	door.limit(t, api.Limits{AllowImages: hostAndDepots})
	w := door.workbench(t)
	w.put(t, map[string]string{"file": "copied"})
	const dockerfile = "FROM BASE\nCOPY file /\nRUN echo ' and ran' >> /file"
	w.build(t, dockerfile)
	equal(t, "a job on the image", w.inApp(t, "cat /file"), "copied and ran\n")
	equal(t, "the cached steps, through its node", strings.Count(workbench{home.server, w.base, w.folder}.build(t, dockerfile), "cached"), 2)
	w.build(t, "FROM app\nRUN echo again >> /file")
	contains(t, string(must(os.ReadFile(w.export(t)))(t)), "copied and ran\nagain\n")
	equal(t, "the layers of the other node", door.layers(), 0)
	succeed(t, w.remote("image", "rm", "app"))
	contains(t, succeed(t, w.remote("image", "prune")), "Freed")
	eventually(t, "only the base is left", func() bool { return home.layers() == 3 })

	w.build(t, "FROM BASE")
	home.stop(t, syscall.SIGTERM)
	succeed(t, door.cli("node", "rm", "home", "--yes"))
	refused(t, errorOf(w.GetProjectImage(t.Context(), w.app())), api.NotFound)
}
