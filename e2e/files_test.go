package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/api"
)

func (b box) rawPath(path string) string {
	return "/v1/sandboxes/" + b.SandboxID + "/files/raw?path=" + url.QueryEscape(path)
}

func TestFilesRoundTripExactly(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		const name = "-é 文.bin"
		for _, size := range []int{8 << 20, 200 << 10, 0} {
			content := make([]byte, size)
			must(rand.NewChaCha8([32]byte{}).Read(content))(t)
			encoded := base64.StdEncoding.EncodeToString(content)
			written := b.tool(t, "rent_write_file", `{"sandbox_id":"`+b.SandboxID+`","path":"`+name+`","encoding":"base64","content":"`+encoded+`"}`)
			info := decode[api.FileInfo](t, string(written.Structured))
			equal(t, "info", info, api.FileInfo{Name: name, Path: "/work/" + name, Type: "file", Size: int64(size), Mode: "0644", ModifiedAt: info.ModifiedAt})
			equal(t, "the hash inside", b.sh(t, "sha256sum <'"+name+"'"), fmt.Sprintf("%x  -\n", sha256.Sum256(content)))

			var paged []byte
			for part := (api.FileContent{More: true}); part.More; {
				part = must(b.ReadFile(t.Context(), api.ReadFileRequest{AtPath: b.at(name), Offset: part.NextOffset}))(t)
				paged = append(paged, must(base64.StdEncoding.DecodeString(part.Content))(t)...)
			}
			b.http(t, "PUT", b.rawPath("copy"), string(content))
			if !bytes.Equal(paged, content) || b.http(t, "GET", b.rawPath("copy"), "").body != string(content) {
				t.Errorf("%d bytes did not come back as they were", size)
			}
		}
	})
}

func TestTextFilesAreReadInWholeCharacters(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		must(b.write(t, "t", "\uFEFFa文\r\n"))(t)
		part := must(b.ReadFile(t.Context(), api.ReadFileRequest{AtPath: b.at("t"), Bounded: api.Bounded{MaxBytes: 6}}))(t)
		equal(t, "a part", part, api.FileContent{Path: "/work/t", Size: 9, Content: "\uFEFFa", Encoding: "utf-8", More: true, NextOffset: 4})
		b.sh(t, `printf 'a\377' >binary`)
		forced := must(b.ReadFile(t.Context(), api.ReadFileRequest{AtPath: b.at("binary"), Encoding: api.UTF8}))(t)
		equal(t, "binary as text", fmt.Sprint(forced.Content, forced.Lossy), "a\uFFFDtrue")
	})
}

func TestWritesAreTheUsers(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		must(b.write(t, "a/b/c.txt", "one\n"))(t)
		b.sh(t, "echo x >>a/b/c.txt && rm -r a")

		program := api.WriteFileRequest{UploadFileRequest: api.UploadFileRequest{AtPath: b.at("run"), Mode: "0755"}, Content: "#!/bin/sh\necho one"}
		must(b.WriteFile(t.Context(), program))(t)
		b.sh(t, "ln -s run link")
		equal(t, "the mode of a rewritten file", must(b.write(t, "link", "#!/bin/sh\necho two"))(t).Mode, "0755")
		equal(t, "through the link", b.sh(t, "./run; readlink link; ls -A"), "two\nrun\nlink\nrun\n")

		equal(t, "the home", must(b.write(t, "~/x", ""))(t).Path, "/home/user/x")
		refused(t, errorOf(b.write(t, "/usr/bin/x", "")), api.PermissionDenied, "path")
		refused(t, errorOf(b.write(t, "run/x", "")), api.InvalidArgument, "path")
		refused(t, errorOf(b.read(t, "missing")), api.NotFound, "path")
		if b.sandbox.Features.RootUser {
			b.shAs(t, "root", "umask 077; echo private >secret")
			refused(t, errorOf(b.read(t, "secret")), api.PermissionDenied)
			asRoot := api.ReadFileRequest{AtPath: api.AtPath{InSandbox: b.InSandbox, Path: "secret", User: "root"}}
			equal(t, "as root", must(b.ReadFile(t.Context(), asRoot))(t).Content, "private\n")
		}
	})
}

