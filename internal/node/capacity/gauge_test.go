package capacity

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/testenv"
)

const limit = 2 << 20

// A writer is a sandbox that counts its halts.
type writer struct {
	dead              atomic.Bool
	halts             atomic.Int32
	written, unlinked atomic.Int64
}

func (w *writer) Alive() bool    { return !w.dead.Load() }
func (w *writer) Adopted() bool  { return false }
func (w *writer) Halt(api.Limit) { w.halts.Add(1) }
func (w *writer) Written() int64 { return w.written.Load() }

func (w *writer) ShowsUploads() bool { return false }

func (w *writer) WorkDir() string { return "/src/app" }

func (w *writer) Unlinked(string, []string) map[uint64]int64 {
	return map[uint64]int64{1: w.unlinked.Load()}
}

// A fixture is a monitor that watches one folder.
type fixture struct {
	*Monitor
	t        *testing.T
	area     Area
	diskUsed int64
}

func newFixture(t *testing.T, writers ...*writer) *fixture {
	t.Helper()
	t.Parallel()
	area := Area{Folder: t.TempDir(), Limit: api.LimitDisk, Bytes: func() int64 { return limit }}
	f := &fixture{Monitor: &Monitor{}, t: t, area: area}
	for _, w := range writers {
		f.Watch(w, "/", area)
	}
	return f
}

func (f *fixture) write(name string, size int) {
	f.t.Helper()
	testenv.Check(f.t, os.WriteFile(filepath.Join(f.area.Folder, name), make([]byte, size), 0o600))
}

// measure has the disk grow until the folder has been walked, and returns when all that follows from that is done.
func (f *fixture) measure() {
	f.t.Helper()
	began := time.Now()
	testenv.Eventually(f.t, "the folder has been measured", func() bool {
		f.mu.Lock()
		g := f.gauges[f.area.Folder]
		idle, measured := g.walking == nil, g.measuredAt.After(began)
		f.mu.Unlock()
		if idle && !measured {
			f.diskUsed += 2 * limit
			f.review(f.diskUsed, ample)
		}
		return idle && measured
	})
}

func TestGrowthPastTheLimitHaltsEachWriterOnce(t *testing.T) {
	first, second := &writer{}, &writer{}
	f := newFixture(t, first, second)
	f.write("small", limit/2)
	f.measure()
	testenv.Equal(t, "halts within the limit", first.halts.Load(), 0)

	f.write("large", limit)
	f.measure()
	f.measure() // with no growth, so that a command can delete files
	testenv.Equal(t, "halts", [2]int32{first.halts.Load(), second.halts.Load()}, [2]int32{1, 1})
	testenv.Equal(t, "a write", api.CodeOf(f.AdmitWrite(first)), api.QuotaExceeded)
	testenv.Equal(t, "a command", f.Admit(first), nil)

	f.write("more", limit)
	f.measure()
	testenv.Equal(t, "a command after more growth", api.CodeOf(f.Admit(first)), api.QuotaExceeded)
	for _, name := range []string{"large", "more"} {
		testenv.Check(t, os.Remove(filepath.Join(f.area.Folder, name)))
	}
	testenv.Eventually(t, "deleting has made room", func() bool { return f.AdmitWrite(first) == nil })
}

func TestDeletedFilesThatAreOpenCount(t *testing.T) {
	w := &writer{}
	f := newFixture(t, w)
	w.unlinked.Store(2 * limit)
	f.measure()
	testenv.Equal(t, "halts", w.halts.Load(), 1)
}

func TestGrowthByACallKillsNoCommand(t *testing.T) {
	w := &writer{}
	f := newFixture(t, w)
	done := f.Writing(w)
	f.write("uploaded", 2*limit)
	done()
	f.measure()
	testenv.Equal(t, "halts", w.halts.Load(), 0)
	testenv.Equal(t, "the next write", api.CodeOf(f.AdmitWrite(w)), api.QuotaExceeded)
}

func TestUploadsAtOnceShareTwiceTheLimit(t *testing.T) {
	w := &writer{}
	f := newFixture(t, w)
	upload := func() (io.Closer, error) {
		body := f.Guard(w, "/file", strings.NewReader(strings.Repeat("x", limit)))
		_, err := io.Copy(io.Discard, body)
		return body, err
	}
	bodies := make([]io.Closer, 5)
	var accepted atomic.Int32
	var uploads sync.WaitGroup
	for i := range bodies {
		uploads.Go(func() {
			var err error
			if bodies[i], err = upload(); err == nil {
				accepted.Add(1)
			}
		})
	}
	uploads.Go(func() { f.Refresh(f.area.Folder) })
	uploads.Wait()
	testenv.Equal(t, "at most two were accepted", accepted.Load() <= 2, true)
	for _, body := range bodies {
		body.Close()
	}
	_, err := upload()
	testenv.Equal(t, "an upload after them", err, nil)
}

func TestSandboxThatHasEndedIsForgotten(t *testing.T) {
	w := &writer{}
	f := newFixture(t, w)
	w.dead.Store(true)
	f.review(1, ample)
	testenv.Equal(t, "its figure", f.Used(f.area.Folder), nil)
	testenv.Equal(t, "sandboxes", len(f.bySandbox), 0)
}

func TestOnlyThoseThatWriteToANearlyFullDiskAreHalted(t *testing.T) {
	busy, quiet := &writer{}, &writer{}
	f := newFixture(t, busy, quiet)
	quiet.written.Store(1 << 30) // long ago
	f.haltWriters(true, true)
	busy.written.Store(2 * slack)
	f.haltWriters(true, true)
	testenv.Eventually(t, "the writer is halted", func() bool { return busy.halts.Load() == 1 })
	testenv.Equal(t, "halts of the other", quiet.halts.Load(), 0)
}
