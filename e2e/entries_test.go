package e2e

import (
	"bufio"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

// files calls one of the routes below a sandbox's /files.
func (b box) files(t *testing.T, method, route, path string, more ...string) reply {
	t.Helper()
	return b.http(t, method, "/v1/sandboxes/"+b.SandboxID+"/files"+route+"?path="+url.QueryEscape(path)+"&"+strings.Join(more, "&"), "")
}

func TestFoldersAreMadeListedMovedAndRemoved(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		equal(t, "made", decode[api.MadeFolder](t, b.files(t, "POST", "/mkdir", "tree/sub").body).Created, true)
		b.sh(t, "echo text > tree/sub/file && ln -s /usr tree/link && mkfifo tree/pipe")
		var listed []string
		for _, entry := range decode[api.Listing](t, b.files(t, "GET", "/list", "tree", "depth=9").body).Entries {
			listed = append(listed, entry.Type+" "+entry.Path)
		}
		equal(t, "the listing", listed, []string{"symlink /work/tree/link", "other /work/tree/pipe", "dir /work/tree/sub", "file /work/tree/sub/file"})

		equal(t, "moved to another mount", decode[api.FileInfo](t, b.files(t, "POST", "/move", "tree/sub", "to=/tmp/a/b").body).Path, "/tmp/a/b")
		equal(t, "its size there", decode[api.FileInfo](t, b.files(t, "GET", "/stat", "/tmp/a/b/file").body).Size, 5)
		equal(t, "the old place", b.files(t, "GET", "/stat", "tree/sub").StatusCode, http.StatusNotFound)
		for _, want := range []bool{true, false} {
			equal(t, "removed", decode[api.Removed](t, b.files(t, "DELETE", "", "tree").body).Existed, want)
		}
		b.sh(t, "test -e /usr/bin/env && test ! -e tree")
	})
}

func TestFoldersThatEverySandboxHasAreNotRemoved(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		b.sh(t, "touch file ~/file /tmp/file")
		for _, folder := range []string{"/work", "~", "/home", "/tmp"} {
			contains(t, b.files(t, "DELETE", "", folder, "sudo=true").body, "must stay")
			contains(t, b.files(t, "POST", "/move", folder, "to=/var/tmp/moved", "sudo=true").body, "must stay")
		}
		b.sh(t, "ls file ~/file /tmp/file")
	})
}

func TestEntriesKeepToTheUsersRightsAndOutOfTheGuest(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		b.sh(t, "ln -s /proc/self proc && ln -s /proc/self/root root")
		for _, r := range []reply{
			b.files(t, "DELETE", "", "/usr/bin/env"), b.files(t, "POST", "/mkdir", "/usr/new"), b.files(t, "POST", "/move", "/usr/bin/env", "to=env"),
			b.files(t, "GET", "/list", "proc/fd"), b.files(t, "GET", "/stat", "proc/environ"), b.files(t, "GET", "/list", "root/"), b.files(t, "GET", "/watch", "proc/"),
			b.files(t, "POST", "/mkdir", "new/../root/tmp/through/it"),
		} {
			if r.StatusCode < 400 || r.StatusCode >= 500 {
				t.Errorf("%s %s: %d %.200s", r.Request.Method, r.Request.URL.RequestURI(), r.StatusCode, r.body)
			}
		}
		b.sh(t, "test -e /usr/bin/env && test ! -e /tmp/through")
	})
}

func TestWatchIsAStreamOfEvents(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		response, err := b.Send(t.Context(), http.MethodGet, "/v1/sandboxes/"+b.SandboxID+"/files/watch?path=/work&recursive=true", nil, nil)
		check(t, err)
		defer response.Body.Close()
		lines := bufio.NewScanner(response.Body)
		await := func(text string) {
			t.Helper()
			for lines.Scan() {
				if strings.Contains(lines.Text(), text) {
					return
				}
			}
			t.Fatalf("the stream ended before %s", text)
		}
		await("event: watching")
		b.sh(t, "mkdir new")
		await(`{"kind":"create","name":"new"}`)
		b.sh(t, "echo > new/file")
		await(`{"kind":"write","name":"new/file"}`)
	})
}
