package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func (s *server) deleteWorkspace(t *testing.T, name string) error {
	return errorOf(s.DeleteWorkspace(t.Context(), api.InWorkspace{InProject: s.project, Name: name}))
}

func TestSandboxesJobsAndForksMountMoreWorkspaces(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		s.job(t, inWorkspace("data", "echo given >file", nil))
		mounts := []api.Mount{{Workspace: "data", Path: "/srv/data", ReadOnly: true}, {Workspace: "cache", Path: "/home/user/.cache"}}
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "w", Mounts: mounts})
		equal(t, "the record", b.get(t).Mounts, mounts)
		equal(t, "inside", b.sh(t, "touch here; cp /srv/data/file ~/.cache; cat ~/.cache/file"), "given\n")
		for _, user := range b.users() {
			contains(t, b.shAs(t, user, "! touch /srv/data/more 2>&1"), "Read-only")
		}

		job := s.job(t, api.RunJobRequest{Command: "ls /a; cat /a/file", Mounts: []api.Mount{{Workspace: "cache", Path: "/a"}}})
		equal(t, "a job", job.Output, "file\ngiven\n")
		equal(t, "its record", s.poll(t, job, 0).Mounts, []api.Mount{{Workspace: "cache", Path: "/a"}})

		forks := must(s.ForkSandbox(t.Context(), api.ForkRequest{InSandbox: b.InSandbox}))(t)
		equal(t, "the fork's errors", forks.Errors, []api.Error{})
		fork := box{s, api.InSandbox{SandboxID: forks.Sandboxes[0].SandboxID}, forks.Sandboxes[0]}
		equal(t, "the fork's record", fork.sandbox.Mounts, mounts)
		fork.sh(t, "! touch /srv/data/more && echo forked >~/.cache/file")
		equal(t, "what the fork wrote", b.sh(t, "cat ~/.cache/file"), "forked\n")
		equal(t, "a snapshot", s.job(t, api.RunJobRequest{SnapshotID: b.snapshot(t), Command: "cat ~/.cache/* /srv/data/* 2>/dev/null"}).Output, "")

		for _, user := range []box{b, fork} {
			refused(t, s.deleteWorkspace(t, "data"), api.Conflict)
			must(s.TerminateSandbox(t.Context(), user.InSandbox))(t)
		}
		eventually(t, "the workspace can be deleted", func() bool { return s.deleteWorkspace(t, "data") == nil })
	})
}

func TestMasksFollowMountsThatCanBeWritten(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		value := newValue()
		reader := s.rent(t, api.CreateSandboxRequest{Mounts: []api.Mount{{Workspace: "out", Path: "/out", ReadOnly: true}}})
		s.job(t, api.RunJobRequest{
			Command: "echo $S >/out/file", Env: s.secret(t, "a/b", value),
			Mounts: []api.Mount{{Workspace: "in", Path: "/in", ReadOnly: true}, {Workspace: "out", Path: "/out"}},
		})
		equal(t, "a live reader", reader.sh(t, "cat /out/file"), "[masked:a/b]\n")
		equal(t, "a later job", s.job(t, inWorkspace("out", "cat file", nil)).Output, "[masked:a/b]\n")
		equal(t, "the workspace that was only read", s.job(t, inWorkspace("in", "echo "+value, nil)).Output, value+"\n")
	})
}

func TestMountsOutlastACrash(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "0", "--workspace-mb", "8")
		at := func(name string) []api.Mount { return []api.Mount{{Workspace: name, Path: "/data"}} }
		b := s.rent(t, api.CreateSandboxRequest{Mounts: at("leased")})
		s.job(t, inWorkspace("awaited", "echo kept >file", nil))
		s.limit(t, api.Limits{MaxJobs: new(1)})
		running := s.submit(t, api.RunJobRequest{Command: "sleep 600", Ephemeral: true, Mounts: at("running")})
		queued := s.submit(t, api.RunJobRequest{Command: "cat /data/file", Ephemeral: true, Mounts: at("awaited")})
		refused(t, s.deleteWorkspace(t, "awaited"), api.Conflict)

		s.crash(t)
		equal(t, "the record", b.get(t).Mounts, at("leased"))
		for _, name := range []string{"leased", "running", "awaited"} {
			refused(t, s.deleteWorkspace(t, name), api.Conflict)
		}
		must(s.CancelJob(t.Context(), s.inJob(running)))(t)
		equal(t, "the queued job", s.poll(t, queued, 60).Output, "kept\n")
		s.job(t, inWorkspace("leased", "echo $S >file", s.secret(t, "a/b", newValue())))
		equal(t, "a mask", b.sh(t, "cat /data/file"), "[masked:a/b]\n")
		equal(t, "the limit", b.exec(t, "head -c 20M /dev/zero >/data/large; sleep 45").LimitReached, api.LimitWorkspace)
	})
}

