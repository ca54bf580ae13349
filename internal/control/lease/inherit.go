package lease

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/store"
)

// An inheritance is the processes that a sandbox gets from a snapshot, each with a new id and a log of its own.
// One without memory has none. Release it afterwards.
type inheritance struct {
	*memory
	// held are references to the secrets that the processes have or have stand-ins for, and that the project may give.
	held []string
	// oldIDs are those in the snapshot, in the order of the processes.
	oldIDs []string
	// note says why the snapshot's processes are lost, if they are.
	note    string
	release func()
}

// lostInheritance stands for a snapshot whose processes cannot go on.
func lostInheritance(why string) inheritance {
	return inheritance{release: func() {}, note: "The sandbox has the snapshot's files, but its processes are lost: " +
		why + ". Start again those that you need."}
}

// inherit returns what a sandbox gets from its origin.
func (s *Service) inherit(
	ctx context.Context, projectID string, origin store.Origin, isolation api.Isolation,
) (inheritance, error) {
	none := inheritance{release: func() {}}
	if origin.Snapshot == "" {
		return none, nil
	}
	snapshot, err := s.Store.SnapshotByID(ctx, origin.Snapshot)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return none, nil // and the launch says so
	case err != nil || !snapshot.Memory:
		return none, err
	case isolation != api.IsolationGVisor:
		return lostInheritance("they need isolation: gvisor"), nil
	}
	h := inheritance{}
	if h.memory, h.release, err = s.openMemory(ctx, projectID, snapshot.ID); err == nil {
		err = s.claim(ctx, projectID, &h)
	}
	if err == nil {
		return h, nil
	}
	h.release()
	if why := whyLost(err); why != "" {
		return lostInheritance(why), nil
	}
	return none, err
}

// claim gives the processes their new ids, and keeps the stand-ins that the project may still give.
// A value that it may not cannot be taken out of their memory.
func (s *Service) claim(ctx context.Context, projectID string, h *inheritance) error {
	var withdrawn []string
	for i, reference := range slices.Concat(h.Secrets, h.StandIns.References()) {
		isValue := i < len(h.Secrets)
		switch granted, err := s.Gate.Grants(ctx, projectID, reference, isValue); {
		case err != nil:
			return err
		case granted:
			h.held = append(h.held, reference)
		case isValue:
			return &runtime.MemoryError{Why: fmt.Sprintf("they hold %.300s, which is gone or no longer granted", reference)}
		default:
			withdrawn = append(withdrawn, reference)
		}
	}
	newIDs := map[string]string{}
	for i := range h.Processes {
		p := &h.Processes[i]
		h.oldIDs = append(h.oldIDs, p.ID)
		newIDs[p.ID] = store.NewID(processPrefix)
		// An interpreter is older than its cells.
		p.ID, p.Interpreter = newIDs[p.ID], newIDs[p.Interpreter]
	}
	h.StandIns, h.Copy = h.StandIns.ForCopy(withdrawn, newIDs), true
	return nil
}

// copyLogs gives each process its own. After a later error, call [inheritance.dropLogs].
func (h inheritance) copyLogs(to process.Logs) error {
	for i, old := range h.oldIDs {
		if err := (process.Logs{Folder: h.folder}).Copy(old, to, h.Processes[i].ID); err != nil {
			h.dropLogs(to)
			return err
		}
	}
	return nil
}

func (h inheritance) dropLogs(from process.Logs) {
	for i := range h.oldIDs {
		_ = from.Remove(h.Processes[i].ID) // or else it goes when its retention has passed
	}
}

// records returns those of the processes, which count as the caller's, and the events of their starts.
func (h inheritance) records(caller project.Caller, sandbox string) (records []store.Process, events []api.Event) {
	for i, old := range h.oldIDs {
		p := h.Processes[i]
		records = append(records, store.Process{
			Sandbox: sandbox, ID: p.ID, CreatedBy: caller.TokenID, StartedAt: store.Now(),
			Cmd: p.Cmd, Tag: p.Tag, Cwd: p.Cwd, PTY: p.PTY, Login: p.Login,
			ContextID: p.ContextID, Language: p.Language, Interpreter: p.Interpreter,
		})
		event := caller.Event(api.KindCommandStart)
		event.SandboxID, event.ProcessID, event.Command, event.Outcome = sandbox, p.ID, p.Cmd, api.OutcomeStarted
		event.Arguments = map[string]string{"copy_of": old}
		events = append(events, event)
	}
	return records, events
}

// trackSuspended follows processes that have their records, and are in an image. The caller holds mu.
func (l *lease) trackSuspended(records ...store.Process) {
	for _, record := range records {
		l.add(record).Suspend()
	}
	l.contexts.outdated.Store(true)
}

// giveFirstLease gives a new guest its lease and its env. One that has been restored from an image gets its logs back
// too, and stays paused until [lease.carryOn], so that nothing runs before it is on record.
func (s *Service) giveFirstLease(
	ctx context.Context, to *provision.Sandbox, r store.Sandbox, env guestapi.Env, from *memory,
) error {
	first := s.guestLease(r)
	first.Env = env
	if from == nil {
		return to.Guest.SetLease(ctx, first)
	}
	for _, p := range from.Processes {
		if err := s.Logs.Rebind(ctx, to.Guest, p.InImage, p.ID); err != nil {
			return err
		}
	}
	first.Paused = true
	if err := to.Guest.SetLease(ctx, first); err != nil {
		return err
	}
	return to.Guest.Resume(ctx, guestapi.Resume{Copy: from.Copy || catalog.IsFromBackup(from.folder)})
}

// carryOn lets the processes of a restored sandbox run. The caller holds mu.
func (l *lease) carryOn(ctx context.Context) {
	restored := l.sandbox()
	for _, p := range l.processes.all() {
		p.Resume(restored.Guest)
	}
	restored.Restore(ctx, l.processes.endOf)
	if err := l.tellGuest(l.Record()); err != nil { // the next change tells it again
		slog.Warn("a sandbox that has been restored does not take its lease", "sandbox", l.id, "error", err)
	}
}

// roomFor returns a new sandbox's limits. Where its call names none, they are no lower than its processes have had.
func (s *Service) roomFor(
	ctx context.Context, projectID string, h inheritance, asked, usual api.Resources,
) (api.Resources, error) {
	if h.memory == nil {
		return usual, nil
	}
	asked.MemoryMB = cmp.Or(asked.MemoryMB, max(usual.MemoryMB, h.MemoryMB))
	asked.MaxProcesses = cmp.Or(asked.MaxProcesses, max(usual.MaxProcesses, h.MaxProcesses))
	if err := h.checkFits(asked.MemoryMB); err != nil {
		return usual, err
	}
	return s.Provisioner.Resources(ctx, projectID, asked)
}

// checkFits refuses a sandbox in which the processes would be killed as soon as they went on.
func (h inheritance) checkFits(memoryMB int) error {
	if h.UsedBytes > int64(memoryMB)<<20 {
		return api.Errorf(api.Conflict, "the snapshot's processes use %d MiB, and the sandbox's memory_mb is %d; "+
			"create one from it with more", (h.UsedBytes+1<<20-1)>>20, memoryMB)
	}
	return nil
}
