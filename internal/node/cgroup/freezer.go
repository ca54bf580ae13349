package cgroup

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// Freezes reports whether groups can be frozen.
func (t *Tree) Freezes() bool { return t.root.Freezes() }

// Freezes reports whether the group can be frozen. The guest does that.
func (g Group) Freezes() bool {
	_, folder, _ := g.freezerFile()
	return folder != ""
}

// freezerFile returns the file that freezes the group's commands. The folder is empty if there is none.
func (g Group) freezerFile() (role guestapi.Role, folder, name string) {
	if g.Unified && len(g.Folders) > 0 {
		return guestapi.RoleFreeze, filepath.Join(g.folder(), commandsLeaf), "cgroup.freeze"
	}
	return guestapi.RoleFreezerState, g.Folders[freezer], "freezer.state"
}

// AwaitFrozen returns when the last process has stopped, which one in a long system call delays.
func (g Group) AwaitFrozen(ctx context.Context) error {
	_, folder, name := g.freezerFile()
	done := "FROZEN\n"
	if g.Unified {
		name, done = "cgroup.events", "frozen 1\n"
	}
	// On v1 the kernel wakes nobody.
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if state, err := os.ReadFile(filepath.Join(folder, name)); err != nil || strings.Contains(string(state), done) {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Thaw lets the group's processes run, which on v1 they must do even to die.
func (g Group) Thaw() {
	if role, folder, name := g.freezerFile(); folder != "" {
		_ = write(filepath.Join(folder, name), guestapi.FreezerWord(role, false)) // it may never have been made
	}
}
