package catalog

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
	"github.com/sublet-sh/sublet/internal/store"
)

// ownName is [NameOf] for an image that can be pulled, imported and deleted.
func (c *Catalog) ownName(text string) (string, error) {
	name, err := NameOf(text)
	if name == image.Host {
		return "", api.Errorf(api.InvalidArgument,
			"host is the machine's own programs, and no container image; name another")
	} else if err != nil {
		return "", err
	}
	return name, c.checkSupport()
}

// add unpacks what the machine lacks of an image, and gives it a name.
func (c *Catalog) add(
	source *oci.Source, name string, access oci.Access, received func(int), event api.Event,
) (record store.Image, err error) {
	record = store.Image{Name: name, Digest: source.Digest, Imported: event.Kind == api.KindImageImport}
	var release func()
	record.Layer, release, err = c.unpack(source, access, received)
	defer release()
	if err == nil {
		record.Bytes, err = c.bytesOf(record.Layer)
	}
	if err != nil {
		return record, err
	}
	return c.Store.SetImage(record, event)
}

// Import adds the images of an archive.
func (c *Catalog) Import(
	caller project.Caller, r api.ImportImageRequest, archive io.Reader,
) (api.List[api.Image], error) {
	added := api.List[api.Image]{Data: []api.Image{}}
	if err := c.checkSupport(); err != nil {
		return added, err
	}
	staged, err := c.Trees.Prepare()
	if err != nil {
		return added, err
	}
	defer staged.Discard()
	scratch, err := os.OpenRoot(staged.Path)
	if err != nil {
		return added, err
	}
	defer scratch.Close()
	body := c.Monitor.Guard(nil, "", archive)
	defer body.Close()
	sources, err := oci.ReadArchive(body, scratch)
	if err == nil {
		err = c.name(sources, r.Image)
	}
	if err != nil {
		return added, explain(err)
	}
	for _, source := range sources {
		for _, name := range source.Names {
			event := caller.Event(api.KindImageImport)
			event.Arguments = map[string]string{"image": name}
			record, err := c.add(source, name, oci.AsOperator, func(int) {}, event)
			if err != nil {
				return added, explain(err)
			}
			added.Data = append(added.Data, showImage(record))
		}
	}
	return added, nil
}

// name gives each image of an archive its names, as they are spelt here.
func (c *Catalog) name(sources []*oci.Source, chosen string) (err error) {
	if chosen != "" && len(sources) > 1 {
		return api.Errorf(api.InvalidArgument, "the archive has %d images, which cannot share a name; give none",
			len(sources))
	} else if chosen != "" {
		sources[0].Names = []string{chosen}
	}
	for _, source := range sources {
		if len(source.Names) == 0 {
			return api.Errorf(api.InvalidArgument, "the archive does not name its image; give it a name")
		}
		for i, name := range source.Names {
			if source.Names[i], err = c.ownName(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// Image returns an image, after waiting for its pull as long as the request says.
func (c *Catalog) Image(ctx context.Context, r api.AwaitImageRequest) (api.Image, error) {
	name, err := c.ownName(r.Image)
	if err != nil {
		return api.Image{}, err
	}
	if p := c.findPull(name); p != nil {
		return c.follow(ctx, name, p, r.WaitMS)
	}
	record, err := c.findImage(ctx, name)
	return showImage(record), err
}

func (c *Catalog) findImage(ctx context.Context, name string) (store.Image, error) {
	record, err := c.Store.Image(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound,
			`the machine has no image of that name; "sublet image ls" shows those that it has`)
	}
	return record, err
}

// Images lists the machine's images.
func (c *Catalog) Images(ctx context.Context, page api.Page) (api.List[api.Image], error) {
	records, err := c.Store.Images(ctx, page)
	return store.Show(records, showImage), err
}

// DeleteImage takes a name away. The files go when no other name, snapshot or sandbox needs them.
func (c *Catalog) DeleteImage(ctx context.Context, caller project.Caller, text string) (api.Image, error) {
	name, err := c.ownName(text)
	if err != nil {
		return api.Image{}, err
	}
	record, err := c.findImage(ctx, name)
	if err != nil {
		return api.Image{}, err
	}
	defer c.wake()
	return showImage(record), c.Store.DeleteImage(name, caller.Event(api.KindImageDelete))
}

// idOf returns the id of the image that has a top layer.
func idOf(top string) string { return "sha256:" + top[strings.IndexByte(top, '_')+1:] }

func showImage(r store.Image) api.Image {
	return api.Image{
		Image: r.Name, Ready: true, ImageID: idOf(r.Layer), Digest: r.Digest,
		SizeBytes: r.Bytes, CreatedAt: store.Optional(r.CreatedAt),
	}
}
