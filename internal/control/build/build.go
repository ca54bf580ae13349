// Package build carries out a Dockerfile, for a job.
//
// A step that changes files becomes a layer, which the project's later builds find by a key: the layer beneath,
// the instruction with its variables in place, and the content of what it copies. A RUN gets a sandbox of its own,
// under the project's policy as it is at that moment. The server does the other steps itself, on mounted files.
package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/control/catalog"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/control/provision"
	"github.com/sublet-sh/sublet/internal/control/vault"
	"github.com/sublet-sh/sublet/internal/dockerfile"
	"github.com/sublet-sh/sublet/internal/node/network"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
	"github.com/sublet-sh/sublet/internal/redact"
	"github.com/sublet-sh/sublet/internal/store"
	"github.com/sublet-sh/sublet/internal/text"
)

// Check refuses a request that no build can come of, and spells its names.
func Check(r *api.BuildImageRequest) (err error) {
	if r.Names, err = catalog.BuiltNames(r.Names); err != nil {
		return err
	}
	for id, reference := range r.Secrets {
		if scheme, name := admission.Reference(reference); scheme != api.VaultScheme || !vault.ValidName(name) {
			return api.Errorf(api.InvalidArgument,
				"the secret with the id %.64q must be a reference of the form %sservice/key", id, api.VaultScheme)
		}
	}
	for name, value := range r.BuildArgs {
		if scheme, _ := admission.Reference(value); scheme != "" {
			return api.Errorf(api.InvalidArgument, "the build argument %.64q refers to a secret, "+
				"which would end up in the image; pass it in secrets, for RUN --mount=type=secret", name)
		}
	}
	if _, err := dockerfile.Parse(r.Dockerfile, r.Target, r.BuildArgs); err != nil {
		return api.Errorf(api.InvalidArgument, "%s", oneLine(redact.Text(err.Error()), maxMessageBytes))
	}
	return network.CheckNarrowing(r.Narrowing)
}

// A Build is one run of a Dockerfile. Set its public fields, and call [Build.Run] once.
type Build struct {
	Provisioner *provision.Provisioner
	// Work has its job's ids, limits and reach.
	Work    provision.Work
	Request api.BuildImageRequest

	log      io.Writer
	plan     *dockerfile.Plan
	workshop *catalog.Workshop
	built    map[*dockerfile.Stage]*stage
	// contexts has the folder of each, by its key.
	contexts map[string]string
	// sources names the machine's images that it has used.
	sources     []string
	done, steps int

	mu      sync.Mutex
	blocked []string
}

// A Failure is why a build has made no image, in words for its caller.
type Failure struct {
	// Line is the Dockerfile's, or 0.
	Line    int
	Message string
	// Limit is the one that a command has run into, if any.
	Limit api.Limit
}

// Run returns the image's id, or else a failure. It writes its progress, and what its commands print, to log.
func (b *Build) Run(ctx context.Context, log io.Writer) (string, *Failure) {
	b.log = log
	id, err := b.run(ctx)
	if err != nil {
		return "", b.explain(ctx, err)
	}
	b.say(ctx, "Built %s (%.19s)", strings.Join(b.Request.Names, ", "), id)
	return id, nil
}

func (b *Build) run(ctx context.Context) (id string, err error) {
	r, subject := b.Request, b.Work.Subject
	if b.plan, err = dockerfile.Parse(r.Dockerfile, r.Target, r.BuildArgs); err != nil {
		return "", err
	}
	if names := b.plan.Undeclared(r.BuildArgs); len(names) > 0 {
		b.say(ctx, "No ARG takes these build arguments: %s", oneLine(strings.Join(names, ", "), maxHeadingBytes))
	}
	caller := project.Caller{Project: subject.ProjectID, TokenID: subject.TokenID}
	if b.workshop, err = b.Provisioner.Catalog.OpenWorkshop(ctx, caller); err != nil {
		return "", err
	}
	defer b.workshop.Close()
	if err := b.holdContexts(ctx); err != nil {
		return "", err
	}
	for _, planned := range b.plan.Stages {
		b.steps += 1 + len(planned.Commands)
	}
	b.built = map[*dockerfile.Stage]*stage{}
	var last *stage
	for _, planned := range b.plan.Stages {
		if last, err = b.buildStage(ctx, planned); err != nil {
			return "", err
		}
		b.built[planned] = last
	}
	result := catalog.Base{System: last.System, Config: last.config, Sources: b.sources}
	return b.workshop.Finish(ctx, result, r.Names, subject.JobID)
}

