package e2e

import (
	"syscall"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// renames succeeds only within one mount: ln makes a hard link, and does not fall back on a copy as mv does.
const renames = `set -e; d=$(mktemp -d); touch $d/file; ln $d/file /work/link; ln $d/file ~/link; ln $d/file /var/tmp/link
	rm /work/link ~/link /var/tmp/link; test $(stat -c %d $d/file) = $(stat -c %d /work)`

func TestScratchSpaceIsOneFileSystem(t *testing.T) {
	testenv.NeedPrograms(t, "python3")
	eachKindOfWork(t, func(t *testing.T, s *server, request api.CreateSandboxRequest) {
		b := s.rent(t, request)
		b.sh(t, "echo kept >file")
		if request.Workspace != "" {
			b = s.from(t, b.snapshot(t))
		}
		b.sh(t, renames)
		b.sh(t, `python3 -c 'import os, tempfile; os.rename(tempfile.mkdtemp(), "/work/x")'`)
		b.putOnDisk(t)
		b.resume(t)
		b.sh(t, renames)
		fork := b.fork(t)
		fork.sh(t, renames)
		equal(t, "the folders", fork.sh(t, "stat -c '%U %a' /work ~; stat -c %a /tmp; ls"),
			"user 755\nuser 755\n1777\nfile\nx\n")
	})
}

func TestScratchSpaceOfAnImageIsOneFileSystem(t *testing.T) {
	eachImageProject(t, func(t *testing.T, s *server) {
		image := newDepot(t).push(t, "box:1", imageOf(t, nil, busybox(t)))
		b := s.rent(t, api.CreateSandboxRequest{Image: image})
		b.sh(t, "sudo mkdir -p -m 1777 /var/tmp; "+renames)
		b.fork(t).sh(t, renames)
	})
}

func TestDiffAndRollbackFollowAFolderThatWasMovedIntoWork(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{})
		b.sh(t, "mkdir /tmp/in out; echo comes >/tmp/in/file; echo goes >out/file")
		early := b.snapshot(t)
		b.rollBack(t, early) // both now lie in a lower layer
		b.sh(t, "mv /tmp/in . && mv out ~ && echo unrelated >/tmp/other")
		diff := b.diffSince(t, api.DiffRequest{SnapshotID: early})
		contains(t, diff, "b/in/file", "+comes", "a/out/file", "-goes")
		lacks(t, diff, "unrelated")

		const look = "cat in/file ~/out/file; ls"
		late := b.snapshot(t)
		equal(t, "a snapshot", s.from(t, late).sh(t, look), "comes\ngoes\nin\n")
		equal(t, "a diff from it", b.diffSince(t, api.DiffRequest{SnapshotID: late}), "")
		b.rollBack(t, b.rollBack(t, early))
		equal(t, "back and forth", b.sh(t, look), "comes\ngoes\nin\n")
	})
}

// A release has stored /work, /tmp and the home as trees of their own.
func TestUpgradeKeepsFoldersThatWereMountsOfTheirOwn(t *testing.T) {
	eachRelease(t, func(t *testing.T, old installation) {
		s := old.newProject(t, allGrants...)
		const look = "cat file ~/file /tmp/file /var/tmp/file"
		live, attached := s.rent(t, api.CreateSandboxRequest{}), s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		for _, b := range []box{live, attached} {
			b.sh(t, "echo 1 >file; echo 2 >~/file; echo 3 >/tmp/file; echo 4 >/var/tmp/file")
		}
		var released string
		if live.sandbox.Features.RootUser {
			released = live.snapshot(t)
		}
		old.install(t, binary)
		old.stop(t, syscall.SIGTERM)
		old.start(t)

		boxes := []box{live, attached}
		if released != "" {
			boxes = append(boxes, s.from(t, released))
			over := s.rent(t, api.CreateSandboxRequest{SnapshotID: released, Workspace: "other"})
			over.sh(t, "echo 1 >file")
			boxes = append(boxes, over)
		}
		for _, b := range boxes {
			early := b.snapshot(t)
			b.sh(t, "echo more >>file")
			b.putOnDisk(t)
			b.resume(t)
			equal(t, "woken", b.sh(t, look), "1\nmore\n2\n3\n4\n")
			equal(t, "a fork", b.fork(t).sh(t, look), "1\nmore\n2\n3\n4\n")
			contains(t, b.diffSince(t, api.DiffRequest{SnapshotID: early}), " 1\n+more\n")
			b.rollBack(t, early)
			equal(t, "rolled back", b.sh(t, look), "1\n2\n3\n4\n")
		}
	})
}

func TestScratchSpaceAndPlacesNeedNoOverlay(t *testing.T) {
	t.Parallel()
	s := startOnOverlay(t, "--spares", "0")
	folder := s.mode.folder(t)
	equal(t, "renaming", finish(t, s.cli("run", "--ephemeral", "--", "sh", "-c", renames)), outcome{})
	shown := finish(t, s.cli("run", "--dir", folder, "--read-only", "--", "sh", "-c", "cd /work; pwd -P"))
	equal(t, "a folder at its own path: "+shown.stderr, shown.stdout, folder+"\n")
}
