package audit

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/store"
)

// RetentionPeriods say how long things are kept after their end. Zero is for ever, and nil is as before.
type RetentionPeriods struct{ Records, Logs, Audit *time.Duration }

// A Retention deletes the records, logs and events whose retention period has passed.
type Retention struct {
	Store *store.Store
	Logs  process.Logs

	records, logs, audit time.Duration
}

// Keep sets the periods, and remembers them. Any command can start a server with
// no settings, which must not delete what the operator chose to keep.
func (s *Retention) Keep(ctx context.Context, given RetentionPeriods) error {
	const day = 24 * time.Hour
	return errors.Join(
		s.settle(ctx, "records", &s.records, given.Records, 30*day),
		s.settle(ctx, "logs", &s.logs, given.Logs, 7*day),
		s.settle(ctx, "audit", &s.audit, given.Audit, 90*day))
}

func (s *Retention) settle(
	ctx context.Context, name string, period, given *time.Duration, standard time.Duration,
) error {
	last, err := s.Store.Retention(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		last, err = standard, nil
	}
	*period = *cmp.Or(given, &last)
	if err != nil || *period == last {
		return err
	}
	return s.Store.SetRetention(name, *period, api.Event{
		Kind: api.KindAdminServer, Outcome: api.OutcomeOK, Operation: "set_retention",
		Arguments: map[string]string{name: period.String()},
	})
}

// Run sweeps now, and again and again until ctx ends.
func (s *Retention) Run(ctx context.Context) {
	interval := time.Hour
	for _, period := range []time.Duration{s.records, s.logs, s.audit} {
		if period > 0 {
			interval = min(interval, max(period/10, time.Second))
		}
	}
	for ticks := time.Tick(interval); ; {
		if err := s.sweep(ctx); err != nil && ctx.Err() == nil {
			slog.Error("cannot delete what is past its retention", "error", err)
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Retention) sweep(ctx context.Context) error {
	older := func(period time.Duration, remove func(context.Context, time.Time) error) error {
		if period == 0 {
			return nil
		}
		return remove(ctx, time.Now().Add(-period))
	}
	return errors.Join(
		older(store.KeyLifetime, s.Store.DeleteKeysBefore), older(s.records, s.deleteRecords),
		// Another node may have deleted the records of this one's logs.
		older(s.logs, s.deleteLogs), older(s.records, s.deleteLogs), older(s.audit, s.Store.DeleteEventsBefore))
}

func (s *Retention) deleteRecords(ctx context.Context, before time.Time) error {
	ended := func() ([]store.Command, error) { return s.Store.CommandsEndedBefore(ctx, before) }
	if err := s.deleteCommands(ended); err != nil {
		return err
	}
	return s.Store.DeleteSandboxesEndedBefore(ctx, before)
}

// DeleteCommandsOf deletes the records and logs of all a project's commands.
func (s *Retention) DeleteCommandsOf(ctx context.Context, project string) error {
	return s.deleteCommands(func() ([]store.Command, error) { return s.Store.CommandsOf(ctx, project) })
}

// deleteCommands deletes each log before its record, without which nothing would lead to it.
func (s *Retention) deleteCommands(find func() ([]store.Command, error)) error {
	for {
		commands, err := find()
		if err != nil || len(commands) == 0 {
			return err
		}
		for _, command := range commands {
			if err := s.Logs.Remove(command.ID); err != nil {
				return err
			}
		}
		if err := s.Store.DeleteCommands(commands); err != nil {
			return err
		}
	}
}

// deleteLogs goes by when a log was last written, which for an ended command is no earlier than its end.
func (s *Retention) deleteLogs(ctx context.Context, before time.Time) error {
	live, err := s.Store.LiveCommands(ctx)
	if err != nil {
		return err
	}
	folder, err := os.Open(s.Logs.Folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	for err == nil && ctx.Err() == nil {
		var entries []fs.DirEntry
		entries, err = folder.ReadDir(1024)
		if errors.Is(err, io.EOF) {
			return nil
		}
		for _, entry := range entries {
			id := strings.TrimSuffix(entry.Name(), process.ResultsSuffix)
			if info, statErr := entry.Info(); statErr == nil && info.ModTime().Before(before) && !live[id] {
				err = errors.Join(err, os.RemoveAll(filepath.Join(s.Logs.Folder, entry.Name())))
			}
		}
	}
	return err
}
