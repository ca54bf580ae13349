package build

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/opencontainers/go-digest"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/dockerfile"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/node/buildfs"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// A mount is a --mount with its defaults in place. Its public fields go into the cache key.
type mount struct {
	Type instructions.MountType
	// Target is empty for a secret that is only a variable.
	Target, ID string
	ReadOnly   bool
	catalog.CacheAccess
	// Source and Content are those of a bind, and Variable and Given those of a secret.
	Source, Content string
	Variable        string
	Given           bool

	from source
}

func (s *stage) mountOf(ctx context.Context, parsed *instructions.Mount) (m mount, err error) {
	m = mount{Type: parsed.Type, ID: parsed.CacheID, ReadOnly: parsed.ReadOnly}
	if parsed.Target != "" {
		m.Target = s.absolute(parsed.Target)
	} else if m.Type != instructions.MountTypeSecret && m.Type != instructions.MountTypeSSH {
		return m, mistakef("a mount of the type %s needs a target", m.Type)
	}
	id := func(given *uint64) int { return int(min(*cmp.Or(given, new(uint64)), ids.Nobody)) }
	m.UID, m.GID = id(parsed.UID), id(parsed.GID)
	mode := func(usual uint64) fs.FileMode { return fs.FileMode(*cmp.Or(parsed.Mode, &usual)) & fs.ModePerm }
	switch m.Type {
	case instructions.MountTypeSSH:
		return m, mistake{dockerfile.ErrSSH}
	case instructions.MountTypeSecret:
		m.Mode = mode(0o400)
		return s.completeSecret(m, parsed)
	case instructions.MountTypeCache:
		if m.ID, m.Mode = cmp.Or(m.ID, m.Target), mode(0o755); parsed.From != "" || parsed.Source != "" {
			return m, mistakef("a cache mount with from or source is not supported; it starts empty")
		}
	case instructions.MountTypeBind:
		m.Source = path.Join("/", parsed.Source)
		if m.from, err = s.sourceOf(ctx, parsed.From); err == nil {
			m.Content, err = s.contentOf(ctx, m.from, m.selection())
		}
	}
	return m, err
}

func (m mount) selection() buildfs.Selection {
	return buildfs.Selection{Sources: []string{buildfs.Literal(m.Source)}}
}

// attachments are what the mounts of one execution have become.
type attachments struct {
	// sources has, by a mount's place in the list, the file or folder of the host that it shows.
	sources map[int]string
	caches  map[string]*catalog.CacheMount
	sites   []*site

	// secrets are those whose values the command has got, at the time began.
	secrets *mask.Set
	began   time.Time
	// limit is the one that the command has run into, and hasStopped says that none of its processes is left.
	limit      api.Limit
	hasStopped bool
}

func (m mount) cacheID() string { return digest.FromString(fmt.Sprint(m.CacheAccess, m.ID)).Encoded() }

// attach finds the files of the binds, and takes the caches.
func (e *execution) attach(ctx context.Context) (err error) {
	e.sources, e.caches = map[int]string{}, map[string]*catalog.CacheMount{}
	var caches []mount
	for i, m := range e.Mounts {
		switch m.Type {
		case instructions.MountTypeCache:
			caches = append(caches, m)
		case instructions.MountTypeBind:
			if e.sources[i], err = e.bindSource(ctx, m); err != nil {
				return err
			}
		}
	}
	slices.SortFunc(caches, func(a, b mount) int { return cmp.Compare(a.cacheID(), b.cacheID()) })
	for _, m := range caches {
		if id := m.cacheID(); e.caches[id] == nil {
			taken, err := e.workshop.TakeCache(ctx, id, m.CacheAccess)
			if err != nil {
				return err
			}
			e.caches[id] = taken
		}
	}
	return nil
}

// bindSource returns a plain file or folder. That of a stage or an image is a copy, which is cached like a step.
func (e *execution) bindSource(ctx context.Context, m mount) (string, error) {
	if m.from.folder != "" {
		name, err := buildfs.Resolve(m.from.folder, m.Source)
		return name, contextMistake(err, m.from.folder)
	}
	const name = "/content"
	step := copying{Copy: buildfs.Copy{Selection: m.selection(), To: name, WithTop: true}, Content: m.Content}
	copied, _, err := e.layerOn(ctx, catalog.System{}, step, func(key string) (catalog.System, error) {
		return e.copyOnto(ctx, catalog.System{}, key, m.from, step)
	})
	if err != nil {
		return "", err
	}
	folder, err := e.workshop.FilesOf(copied)
	return filepath.Join(folder, name), err
}

// giveCachesBack drops a cache that has a secret in it, or that has filled up.
func (e *execution) giveCachesBack(ctx context.Context) (err error) {
	// A clock that ticks coarsely may have given a file an earlier time.
	since := e.began.Add(-time.Second)
	e.unlinkSecrets()
	for _, cache := range e.caches {
		leak, searchErr := buildfs.FindSecret(ctx, cache.Folder, e.secrets, since)
		if leak != nil {
			e.say(ctx, "      a cache mount is dropped, since the secret %s was written to it", leak.Secret)
		}
		isAtRest := e.hasStopped || e.began.IsZero()
		isClean := isAtRest && leak == nil && searchErr == nil && e.limit != api.LimitWorkspace
		err = errors.Join(err, cache.GiveBack(context.WithoutCancel(ctx), isClean))
	}
	return err
}
