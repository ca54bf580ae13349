package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/runtime"
	"github.com/sublet-sh/sublet/internal/node/sandbox"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
	"github.com/sublet-sh/sublet/internal/store"
)

// These are what the steps of a build do in its workshop.

// Scratch is the name of the empty image, as [NameOf] spells it.
const Scratch = "scratch:latest"

// A Base is an image that a build starts from, or copies from.
type Base struct {
	System
	Config *v1.ConfigFile
	// Sources names the machine's images that it comes from, which are what allow_images is held against.
	Sources []string
}

// Base returns an image if the project may use it. It pulls one that is new, or says to try again.
func (w *Workshop) Base(ctx context.Context, text string) (Base, error) {
	c := w.catalog
	if name, _ := NameOf(text); name == Scratch {
		return Base{Config: &v1.ConfigFile{}, Sources: []string{name}}, c.permit(w.policy, name)
	}
	origin, err := c.Resolve(ctx, w.caller, Choice{Image: text})
	if errors.Is(err, store.ErrRaced) {
		err = api.Errorf(api.Conflict, "the image is on another node than the project's builds are; build it again")
	}
	if err != nil {
		return Base{}, err
	}
	base := Base{System: System{OnHost: true}, Config: &v1.ConfigFile{}, Sources: []string{origin.Image}}
	if origin.Layer == "" {
		return base, c.checkHostSupport()
	}
	w.hold(origin.Layer)
	if notes, _ := c.notesOf(origin.Layer); notes.Project != "" {
		base.Sources = notes.Bases
	}
	base.System, base.Config, err = c.contentsOf(origin.Layer)
	return base, err
}

// HostEnv returns the variables that a system on the host image has beneath its own.
func (w *Workshop) HostEnv() map[string]string { return w.catalog.Host.Env }

// KeyOf returns the cache key of a step on a system. The inputs are all else that its result depends on.
func (w *Workshop) KeyOf(s System, inputs []byte) string {
	sum := sha256.New()
	fmt.Fprintf(sum, "%q %q", s.Top, inputs)
	if s.OnHost {
		fmt.Fprint(sum, w.catalog.Host.Revision())
	}
	return "step:" + hex.EncodeToString(sum.Sum(nil))
}

// Cached returns what a step with the key has made of a system before.
func (w *Workshop) Cached(ctx context.Context, s System, key string) (_ System, found bool, err error) {
	record, err := w.find(ctx, key)
	return System{Top: record.Name, OnHost: s.OnHost}, record.Name != "", err
}

func (w *Workshop) addStep(
	ctx context.Context, s System, key string, fill func(folder string, meter *Allowance) error,
) (System, error) {
	if len(w.catalog.LayersOf(s.Top)) >= oci.MaxLayers {
		return s, api.Errorf(api.TooLarge, "the image has the %d layers that it may; join some steps", oci.MaxLayers)
	}
	record, err := w.add(ctx, key, oci.Notes{Parent: s.Top, OnHost: s.OnHost}, fill)
	return System{Top: record.Name, OnHost: s.OnHost}, err
}

// Edit returns a system with one more layer, which has what change does to its files.
func (w *Workshop) Edit(
	ctx context.Context, s System, key string, change func(*rootfs.Files, *Allowance) error,
) (System, error) {
	return w.addStep(ctx, s, key, func(folder string, meter *Allowance) error {
		return w.catalog.edit(s, w.Owner, folder, func(files *rootfs.Files) error { return change(files, meter) })
	})
}

// Commit returns a system with one more layer, which has what was written in a sandbox on it. That has stopped.
// Before anything is kept, inspect may change or refuse the layer's files, which are in a folder for each tree.
func (w *Workshop) Commit(
	ctx context.Context, s System, key string, ran *sandbox.Sandbox, inspect func(scratch string) error,
) (System, error) {
	return w.addStep(ctx, s, key, func(folder string, meter *Allowance) (err error) {
		scratch := filepath.Join(folder, rootfs.Scratch)
		if ran.Features().Volume {
			copier := trees.Copier{From: w.Owner, To: w.Owner, Admit: meter.Reserve}
			copier.Skip = func(name string) bool { return !rootfs.IsTree(name) || image.IsBindTree(name) }
			err = ran.WithScratch(func(volume *os.File) error { return copier.Copy(ctx, volume, scratch) })
		} else {
			err = ran.MoveScratch(func(from string) error { return os.Rename(from, scratch) })
		}
		if err == nil {
			err = dropTemporaryTrees(scratch)
		}
		if err == nil {
			err = inspect(scratch)
		}
		if err != nil {
			return err
		}
		return takeScratch(scratch, s, trees.CopyIn(folder, w.Owner))
	})
}

