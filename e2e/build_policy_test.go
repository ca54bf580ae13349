package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func TestBuildKeepsSecretsOutOfLayersAndLogs(t *testing.T) {
	w := imageServer(t).workbench(t)
	const value = "dummy-4f9a1c7e-build-token"
	flag := "--secret=id=token,src=" + w.secret(t, "ci/token", value)["S"]
	const dockerfile = `FROM BASE
RUN --mount=type=secret,id=token cat /run/secrets/token; sha256sum < /run/secrets/token > /sum; stat -L -c ' %a %u' /run/secrets/token
RUN --mount=type=secret,id=token,env=TOKEN --mount=type=secret,id=absent echo "$TOKEN" | base64; ls /run/secrets || true
RUN add-account app
USER app
RUN --mount=type=secret,id=token,target=/home/app/.npmrc,uid=1234 wc -c < ~/.npmrc
`
	flagged := func(dockerfile string) outcome { return w.try(t, dockerfile, flag) }
	contains(t, w.build(t, dockerfile, flag), "[masked:ci/token] 400 0\n", "No such file", fmt.Sprintln(len(value)))
	equal(t, "the image", w.inApp(t, "cat /sum; ls -A /run/secrets ~ 2>/dev/null"), fmt.Sprintf("%x  -\n/home/app:\n", sha256.Sum256([]byte(value))))

	const given = "FROM BASE\nRUN --mount=type=secret,id=token,env=T --mount=type=cache,target=/cache "
	for script, file := range map[string]string{
		"echo _auth=$T > /etc/npmrc":                       "/etc/npmrc",
		"(seq 900000; echo $T | base64; seq 9) > /encoded": "/encoded",
		"ln -s /$T /link":                                  "/link",
		"mkdir /folder && touch /folder/$T":                "/folder/[masked:ci/token]",
	} {
		result := flagged(given + script)
		equal(t, script, result.status, 1)
		contains(t, result.stderr, "line 2", "the secret ci/token", `"`+file+`"`)
	}
	if must(w.Overview(t.Context(), w.project))(t).Features.WritableSystem {
		contains(t, flagged(`FROM host
RUN --mount=type=secret,id=token,env=T touch /noted && python3 -c "import os; os.setxattr('/noted', 'user.url', b'$T')"`).stderr,
			"the secret ci/token", `"/noted"`)
	}
	equal(t, "a file that it has deleted again", flagged(given+"echo $T > /x; rm /x; touch /cache/harmless").status, 0)
	contains(t, flagged(given+"ls /cache; echo $T > /cache/x").stderr, "harmless\n", "cache mount is dropped")
	contains(t, w.build(t, "FROM BASE\nRUN --mount=type=cache,target=/cache echo found: $(ls /cache)."), "found: .")
	lacks(t, w.build(t, "FROM BASE\nRUN : "+value), value)

	contains(t, w.try(t, "FROM BASE", "--build-arg", "T=vault://ci/token").stderr, "would end up in the image")
	lacks(t, w.try(t, "FROM BASE", "--secret", "id=token,src="+value).stderr, value)
	contains(t, w.try(t, "FROM BASE", "--secret", "id=token,src=vault://ci/none").stderr, "no secret ci/none")
	equal(t, "its first use on record", w.events(t, api.EventFilter{Kind: api.KindSecretUse})[0].Secret, "ci/token")
	eventually(t, "no file of the server has the value", func() bool {
		found := false
		_ = filepath.WalkDir(string(w.state), func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				content, _ := os.ReadFile(name)
				found = found || bytes.Contains(content, []byte(value))
			}
			return nil
		})
		return !found
	})
}

