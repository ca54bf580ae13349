package build

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/node/buildfs"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
)

// A source is where files are copied from: a plain folder of the server's, or else a stage or an image.
type source struct {
	folder string
	system catalog.System
}

// sourceOf returns what the from of an instruction means.
func (s *stage) sourceOf(ctx context.Context, from string) (source, error) {
	planned, err := s.plan.Source(s.planned, from)
	if err != nil {
		return source{}, mistake{err}
	} else if planned != nil {
		return source{system: s.built[planned].System}, nil
	}
	key, isContext := s.Request.Contexts[from]
	if from == "" {
		key, isContext = s.Request.Context, true
	}
	if !isContext {
		base, err := s.base(ctx, from)
		return source{system: base.System}, err
	}
	return source{folder: s.contexts[key]}, nil // with no key, that is the empty system
}

// A copying is all that the layer of a COPY depends on.
type copying struct {
	buildfs.Copy
	Chown string
	// Content stands for the files: their digest in a folder, or else their system's layer.
	Content string
}

func (s *stage) copy(ctx context.Context, c *instructions.CopyCommand) error {
	step := s.copyingTo(c.DestPath, c.Chown, c.Chmod)
	if len(c.SourcePaths) > 0 {
		from, err := s.sourceOf(ctx, c.From)
		if err != nil {
			return err
		}
		step.Selection = buildfs.Selection{Sources: c.SourcePaths, Exclude: c.ExcludePatterns, Parents: c.Parents}
		if err := s.copyFrom(ctx, from, step); err != nil {
			return err
		}
	}
	return s.copyHeredocs(ctx, c.SourceContents, step)
}

func (s *stage) copyingTo(destination, chown, chmod string) copying {
	to := s.absolute(destination)
	if base := destination[strings.LastIndexByte(destination, '/')+1:]; to != "/" && strings.Trim(base, ".") == "" {
		to += "/"
	}
	return copying{Copy: buildfs.Copy{To: to, Mode: chmod}, Chown: chown}
}

func (s *stage) copyHeredocs(ctx context.Context, heredocs []instructions.SourceContent, step copying) error {
	if len(heredocs) == 0 {
		return nil
	}
	folder, discard, err := s.workshop.TempFolder()
	if err != nil {
		return err
	}
	defer discard()
	step.Selection = buildfs.Selection{}
	for _, heredoc := range heredocs {
		name := path.Base(path.Join("/", heredoc.Path))
		if err := os.WriteFile(filepath.Join(folder, name), []byte(heredoc.Data), 0o644); err != nil {
			return fileMistake(err, folder)
		}
		step.Sources = append(step.Sources, buildfs.Literal(name))
	}
	return s.copyFrom(ctx, source{folder: folder}, step)
}

func (s *stage) copyFrom(ctx context.Context, from source, step copying) (err error) {
	if step.Content, err = s.contentOf(ctx, from, step.Selection); err != nil {
		return err
	}
	return s.step(ctx, step, func(key string) (catalog.System, error) {
		return s.copyOnto(ctx, s.System, key, from, step)
	})
}

// contentOf returns what stands for a selection of a source in a cache key.
func (s *stage) contentOf(ctx context.Context, from source, selected buildfs.Selection) (string, error) {
	if from.folder == "" {
		return s.workshop.KeyOf(from.system, nil), nil
	}
	digest, err := selected.Digest(ctx, from.folder)
	return digest, contextMistake(err, from.folder)
}

// contextMistake is [fileMistake] for the files of a build context.
func contextMistake(err error, folder string) error {
	if errors.Is(err, buildfs.ErrNotFound) {
		return mistakef("%w in the build context, or .dockerignore leaves it out", err)
	}
	return fileMistake(err, folder)
}

func (s *stage) copyOnto(
	ctx context.Context, beneath catalog.System, key string, from source, step copying,
) (catalog.System, error) {
	mounter := s.Provisioner.Catalog.Mounter
	return s.workshop.Edit(ctx, beneath, key, func(target *rootfs.Files, meter *catalog.Allowance) (err error) {
		if step.Owner, err = ownerIn(target, step.Chown); err != nil {
			return err
		} else if step.Owner == nil && from.folder != "" {
			step.Owner = &buildfs.Owner{}
		}
		return s.read(from, func(files *rootfs.Files) error {
			bytes, err := step.Size(ctx, files.Path())
			if err != nil {
				return fileMistake(err, files.Path())
			} else if err := s.limited(meter).Reserve(bytes); err != nil {
				return err
			}
			return mounter.Confine(files, target, func() error {
				err := step.Run(ctx, rootfs.SourceRoot, rootfs.TargetRoot, s.workshop.Owner)
				return fileMistake(err, rootfs.SourceRoot, rootfs.TargetRoot)
			})
		})
	})
}

func (s *stage) read(from source, use func(*rootfs.Files) error) error {
	if from.folder == "" {
		return s.workshop.Read(from.system, use)
	}
	files, err := s.Provisioner.Catalog.Mounter.MountFolder(from.folder)
	if err != nil {
		return err
	}
	defer files.Close()
	return use(files)
}

// ownerIn returns whom a --chown means, or nil for none.
func ownerIn(files *rootfs.Files, chown string) (*buildfs.Owner, error) {
	if chown == "" {
		return nil, nil
	} else if _, err := strconv.Atoi(chown); err == nil {
		chown += ":" + chown
	}
	account, err := accountIn(files, chown)
	return &buildfs.Owner{UID: account.UID, GID: account.GID}, err
}

// A stepMeter keeps what the server writes for a step within the disk that a command would have.
type stepMeter struct {
	*catalog.Allowance
	limitMB int
	bytes   int64
}

func (s *stage) limited(meter *catalog.Allowance) *stepMeter {
	return &stepMeter{Allowance: meter, limitMB: s.Work.Resources.DiskMB}
}

func (m *stepMeter) Reserve(bytes int64) error {
	if m.bytes += bytes; m.bytes > int64(m.limitMB)<<20 {
		return errStepTooLarge(m.limitMB)
	}
	return m.Allowance.Reserve(bytes)
}

func errStepTooLarge(limitMB int) error {
	return api.Errorf(api.QuotaExceeded, "the step's files take more than the disk_mb of %d", limitMB)
}
