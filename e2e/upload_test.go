package e2e

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

// A stalledUpload has sent a part of its body, and waits.
type stalledUpload struct {
	feed  *io.PipeWriter
	ended chan error
}

func beginUpload(send func(io.Reader) error) stalledUpload {
	body, feed := io.Pipe()
	upload := stalledUpload{feed, make(chan error, 1)}
	go func() {
		upload.ended <- send(body)
		body.Close()
	}()
	return upload
}

// stall returns once the guest has taken most of part, which must be larger than all buffers on the way.
func stall(t *testing.T, part []byte, send func(io.Reader) error) stalledUpload {
	t.Helper()
	upload := beginUpload(send)
	must(upload.feed.Write(part))(t)
	return upload
}

const stalledBytes = 24 << 20

func (b box) stallFile(t *testing.T, path string) stalledUpload {
	t.Helper()
	return stall(t, make([]byte, stalledBytes), func(body io.Reader) error {
		return errorOf(b.UploadFile(t.Context(), api.UploadFileRequest{AtPath: b.at(path)}, body))
	})
}

// stallArchive sends whole entries for "old" and "new/file", and most of a third.
func (b box) stallArchive(t *testing.T) stalledUpload {
	t.Helper()
	whole := must(io.ReadAll(tarOf(t,
		tar.Header{Name: "old", Mode: 0o644, Size: 5},
		tar.Header{Name: "new/file", Mode: 0o644, Size: 5},
		tar.Header{Name: "large", Mode: 0o644, Size: stalledBytes})))(t)
	return stall(t, whole[:stalledBytes], func(body io.Reader) error {
		return errorOf(b.UploadArchive(t.Context(), b.at("."), body))
	})
}

func (u stalledUpload) breakOff(t *testing.T) {
	t.Helper()
	u.feed.CloseWithError(io.ErrUnexpectedEOF)
	if <-u.ended == nil {
		t.Error("a broken upload was acknowledged")
	}
}

// listing shows every name in /work, and the content of each file.
const listing = `find . -mindepth 1 | sort | while read -r name; do echo "$name"; [ ! -f "$name" ] || head -c 20 "$name"; done`

// awaitUploads returns once no guest of the server holds an upload's file any more.
func (b box) awaitUploads(t *testing.T) {
	t.Helper()
	eventually(t, "the uploads' content is freed", func() bool {
		return !slices.ContainsFunc(byKernel(b.guests(), b.sentries()), func(guest int) bool {
			descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", guest))
			return slices.ContainsFunc(descriptors, func(descriptor string) bool {
				name, _ := os.Readlink(descriptor)
				return strings.HasSuffix(name, " (deleted)") && strings.Contains(name, "/work/")
			})
		})
	})
}

func TestRetryOfAStalledUploadStays(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		first := b.stallFile(t, "deep/file")
		must(b.UploadFile(t.Context(), api.UploadFileRequest{AtPath: b.at("deep/file")}, strings.NewReader("retry\n")))(t)
		first.breakOff(t)
		b.awaitUploads(t)
		equal(t, "the files", b.sh(t, listing), "./deep\n./deep/file\nretry\n")
	})
}

func TestBrokenUploadChangesNothing(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		b.sh(t, "echo old >old; echo linked >linked; ln linked twin")
		before := b.sh(t, listing)
		uploads := []stalledUpload{b.stallFile(t, "old"), b.stallFile(t, "linked"), b.stallFile(t, "new/file"), b.stallArchive(t)}
		equal(t, "while they stall", b.sh(t, listing), before)
		for _, upload := range uploads {
			upload.breakOff(t)
		}
		b.awaitUploads(t)
		equal(t, "afterwards", b.sh(t, listing), before)

		must(b.write(t, "linked", "both\n"))(t)
		equal(t, "a whole write keeps hard links", b.sh(t, "cat twin"), "both\n")
	})
}

func TestUploadAtTheEndOfALeaseChangesNothing(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		b.sh(t, "echo old >old; echo linked >linked; ln linked twin")
		before := b.sh(t, listing)
		uploads := []stalledUpload{b.stallFile(t, "linked"), b.stallFile(t, "new/file"), b.stallArchive(t)}
		must(b.TerminateSandbox(t.Context(), b.InSandbox))(t)
		for _, upload := range uploads {
			upload.breakOff(t)
		}
		equal(t, "the workspace", s.job(t, api.RunJobRequest{Workspace: "w", Command: listing}).Output, before)
	})
}

