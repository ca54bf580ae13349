package lease

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/store"
)

// A description says what a memory image holds. It is sealed with the image, so later versions may only add to it.
type description struct {
	Key []byte `json:"key"`
	// Processes are those whose logs the guest has open, oldest first.
	Processes []savedProcess `json:"processes"`
	// Secrets are references to those whose values the processes have.
	Secrets  []string         `json:"secrets"`
	StandIns network.StandIns `json:"stand_ins"`
	// MemoryMB and MaxProcesses are the limits that the processes have lived within.
	MemoryMB     int `json:"memory_mb"`
	MaxProcesses int `json:"max_processes"`
	// UsedBytes is what they have of that memory.
	UsedBytes int64 `json:"used_bytes"`
	// Copy says that a sandbox has the image from a snapshot, and has not saved it itself.
	Copy bool `json:"copy,omitempty"`
}

// A savedProcess is what a copy needs for the record of a process.
type savedProcess struct {
	// ID names its record and its log. The guest in the image knows it as InImage.
	ID          string       `json:"id"`
	InImage     string       `json:"in_image"`
	Cmd         string       `json:"cmd"`
	Tag         string       `json:"tag,omitempty"`
	Cwd         string       `json:"cwd"`
	PTY         bool         `json:"pty,omitempty"`
	Login       bool         `json:"login,omitempty"`
	ContextID   string       `json:"context_id,omitempty"`
	Language    api.Language `json:"language,omitempty"`
	Interpreter string       `json:"interpreter,omitempty"`
}

// A memory is an image that has been stored, with its description. That of a snapshot has its processes' logs too.
type memory struct {
	description
	folder string
}

func (m *memory) forSandbox() *sandbox.Memory {
	if m == nil {
		return nil
	}
	return &sandbox.Memory{
		MemoryImage: runtime.MemoryImage{Folder: m.folder, Key: m.Key}, StandIns: m.StandIns, Copy: m.Copy,
	}
}

// openMemory returns the image of a sandbox or a snapshot. Call release afterwards, also after an error.
func (s *Service) openMemory(ctx context.Context, project, owner string) (_ *memory, release func(), err error) {
	folder, encoded, release, err := s.Provisioner.Catalog.OpenMemory(ctx, project, owner)
	switch {
	case errors.Is(err, vault.ErrReset):
		return nil, release, &runtime.MemoryError{Why: "its key was lost when the vault was reset"}
	case errors.Is(err, store.ErrNotFound):
		return nil, release, &runtime.MemoryError{Why: "its image is gone"}
	case err != nil:
		return nil, release, err
	}
	m := &memory{folder: folder}
	return m, release, json.Unmarshal(encoded, &m.description)
}

// whyLost returns why an image cannot be used, or "" if the error says nothing of that.
func whyLost(err error) string {
	if lost, ok := errors.AsType[*runtime.MemoryError](err); ok {
		return strings.TrimSuffix(lost.Why, ".")
	}
	return ""
}

// Bytes implements [catalog.MemorySource]. Another name for an image takes no disk, but counts like a copy.
func (m *memory) Bytes() (bytes int64) { return catalog.ImageBytes(m.folder) }

// Write implements [catalog.MemorySource], by hard links. It leaves out the logs.
func (m *memory) Write(_ context.Context, folder string) ([]byte, error) {
	entries, err := os.ReadDir(m.folder)
	for _, entry := range entries {
		if err == nil && !strings.HasPrefix(entry.Name(), processPrefix) {
			err = os.Link(filepath.Join(m.folder, entry.Name()), filepath.Join(folder, entry.Name()))
		}
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(m.description)
}

// A suspension is the memory of a sandbox that stands still.
type suspension struct {
	*sandbox.Suspension
	description
}

// suspend stops a sandbox so that its memory can be saved. Close the result afterwards.
func (l *lease) suspend(ctx context.Context, running *provision.Sandbox) (*suspension, error) {
	suspended, err := running.Suspend(ctx)
	if err != nil {
		return nil, err
	}
	limits := l.Record().Resources
	u := &suspension{suspended, description{
		Key: make([]byte, 32), StandIns: running.Link.StandIns(),
		MemoryMB: limits.MemoryMB, MaxProcesses: limits.MaxProcesses, UsedBytes: suspended.MemoryBytes,
	}}
	rand.Read(u.Key)
	for _, name := range suspended.Secrets {
		u.Secrets = append(u.Secrets, api.VaultScheme+name)
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(suspended.Logs))) {
		// Only a process of this sandbox has a record here, whatever the guest has said.
		p, err := l.service.Store.Process(ctx, l.id, id)
		if errors.Is(err, store.ErrNotFound) {
			continue
		} else if err != nil {
			suspended.Close()
			return nil, err
		}
		u.Processes = append(u.Processes, savedProcess{
			ID: p.ID, InImage: p.ID, Cmd: p.Cmd, Tag: p.Tag, Cwd: p.Cwd, PTY: p.PTY, Login: p.Login,
			ContextID: p.ContextID, Language: p.Language, Interpreter: p.Interpreter,
		})
	}
	return u, nil
}

// Bytes implements [catalog.MemorySource].
func (u *suspension) Bytes() int64 { return u.Estimate() }

// Write implements [catalog.MemorySource].
func (u *suspension) Write(ctx context.Context, folder string) ([]byte, error) {
	if err := u.Save(ctx, runtime.MemoryImage{Folder: folder, Key: u.Key}); err != nil {
		return nil, err
	}
	return json.Marshal(u.description)
}

// withLogs is a sandbox's memory as a snapshot takes it: with copies of the logs that its processes write to.
type withLogs struct {
	catalog.MemorySource
	processes []savedProcess
	logs      process.Logs
}

func (w withLogs) Bytes() int64 {
	bytes := w.MemorySource.Bytes()
	for _, p := range w.processes {
		bytes += w.logs.Bytes(p.ID)
	}
	return bytes
}

func (w withLogs) Write(ctx context.Context, folder string) ([]byte, error) {
	for _, p := range w.processes {
		if err := w.logs.Copy(p.ID, process.Logs{Folder: folder}, p.ID); err != nil {
			return nil, err
		}
	}
	encoded, err := w.MemorySource.Write(ctx, folder)
	if why := whyLost(err); why != "" {
		err = api.Errorf(api.Conflict, "the sandbox's memory cannot be saved: %s. It goes on as it was; "+
			"leave memory out to copy its files", why)
	}
	return encoded, err
}

// addMemory has a snapshot take the sandbox's processes too, unless they have ended already.
func (l *lease) addMemory(to *catalog.Source, record store.Sandbox, from *provision.Sandbox) {
	s := l.service
	switch {
	case !from.Stopped():
		to.Suspend = func(ctx context.Context) (catalog.MemorySource, func(), error) {
			u, err := l.suspend(ctx, from)
			if err != nil {
				return nil, nil, err
			}
			return withLogs{u, u.Processes, s.Logs}, func() { u.Close() }, nil
		}
	case record.Hibernated:
		to.Suspend = func(ctx context.Context) (catalog.MemorySource, func(), error) {
			m, release, err := s.openMemory(ctx, l.project, l.id)
			if why := whyLost(err); why != "" {
				err = api.Errorf(api.Conflict, "the sandbox has lost its memory: %s; leave memory out", why)
			}
			if err != nil {
				release()
				return nil, nil, err
			}
			return withLogs{m, m.Processes, s.Logs}, release, nil
		}
	}
}
