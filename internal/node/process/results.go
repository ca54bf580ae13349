package process

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// ResultsSuffix turns the name of a cell's log into that of its results file.
const ResultsSuffix = ".results"

func (p *Process) resultsPath() string { return p.logPath() + ResultsSuffix }

// A ResultsReader reads a cell's results file, which may still grow.
type ResultsReader struct {
	path   string
	offset int64
}

// Results returns a reader of a cell's results, from their start.
func (p *Process) Results() *ResultsReader { return &ResultsReader{path: p.resultsPath()} }

// Each calls take with the entries that have been added since the last call. It fails with [fs.ErrNotExist]
// once the file is past its retention.
func (r *ResultsReader) Each(take func(guestapi.Entry) error) error {
	file, err := os.Open(r.path)
	if err != nil {
		return err
	}
	defer file.Close()
	const mostBytes = guestapi.MaxResultsBytes + guestapi.ResultsReserve
	lines := bufio.NewReader(io.NewSectionReader(file, r.offset, mostBytes-r.offset))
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
