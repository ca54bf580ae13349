package process

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sync/semaphore"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// ResultsSuffix turns the name of a cell's log into that of its results file.
const ResultsSuffix = ".results"

const mostResultsBytes = guestapi.MaxResultsBytes + guestapi.ResultsReserve

func (p *Process) resultsPath() string { return p.logPath() + ResultsSuffix }

// A ResultsReader reads a cell's results file, which may still grow.
type ResultsReader struct {
	process *Process
	offset  int64
	// waiting has been read, and comes after more output.
	waiting *guestapi.Entry
}

// Results returns a reader of a cell's results, from their start.
func (p *Process) Results() *ResultsReader { return &ResultsReader{process: p} }

// resultsInMemory bounds the bytes of the results files that are being read whole.
var resultsInMemory = semaphore.NewWeighted(2 * mostResultsBytes)

// Reserve waits until there is memory to hold all the results at once.
func (r *ResultsReader) Reserve(ctx context.Context) (release func(), err error) {
	const smallBytes = 1 << 20                  // which need not wait behind large ones
	info, _ := os.Stat(r.process.resultsPath()) // reading it reports an error
	if info == nil || info.Size() < smallBytes {
		return func() {}, nil
	}
	size := min(info.Size(), mostResultsBytes)
	return func() { resultsInMemory.Release(size) }, resultsInMemory.Acquire(ctx, size)
}

// Each calls take with the entries that have been added since the last call. It fails with [fs.ErrNotExist]
// once the file is past its retention.
func (r *ResultsReader) Each(take func(guestapi.Entry) error) error {
	return r.eachUpTo(math.MaxInt64, take)
}

// Interleave is [Process.Stream] from the start, with each entry taken at its place in the output.
func (r *ResultsReader) Interleave(ctx context.Context, send func(api.Output) error, take func(guestapi.Entry) error) error {
	p, f := r.process, format{}
	upToNextResult := func(cursor int64) (page, error) {
		pg, err := p.pager(f)(cursor) // first: then the file has every result that came amid this output
		if err == nil {
			err = r.eachUpTo(cursor, take)
		}
		if err != nil || r.waiting == nil || r.waiting.After >= pg.cursor {
			return pg, err
		}
		pg.release()
		return p.page(cursor, int(min(r.waiting.After-cursor, followBytes)), f)
	}
	err := p.follow(ctx, 0, true, upToNextResult, func(pg page) error {
		if err := send(p.output(pg, f)); err != nil {
			return err
		}
		return r.eachUpTo(pg.cursor, take)
	})
	if err != nil {
		return err
	}
	return r.Each(take)
}

// eachUpTo is Each as far as a cursor of the output.
func (r *ResultsReader) eachUpTo(cursor int64, take func(guestapi.Entry) error) error {
	file, err := os.Open(r.process.resultsPath())
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewReader(io.NewSectionReader(file, r.offset, mostResultsBytes-r.offset))
	for {
		if r.waiting == nil {
			r.waiting, err = r.next(lines)
		}
		entry := r.waiting
		if entry == nil || entry.After > cursor {
			return err
		}
		r.waiting = nil
		if err := take(*entry); err != nil {
			return err
		}
	}
}

// next returns the next entry, or nil if there is none yet.
func (r *ResultsReader) next(lines *bufio.Reader) (*guestapi.Entry, error) {
	line, err := lines.ReadBytes('\n')
	if errors.Is(err, io.EOF) {
		return nil, nil // the rest of a line may be yet to come
	} else if err != nil {
		return nil, err
	}
	r.offset += int64(len(line))
	var entry guestapi.Entry
	if json.Unmarshal(line, &entry) != nil {
		return nil, outlog.ErrDamaged
	}
	return &entry, nil
}

// Remove deletes a command's log and results.
func (l Logs) Remove(id string) error {
	p := Process{ID: id, logs: l}
	if err := os.Remove(p.resultsPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(p.logPath())
}