// holdContexts finds them before the first step, since a step that needs room makes the cache give way.
func (b *Build) holdContexts(ctx context.Context) (err error) {
	b.contexts = map[string]string{}
	for _, key := range append(slices.Collect(maps.Values(b.Request.Contexts)), b.Request.Context) {
		if key == "" {
			continue
		} else if b.contexts[key], err = b.workshop.Context(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// base returns an image, and waits for as long as its pull takes.
func (b *Build) base(ctx context.Context, name string) (catalog.Base, error) {
	for {
		base, err := b.workshop.Base(ctx, name)
		refusal, refused := errors.AsType[*api.Error](err)
		if err == nil {
			b.sources = slices.Compact(slices.Sorted(slices.Values(append(b.sources, base.Sources...))))
		}
		if !refused || !strings.HasPrefix(refusal.Message, catalog.StillPulling) || ctx.Err() != nil {
			return base, err
		}
		news, _, _ := strings.Cut(refusal.Message, ";")
		b.say(ctx, "      %s", news)
	}
}

// Blocked returns the destinations that its steps have been refused. It is safe to call at any time.
func (b *Build) Blocked() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.blocked)
}

// noteBlocked is for a step's link that has served its last connection.
func (b *Build) noteBlocked(link *network.Link) {
	link.Settle()
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, host := range link.BlockedSince(time.Time{}) {
		if !slices.Contains(b.blocked, host) && len(b.blocked) < maxBlocked {
			b.blocked = append(b.blocked, host)
		}
	}
}

const maxBlocked, maxMessageBytes, maxHeadingBytes = 20, 1024, 240

// announce writes the heading of the next step.
func (b *Build) announce(ctx context.Context, instruction string) {
	b.done++
	fmt.Fprintf(b.log, "[%d/%d] %s\n", b.done, b.steps, oneLine(b.scrub(ctx, instruction), maxHeadingBytes))
}

func (b *Build) say(ctx context.Context, format string, args ...any) {
	fmt.Fprintln(b.log, b.scrub(ctx, fmt.Sprintf(format, args...)))
}

// scrub hides the credentials that a Dockerfile has written out.
func (b *Build) scrub(ctx context.Context, words string) string {
	masked, err := b.Provisioner.Gate.Mask(context.WithoutCancel(ctx), b.Work.Subject.ProjectID, words)
	if err != nil {
		return "(withheld, since the project's secrets cannot be read)"
	}
	return redact.Text(masked)
}

// oneLine keeps the names of a build's files, and the like, from acting on a terminal.
func oneLine(words string, limit int) string {
	isGap := func(r rune) bool { return unicode.IsControl(r) || r == ' ' }
	return text.Start(strings.Join(strings.FieldsFunc(strings.ToValidUTF8(words, "?"), isGap), " "), limit)
}

func (b *Build) explain(ctx context.Context, err error) *Failure {
	failure, cause := &Failure{}, err
	located, hasLine := errors.AsType[*dockerfile.Error](err)
	if hasLine {
		failure.Line, cause = located.Line, located.Cause
	}
	if failed, ok := errors.AsType[*commandError](err); ok {
		failure.Limit = failed.LimitReached
	}
	message := cause.Error()
	refusal, isRefusal := errors.AsType[*api.Error](cause)
	fault, isInvalid := errors.AsType[oci.InvalidError](cause)
	_, isUsers := errors.AsType[mistake](cause)
	switch {
	case ctx.Err() != nil:
		message = context.Cause(ctx).Error()
	case store.IsFull(cause):
		message = "the server's disk is full; build again once its operator has made room"
	case isRefusal:
		message = refusal.Message
	case isInvalid:
		message = "the image cannot be made: " + fault.Error()
	case !isUsers:
		slog.Error("a build has failed", "job", b.Work.Subject.JobID, "error", b.scrub(ctx, err.Error()))
		message = "the server failed, and its log tells the operator why"
	}
	if failure.Line > 0 {
		message = (&dockerfile.Error{Line: failure.Line, Cause: errors.New(message)}).Error()
	}
	failure.Message = oneLine(b.scrub(ctx, message), maxMessageBytes)
	return failure
}

// A mistake is an error in a Dockerfile or its files, which its author may be told as it is.
type mistake struct{ error }

func (m mistake) Unwrap() error { return m.error }

func mistakef(format string, args ...any) error { return mistake{fmt.Errorf(format, args...)} }

// asMistake takes nil too.
func asMistake(err error) error {
	if err == nil {
		return nil
	}
	return mistake{err}
}

// overlaid returns the variables of all the maps, with those of the last on top.
func overlaid(all ...map[string]string) dockerfile.Variables {
	variables := dockerfile.Variables{}
	for _, more := range all {
		maps.Copy(variables, more)
	}
	return variables
}
