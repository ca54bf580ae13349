package lease

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/store"
)

// A sandbox that is on disk has its folder and its record, and neither a guest nor a slot. The record says so before
// the processes end, and stops saying so only once the next guest has its lease. So after a crash at any point,
// a starting server ends whatever runs in that folder, and keeps the files.

// putOnDisk ends the processes of a sandbox that is to be paused as the record says. The caller holds mu.
func (l *lease) putOnDisk(record store.Sandbox, events ...api.Event) error {
	if err := l.save(l.withoutGuest(record), events...); err != nil {
		return err
	}
	return errors.Join(l.stop(), l.rest(l.Record()))
}

// withoutGuest returns the record that a sandbox has once the processes that it has now are gone.
func (l *lease) withoutGuest(record store.Sandbox) store.Sandbox {
	var lost []store.Process
	for _, p := range l.processes.all() {
		if p.Ending().Reason == "" {
			lost = append(lost, p.record)
		}
	}
	if s := l.sandbox(); !s.Stopped() {
		note := lossNote(record, lost, s.Guest.Activity().Leftovers, s.Alive())
		record.Untold = joinNotes(note, record.Untold)
	} else if record.Hibernated {
		record.Untold = joinNotes(record.Untold, lossNote(record, lost, nil, false))
	}
	record.OnDisk, record.Hibernated, record.Idle = true, false, false
	return record
}

// stop ends the sandbox's processes, which read as lost, and keeps its files. The caller holds mu.
func (l *lease) stop() error {
	running := l.sandbox()
	if running.Stopped() {
		l.stopProcesses(api.ReasonLost) // those of an image
		return nil
	}
	l.service.chargeLast(l, running.KnownUsage())
	l.stopProcesses(api.ReasonLost)
	stopped, err := l.service.Provisioner.Stop(running, workOf(l.Record()))
	l.current.Store(stopped)
	return err
}

// rest frees the slot of a stopped sandbox, and returns when its files would survive a power cut. The caller holds mu.
func (l *lease) rest(record store.Sandbox) error {
	l.releaseSlot()
	return l.saveDurably(record)
}

// saveDurably stores the record of a sandbox that stands still, after its files. The caller holds mu.
func (l *lease) saveDurably(record store.Sandbox, events ...api.Event) error {
	if err := l.service.Provisioner.Sync(l.sandbox(), workOf(record)); err != nil {
		return err
	}
	if record.Name != "" || record.OnDisk {
		record.KeptBytes = l.sandbox().Measure()
	}
	if record.Hibernated {
		record.KeptBytes += l.service.Provisioner.Catalog.MemoryBytes(l.id)
	}
	return l.saveWith(l.service.Store.CommitDurably, record, events...)
}

func (l *lease) releaseSlot() {
	if l.slot != nil {
		l.slot.Release()
		l.slot = nil
	}
}

