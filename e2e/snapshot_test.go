package e2e

import (
	"os"
	"regexp"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func (b box) snapshot(t *testing.T) string {
	t.Helper()
	return must(b.SnapshotSandbox(t.Context(), api.SnapshotRequest{InSandbox: b.InSandbox}))(t).SnapshotID
}

func (s *server) from(t *testing.T, snapshot string) box {
	t.Helper()
	return s.rent(t, api.CreateSandboxRequest{SnapshotID: snapshot})
}

func (s *server) deleteSnapshot(t *testing.T, id string) error {
	return errorOf(s.DeleteSnapshot(t.Context(), api.InSnapshot{InProject: s.project, SnapshotID: id}))
}

func TestSnapshotKeepsFilesExactly(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		b.sh(t, `mkdir -p a/b closed; echo text >a/b/file; chmod 4751 a/b/file; ln a/b/file twin; ln -s /nowhere dangling; mkfifo pipe; touch -d 2001-02-03 a/b
			truncate -s 5G sparse; echo end >>sparse; echo home >~/.profile; echo tmp >/tmp/x; chmod 0 closed; touch $'odd\n\xff'; chmod 750 .`)
		b.sh(t, byKernel("true", "rm pipe")) // gVisor keeps a FIFO in its memory, and not among the files
		list := `find . ~ /tmp -printf '%p %y %m %U:%G %n %l\n' 2>/dev/null | sort | cat -v; stat -c %y a/b; cat twin ~/.profile /tmp/x; tail -c4 sparse`
		if b.sandbox.Features.RootUser {
			b.sh(t, "sudo install -o 33 -g 34 -m 640 /dev/null other")
		}
		taken := must(s.SnapshotSandbox(t.Context(), api.SnapshotRequest{InSandbox: b.InSandbox, Name: "mine"}))(t)
		if taken.SizeBytes <= 0 || taken.SizeBytes > 1<<20 {
			t.Errorf("it takes %d bytes", taken.SizeBytes)
		}
		want := b.sh(t, list)
		b.sh(t, "echo later >twin")
		first, second := s.from(t, taken.SnapshotID), s.from(t, "mine")
		equal(t, "by its name", second.sandbox.SnapshotID, taken.SnapshotID)
		// An overlay does not count the links of a folder that it merges.
		unlinked := regexp.MustCompile(`(?m)( d \d+ \S+) \d+ $`)
		for _, copied := range []box{first, second} {
			equal(t, "the files", unlinked.ReplaceAllString(copied.sh(t, list), "$1"), unlinked.ReplaceAllString(want, "$1"))
			copied.sh(t, "rm -r a; echo changed >~/.profile")
		}
		equal(t, "a job", s.job(t, api.RunJobRequest{SnapshotID: "mine", Command: "cat twin"}).Output, "text\n")
		equal(t, "with a workspace", s.job(t, api.RunJobRequest{SnapshotID: "mine", Workspace: "w", Command: "ls; cat ~/.profile"}).Output, "home\n")
	})
}

func TestSnapshotsOfSnapshotsKeepDeletionsAndRenames(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		s := startServer(t, m, "--spares", "1")
		b := s.rent(t, api.CreateSandboxRequest{})
		system, want := "true", ""
		if b.sh(t, "mkdir moved emptied; touch moved/in emptied/old gone kept"); b.sandbox.Features.WritableSystem {
			b.sh(t, "sudo sh -c 'rm /usr/bin/tac; mv /usr/sbin /usr/moved; echo new >/etc/new'")
			system, want = "cat /etc/new; ls /usr/moved | grep -cm1 .; ! ls /usr/bin/tac && ! ls /usr/sbin", "new\n1\n"
		}
		first := b.snapshot(t)
		child := s.from(t, first)
		child.sh(t, "rm -r gone emptied; mkdir emptied; touch emptied/new; mv moved renamed")
		check(t, s.deleteSnapshot(t, first))
		refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{SnapshotID: first})), api.NotFound)
		second := child.snapshot(t)

		s.reboot(t)
		last := s.from(t, second)
		equal(t, "the files", last.sh(t, "echo * */*; "+system), "emptied kept renamed emptied/new renamed/in\n"+want)
		check(t, s.deleteSnapshot(t, second))
		equal(t, "a sandbox on a deleted one", last.sh(t, "ls kept"), "kept\n")
		must(s.TerminateSandbox(t.Context(), last.InSandbox))(t)
		eventually(t, "their disk is free", func() bool {
			return s.layers() == 0 && must(s.Overview(t.Context(), s.project))(t).Limits.SnapshotBytes == 0
		})
	})
}

func TestSnapshotIsOfOneMoment(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		b.sh(t, "for i in $(seq 300); do head -c 20000 /dev/zero >fill$i; done")
		p := b.start(t, `i=0; while :; do echo $((++i)) >>a; echo $i >>~/z; [ $i = 9 ] && echo up; done`)
		p.await(t, "up")
		for range 3 {
			equal(t, "the two files", b.job(t, api.RunJobRequest{SnapshotID: b.snapshot(t), Command: "echo $(( ($(wc -l <a) - $(wc -l <~/z)) / 2 ))"}).Output, "0\n")
		}
		before := b.sh(t, "wc -l <a")
		eventually(t, "the writer goes on", func() bool { return b.sh(t, "wc -l <a") != before })
		must(p.kill(t, "KILL"))(t)
	})
}

