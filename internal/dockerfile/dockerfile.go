// Package dockerfile reads a Dockerfile, with BuildKit's parser, and finds the stages that a build of it needs.
//
// The server carries a [Plan] out. The CLI makes one too, to learn which files to send.
package dockerfile

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/sublet-sh/sublet/internal/text"
)

// MaxInstructions bounds those of one Dockerfile.
const MaxInstructions = 2000

// maxStages bounds them too, since each has a copy of its parent's configuration.
const maxStages = 200

// An Error is a fault at a line of a Dockerfile.
type Error struct {
	// Line is 0 for a fault of the whole file.
	Line  int
	Cause error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return "the Dockerfile: " + e.Cause.Error()
	}
	return fmt.Sprintf("line %d of the Dockerfile: %v", e.Line, e.Cause)
}

func (e *Error) Unwrap() error { return e.Cause }

// LineOf returns the first line of an instruction.
func LineOf(location []parser.Range) int {
	if len(location) == 0 {
		return 0
	}
	return location[0].Start.Line
}

// A Plan is what one build of a Dockerfile does. Carrying it out changes its instructions, so do that once.
type Plan struct {
	// Stages are those that are needed, in the order of the file. The last is the result.
	Stages []*Stage
	// Args are those from before the first stage, and the ones that every build has.
	Args Variables

	lexer *shell.Lex
	all   []*Stage
	// addedBytes is what variables have added to its instructions so far.
	addedBytes int
}

// A Stage is a FROM, and the instructions that follow it. Its BaseName has been expanded.
type Stage struct {
	instructions.Stage
	// Parent is the stage that it starts from, or nil if BaseName is an image.
	Parent *Stage

	index int
}

// Parse returns the plan for a stage of a Dockerfile, or for its last. An error is an [*Error].
func Parse(source, target string, buildArgs map[string]string) (*Plan, error) {
	stages, args, lexer, err := read(source)
	if err != nil {
		fault := &Error{Cause: err}
		if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 {
			fault.Line, fault.Cause = LineOf(located.Locations[0]), located.Unwrap()
		}
		return nil, fault
	}
	p := &Plan{lexer: lexer, Args: builtInArgs()}
	for name := range p.Args {
		p.Args[name] = cmp.Or(buildArgs[name], p.Args[name])
	}
	for _, command := range args {
		if err := p.Declare(&command, p.Args, p.Args, buildArgs); err != nil {
			return nil, &Error{LineOf(command.Location()), err}
		}
	}
	for i, stage := range stages {
		p.all = append(p.all, &Stage{Stage: stage, index: i})
	}
	last := p.all[len(p.all)-1]
	if target != "" {
		if last = p.named(target, len(p.all)); last == nil {
			return nil, &Error{Cause: fmt.Errorf("it has no stage %.64q to build", target)}
		}
	}
	if err := p.need(last); err != nil {
		return nil, err
	}
	slices.SortFunc(p.Stages, func(a, b *Stage) int { return a.index - b.index })
	return p, nil
}

func read(source string) ([]instructions.Stage, []instructions.ArgCommand, *shell.Lex, error) {
	// The parser would keep the carriage returns of a heredoc.
	source = strings.ReplaceAll(strings.TrimPrefix(source, text.BOM), "\r\n", "\n")
	if at := strings.IndexByte(source, 0); at >= 0 {
		line := parser.Position{Line: 1 + strings.Count(source[:at], "\n")}
		return nil, nil, nil, parser.WithLocation(
			errors.New("it has a NUL byte; save the file as UTF-8"), []parser.Range{{Start: line}})
	}
	if err := checkSyntaxDirective(source); err != nil {
		return nil, nil, nil, err
	}
	parsed, err := parser.Parse(strings.NewReader(source))
	if err != nil {
		return nil, nil, nil, err
	} else if len(parsed.AST.Children) > MaxInstructions {
		return nil, nil, nil, fmt.Errorf("it has more than %d instructions", MaxInstructions)
	}
	stages, args, err := instructions.Parse(parsed.AST, nil)
	if err == nil && len(stages) == 0 {
		err = errors.New("it has no FROM")
	} else if len(stages) > maxStages {
		err = fmt.Errorf("it has more than %d stages", maxStages)
	}
	return stages, args, shell.NewLex(parsed.EscapeToken), err
}

// named returns the stage with a name, among the first so many.
func (p *Plan) named(name string, count int) *Stage {
	for _, stage := range slices.Backward(p.all[:count]) {
		if stage.Name != "" && strings.EqualFold(stage.Name, name) {
			return stage
		}
	}
	return nil
}

// Source returns the stage that the from of an instruction in a stage means, or nil for an image or a context.
func (p *Plan) Source(in *Stage, from string) (*Stage, error) {
	source := cmp.Or(p.named(from, in.index), p.named(from, len(p.all)))
	if index, err := strconv.Atoi(from); err == nil && index >= 0 && index < len(p.all) {
		source = p.all[index]
	} else if err == nil {
		return nil, fmt.Errorf("there is no stage %d", index)
	}
	switch {
	case strings.Contains(from, "$"):
		return nil, errors.New("from takes no variable; name a stage that starts FROM it")
	case source != nil && source.index >= in.index:
		return nil, fmt.Errorf("the stage %.64q must come before the one that uses it", from)
	}
	return source, nil
}

// need adds a stage to the plan, with all that it starts or copies from.
func (p *Plan) need(stage *Stage) (err error) {
	if stage == nil || slices.Contains(p.Stages, stage) {
		return nil
	}
	p.Stages = append(p.Stages, stage)
	if err := p.expandFrom(stage); err != nil {
		return &Error{LineOf(stage.Location), err}
	}
	stage.Parent = p.named(stage.BaseName, stage.index)
	if err := p.need(stage.Parent); err != nil {
		return err
	}
	for _, command := range stage.Commands {
		if err := checkSupport(command); err != nil {
			return &Error{LineOf(command.Location()), err}
		}
		for _, in := range inputsOf(command) {
			source, err := p.Source(stage, in.from)
			if err != nil {
				return &Error{LineOf(command.Location()), err}
			} else if err := p.need(source); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Plan) expandFrom(stage *Stage) (err error) {
	if stage.BaseName, err = p.Expand(stage.BaseName, p.Args); err != nil {
		return err
	} else if stage.BaseName == "" {
		return errors.New("FROM names no image, once its variables are in place")
	}
	platform, err := p.Expand(stage.Platform, p.Args)
	if own := "linux/" + runtime.GOARCH; err == nil && platform != "" && !strings.HasPrefix(platform+"/", own+"/") {
		return fmt.Errorf("FROM --platform=%.64s is not supported; the server builds for its own, %s", platform, own)
	}
	return err
}