func TestFolderOfTheHostCanBeMounted(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		folder, owner := checkout(t, s.mode)
		check(t, s.addFolder(t, "app", api.HostFolder{Live: true, Path: folder, Temporary: true}))
		other, _ := checkout(t, s.mode)
		check(t, os.Chmod(other, 0o755))
		check(t, s.addFolder(t, "locked", api.HostFolder{Live: true, Path: other, ReadOnly: true}))
		mounts := []api.Mount{{Workspace: "app", Path: "/app"}, {Workspace: "locked", Path: "/locked"}}
		job := s.job(t, api.RunJobRequest{Command: "cp /locked/file /app/copy && ! touch /locked/more", Mounts: mounts})
		equal(t, "the job", job.Outcome, exited(0))
		equal(t, "outside", []any{string(must(os.ReadFile(folder + "/copy"))(t)), ownerOf(t, folder+"/copy")}, []any{"old\n", owner})
		eventually(t, "the temporary workspace is gone", func() bool {
			return api.CodeOf(errorOf(s.GetWorkspace(t.Context(), api.InWorkspace{InProject: s.project, Name: "app"}))) == api.NotFound
		})

		mixed := s.job(t, api.RunJobRequest{Command: "cp /locked/file .", Workspace: "w", Mounts: mounts[1:]})
		equal(t, "beside a workspace that the server keeps", mixed.Outcome, exited(0))
		check(t, s.addFolder(t, "app", api.HostFolder{Live: true, Path: folder}))
		both := s.job(t, api.RunJobRequest{Command: "touch here /app/there", Workspace: "w", Mounts: mounts[:1]})
		if s.mode == asSubordinate {
			contains(t, both.Detail, "mount one of them read-only")
		} else {
			equal(t, "writing to both", both.Outcome, exited(0))
		}
		s.job(t, inWorkspace("kept", "echo kept >file", nil))
		mounts[0] = api.Mount{Workspace: "kept", Path: "/kept", ReadOnly: true}
		equal(t, "beside one that is only read", s.job(t, api.RunJobRequest{Command: "cat /{kept,locked}/file", Mounts: mounts}).Output, "kept\nold\n")
	})
}

func TestBadMountsAreRefusedBeforeAnythingIsMade(t *testing.T) {
	s := oneProject(t, allGrants...)
	var many []string
	for i := range 17 {
		many = append(many, fmt.Sprintf(`{"workspace":"w%d","path":"/m%[1]d"}`, i))
	}
	for mounts, want := range map[string]string{
		`"a:/a"`:            "an array of objects with the fields workspace, path, read_only",
		`{"workspace":"a"}`: "mounts[0].path is required",
		`null`:              "mounts[0].workspace is required",
		`{"workspace":"a","path":"/a","readonly":true}`:               "unknown field",
		`{"workspace":"a","path":"/a","read_only":"yes"}`:             "mounts[0].read_only must be a boolean",
		`{"workspace":"../a","path":"/a"}`:                            "a workspace's name",
		`{"workspace":"a","path":"a"}`:                                "not an absolute path",
		`{"workspace":"a","path":"/proc/a"}`:                          "its own /proc",
		`{"workspace":"w","path":"/a"}`:                               "at /work already",
		`{"workspace":"a","path":"/a"},{"workspace":"a","path":"/b"}`: "workspace a twice",
		`{"workspace":"a","path":"/a"},{"workspace":"b","path":"/a"}`: "twice; give each",
		strings.Join(many, ","):                                       "limit of 16",
	} {
		arguments := `{"workspace":"w","mounts":[` + mounts + `]`
		contains(t, s.tool(t, "rent_create_sandbox", arguments+"}").Content[0].Text, want)
		contains(t, s.tool(t, "executor_run", arguments+`,"project_id":"`+s.project.ProjectID+`","command":"true"}`).Content[0].Text, want)
	}
	refused(t, s.deleteWorkspace(t, "w"), api.NotFound)
	equal(t, "jobs", len(must(s.ListJobs(t.Context(), api.ListJobsRequest{InProject: s.project}))(t).Data), 0)
}

func TestMountsArePartOfAnIdempotencyKeysRequest(t *testing.T) {
	s := oneProject(t, allGrants...)
	r := api.RunJobRequest{Command: "true", Mounts: []api.Mount{{Workspace: "a", Path: "/a"}}}
	r.InProject = s.project
	r.IdempotencyKey = "key"
	equal(t, "a repeat", s.submit(t, r).JobID, s.submit(t, r).JobID)
	r.Mounts[0].ReadOnly = true
	refused(t, errorOf(s.RunJob(t.Context(), r)), api.Conflict)
}

func TestMountsOfOneSandboxAreOnOneNode(t *testing.T) {
	t.Parallel()
	f := newFleet(t)
	first, second := f.add(t, "first"), f.add(t, "second")
	first.job(t, inWorkspace("a", "echo a >file", nil))
	second.job(t, inWorkspace("b", "true", nil))
	mounts := []api.Mount{{Workspace: "new", Path: "/new"}, {Workspace: "a", Path: "/a"}}
	equal(t, "a job", second.job(t, api.RunJobRequest{Command: "cat /a/file", Mounts: mounts}).Output, "a\n")
	_, err := second.CreateSandbox(t.Context(), api.CreateSandboxRequest{Workspace: "b", Mounts: mounts})
	refused(t, err, api.Conflict, "workspace b is on the node second", "new on first")

	w := second.runOnTerminal(t, "read line; cat file; echo got $line", "--workspace", "a")
	must(w.WriteString("keys\r"))(t)
	w.await(t, "got keys")
	w.ends(t, 0)
}