// outlast puts on disk a sandbox whose processes have died, or must. The caller holds mu.
// If that cannot be stored, a later server finds it so all the same.
func (l *lease) outlast(why api.EndReason) {
	record := l.Record()
	if record.State == api.StateRunning {
		record = l.service.paused(record, earlier(store.Now(), record.TimeoutAt))
	}
	record = l.withoutGuest(record)
	err := l.save(record, eventOf(record, api.KindSandboxPause, string(why)))
	l.keep(record)
	if err = errors.Join(err, l.stop(), l.rest(l.Record())); err != nil {
		slog.Error("cannot put a sandbox on disk in good order", "sandbox", l.id, "error", err)
	}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// EndProcesses ends every process of this node's sandboxes, and counts those that had any memory.
// The ones that keep selects go on disk, and the others that are not there already are terminated.
func (s *Service) EndProcesses(keep func(*store.Sandbox) bool) int {
	leases := slices.DeleteFunc(s.live.All(), func(l *lease) bool { return l.sandbox().Stopped() && isPaused(l.Record()) })
	var ending sync.WaitGroup
	for _, l := range leases {
		ending.Go(func() {
			l.mu.Lock()
			record := l.Record()
			stays := isLive(record) && (record.OnDisk || keep(&record))
			if stays {
				l.outlast(api.EndTerminated)
			}
			l.mu.Unlock()
			if !stays {
				l.end(api.EndTerminated)
			}
		})
	}
	ending.Wait()
	return len(leases)
}

// forgetMemoryIfDue puts an idle sandbox on disk once it has slept for long enough. The caller holds mu.
func (l *lease) forgetMemoryIfDue() {
	if record := l.Record(); isPaused(record) && record.Idle && time.Since(record.PausedAt) >= l.service.KeepMemory {
		l.forgetMemory()
	}
}

// forgetMemory frees the memory and the slot of a sleeping sandbox, with its processes if they can be saved.
func (l *lease) forgetMemory() {
	l.tryToHibernate()
	record := l.Record()
	if record.Hibernated {
		return
	}
	event := eventOf(record, api.KindSandboxPause, string(api.EndTimeout))
	event.Arguments = map[string]string{"keep": string(api.KeepFiles)}
	if err := l.putOnDisk(record, event); err != nil {
		slog.Warn("cannot put a sleeping sandbox on disk", "sandbox", l.id, "error", err)
	}
}

// requestSlot asks for a slot. In a project that has none free, the sandbox that has been idle longest gives up its own.
func (s *Service) requestSlot(project string, joined func()) *admission.Ticket {
	slot := s.Slots.RequestThen(project, joined)
	if slot.Failure != nil || !errors.Is(slot.Obstacle(), admission.ErrAllTaken) {
		return slot
	}
	isIdle := func(l *lease) bool { return l.project == project && isPaused(l.Record()) && l.Record().Idle }
	idle := slices.DeleteFunc(s.live.All(), func(l *lease) bool { return !isIdle(l) })
	slices.SortFunc(idle, func(a, b *lease) int { return a.Record().PausedAt.Compare(b.Record().PausedAt) })
	for _, l := range idle {
		// The caller may hold another lease's lock, and one that is busy is hardly idle.
		if !slot.Ready() && l.mu.TryLock() {
			if isIdle(l) {
				l.forgetMemory()
			}
			l.mu.Unlock()
		}
	}
	return slot
}

// wake lets a paused sandbox run for timeoutS from now, and takes a slot for one on disk. The caller holds mu.
func (l *lease) wake(timeoutS int, events ...api.Event) error {
	s := l.service
	if record := l.Record(); isPaused(record) && !record.OnDisk && !l.sandbox().CanThaw() {
		l.outlast(api.EndLost)
	}
	if err := l.stopIfTooWeak(context.Background()); err != nil {
		return err
	}
	if !l.Record().OnDisk {
		return l.runFor(timeoutS, events...)
	} else if l.slot != nil {
		return l.restart(running(l.Record(), timeoutS), events...)
	}
	if err := s.Cluster.CheckNotDraining(); err != nil {
		return err
	}
	if record := l.Record(); record.Sleeps {
		if err := s.Provisioner.Catalog.CheckRoomToWake(context.Background(), l.project, record.KeptBytes); err != nil {
			return err
		}
	}
	l.slot = s.requestSlot(l.project, func() {})
	err := l.slot.Failure
	if err == nil {
		err = s.checkGranted(l.slot, l.project, "terminate one, or pause one with keep: files")
	}
	if err == nil {
		err = l.restart(running(l.Record(), timeoutS), events...)
	}
	if err != nil {
		l.releaseSlot()
	}
	return err
}

// restart gives a sandbox that is on disk, and has a slot, a guest. It is then as the record says. The caller holds mu.
func (l *lease) restart(record store.Sandbox, events ...api.Event) error {
	if !record.Hibernated {
		return l.restartWith(nil, record, events...)
	}
	saved, release, err := l.service.openMemory(context.Background(), l.project, l.id)
	defer release()
	if err == nil {
		// The image is deleted after this, so the failure must be none that passes.
		if err = l.restartWith(saved, record, events...); whyLost(err) != "" {
			err = l.restartWith(saved, record, events...)
		}
	}
	why := whyLost(err)
	if why == "" {
		return err
	}
	if err := l.dropMemory(why); err != nil {
		return err
	}
	record.Rest = l.Record().Rest
	return l.restartWith(nil, record, events...)
}

// restartWith goes on from an image, unless that is nil.
func (l *lease) restartWith(saved *memory, record store.Sandbox, events ...api.Event) error {
	s, ctx := l.service, context.Background()
	if err := l.finishRollback(ctx); err != nil {
		return err
	}
	record, err := s.isolateForRestart(ctx, record)
	if err != nil {
		return err
	}
	env, note, err := l.envToRestart(ctx)
	if err != nil {
		return err
	}
	work := workOf(record)
	work.From, work.Memory = l.sandbox(), saved.forSandbox()
	restarted, resolved, err := s.Provisioner.Create(ctx, work, env)
	if err != nil {
		return err
	}
	record.OnDisk, record.Hibernated, record.RollingFrom = false, false, ""
	record.Untold = joinNotes(record.Untold, note)
	// The server may have other rights now, as after a restore.
	record.Features, record.Enforced = s.Provisioner.Features(record.Origin, record.Isolation), s.Provisioner.Enforced()
	record.Features.HardDiskLimit = restarted.Features().Volume
	if record.Name == "" {
		record.KeptBytes = 0
	}
	commit := s.Store.Commit
	if saved != nil {
		commit = s.Store.CommitDurably
		record.KeptBytes = max(record.KeptBytes-saved.Bytes(), 0)
	}
	if err = s.giveFirstLease(ctx, restarted, record, resolved, saved); err == nil {
		err = l.saveWith(commit, record, append(events, admission.UseEvents(subjectOf(record), env)...)...)
	}
	if err != nil {
		restarted.Abandon()
		return err
	}
	restarted.TakeFolder(work.From.Sandbox)
	l.current.Store(restarted)
	l.watchGuest()
	if saved == nil {
		l.startEntrypoint()
	} else {
		l.carryOn(ctx)
	}
	return nil
}

func (l *lease) stopProcesses(reason api.Reason) {
	running := l.processes.all()
	for _, p := range running {
		p.Expect(reason)
	}
	in := l.sandbox()
	in.Shutdown()
	if in.Stopped() { // and so they are in an image, if anywhere
		for _, p := range running {
			p.Resume(in.Guest)
		}
		l.service.Provisioner.Catalog.MemoryDropped()
	}
	for _, p := range running {
		p.Wait(context.Background(), guestapi.KillGrace)
	}
}
