package lease

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/store"
)

// RollBack gives a sandbox the files and the env of a snapshot, after it has taken one of the present.
// Its processes end, and those of a snapshot with memory go on.
// It runs afterwards if it did before, and all its settings stay.
func (s *Service) RollBack(ctx context.Context, caller project.Caller, r api.RollbackRequest) (api.RolledBack, error) {
	h, err := s.acquire(ctx, caller.Project, r.SandboxID)
	if err != nil {
		return api.RolledBack{}, err
	}
	defer h.release()
	present := store.NewID(store.SnapshotPrefix)
	repeated, err := s.Idempotency.Once(ctx, caller.Project, r.IdempotencyKey, func(key store.Key) error {
		if err := h.checkNotEnded(); err != nil {
			return err
		}
		b := rollback{lease: h.lease, caller: caller, key: key, present: h.newSnapshot(caller)}
		b.present.ID = present
		// Once it has begun, it must be brought to its end.
		return b.run(context.WithoutCancel(ctx), r.SnapshotID)
	})
	if err != nil {
		return api.RolledBack{}, err
	} else if repeated != "" {
		present = repeated
	}
	note := h.takeUntold()
	if h.lease != nil {
		note = joinNotes(note, h.lease.awaitEntrypoint())
	}
	return api.RolledBack{SandboxID: h.record.ID, SnapshotID: present, Note: note}, nil
}

const followNote = "/work follows the user's folder, which a rollback never changes. So all that the folder has " +
	"gained since the snapshot comes back before the next command, and so do your changes that were applied to it. " +
	`To take those back, edit the files, or ask the user to run "sublet undo".`

// A rollback is one call of [Service.RollBack].
type rollback struct {
	*lease
	caller project.Caller
	key    store.Key

	present store.Snapshot
	target  store.Origin
	// oldEnv is what the present is sealed with. newEnv is nil if the env stays.
	oldEnv, newEnv []byte
	pass           *admission.Pass
	inherited      inheritance
	// untold is what the caller had yet to be told before the rollback.
	untold string
	// follows says that /work is a draft that follows its folder.
	follows bool
}

func (b *rollback) run(ctx context.Context, idOrName string) error {
	b.files.Lock()
	defer b.files.Unlock()
	b.mu.Lock()
	defer b.mu.Unlock()
	if record := b.Record(); !isLive(record) {
		return notRunningError(record)
	}
	if err := b.finishRollback(ctx); err != nil {
		return err
	}
	b.untold = b.Record().Untold
	release, err := b.prepare(ctx, idOrName)
	if err == nil {
		err = b.save(b.withoutGuest(b.Record()))
	}
	if err != nil {
		release()
		return err
	}
	unmount := b.holdMounts()
	if err = b.stop(); err == nil {
		err = b.replaceFiles(ctx)
	}
	release()
	if err != nil {
		unmount()
		_ = b.goOn() // or else the next call does
		return err
	}
	defer func() { go unmount() }()
	if err := b.goOn(); err != nil {
		return api.Errorf(api.Unavailable, "the sandbox was rolled back, and its present is the snapshot %s, "+
			"but it is not ready yet; the next call tries again. The cause: %v", b.present.ID, explained(err))
	}
	return nil
}

// holdMounts puts off unmounting, unless the next guest is to have one of the same folders.
func (b *rollback) holdMounts() (unmount func()) {
	if record := b.Record(); record.Workspace != "" || len(record.Mounts) > 0 {
		return func() {}
	}
	return b.sandbox().HoldMounts()
}

