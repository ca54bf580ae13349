package catalog

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/store"
)

// These keep the names of the images that projects have built.

// maxBuiltImages bounds the names of one project's.
const maxBuiltImages = 1000

// BuiltNames returns the one spelling of names for a project's image, or refuses them.
func BuiltNames(texts []string) (names []string, err error) {
	for _, text := range texts {
		name, err := NameOf(text)
		if name == image.Host || name == Scratch {
			return nil, api.Errorf(api.InvalidArgument, "%.64q cannot name an image, since FROM gives it a meaning; "+
				"choose another name", name)
		} else if err != nil || strings.Contains(name, "@") {
			return nil, api.Errorf(api.InvalidArgument, "%.64q is no name for an image; "+
				"use lower-case letters and digits, perhaps with a tag, as in tools or team/tools:1.2", text)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

func (c *Catalog) nameBuilt(record store.BuiltImage, names []string, event api.Event) error {
	defer c.wake() // a name may have been another's
	tooMany := api.Errorf(api.QuotaExceeded,
		`the project's images have the %d names that they may; delete some with "sublet image rm"`, maxBuiltImages)
	return c.Store.NameBuiltImage(record, names, event, maxBuiltImages, tooMany)
}

func (c *Catalog) findBuilt(ctx context.Context, r api.InProjectImage) (store.BuiltImage, error) {
	name, err := NameOf(r.Image)
	if err != nil {
		return store.BuiltImage{}, err
	}
	record, err := c.Store.BuiltImage(ctx, r.ProjectID, name)
	if errors.Is(err, store.ErrNotFound) {
		err = api.Errorf(api.NotFound,
			`the project has built no image of that name; "sublet image ls" shows its images`)
	}
	return record, err
}

// holdBuilt is [Catalog.findBuilt] for an image on this node, whose files stay until release is called.
func (c *Catalog) holdBuilt(ctx context.Context, r api.InProjectImage) (store.BuiltImage, func(), error) {
	for {
		record, err := c.findBuilt(ctx, r)
		if err != nil {
			return record, nil, err
		} else if record.Node != c.Store.Node() {
			return record, nil, store.ErrRaced
		}
		release := c.Keep(record.Layer)
		if again, err := c.findBuilt(ctx, r); err == nil && again.Layer == record.Layer {
			return record, release, nil
		}
		release()
	}
}

// BuiltImage returns one of a project's images.
func (c *Catalog) BuiltImage(ctx context.Context, r api.InProjectImage) (api.Image, error) {
	record, err := c.findBuilt(ctx, r)
	return showBuilt(record), err
}

// BuiltImages lists a project's images.
func (c *Catalog) BuiltImages(ctx context.Context, r api.ListProjectImagesRequest) (api.List[api.Image], error) {
	prefix := ""
	if r.Repository != "" {
		name, err := NameOf(r.Repository)
		if err != nil {
			return api.List[api.Image]{}, err
		}
		prefix = name[:strings.LastIndexByte(name, ':')+1]
	}
	records, err := c.Store.BuiltImages(ctx, r.ProjectID, prefix, r.Page)
	return store.Show(records, showBuilt), err
}

// TagBuilt gives one of a project's images more names.
func (c *Catalog) TagBuilt(ctx context.Context, caller project.Caller, r api.TagImageRequest) (api.Image, error) {
	names, err := BuiltNames(r.Names)
	if err != nil {
		return api.Image{}, err
	}
	record, release, err := c.holdBuilt(ctx, r.InProjectImage)
	if err != nil {
		return api.Image{}, err
	}
	defer release()
	return showBuilt(record), c.nameBuilt(record, names, caller.Event(api.KindImageTag))
}

// DeleteBuilt takes a name from one of a project's images.
func (c *Catalog) DeleteBuilt(ctx context.Context, caller project.Caller, r api.InProjectImage) (api.Image, error) {
	record, err := c.findBuilt(ctx, r)
	if err != nil {
		return api.Image{}, err
	}
	defer c.wake()
	return showBuilt(record), c.Store.DeleteBuiltImage(r.ProjectID, record.Name, caller.Event(api.KindImageDelete))
}

// ClearBuildCache has a project's later builds run every step, and deletes what only the cache has kept.
func (c *Catalog) ClearBuildCache(
	ctx context.Context, caller project.Caller, project string,
) (api.ClearedCache, error) {
	before, err := c.Store.TallyKept(ctx, project)
	if err == nil {
		err = c.Store.AgeBuiltLayers(project, true, caller.Event(api.KindBuildCacheClear))
	}
	if err != nil {
		return api.ClearedCache{}, err
	}
	c.sweep(ctx)
	after, err := c.Store.TallyKept(ctx, project)
	return api.ClearedCache{FreedBytes: max(before.Bytes-after.Bytes, 0)}, err
}

func showBuilt(r store.BuiltImage) api.Image {
	return api.Image{
		Image: r.Name, Ready: true, ImageID: idOf(r.Layer), ProjectID: r.Project, JobID: r.Job, Labels: r.Labels,
		SizeBytes: r.Bytes, CreatedAt: store.Optional(r.CreatedAt),
	}
}

// tagsOf lists, for an error, the project's images that differ from a name only in their tag.
func (c *Catalog) tagsOf(ctx context.Context, project, name string) string {
	const mostNamed = 10
	if colon := strings.LastIndexByte(name, ':'); colon >= 0 {
		name = name[:colon]
	}
	images, _ := c.Store.BuiltImages(ctx, project, name+":", api.Page{Limit: mostNamed}) // the error stands without
	names := store.Show(images, func(r store.BuiltImage) string { return r.Name }).Data
	if images.NextCursor != nil {
		names = append(names, "more")
	}
	return strings.Join(names, ", ")
}
