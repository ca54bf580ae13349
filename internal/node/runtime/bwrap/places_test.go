package bwrap_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/testenv"
)

func TestFoldersAreAtTheirPlaces(t *testing.T) {
	m := newMachine(t)
	for _, from := range []*image.Image{m.host, m.container()} {
		for _, at := range []string{
			"/home/alice/src/app", "/tmp/x/app", "/root/app", "/home/user/app", "/app", "/var/tmp/a b,c:d",
			"/usr/src/sublet-test/app",
		} {
			data := foreign(t, "/data", "echo data > file")
			data.ReadOnly = true
			s := m.create(from, foreign(t, at, "echo work > file"), data)
			m.expect(s, `pwd -P; readlink /work; cat "$(pwd -P)/file" /data/file; touch new /var/tmp/new /tmp/new ~/new
				refuse "touch /data/new"`, at+" "+at+" work data")
			s.Close()
		}
	}
}

func TestSnapshotsHaveNoPlaces(t *testing.T) {
	m := newMachine(t)
	for _, from := range []*image.Image{m.host, m.container()} {
		s := m.create(from, foreign(t, "/home/alice/app", "echo work > file"))
		if space.Mode != ids.Single {
			m.expectAs(s, "root", `chown -h root /work; refuse "rm /work"; refuse "mv /work /moved"`, "")
		}
		m.expect(s, "echo saved > ~/file", "")
		saved := m.snapshot(s, from)
		plain := m.create(saved)
		m.expect(plain, `pwd -P; ls -A; ls /home; cat ~/file; touch scratch`, "/work user saved")

		again := m.create(m.snapshot(plain, saved), foreign(t, "/home/user/a/app", "echo work > file"))
		m.expect(again, `pwd -P; ls; cat ~/file`, "/home/user/a/app file saved")
	}
}

func TestPlacesThatCannotBeHad(t *testing.T) {
	m := newMachine(t)
	_, err := m.try(m.host, foreign(t, "/var/run/app", ""))
	wantRefusal(t, err, "/var/run is a link")
	_, err = m.try(m.container(), foreign(t, "/root/file/app", ""))
	wantRefusal(t, err, "/root/file is a file")
	_, err = m.try(m.host, foreign(t, "/a", ""), foreign(t, "/a", ""))
	wantRefusal(t, err, "another is mounted there")

	outer := foreign(t, "/outer", "mkdir inner; ln -s inner link")
	_, err = m.try(m.host, outer, foreign(t, "/outer/missing", ""))
	wantRefusal(t, err, "no folder is there")
	_, err = m.try(m.host, outer, foreign(t, "/outer/link", ""))
	wantRefusal(t, err, "a link or a file")
	s := m.create(m.host, foreign(t, "/outer/inner", "touch file"), outer)
	m.expect(s, "ls; ls /outer", "file inner link")
}

func TestDetachedMountAndKeptDescriptor(t *testing.T) {
	m := newMachine(t)
	folder := hostFolder(t, "echo detached > file")
	fd, err := unix.OpenTree(unix.AT_FDCWD, folder, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	testenv.Check(t, err)
	mount := os.NewFile(uintptr(fd), folder)
	reader, writer, err := os.Pipe()
	testenv.Check(t, err)
	defer reader.Close()
	s := m.create(m.host, runtime.Folder{At: "/app", ReadOnly: true, Mount: mount, Keep: writer})
	testenv.Check(t, errors.Join(mount.Close(), writer.Close()))
	m.expect(s, `cat file; grep -c " /app ro,nosuid,nodev" /proc/self/mountinfo`, "detached 1")

	hungUp, _ := unix.Poll([]unix.PollFd{{Fd: int32(reader.Fd())}}, 0)
	testenv.Equal(t, "hang-ups while the sandbox lives", hungUp, 0)
	s.Close()
	_, err = io.ReadAll(reader)
	testenv.Check(t, err)
}

func TestFileCallsTakeTheLinkForAFolder(t *testing.T) {
	m := newMachine(t)
	ctx := t.Context()
	var refusals [2][]string
	for i, at := range []string{"", "/home/alice/app"} {
		s := m.create(m.host, foreign(t, at, "echo content > file"))
		work := api.AtPath{Path: "/work"}
		info, err := s.Guest.Stat(ctx, work)
		testenv.Check(t, err)
		testenv.Equal(t, "stat", info.Type+" "+info.Path+" "+info.Name, api.TypeDir+" /work work")
		listing, err := s.Guest.ListFolder(ctx, api.ListFolderRequest{AtPath: work, Depth: 2})
		testenv.Check(t, err)
		testenv.Equal(t, "entry", listing.Entries[0].Path, "/work/file")

		var packed bytes.Buffer
		request := api.DownloadArchiveRequest{AtPath: work}
		request.NoFollow = true
		testenv.Check(t, s.Guest.Pack(ctx, request, &packed))
		first, err := tar.NewReader(bytes.NewReader(packed.Bytes())).Next()
		testenv.Check(t, err)
		testenv.Equal(t, "first entry", first.Typeflag, tar.TypeDir)
		m.expect(s, "rm file; mkdir ~/folder; touch ~/file", "")
		_, err = s.Guest.Unpack(ctx, work, &packed)
		testenv.Check(t, err)

		err = s.Guest.WatchFolder(ctx, api.WatchRequest{AtPath: work}, nil, func(event string, _ api.Change) error {
			if event == api.EventWatching {
				m.expect(s, "touch new", "")
			}
			if event == api.EventChange {
				return io.EOF
			}
			return nil
		})
		testenv.Equal(t, "watch", err, io.EOF)

		refused := func(_ any, err error) {
			if err == nil {
				t.Fatalf("call %d was not refused", len(refusals[i]))
			}
			refusals[i] = append(refusals[i], err.Error())
		}
		refused(s.Guest.Remove(ctx, work))
		refused(s.Guest.Move(ctx, api.MoveRequest{AtPath: work, To: "/tmp/moved"}))
		refused(s.Guest.Upload(ctx, api.UploadFileRequest{AtPath: work}, strings.NewReader("x")))
		refused(s.Guest.ReadFile(ctx, api.ReadFileRequest{AtPath: work}))
		refused(s.Guest.Move(ctx, api.MoveRequest{AtPath: api.AtPath{Path: "~/file"}, To: "/work"}))
		m.expect(s, "cat /work/file", "content")
	}
	testenv.Equal(t, "refusals", strings.Join(refusals[1][:4], "\n"), strings.Join(refusals[0][:4], "\n"))
}