// prepare makes every check that can refuse the rollback, and changes nothing. Call release after an error too.
func (b *rollback) prepare(ctx context.Context, idOrName string) (release func(), err error) {
	p, work := b.service.Provisioner, workOf(b.Record())
	if !isPaused(b.Record()) { // it is to be restarted
		if _, err := p.IsolationNow(ctx, b.project, work.Isolation); err != nil {
			return func() {}, err
		}
	}
	own, err := p.OwnWork(ctx, work)
	if err != nil {
		return func() {}, err
	}
	target, unpin, err := p.Catalog.Hold(ctx, b.project, idOrName)
	if err != nil {
		return func() {}, err
	}
	release = unpin
	b.target = target.Origin()
	b.follows = own.Draft && !own.NoFollow
	if err := provision.CheckRollback(own, target); err != nil {
		return release, err
	}
	if own.Name != "" {
		users := 1
		if b.sandbox().Stopped() {
			users = 0
		}
		unreserve, err := p.Workspaces.Reserve(b.project, own.Name, users)
		if err != nil {
			return release, err
		}
		release = func() {
			unreserve()
			unpin()
		}
	}
	if b.inherited, err = b.service.inherit(ctx, b.project, b.target, b.Record().Isolation); err != nil {
		return release, err
	}
	releaseFiles := release
	release = func() {
		b.inherited.release()
		releaseFiles()
	}
	if b.inherited.memory != nil {
		if err := b.inherited.checkFits(b.Record().Resources.MemoryMB); err != nil {
			return release, err
		}
	}
	if err := b.admit(ctx); err != nil {
		return release, err
	}
	b.present.Bytes = b.knownBytes()
	return release, p.WithSource(ctx, b.sandbox(), work, func(from catalog.Source) error {
		return p.Catalog.CheckRoomForPresent(ctx, b.project, from, b.present.Bytes, b.Record().KeptBytes)
	})
}

// admit checks the image, and counts the secrets that the snapshot's env has and the sandbox's has not.
// A snapshot with no env leaves the sandbox's as it is.
func (b *rollback) admit(ctx context.Context) error {
	s := b.service
	if b.target.Image != b.Record().Image || b.target.Layer != b.Record().Layer {
		if err := s.Provisioner.Catalog.Permit(ctx, b.project, b.target); err != nil {
			return err
		}
	}
	own, ownErr := s.Provisioner.Catalog.Env(ctx, b.project, b.id)
	wanted, err := s.Provisioner.Catalog.Env(ctx, b.project, b.target.Snapshot)
	if err = errors.Join(unlessReset(ownErr), unlessReset(err)); err != nil {
		return err
	}
	b.oldEnv = encodeEnv(own)
	added := maps.Clone(wanted)
	maps.DeleteFunc(added, func(name, value string) bool { return own[name] == value })
	if wanted != nil && !maps.Equal(own, wanted) {
		b.newEnv = encodeEnv(wanted)
		if own == nil {
			b.oldEnv = encodeEnv(map[string]string{}) // so that the way back takes the variables away again
		}
	}
	if b.pass, err = s.Gate.Admit(ctx, b.caller, b.key, added); err != nil || b.inherited.memory == nil {
		return err
	}
	env := admission.Beneath(b.caller.Defaults.Env, own)
	has := slices.AppendSeq(b.sandbox().Link.StandIns().References(), maps.Values(env))
	isOwn := func(reference string) bool { return slices.Contains(has, reference) }
	return b.pass.UseHeld(ctx, slices.DeleteFunc(b.inherited.held, isOwn))
}

// takeMemory gives the sandbox the snapshot's image and logs, as if it had hibernated. Call release after the commit.
func (b *rollback) takeMemory(ctx context.Context) (release func(), err error) {
	s := b.service
	if b.inherited.memory == nil {
		return func() {}, nil
	}
	release, err = s.Provisioner.Catalog.PutMemory(ctx, b.project, b.id, b.inherited.memory)
	if err == nil {
		err = b.inherited.copyLogs(s.Logs)
	}
	if err == nil {
		err = s.syncLogs(b.inherited.Processes)
	}
	return release, err
}

// replaceFiles takes the snapshot of the present, and puts the target's files in the place of the sandbox's.
func (b *rollback) replaceFiles(ctx context.Context) error {
	p := b.service.Provisioner
	release, err := b.takeMemory(ctx)
	defer release()
	if err != nil {
		return err
	}
	return p.WithSource(ctx, b.sandbox(), workOf(b.Record()), func(from catalog.Source) error {
		from.Env = b.oldEnv
		if err := p.Catalog.SavePresent(ctx, from, b.present, b.commit); err != nil {
			return err
		}
		if err := b.putBack(ctx, from); err != nil {
			return api.Doubtf("the rollback has begun, and the sandbox's present is the snapshot %s. "+
				"It is completed before the sandbox next runs. It broke off because: %v", b.present.ID, explained(err))
		}
		return nil
	})
}

