package build

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/dockerfile"
	"github.com/sublet-sh/sublet/internal/node/buildfs"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
)

// add is [stage.copy], but that it downloads URLs, and unpacks the archives of the context.
func (s *stage) add(ctx context.Context, c *instructions.AddCommand) error {
	urls := len(slices.DeleteFunc(slices.Clone(c.SourcePaths), func(name string) bool {
		return !dockerfile.IsURL(name)
	}))
	switch {
	case slices.ContainsFunc(c.SourcePaths, dockerfile.IsGitURL):
		return mistake{dockerfile.ErrGit}
	case c.Checksum != "" && (urls != 1 || len(c.SourcePaths) != 1):
		return mistakef("--checksum needs one source, which is a URL")
	}
	step := s.copyingTo(c.DestPath, c.Chown, c.Chmod)
	step.Exclude = c.ExcludePatterns
	for sources := c.SourcePaths; len(sources) > 0; {
		var err error
		count := slices.IndexFunc(sources, dockerfile.IsURL)
		if count == 0 {
			count, err = 1, s.addURL(ctx, sources[0], c.Checksum, c.Unpack != nil && *c.Unpack, step)
		} else {
			if count < 0 {
				count = len(sources)
			}
			err = s.addFromContext(ctx, sources[:count], c.Unpack == nil || *c.Unpack, step)
		}
		if sources = sources[count:]; err != nil {
			return err
		}
	}
	return s.copyHeredocs(ctx, c.SourceContents, step)
}

func (s *stage) addFromContext(ctx context.Context, sources []string, unpacks bool, step copying) error {
	from, err := s.sourceOf(ctx, "")
	if err != nil {
		return err
	} else if from.folder == "" || !unpacks {
		step.Sources = sources
		return s.copyFrom(ctx, from, step)
	}
	var plain []string
	copyPlain := func() error {
		if step.Sources, plain = plain, nil; step.Sources == nil {
			return nil
		}
		return s.copyFrom(ctx, from, step)
	}
	for _, pattern := range sources {
		names, err := buildfs.Glob(from.folder, pattern)
		if err != nil {
			return contextMistake(err, from.folder)
		}
		for _, name := range names {
			if file, _ := buildfs.Resolve(from.folder, name); !oci.IsArchive(file) {
				plain = append(plain, buildfs.Literal(name))
			} else if err := copyPlain(); err != nil {
				return err
			} else if err := s.unpack(ctx, from, name, step); err != nil {
				return err
			}
		}
	}
	return copyPlain()
}

// An unpacking is all that the layer of an archive depends on.
type unpacking copying

func (s *stage) unpack(ctx context.Context, from source, name string, step copying) (err error) {
	step.Sources = []string{buildfs.Literal(name)}
	if step.Content, err = s.contentOf(ctx, from, step.Selection); err != nil {
		return err
	}
	archive, err := buildfs.Resolve(from.folder, name)
	if err != nil {
		return mistake{err}
	}
	return s.step(ctx, unpacking(step), func(key string) (catalog.System, error) {
		return s.unpackOnto(ctx, key, archive, step)
	})
}

// unpackOnto keeps the archive's modes and, without --chown, its owners.
func (s *stage) unpackOnto(ctx context.Context, key, archive string, step copying) (catalog.System, error) {
	return s.workshop.Edit(ctx, s.System, key, func(target *rootfs.Files, meter *catalog.Allowance) error {
		owner, err := ownerIn(target, step.Chown)
		if err != nil {
			return err
		}
		folder, err := buildfs.MakeFolder(target.Path(), step.To, owner, s.workshop.Owner)
		if err != nil {
			return fileMistake(err, target.Path())
		}
		file, err := os.Open(archive)
		if err != nil {
			return err
		}
		defer file.Close()
		defer context.AfterFunc(ctx, func() { file.Close() })()
		extraction := oci.Extraction{Root: folder, IDs: s.workshop.Owner, Meter: s.limited(meter)}
		if owner != nil {
			extraction.Chown = &[2]int{owner.UID, owner.GID}
		}
		err = extraction.Run(file)
		if fault, isInvalid := errors.AsType[oci.InvalidError](err); isInvalid {
			return mistakef("the archive cannot be used: %w", fault)
		}
		return err
	})
}