func TestSnapshotsBelongToTheirProjectAndCount(t *testing.T) {
	s := oneProject(t, allGrants...)
	s.limit(t, api.Limits{MaxSnapshotMB: new(5)})
	b, other := s.rent(t, api.CreateSandboxRequest{}), s.newProject(t, allGrants...)
	b.sh(t, "head -c 3M /dev/zero >big")
	request := api.SnapshotRequest{InSandbox: b.InSandbox, Repeatable: api.Repeatable{IdempotencyKey: "once"}}
	first := must(s.SnapshotSandbox(t.Context(), request))(t)
	equal(t, "a repeat", must(s.SnapshotSandbox(t.Context(), request))(t), first)
	b.sh(t, "touch big")
	refused(t, errorOf(s.SnapshotSandbox(t.Context(), api.SnapshotRequest{InSandbox: b.InSandbox})), api.QuotaExceeded, "--max-snapshot-mb")
	equal(t, "the list", must(s.ListSnapshots(t.Context(), api.ListSnapshotsRequest{InProject: s.project}))(t).Data, []api.Snapshot{first})

	refused(t, errorOf(other.CreateSandbox(t.Context(), api.CreateSandboxRequest{SnapshotID: first.SnapshotID})), api.NotFound)
	refused(t, other.deleteSnapshot(t, first.SnapshotID), api.NotFound)
	refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{SnapshotID: first.SnapshotID, Image: "other:1"})), api.InvalidArgument, "leave image out")
	check(t, s.deleteSnapshot(t, first.SnapshotID))
	last := b.snapshot(t)
	must(s.admin(t).DeleteProject(t.Context(), api.DeleteProjectRequest{InProject: s.project, Terminate: true}))(t)
	eventually(t, "a deleted project's is gone", func() bool { return errorOf(os.Stat(s.state.Path("layers/"+last))) != nil })
}

func TestSnapshotCannotLeadAMountElsewhere(t *testing.T) {
	testenv.NeedRoot(t)
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{})
	b.shAs(t, "root", `cd /var/lib; printf '#!/bin/sh\n' >dpkg/guest; chmod +x dpkg/guest; cd /; mv /var/lib /old`)
	look := api.RunJobRequest{SnapshotID: b.snapshot(t), Command: "ls /var/lib/dpkg/guest; head -c4 /.sublet/guest | tail -c3"}
	equal(t, "with /var/lib moved", s.job(t, look).Output, "/var/lib/dpkg/guest\nELF")
	for _, change := range []string{
		"mkdir /var/lib; ln -s /.sublet /var/lib/dpkg", "ln -sfn / /var/lib/dpkg",
		"rm -r /var/lib; ln -s /old /var/lib", "rm /var/lib; touch /var/lib",
	} {
		b.shAs(t, "root", change)
		refused(t, errorOf(s.CreateSandbox(t.Context(), api.CreateSandboxRequest{SnapshotID: b.snapshot(t)})), api.InvalidArgument, "a link or a file")
	}

	b = s.rent(t, api.CreateSandboxRequest{})
	b.shAs(t, "root", "cd /; rmdir /work; ln -s /.sublet /work")
	over := api.CreateSandboxRequest{SnapshotID: b.snapshot(t), Workspace: "w"}
	refused(t, errorOf(s.CreateSandbox(t.Context(), over)), api.InvalidArgument, "a link or a file")
}

func TestSnapshotNeverCopiesAFileTwice(t *testing.T) {
	b := oneProject(t, allGrants...).rent(t, api.CreateSandboxRequest{})
	b.sh(t, `n=$(printf %0200d 0); for i in $(seq 22); do mkdir $n; cd $n; done; echo text >file; ln file twin`)
	refused(t, errorOf(b.SnapshotSandbox(t.Context(), api.SnapshotRequest{InSandbox: b.InSandbox})), api.TooLarge, "hard links")
}

func TestRefusedForkIsAudited(t *testing.T) {
	s := oneProject(t, allGrants...)
	b := s.rent(t, api.CreateSandboxRequest{})
	s.grant(t, api.GrantRent, api.SetGrantRequest{Limit: new(1)})
	forks := must(s.ForkSandbox(t.Context(), api.ForkRequest{InSandbox: b.InSandbox, Count: 2}))(t)
	equal(t, "forks and errors", [2]int{len(forks.Sandboxes), len(forks.Errors)}, [2]int{1, 1})
	var outcomes []string
	for _, e := range s.events(t, api.EventFilter{Kind: api.KindRefusal, SandboxID: b.SandboxID}) {
		outcomes = append(outcomes, e.Operation+" "+e.Outcome)
	}
	equal(t, "refusals", outcomes, []string{"rent_fork_sandbox quota_exceeded"})
}

func TestCrashDuringAForkLeavesNoSnapshot(t *testing.T) {
	s := imageServer(t)
	b := s.rent(t, api.CreateSandboxRequest{Metadata: map[string]string{"forked": "yes"}})
	b.sh(t, "echo kept >~/file")
	before := s.layers()
	go func() { _, _ = s.ForkSandbox(t.Context(), api.ForkRequest{InSandbox: b.InSandbox, Count: 20}) }()
	eventually(t, "the first fork runs", func() bool { return len(must(s.ListSandboxes(t.Context(), api.ListSandboxesRequest{}))(t).Data) > 1 })
	s.crash(t)
	equal(t, "snapshots", len(must(s.ListSnapshots(t.Context(), api.ListSnapshotsRequest{InProject: s.project}))(t).Data), 0)
	for _, live := range must(s.ListSandboxes(t.Context(), api.ListSandboxesRequest{}))(t).Data {
		equal(t, "a fork's file", box{s, api.InSandbox{SandboxID: live.SandboxID}, live}.sh(t, "cat ~/file"), "kept\n")
	}
	must(s.TerminateSandboxes(t.Context(), api.TerminateSandboxesRequest{Metadata: b.sandbox.Metadata}))(t)
	eventually(t, "the snapshot's files are gone", func() bool { return s.layers() == before })
}