func TestBuildObeysItsProjectsNetwork(t *testing.T) {
	needWorld(t)
	eachWorkbench(t, func(t *testing.T, w workbench) {
		var content atomic.Pointer[string]
		var visits atomic.Int64
		content.Store(new("first"))
		serve := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			visits.Add(1)
			if r.URL.Path == "/gone" {
				w.WriteHeader(http.StatusNotFound)
			}
			_, _ = io.WriteString(w, *content.Load())
		})
		open, secure, closed := newSite(t, "http", serve), newSite(t, "https", serve), newSite(t, "http", serve)
		get := "FROM BASE\nRUN wget -qO /got "
		w.fails(t, get+open.url, "exited with 1")

		w.allow(t, open.name+":"+open.port, secure.name+":"+secure.port)
		w.fails(t, get+closed.url, closed.name, "network policy blocked")
		w.fails(t, "FROM BASE\nADD "+closed.url+"/x /x", closed.name, "network policy blocked")
		w.fails(t, "FROM BASE\nRUN --network=none wget -qO /got "+open.url, "exited with 1")
		equal(t, "with no network", w.try(t, get+open.url, "--network=none").status, 1)
		equal(t, "visits so far", visits.Load(), 0)

		w.fails(t, "FROM BASE\nADD "+open.url+"/gone /x", "status 404")
		dockerfile := get + open.url + "\nADD " + secure.url + "/a/file.txt?key=1 /in/"
		w.build(t, dockerfile)
		content.Store(new("second"))
		w.build(t, dockerfile)
		equal(t, "the files", w.inApp(t, "sudo cat /got /in/file.txt"), "firstsecond")

		pinned := fmt.Sprintf("FROM BASE\nADD --checksum=sha256:%x %s/x /x", sha256.Sum256([]byte("second")), open.url)
		w.build(t, pinned)
		content.Store(new("third"))
		contains(t, w.build(t, pinned), "cached")
		contains(t, w.try(t, pinned, "--no-cache").stderr, "not that of --checksum")
	})
}

func TestBuildObeysItsProjectsGrantsAndLimits(t *testing.T) {
	w := oneWorkbench(t)
	allowed := append([]string{"scratch"}, hostAndDepots...)
	contains(t, w.try(t, "FROM BASE\nRUN dd if=/dev/zero of=/dev/null bs=200M count=99", "--memory-mb", "64").stderr, "line 2", "memory_mb")
	w.put(t, map[string]string{"large": strings.Repeat("x", 40<<20)})
	contains(t, w.try(t, "FROM scratch\nCOPY large /", "--disk-mb", "32").stderr, "line 2", "disk_mb")
	contains(t, w.try(t, "FROM BASE\nRUN dd if=/dev/zero of=/large bs=1M count=40", "--disk-mb", "32").stderr, "line 2", "disk_mb")
	contains(t, w.try(t, "FROM BASE\nRUN sleep 600", "--timeout", "1").stderr, "timeout of 1 seconds")

	// The cache gives way, and an image does not.
	w.limit(t, api.Limits{AllowImages: allowed, MaxSnapshotMB: new(10)})
	fill := func(serial int) string {
		return fmt.Sprint("FROM BASE\nRUN dd if=/dev/zero bs=1M count=4 of=/", serial)
	}
	for serial := range 4 {
		w.build(t, fill(serial))
	}
	w.build(t, fill(4), "-t", "second")
	w.build(t, fill(5))
	w.fails(t, fill(6), "line 2", "--max-snapshot-mb")
	w.fails(t, "FROM scratch\nCOPY large /", "--max-snapshot-mb")

	w.limit(t, api.Limits{AllowImages: allowed, MaxJobs: new(1)})
	running := w.startBuild(t, "RUN echo waiting; sleep 600")
	queued := w.startBuild(t, "RUN touch /queued")
	equal(t, "the second build", queued.Status, api.StatusQueued)
	w.awaitJobOutput(t, running, "(?m)^waiting")
	equal(t, "the first, cancelled", must(w.cancel(t, running))(t).Reason, api.ReasonKilled)
	equal(t, "the second", w.poll(t, queued, 60).Build.ImageID, must(w.GetProjectImage(t.Context(), w.app()))(t).ImageID)

	w.grant(t, api.GrantRun, api.SetGrantRequest{Limit: new(1), Reset: true})
	w.build(t, "FROM BASE")
	w.fails(t, "FROM BASE", "executor.run")
	renter := workbench{w.newProject(t, api.GrantRent), w.base, w.folder}
	renter.fails(t, "FROM BASE", "executor.run")
}