func TestArchiveThatIsRefusedMidwayChangesNothing(t *testing.T) {
	eachBox(t, func(t *testing.T, b box) {
		b.sh(t, "echo old >old; mkdir folder")
		before := b.sh(t, listing)
		archive := tarOf(t, tar.Header{Name: "old", Size: 1}, tar.Header{Name: "a/b", Size: 1}, tar.Header{Name: "folder", Size: 1})
		refused(t, errorOf(b.UploadArchive(t.Context(), b.at("."), archive)), api.Conflict, "folder")
		unfinished := io.LimitReader(tarOf(t, tar.Header{Name: "old", Size: 512}, tar.Header{Name: "more"}), 1024)
		refused(t, errorOf(b.UploadArchive(t.Context(), b.at("."), unfinished)), api.InvalidArgument, "stops before")
		equal(t, "the files", b.sh(t, listing), before)
	})
}

func TestUploadsAtAMeasuredLimitKillNothing(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		s.limit(t, api.Limits{MaxDiskMB: new(16), MaxWorkspaceMB: new(48)})
		b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
		bystander := b.startWithStdin(t, "cat")
		upload := func(path string, mb int) error {
			return errorOf(b.UploadFile(t.Context(), api.UploadFileRequest{AtPath: b.at(path)}, bytes.NewReader(make([]byte, mb<<20))))
		}
		refused(t, upload("/tmp/large", 32), api.QuotaExceeded, "disk_mb of 16")
		refused(t, upload("larger", 64), api.QuotaExceeded, "workspace_mb of 48")
		stalled := b.stallFile(t, "large")
		check(t, upload("large", 32))
		check(t, upload("large", 32))
		stalled.breakOff(t)
		equal(t, "the files", b.sh(t, "ls /tmp ."), ".:\nlarge\n\n/tmp:\n")

		check(t, upload("second", 32))
		eventually(t, "the workspace is found to be past its limit", func() bool { return api.CodeOf(upload("third", 0)) == api.QuotaExceeded })
		equal(t, "a bystander", bystander.output(t, api.OutputQuery{}).Running, true)
		equal(t, "a command that adds to it", b.exec(t, "head -c 4M /dev/zero >more; sleep 600").LimitReached, api.LimitWorkspace)
	})
}

func TestArchiveThatIsBeingPutInPlaceAtTheEndIsUndone(t *testing.T) {
	testenv.NeedRoot(t)
	t.Parallel()
	s := startServer(t, asRoot, "--spares", "0")
	files := byKernel(30_000, 6000) // each takes gVisor longer
	b := s.rent(t, api.CreateSandboxRequest{Workspace: "w"})
	b.sh(t, fmt.Sprintf("seq %d | xargs touch", files))
	var headers []tar.Header
	for i := range files {
		headers = append(headers, tar.Header{Name: strconv.Itoa(i + 1), Mode: 0o644, Size: 1})
	}
	archive, ended := tarOf(t, headers...), make(chan error)
	go func() { ended <- errorOf(b.UploadArchive(t.Context(), b.at("."), archive)) }()
	eventually(t, "a third is in place", func() bool {
		info, err := os.Stat(s.state.Path(fmt.Sprint("workspaces/default/w/", files/3)))
		return err == nil && info.Size() == 1
	})
	must(s.TerminateSandbox(t.Context(), b.InSandbox))(t)
	acknowledged := <-ended == nil
	counts := s.job(t, inWorkspace("w", "ls -A | wc -l; find . -type f -size 1c | wc -l", nil)).Output
	if all, none := fmt.Sprintf("%d\n%[1]d\n", files), fmt.Sprintf("%d\n0\n", files); counts != all && (acknowledged || counts != none) {
		t.Errorf("acknowledged: %v; files, and new ones: %q", acknowledged, counts)
	}
}

func TestEditsFromTwoSandboxesAllLand(t *testing.T) {
	eachProject(t, func(t *testing.T, s *server) {
		shared := api.CreateSandboxRequest{Workspace: "w"}
		boxes := []box{s.rent(t, shared), s.rent(t, shared)}
		const lines = 40
		boxes[0].sh(t, fmt.Sprintf("seq -f 'line %%g.' %d >plain; cp plain linked; ln linked twin", lines))
		var edits sync.WaitGroup
		for i := range lines {
			b := boxes[i%2]
			for _, name := range []string{"plain", []string{"linked", "twin"}[i/2%2]} {
				edits.Go(func() {
					edit := api.EditFileRequest{AtPath: b.at(name), Old: fmt.Sprintf("line %d.", i+1), New: "edited"}
					if _, err := b.EditFile(t.Context(), edit); err != nil {
						t.Error(err)
					}
				})
			}
		}
		edits.Wait()
		equal(t, "the edits", boxes[1].sh(t, "grep -c edited *"), fmt.Sprintf("linked:%[1]d\nplain:%[1]d\ntwin:%[1]d\n", lines))
	})
}
