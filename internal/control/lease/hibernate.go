package lease

import (
	"context"
	"errors"
	"log/slog"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/store"
)

// A sandbox that hibernates is on disk with an image of its memory. Its processes keep their records and their logs,
// and count as running. The record says so only once the image would survive a power cut, and stops saying so, just as
// durably, before any process runs again. So they go on from an image once, or never.

// canHibernate reports whether a sandbox is frozen, and its memory can be saved.
func canHibernate(r store.Sandbox) bool { return isPaused(r) && !r.OnDisk && r.Features.MemorySnapshot }

// hibernate puts a frozen sandbox on disk with its processes. After an error, it is as it was. The caller holds mu.
func (l *lease) hibernate() error {
	s, ctx, record := l.service, context.Background(), l.Record()
	running := l.sandbox()
	var files int64 // which a named sandbox is charged for already
	if record.Name == "" {
		files = l.knownBytes()
	}
	suspended, err := l.suspend(ctx, running)
	if err != nil {
		return err
	}
	defer suspended.Close()
	release, err := s.Provisioner.Catalog.SaveMemory(ctx, l.project, l.id, suspended, files)
	defer release()
	if err == nil {
		err = s.syncLogs(suspended.Processes)
	}
	if err != nil {
		return err
	}
	record.OnDisk, record.Hibernated, record.Idle = true, true, false
	if err := l.saveDurably(record); err != nil {
		return err
	}
	for _, saved := range suspended.Processes {
		if p := l.processes.get(saved.ID); p != nil {
			p.Suspend()
		}
	}
	s.chargeLast(l, running.KnownUsage())
	stopped, err := s.Provisioner.Stop(running, workOf(record))
	if err != nil { // its restart tries again
		slog.Error("cannot end the processes of a sandbox that is on disk", "sandbox", l.id, "error", err)
	}
	l.current.Store(stopped)
	l.releaseSlot()
	return nil
}

func (s *Service) syncLogs(processes []savedProcess) (err error) {
	for _, p := range processes {
		err = errors.Join(err, s.Logs.Sync(p.ID))
	}
	return err
}

// tryToHibernate returns a note if a sandbox that could hibernate stays frozen instead. The caller holds mu.
func (l *lease) tryToHibernate() (note string) {
	if !canHibernate(l.Record()) {
		return ""
	}
	err := l.hibernate()
	if err == nil {
		return ""
	}
	why := whyLost(err)
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		why = refusal.Message
	} else if why == "" {
		why = explained(err)
	}
	slog.Warn("a sandbox's memory cannot be saved, and stays frozen", "sandbox", l.id, "because", why)
	return "The sandbox is frozen, and keeps its slot; a reboot would end its processes. " +
		"Its memory could not be written to disk: " + why
}

// hibernateInTurn lets a snapshot or a backup that is under way finish first. It leaves a sandbox alone that is only
// idle, since that is quicker to wake while it is frozen.
func (l *lease) hibernateInTurn() (note string) {
	if !canHibernate(l.Record()) {
		return ""
	}
	l.files.Lock()
	defer l.files.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Record().Idle {
		return ""
	}
	return l.tryToHibernate()
}

// dropMemory ends the processes of a sandbox that hibernates, and has its caller told why. The caller holds mu.
func (l *lease) dropMemory(why string) error {
	record := l.Record()
	record.Untold = joinNotes("The sandbox has its files, but its memory is lost: "+why+".", record.Untold)
	// Durably, since its files may change from now on.
	if err := l.saveDurably(l.withoutGuest(record)); err != nil {
		return err
	}
	return l.stop()
}

// dropMemoryOfToken is for a sandbox in which a token's processes must end. None can be taken out of an image.
func (l *lease) dropMemoryOfToken() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if record := l.Record(); !isLive(record) || !record.Hibernated {
		return nil
	}
	return l.dropMemory("an operator has ended the work of a token that started processes in it")
}