// commit decides the rollback.
func (b *rollback) commit(present store.Snapshot) error {
	s := b.service
	record := b.Record()
	record.Origin, record.RollingFrom, record.KeptBytes = b.target, present.ID, 0
	record.Hibernated, record.Untold = b.inherited.memory != nil, joinNotes(record.Untold, b.inherited.note)
	processes, starts := b.inherited.records(b.caller, b.id)
	if len(processes) > 0 { // and so the advice to start the old ones again would be wrong
		record.Untold = joinNotes(b.untold, "The sandbox's processes have ended, and the snapshot's processes go on "+
			"in their place, with new ids; see rent_list_processes.")
	}
	if b.follows {
		record.Untold = joinNotes(record.Untold, followNote)
	}
	record.Features.WritableSystem = s.Provisioner.Features(b.target, record.Isolation).WritableSystem
	var texts []vault.Text
	if b.newEnv != nil {
		texts = append(texts, vault.Text{SealedID: store.EnvOf(b.project, b.id), Content: b.newEnv})
	}
	taken := b.caller.Event(api.KindSnapshotCreate)
	taken.Arguments = map[string]string{"snapshot_id": present.ID}
	save := func(receipt store.Receipt) error {
		receipt.Events = slices.Concat([]api.Event{taken}, receipt.Events, starts)
		return s.Store.RollBack(present, record, receipt, processes...)
	}
	err := b.pass.Commit(b.caller.Event(api.KindSandboxRollback), s.Gate.Vault.WithReceipt(save, texts...))
	if err == nil {
		b.keep(record)
		b.trackSuspended(processes...)
	}
	return err
}

// putBack is the part of a rollback that follows its commit. The caller holds mu.
func (l *lease) putBack(ctx context.Context, to catalog.Source) error {
	record := l.Record()
	if err := l.service.Provisioner.PutBack(ctx, to, workOf(record), record.RollingFrom); err != nil {
		return err
	}
	// Durably, or after a power cut it would be done again, to files that have changed since.
	record.RollingFrom = ""
	return l.saveWith(l.service.Store.CommitDurably, record)
}

// finishRollback completes one that a crash or a failure has cut short, if there is one. The caller holds mu.
func (l *lease) finishRollback(ctx context.Context) error {
	record, p := l.Record(), l.service.Provisioner
	if record.RollingFrom == "" {
		return nil
	}
	own, err := p.OwnWork(ctx, workOf(record))
	if err != nil {
		return err
	}
	if own.Name != "" {
		release, err := p.Workspaces.Reserve(l.project, own.Name, 0)
		if err != nil {
			return err
		}
		defer release()
	}
	return p.WithSource(ctx, l.sandbox(), workOf(record), func(to catalog.Source) error { return l.putBack(ctx, to) })
}

// finishBeforeEnd keeps a sandbox that ends from leaving half a rollback in its workspace. The caller holds mu.
func (l *lease) finishBeforeEnd() {
	if err := l.finishRollback(context.Background()); err != nil {
		slog.Error("cannot finish the rollback of a sandbox that ends", "sandbox", l.id, "error", err)
	}
}

// goOn restarts a sandbox that a rollback has stopped, or lets it rest if it was paused. The caller holds mu.
// If it cannot start, it keeps its slot and its lease, and the next call tries again.
func (l *lease) goOn() error {
	record := l.Record()
	if isPaused(record) {
		return l.rest(record)
	} else if renews(record) {
		record = running(record, record.TimeoutS)
	}
	return l.restart(record)
}

// explained returns what a caller may be told of an error.
func explained(err error) string {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Message
	}
	slog.Error("a step in a sandbox's life has failed", "error", err)
	if store.IsFull(err) {
		return "the server's disk is full"
	}
	return "the server failed, and its log tells the operator why"
}
