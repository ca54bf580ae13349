package process

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"

	"golang.org/x/sync/semaphore"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// ResultsSuffix turns the name of a cell's log into that of its results file.
const ResultsSuffix = ".results"

const mostResultsBytes = guestapi.MaxResultsBytes + guestapi.ResultsReserve

func (p *Process) resultsPath() string { return p.logPath() + ResultsSuffix }

// A ResultsReader reads a cell's results file, which may still grow.
type ResultsReader struct {
	path   string
	offset int64
}

// Results returns a reader of a cell's results, from their start.
func (p *Process) Results() *ResultsReader { return &ResultsReader{path: p.resultsPath()} }

// resultsInMemory bounds the bytes of the results files that are being read whole.
var resultsInMemory = semaphore.NewWeighted(2 * mostResultsBytes)

// Reserve waits until there is memory to hold all the results at once.
func (r *ResultsReader) Reserve(ctx context.Context) (release func(), err error) {
	const smallBytes = 1 << 20 // which need not wait behind large ones
	info, _ := os.Stat(r.path) // reading it reports an error
	if info == nil || info.Size() < smallBytes {
		return func() {}, nil
	}
	size := min(info.Size(), mostResultsBytes)
	return func() { resultsInMemory.Release(size) }, resultsInMemory.Acquire(ctx, size)
}

// Each calls take with the entries that have been added since the last call. It fails with [fs.ErrNotExist]
// once the file is past its retention.
func (r *ResultsReader) Each(take func(guestapi.Entry) error) error {
	file, err := os.Open(r.path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewReader(io.NewSectionReader(file, r.offset, mostResultsBytes-r.offset))
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // the rest of a line may be yet to come
		} else if err != nil {
			return err
		}
		r.offset += int64(len(line))
		var entry guestapi.Entry
		if json.Unmarshal(line, &entry) != nil {
			return outlog.ErrDamaged
		}
		if err := take(entry); err != nil {
			return err
		}
	}
}

// Remove deletes a command's log and results.
func (l Logs) Remove(id string) error {
	p := Process{ID: id, logs: l}
	if err := os.Remove(p.resultsPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.RemoveAll(p.logPath())
}
