package build

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/dockerfile"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/buildfs"
	"github.com/sublet-sh/sublet/internal/node/ids"
	"github.com/sublet-sh/sublet/internal/node/image"
	"github.com/sublet-sh/sublet/internal/node/rootfs"
)

// A stage is one of a Dockerfile's, as far as it has been built.
type stage struct {
	*Build
	catalog.System
	planned *dockerfile.Stage
	config  *v1.ConfigFile
	args    dockerfile.Variables
	// hasCmd says that it has a CMD of its own, which an ENTRYPOINT leaves alone.
	hasCmd bool
	// line is that of the instruction in hand.
	line int
}

func (b *Build) buildStage(ctx context.Context, planned *dockerfile.Stage) (*stage, error) {
	s := &stage{Build: b, planned: planned, args: dockerfile.Variables{}, line: dockerfile.LineOf(planned.Location)}
	b.announce(ctx, planned.SourceCode)
	err := s.start(ctx)
	for _, command := range planned.Commands {
		if err = errors.Join(err, ctx.Err()); err != nil {
			break
		}
		s.line = dockerfile.LineOf(command.Location())
		b.announce(ctx, fmt.Sprint(command))
		err = s.carryOut(ctx, command)
	}
	if err != nil {
		return nil, &dockerfile.Error{Line: s.line, Cause: err}
	}
	return s, nil
}

func (s *stage) start(ctx context.Context) error {
	if parent := s.built[s.planned.Parent]; parent != nil {
		s.System, s.config, s.args = parent.System, parent.config.DeepCopy(), maps.Clone(parent.args)
		return nil
	}
	base, err := s.base(ctx, s.planned.BaseName)
	if err != nil {
		return err
	} else if len(base.Config.Config.OnBuild) > 0 {
		return mistakef("the image has ONBUILD instructions, which are not supported; start from one without")
	}
	s.System, s.config = base.System, base.Config
	if _, isSet := s.variables()["PATH"]; !isSet {
		s.setEnv(instructions.KeyValuePair{Key: "PATH", Value: image.SystemPath})
	}
	return nil
}

func (s *stage) carryOut(ctx context.Context, command instructions.Command) error {
	if c, ok := command.(*instructions.ArgCommand); ok {
		if err := s.plan.Declare(c, s.args, s.variables(), s.Request.BuildArgs); err != nil {
			return mistake{err}
		}
		return asMistake(s.checkSize())
	}
	if err := s.expand(command); err != nil {
		return mistake{err}
	}
	switch c := command.(type) {
	case *instructions.RunCommand:
		return s.run(ctx, c)
	case *instructions.CopyCommand:
		return s.copy(ctx, c)
	case *instructions.AddCommand:
		return s.add(ctx, c)
	case *instructions.WorkdirCommand:
		return s.enter(ctx, c.Path)
	}
	return asMistake(s.configure(command))
}

// variables returns those that an instruction sees. Of an ENV and an ARG with one name, the later counts.
func (s *stage) variables() dockerfile.Variables {
	env := dockerfile.Variables{}
	for _, variable := range s.config.Config.Env {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	if s.OnHost {
		return overlaid(s.workshop.HostEnv(), env, s.args)
	}
	return overlaid(env, s.args)
}

// expand puts the variables in place, in those parts of an instruction that take them.
func (s *stage) expand(command instructions.Command) error {
	variables := s.variables()
	if c, ok := command.(instructions.SupportsSingleWordExpansion); ok {
		if err := c.Expand(func(word string) (string, error) { return s.plan.Expand(word, variables) }); err != nil {
			return err
		}
	}
	c, hasHeredocs := command.(instructions.SupportsSingleWordExpansionRaw)
	if !hasHeredocs {
		return nil
	}
	return c.ExpandRaw(func(content string) (string, error) { return s.plan.ExpandHeredoc(content, variables) })
}

// absolute returns a path from the stage's working folder.
func (s *stage) absolute(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join("/", s.config.Config.WorkingDir, name)
}

// step puts a layer on the stage: the one that an earlier build has made from the same inputs, or else a new one.
func (s *stage) step(ctx context.Context, inputs any, create func(key string) (catalog.System, error)) (err error) {
	var wasCached bool
	if s.System, wasCached, err = s.layerOn(ctx, s.System, inputs, create); wasCached {
		s.say(ctx, "      cached")
	}
	return err
}

func (s *stage) layerOn(
	ctx context.Context, beneath catalog.System, inputs any, create func(key string) (catalog.System, error),
) (_ catalog.System, wasCached bool, err error) {
	// JSON would drop bytes that are not UTF-8, but no Dockerfile has any.
	encoded, err := json.Marshal(inputs)
	if err != nil {
		return beneath, false, err
	}
	key := s.workshop.KeyOf(beneath, fmt.Appendf(nil, "%T %s", inputs, encoded))
	if r := s.Request; !r.NoCache && (r.RerunFromLine == 0 || s.line < r.RerunFromLine) {
		if cached, found, err := s.workshop.Cached(ctx, beneath, key); found || err != nil {
			return cached, found, err
		}
	}
	created, err := create(key)
	return created, false, err
}

// enter carries out a WORKDIR. A new folder belongs to the stage's user.
func (s *stage) enter(ctx context.Context, name string) error {
	type workDir struct{ Path, User string }
	inputs := workDir{s.absolute(name), s.config.Config.User}
	s.config.Config.WorkingDir = inputs.Path
	return s.step(ctx, inputs, func(key string) (catalog.System, error) {
		return s.workshop.Edit(ctx, s.System, key, func(files *rootfs.Files, _ *catalog.Allowance) error {
			account, err := accountIn(files, inputs.User)
			if err != nil {
				return err
			}
			owner := &buildfs.Owner{UID: account.UID, GID: account.GID}
			_, err = buildfs.MakeFolder(files.Path(), inputs.Path, owner, s.workshop.Owner)
			return fileMistake(err, files.Path())
		})
	})
}

// accountIn returns whom a USER means. With none, that is root.
func accountIn(files *rootfs.Files, user string) (guestapi.Account, error) {
	account, err := image.FindAccount(files.Path(), user)
	if errors.Is(err, image.ErrNoAccount) {
		err = mistakef("%.64q is in neither /etc/passwd nor /etc/group; "+
			"add it in an earlier step, or give a number", user)
	} else if errors.Is(err, image.ErrLargeID) {
		err = mistakef("%.64q has an id above %d, which is not supported; choose a smaller one", user, ids.Nobody)
	}
	return account, err
}

// fileMistake returns an error of a build's own files without the paths at which the server has them.
func fileMistake(err error, roots ...string) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	message := err.Error()
	for _, root := range roots {
		message = strings.ReplaceAll(message, root, "")
	}
	return mistake{describedError{err, message}}
}

type describedError struct {
	error
	message string
}

func (e describedError) Error() string { return e.message }
func (e describedError) Unwrap() error { return e.error }
