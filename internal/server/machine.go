package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"github.com/sublet-sh/sublet/internal/host/ids"
	"github.com/sublet-sh/sublet/internal/host/image"
	"github.com/sublet-sh/sublet/internal/host/jail"
	"github.com/sublet-sh/sublet/internal/state"
)

// A machine is what this host has proved able to do for sandboxes.
type machine struct {
	space    ids.Space
	launcher *jail.Launcher
	image    *image.Image
	keys     nodeKeys
	// readOnlyBecause says why system folders are read-only, if they are.
	readOnlyBecause string
}

// enter readies the process to launch sandboxes. It may run the command line again; see [ids.Enter].
func enter(config Config) (ids.Space, error) {
	if err := config.State.Create(); err != nil {
		return ids.Space{}, err
	}
	// Within the namespace every user is root, who has another default.
	if err := os.Setenv("SUBLET_STATE", string(config.State)); err != nil {
		return ids.Space{}, err
	}
	syscall.Umask(0o022) // sandboxes must be able to read their image
	return ids.Enter(config.FirstHostID)
}

// prepare builds the host image in folder, and proves it by starting a sandbox.
func (m *machine) prepare(ctx context.Context, folder state.Folder, config Config) (err error) {
	images := folder.Path("images")
	if err := os.MkdirAll(images, 0o700); err != nil {
		return err
	}
	m.deleteUnusedImages(images)
	if m.keys, err = loadNodeKeys(folder); err != nil {
		return err
	}
	m.image, err = image.BuildHost(images, image.HostOptions{
		Toolchains: config.Toolchains, Expose: config.Expose, State: string(config.State), Authority: m.keys.authority.PEM(),
	})
	if err != nil {
		return err
	}
	m.readOnlyBecause = "only root can make private copies of the host's"
	if m.space.Mode == ids.Root {
		err := m.try(ctx)
		if !errors.Is(err, jail.ErrMount) {
			m.readOnlyBecause = ""
			return err
		}
		m.readOnlyBecause = fmt.Sprintf("/usr must allow id-mapped mounts, and the state folder must not be on an overlay (%v)", err)
	}
	m.image = m.image.ReadOnly()
	return m.try(ctx)
}

func (m *machine) spec() jail.Spec { return jail.Spec{Image: m.image, IDs: m.space.Range(0)} }

func (m *machine) try(ctx context.Context) error {
	j, err := m.launcher.Launch(ctx, m.spec())
	if err != nil {
		return err
	}
	return j.Destroy()
}

// deleteUnusedImages deletes the host images of earlier servers on which no sandbox runs.
func (m *machine) deleteUnusedImages(images string) {
	entries, _ := os.ReadDir(images)
	for _, entry := range entries {
		if folder := filepath.Join(images, entry.Name()); !m.launcher.UsesImage(folder) {
			if err := os.RemoveAll(folder); err != nil {
				slog.Warn("cannot delete an old image", "error", err)
			}
		}
	}
}