func TestOnlyRegularFilesOfTheSandboxAreOpened(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		hostFile := filepath.Join(b.mode.folder(t), "host")
		check(t, os.WriteFile(hostFile, []byte("host"), 0o666))
		b.sh(t, "mkfifo p; ln -s /dev/zero z; ln -s /proc/self/environ env; ln -s /proc/self/root/etc/passwd magic; ln -s "+hostFile+" host")
		for _, path := range []string{"p", "z", "."} {
			refused(t, errorOf(b.read(t, path)), api.InvalidArgument, "not a regular file")
			refused(t, errorOf(b.write(t, path, "x")), api.InvalidArgument, "not a regular file")
		}
		for _, user := range b.users() {
			for _, path := range []string{"env", "magic", "/proc/1/mem", "/proc/self/exe", "host", "../../.." + hostFile} {
				content, err := b.ReadFile(t.Context(), api.ReadFileRequest{AtPath: api.AtPath{InSandbox: b.InSandbox, Path: path, User: user}})
				if err == nil {
					t.Errorf("%s read %s: %.100q", user, path, content.Content)
				}
			}
		}
	})
}

func TestEdit(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		edit := func(old, replacement string, all bool) (api.Edited, error) {
			return b.EditFile(t.Context(), api.EditFileRequest{AtPath: b.at("f"), Old: old, New: replacement, ReplaceAll: all})
		}
		b.sh(t, `printf 'one\r\ntwo two\r\naaa \377' >f; chmod 600 f`)
		refused(t, errorOf(edit("three", "x", false)), api.InvalidArgument, "does not occur")
		refused(t, errorOf(edit("two", "x", false)), api.InvalidArgument, "2 times", "replace_all")
		refused(t, errorOf(edit("aa", "x", false)), api.InvalidArgument, "2 times")
		refused(t, errorOf(edit("one\ntwo", "x", false)), api.InvalidArgument, "CRLF")
		equal(t, "every one", must(edit("two", "$1", true))(t), api.Edited{Path: "/work/f", Size: 17, Replaced: 2})
		must(edit("one", "", false))(t)
		b.sh(t, `printf '\r\n$1 $1\r\naaa \377' | cmp - f && [ $(stat -c %a f) = 600 ]`)

		b.sh(t, "seq 10 29 >f")
		var together sync.WaitGroup
		for n := 10; n < 30; n++ {
			together.Go(func() {
				if _, err := edit(fmt.Sprintln(n), "", false); err != nil {
					t.Error(err)
				}
			})
		}
		together.Wait()
		equal(t, "after edits at the same time", b.sh(t, "cat f"), "")
	})
}

func tarOf(t *testing.T, headers ...tar.Header) io.Reader {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, header := range headers {
		check(t, w.WriteHeader(&header))
		must(w.Write(bytes.Repeat([]byte("x"), int(header.Size))))(t)
	}
	check(t, w.Close())
	return &archive
}

func TestArchives(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		unpacked := must(b.UploadArchive(t.Context(), b.at("new/place"), tarOf(t,
			tar.Header{Name: "bin/tool", Mode: 0o4755, Size: 3},
			tar.Header{Name: "link", Typeflag: tar.TypeSymlink, Linkname: "bin/tool"},
			tar.Header{Name: "out", Typeflag: tar.TypeSymlink, Linkname: "/tmp"},
		)))(t)
		equal(t, "the result", unpacked, api.Unpacked{Path: "/work/new/place", Entries: 3, Bytes: 3})
		equal(t, "inside", b.sh(t, "cd new/place; stat -c '%U %a' bin bin/tool; cat link"), "user 755\nuser 755\nxxx")

		for _, name := range []string{"../escaped", "out/escaped"} {
			refused(t, errorOf(b.UploadArchive(t.Context(), b.at("new/place"), tarOf(t, tar.Header{Name: name, Size: 1}))), api.InvalidArgument, name[:3])
		}
		refused(t, errorOf(b.UploadArchive(t.Context(), b.at("new"), strings.NewReader(strings.Repeat("not a tar", 100)))), api.InvalidArgument, "tar")
		equal(t, "outside", b.sh(t, "ls new /tmp"), "/tmp:\n\nnew:\nplace\n")

		body := must(b.DownloadArchive(t.Context(), b.at("new/place")))(t)
		defer body.Close()
		var names []string
		entries := tar.NewReader(body)
		for header, err := entries.Next(); !errors.Is(err, io.EOF); header, err = entries.Next() {
			check(t, err)
			names = append(names, header.Name)
		}
		equal(t, "the entries", names, []string{"./", "bin/", "bin/tool", "link", "out"})

		b.sh(t, "chmod 0 new/place/bin/tool")
		refused(t, errorOf(b.DownloadArchive(t.Context(), b.at("new"))), api.PermissionDenied, "bin/tool")
	})
}
