package catalog

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/trees"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
	"github.com/sublet-sh/sublet/internal/store"
)

// A build context is kept like a layer of the project's cache, under a key that its uploader has chosen.
const contextKeyPrefix = "context:"

var errNoContext = api.Errorf(api.NotFound,
	"the project has no build context with that key, or it has expired; upload it")

// PutContext stores the files of a tar archive, which may be compressed.
func (c *Catalog) PutContext(
	ctx context.Context, caller project.Caller, key string, archive io.Reader,
) (api.BuildContext, error) {
	w, err := c.OpenWorkshop(ctx, caller)
	if err != nil {
		return api.BuildContext{}, err
	}
	defer w.Close()
	record, err := w.add(ctx, contextKeyPrefix+key, oci.Notes{}, func(folder string, meter *Allowance) error {
		files := trees.CopyIn(folder, w.Owner)
		if err := errors.Join(os.Mkdir(files, 0o755), os.Chown(files, w.Owner.Host(0), w.Owner.Host(0))); err != nil {
			return err
		}
		return oci.Extraction{Root: files, IDs: w.Owner, Meter: meter, Chown: &[2]int{}}.Run(archive)
	})
	if fault, isInvalid := errors.AsType[oci.InvalidError](err); isInvalid {
		err = api.Errorf(api.InvalidArgument, "the build context cannot be used: %v", fault)
	}
	return showContext(key, record), errors.Join(err, w.settle())
}

// Context describes a build context, and keeps it for its whole lifetime again.
func (c *Catalog) Context(ctx context.Context, caller project.Caller, key string) (api.BuildContext, error) {
	w, err := c.OpenWorkshop(ctx, caller)
	if err != nil {
		return api.BuildContext{}, err
	}
	defer w.Close()
	record, err := w.find(ctx, contextKeyPrefix+key)
	if err == nil && record.Name == "" {
		err = errNoContext
	}
	return showContext(key, record), err
}

// Context returns the folder with the files of a build context.
func (w *Workshop) Context(ctx context.Context, key string) (string, error) {
	record, err := w.find(ctx, contextKeyPrefix+key)
	if err != nil {
		return "", err
	} else if record.Name == "" {
		return "", errNoContext
	}
	return w.catalog.Trees.View(trees.Layer(record.Name), w.Owner, w.catalog.Monitor.AdmitBytes)
}

func showContext(key string, record store.BuiltLayer) api.BuildContext {
	return api.BuildContext{Key: key, SizeBytes: record.Bytes, ExpiresAt: store.Now().Add(cacheLifetime)}
}
