package backup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/outlog"
	"github.com/sublet-sh/sublet/internal/state"
)

func (w *writer) addLogs(ctx context.Context) error {
	commands, err := w.copied.CommandIDs(ctx)
	if err != nil {
		return err
	}
	for _, id := range commands {
		log := path.Join(state.Logs, id)
		// In this order, a cell whose log has an ending has all its results.
		if err := errors.Join(w.addLog(ctx, log), w.addResults(ctx, log+process.ResultsSuffix)); err != nil {
			return fmt.Errorf("the output of %s: %w", id, err)
		}
	}
	return nil
}

func (w *writer) addLog(ctx context.Context, name string) error {
	file, err := os.Open(w.State.Path(name))
	if err != nil {
		return unlessMissing(err) // it has not started, or its output has expired
	}
	defer file.Close()
	log := outlog.NewReader(file)
	if now, err := log.State(); err == nil && now.Ending.Reason != "" {
		return w.archive.AddFile(ctx, name, file)
	}
	still, err := os.CreateTemp(w.folder, "log-")
	if err != nil {
		return err
	}
	defer os.Remove(still.Name())
	defer still.Close()
	if err := log.Copy(still); errors.Is(err, outlog.ErrDamaged) {
		return w.archive.AddFile(ctx, name, file)
	} else if err != nil {
		return err
	}
	return w.archive.AddFile(ctx, name, still)
}

// addResults adds a cell's results file. That only grows, and its reader ignores an unfinished line.
func (w *writer) addResults(ctx context.Context, name string) error {
	file, err := os.Open(w.State.Path(name))
	if err != nil {
		return unlessMissing(err) // most commands are no cells
	}
	defer file.Close()
	return w.archive.AddFile(ctx, name, file)
}
