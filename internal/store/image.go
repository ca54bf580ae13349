package store

import (
	"context"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// An Image is the record of one name of an unpacked image.
type Image struct {
	ID, Node, Name string
	Layer, Digest  string
	Bytes          int64
	CreatedAt      time.Time
	Imported       bool
}

var images = newTable("images", "id", "node", "name", "layer", "digest", "size_bytes", "created_at", "imported")

func (i *Image) fields() []any {
	return []any{&i.ID, &i.Node, &i.Name, &i.Layer, &i.Digest, &i.Bytes, instant{&i.CreatedAt}, &i.Imported}
}

func (i *Image) key() string { return i.ID }

// SetImage gives a name of this node to an image, and takes it from any other.
func (s *Store) SetImage(i Image, event api.Event) (Image, error) {
	i.ID = NewID("img_")
	i.Node = s.node
	i.CreatedAt = Now()
	return i, s.writeDurably(event, s.deleteImage(i.Name), change{images.insert, i.fields()})
}

// DeleteImage forgets a name.
func (s *Store) DeleteImage(name string, event api.Event) error {
	return s.writeDurably(event, s.deleteImage(name))
}

func (s *Store) deleteImage(name string) change {
	return change{"DELETE FROM images WHERE node = $1 AND name = $2", []any{s.node, name}}
}

// Image returns one of this node's images.
func (s *Store) Image(ctx context.Context, name string) (Image, error) {
	return one[Image](ctx, s, images.selectAll+"WHERE node = $1 AND name = $2", s.node, name)
}

// Images lists this node's images.
func (s *Store) Images(ctx context.Context, p api.Page) (api.List[Image], error) {
	return page[Image](ctx, s, p, nil, images.selectAll+"WHERE node = $1", s.node)
}

// AllImages returns all of this node's images.
func (s *Store) AllImages(ctx context.Context) ([]Image, error) {
	return all[Image](ctx, s, images.selectAll+"WHERE node = $1", s.node)
}
