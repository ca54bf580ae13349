package store

import (
	"context"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
)

// A BuiltLayer is the record of a layer that a project's build has made.
type BuiltLayer struct {
	Name, Project, Node string
	// CacheKey is empty for one that no build is to find.
	CacheKey string
	Bytes    int64
	UsedAt   time.Time
}

var builtLayers = newTable("built_layers", "name", "project_id", "node", "cache_key", "size_bytes", "used_at")

func (l *BuiltLayer) fields() []any {
	return []any{&l.Name, &l.Project, &l.Node, &l.CacheKey, &l.Bytes, instant{&l.UsedAt}}
}

// PutBuiltLayer stores a layer of this node as used just now.
func (s *Store) PutBuiltLayer(l BuiltLayer) error {
	l.Node, l.UsedAt = s.node, Now()
	const orUpdate = ` ON CONFLICT (name) DO UPDATE SET node = excluded.node,
		cache_key = excluded.cache_key, size_bytes = excluded.size_bytes, used_at = excluded.used_at`
	return s.write(nil, change{builtLayers.insert + orUpdate, l.fields()})
}

// HideBuiltLayer takes a layer's cache key away, and returns when that would survive a power cut.
func (s *Store) HideBuiltLayer(name string) error {
	return s.CommitDurably(func(tx transaction) error {
		return applyAll(tx, change{"UPDATE built_layers SET cache_key = '' WHERE name = $1", []any{name}})
	})
}

// FindBuiltLayer returns a project's newest layer with a cache key, on this node.
func (s *Store) FindBuiltLayer(ctx context.Context, project, key string) (BuiltLayer, error) {
	return one[BuiltLayer](ctx, s, builtLayers.selectAll+
		"WHERE project_id = $1 AND cache_key = $2 AND node = $3 ORDER BY name DESC LIMIT 1", project, key, s.node)
}

// TouchBuiltLayers notes that layers have been used just now.
func (s *Store) TouchBuiltLayers(names []string) error {
	changes := make([]change, len(names))
	for i, name := range names {
		changes[i] = change{"UPDATE built_layers SET used_at = $2 WHERE name = $1", []any{name, Now().UnixMicro()}}
	}
	return s.write(nil, changes...)
}

// AgeBuiltLayers makes a project's layers seem unused for ever. With forget, no build finds them again either.
func (s *Store) AgeBuiltLayers(project string, forget bool, events ...api.Event) error {
	return s.write(events, change{
		`UPDATE built_layers SET used_at = 1, cache_key = CASE WHEN $2 THEN '' ELSE cache_key END
			WHERE project_id = $1`, []any{project, forget},
	})
}

// AllBuiltLayers returns those of this node.
func (s *Store) AllBuiltLayers(ctx context.Context) ([]BuiltLayer, error) {
	return all[BuiltLayer](ctx, s, builtLayers.selectAll+"WHERE node = $1", s.node)
}

// DeleteBuiltLayer forgets a layer.
func (s *Store) DeleteBuiltLayer(name string) error {
	return s.write(nil, change{"DELETE FROM built_layers WHERE name = $1 AND node = $2", []any{name, s.node}})
}

// A BuiltImage is the record of one name of an image that a project has built.
type BuiltImage struct {
	ID, Project, Node, Name string
	Layer                   string
	Bytes                   int64
	Job                     string
	Labels                  map[string]string
	CreatedAt               time.Time
}

var builtImages = newTable("built_images",
	"id", "project_id", "node", "name", "layer", "size_bytes", "job_id", "labels", "created_at")

func (i *BuiltImage) fields() []any {
	return []any{
		&i.ID, &i.Project, &i.Node, &i.Name, &i.Layer, &i.Bytes, &i.Job, asJSON(&i.Labels), instant{&i.CreatedAt},
	}
}

func (i *BuiltImage) key() string { return i.ID }

// NameBuiltImage gives names to an image of this node, and takes them from any other of its project.
// It fails with tooMany if the project would then have more than most.
func (s *Store) NameBuiltImage(i BuiltImage, names []string, event api.Event, most int64, tooMany error) error {
	i.Node = s.node
	options := txOptions{durable: true, lock: "images of " + i.Project}
	return s.commit(options, []api.Event{event}, func(tx transaction) error {
		for _, i.Name = range names {
			i.ID = NewID("img_")
			err := applyAll(tx, deleteNamed("built_images", i.Project, i.Name), change{builtImages.insert, i.fields()})
			if err != nil {
				return err
			}
		}
		count, err := value[int64](context.Background(), tx,
			"SELECT COUNT(*) FROM built_images WHERE project_id = $1", i.Project)
		if err == nil && count > most {
			return tooMany
		}
		return err
	})
}

// DeleteBuiltImage forgets a name.
func (s *Store) DeleteBuiltImage(project, name string, event api.Event) error {
	return s.writeDurably(event, deleteNamed("built_images", project, name))
}

// BuiltImage returns one of a project's images, on any node.
func (s *Store) BuiltImage(ctx context.Context, project, name string) (BuiltImage, error) {
	return one[BuiltImage](ctx, s, builtImages.selectAll+"WHERE project_id = $1 AND name = $2", project, name)
}

// BuiltImages lists a project's images whose names have a prefix.
func (s *Store) BuiltImages(ctx context.Context, project, prefix string, p api.Page) (api.List[BuiltImage], error) {
	keep := func(i BuiltImage) bool { return strings.HasPrefix(i.Name, prefix) }
	return page(ctx, s, p, keep, builtImages.selectAll+"WHERE project_id = $1", project)
}

// AllBuiltImages returns those of this node.
func (s *Store) AllBuiltImages(ctx context.Context) ([]BuiltImage, error) {
	return all[BuiltImage](ctx, s, builtImages.selectAll+"WHERE node = $1", s.node)
}