// Read calls use with a system's files. Whatever it changes is dropped.
func (w *Workshop) Read(s System, use func(*rootfs.Files) error) error {
	folder, discard, err := w.TempFolder()
	if err != nil {
		return err
	}
	defer discard()
	files, err := w.catalog.mount(s, w.Owner, folder)
	if err != nil {
		return err
	}
	return errors.Join(use(files), files.Close())
}

// FilesOf returns the folder with the files of a system that has one layer.
func (w *Workshop) FilesOf(s System) (string, error) {
	return w.catalog.Trees.View(trees.Layer(s.Top), w.Owner, w.catalog.Monitor.AdmitBytes)
}

// TempFolder returns an empty folder, which goes when discard is called or the server starts again.
func (w *Workshop) TempFolder() (folder string, discard func(), err error) {
	staged, err := w.catalog.Trees.Prepare()
	if err != nil {
		return "", nil, err
	}
	return staged.Path, staged.Discard, nil
}

// Meter returns one for temporary files, which count toward the project's disk until release is called.
func (w *Workshop) Meter() (_ *Allowance, release func()) {
	room := w.catalog.allowanceOf(w.policy)
	return room, room.release
}

// Scaffolded returns the image for one command on a system. It has what erect changes, in a layer
// that is no part of the system and whose files are in an empty folder.
func (w *Workshop) Scaffolded(s System, folder string, erect func(*rootfs.Files) error) (*image.Image, error) {
	c := w.catalog
	if err := c.edit(s, w.Owner, folder, erect); err != nil {
		return nil, err
	}
	built, err := c.bare(s, w.Owner)
	if err != nil {
		return nil, err
	}
	scaffold := trees.CopyIn(folder, w.Owner)
	if s.OnHost {
		return built.WithSnapshots("", []string{scaffold}, w.Owner), nil
	}
	return c.Host.Bare(slices.Insert(built.Trees[0].Layers, 0, image.Layer{Path: scaffold, Owned: true})), nil
}

// Amend returns a layer for the top of a plain folder, with what change does to that. It is made in an empty folder.
func (w *Workshop) Amend(beneath, folder string, change func(*rootfs.Files) error) (string, error) {
	c := w.catalog
	bind := image.Bind{At: "/", Writable: true}
	if beneath != "" {
		bind.Layers = []string{beneath}
	}
	alone := (&image.Image{Building: true}).WithBinds([]image.Bind{bind}, w.Owner)
	files, err := c.Mounter.Mount(folder, runtime.Spec{Image: alone, IDs: w.Owner, Rootless: c.Space.Rootless()})
	if err != nil {
		return "", err
	}
	return filepath.Join(folder, rootfs.Scratch, alone.Trees[0].Scratch), errors.Join(change(files), files.Close())
}

// Finish makes an image of a system, gives it names, and returns its id when that would survive a power cut.
func (w *Workshop) Finish(ctx context.Context, built Base, names []string, job string) (string, error) {
	c := w.catalog
	config := built.Config.DeepCopy()
	config.Created, config.History, config.RootFS = v1.Time{}, nil, v1.RootFS{}
	identity, err := json.Marshal([]any{w.caller.Project, built.System, config, built.Sources})
	if err != nil {
		return "", err
	}
	top := fmt.Sprintf("%s%x", imagePrefix, sha256.Sum256(identity))
	w.hold(top)
	config.Created.Time = store.Now()
	err = c.ensureLayer(top, func(folder string) error {
		notes := oci.Notes{Project: w.caller.Project, Config: config, Bases: built.Sources}
		return c.furnish(built.System, notes, w.Owner, folder)
	})
	if err = errors.Join(err, w.settle()); err != nil {
		return "", err
	}
	record := store.BuiltImage{
		Project: w.caller.Project, Layer: top, Job: job, Labels: config.Config.Labels, CreatedAt: store.Now(),
	}
	own := store.BuiltLayer{Name: top, Project: record.Project}
	notes, _ := c.notesOf(top) // bytesOf meets the same error
	own.Bytes = max(notes.Bytes, minLayerBytes)
	if record.Bytes, err = c.bytesOf(top); err == nil {
		err = errors.Join(ctx.Err(), c.Store.PutBuiltLayer(own))
	}
	if err != nil {
		return "", err
	}
	event := api.Event{
		Kind: api.KindImageBuild, Outcome: api.OutcomeOK,
		ProjectID: record.Project, TokenID: w.caller.TokenID, JobID: job,
		Arguments: map[string]string{"image": names[0], "image_id": idOf(top)},
	}
	return idOf(top), c.nameBuilt(record, names, event)
}
