package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/project"
	"github.com/sublet-sh/sublet/internal/node/trees/oci"
	"github.com/sublet-sh/sublet/internal/store"
)

const (
	// pullWait is how long a call waits for a pull. Clients give up on a tool after 30 to 60 seconds.
	pullWait = 20 * time.Second
	// A pull may take stallTimeout for each strideBytes, so that a trickle cannot hold its place.
	stallTimeout, strideBytes = 2 * time.Minute, 4 << 20
	// failureMemory is how long a failure waits for a caller to come back for it.
	failureMemory = 5 * time.Minute
	// These bound the pulls in progress: all, and those that one project has started.
	maxPulls, maxProjectPulls = 8, 3
)

// StillPulling starts the message of a refusal after which the same call is to be made again.
const StillPulling = "the image is still being pulled"

// A puller knows the pulls in progress, and the failures that nobody has been told of.
type puller struct {
	pullsMu    sync.Mutex
	pulls      map[string]*pull // by name
	inProgress int
	pulling    map[string]int // how many of those each project has started
}

// A pull is shared by all who want its image. It outlasts their calls.
type pull struct {
	access          oci.Access
	received, total atomic.Int64
	stall           *time.Timer

	done   chan struct{} // closed once these are set
	record store.Image
	err    error
}

var errTooSlow = api.Errorf(api.Unavailable,
	`the registry sent less than %d MiB in %.0f minutes; try again. "sublet image import" needs no registry`,
	strideBytes>>20, stallTimeout.Minutes())

// newPull returns a pull that calls giveUp if it is too slow.
func newPull(giveUp func()) *pull {
	return &pull{done: make(chan struct{}), stall: time.AfterFunc(stallTimeout, giveUp)}
}

func (p *pull) progress(n int) {
	if p.received.Add(int64(n))%strideBytes < int64(n) {
		p.stall.Reset(stallTimeout)
	}
}

// pullFor gets a project an image that is not on the machine.
func (c *Catalog) pullFor(
	ctx context.Context, caller project.Caller, policy *project.Policy, name string,
) (store.Image, error) {
	if err := c.permitPull(ctx, policy, name); err != nil {
		return store.Image{}, err
	}
	access := accessOf(policy, name)
	p, err := c.startPull(name, access, api.Event{ProjectID: caller.Project, TokenID: caller.TokenID})
	if err != nil {
		return store.Image{}, err
	}
	if c.await(ctx, name, p, pullWait) {
		return p.record, p.err
	}
	arrived := humanize.IBytes(uint64(p.received.Load()))
	if total := p.total.Load(); total > 0 {
		arrived += " of " + humanize.IBytes(uint64(total))
	}
	return store.Image{}, &api.Error{Code: api.Unavailable, RetryAfter: 1, Message: fmt.Sprintf(
		StillPulling+" (%s so far); try again with the same call, which waits for the same download. "+
			"Nothing was started or consumed", arrived)}
}

// Pull gets the newest image of a name, and waits for it as long as the request says.
func (c *Catalog) Pull(ctx context.Context, caller project.Caller, r api.AwaitImageRequest) (api.Image, error) {
	name, err := c.ownName(r.Image)
	if err != nil {
		return api.Image{}, err
	}
	p, err := c.startPull(name, oci.AsOperator, api.Event{TokenID: caller.TokenID})
	if err != nil {
		return api.Image{}, err
	}
	return c.follow(ctx, name, p, r.WaitMS)
}

func (c *Catalog) follow(ctx context.Context, name string, p *pull, waitMS int) (api.Image, error) {
	if c.await(ctx, name, p, time.Duration(waitMS)*time.Millisecond) {
		return showImage(p.record), p.err
	}
	return api.Image{Image: name, ReceivedBytes: p.received.Load(), TotalBytes: p.total.Load()}, nil
}

// await reports whether a pull has ended in time. The next call for its name then starts afresh.
func (c *Catalog) await(ctx context.Context, name string, p *pull, wait time.Duration) bool {
	select {
	case <-p.done:
	case <-time.After(wait):
	case <-ctx.Done():
		return false
	}
	select {
	case <-p.done:
		c.forgetPull(name, p)
		return true
	default:
		return false
	}
}

func (c *puller) findPull(name string) *pull {
	c.pullsMu.Lock()
	defer c.pullsMu.Unlock()
	return c.pulls[name]
}

func (c *puller) forgetPull(name string, p *pull) {
	c.pullsMu.Lock()
	defer c.pullsMu.Unlock()
	if c.pulls[name] == p {
		delete(c.pulls, name)
	}
}

// startPull returns the pull of a name, and starts one if there is none with as much access.
// The event says on whose behalf.
func (c *Catalog) startPull(name string, access oci.Access, event api.Event) (*pull, error) {
	c.pullsMu.Lock()
	defer c.pullsMu.Unlock()
	if p := c.pulls[name]; p != nil && p.access >= access {
		return p, nil
	}
	if err := c.admitPull(event.ProjectID); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := newPull(stop)
	p.access = access
	c.pulls[name] = p
	go func() {
		defer stop()
		defer close(p.done)
		event.Kind = api.KindImagePull
		event.Outcome = api.OutcomeOK
		event.Arguments = map[string]string{"image": name}
		p.record, p.err = c.download(ctx, name, p, event)
		if p.err == nil {
			c.forgetPull(name, p)
		} else {
			if ctx.Err() != nil && errors.Is(p.err, oci.ErrUnreachable) {
				p.err = errTooSlow
			}
			p.err = c.recordFailure(event, p.err)
			time.AfterFunc(failureMemory, func() { c.forgetPull(name, p) })
		}
		p.stall.Stop()
		c.pullsMu.Lock()
		defer c.pullsMu.Unlock()
		c.pulling[event.ProjectID]--
		c.inProgress--
		if c.pulling[event.ProjectID] == 0 {
			delete(c.pulling, event.ProjectID)
		}
	}()
	return p, nil
}

// admitPull counts a new pull of a project's, or with none of the admin's. The caller holds pullsMu.
func (c *puller) admitPull(project string) error {
	busy := func(who string, most int) error {
		message := fmt.Sprintf("the %s is pulling the %d images that it may at once; try again", who, most)
		return &api.Error{Code: api.Unavailable, RetryAfter: 5, Message: message}
	}
	switch {
	case project != "" && c.pulling[project] == maxProjectPulls:
		return busy("project", maxProjectPulls)
	case c.inProgress == maxPulls:
		return busy("server", maxPulls)
	}
	c.pulling[project]++
	c.inProgress++
	return nil
}

func (c *Catalog) download(ctx context.Context, name string, p *pull, event api.Event) (store.Image, error) {
	source, err := oci.Fetch(ctx, name, p.access)
	if err != nil {
		return store.Image{}, err
	}
	p.total.Store(source.Bytes)
	return c.add(source, name, p.access, p.progress, event)
}

// recordFailure audits a pull that has failed, and returns what its callers may learn.
func (c *Catalog) recordFailure(event api.Event, cause error) error {
	public := explain(cause)
	_, lacksLogin := errors.AsType[oci.LoginError](cause)
	if api.CodeOf(public) == "" || lacksLogin || errors.Is(cause, oci.ErrUnreachable) {
		slog.Warn("cannot pull an image", "image", event.Arguments["image"], "error", cause)
	}
	event.Outcome = string(cmp.Or(api.CodeOf(public), api.Internal))
	if err := c.Store.Record(event); err != nil {
		slog.Error("cannot record a pull", "error", err)
	}
	return public
}

const namingAdvice = `runs "sublet image pull", ` +
	`or names the image or its registry with "sublet project limits --allow-images"`

func explain(err error) error {
	fault, isInvalid := errors.AsType[oci.InvalidError](err)
	limit, isLimited := errors.AsType[oci.RateLimitError](err)
	login, lacksLogin := errors.AsType[oci.LoginError](err)
	switch {
	case isInvalid:
		return api.Errorf(api.InvalidArgument, "the image cannot be used: %v", fault)
	case isLimited:
		refusal := api.Errorf(api.Unavailable,
			"%v; try again in %v, or give the server credentials for it", limit, limit.Wait)
		refusal.RetryAfter = int(limit.Wait.Seconds())
		return refusal
	case lacksLogin && login.MissingHelper != "":
		return api.Errorf(api.Unavailable, "Docker's config.json names the credential helper %s, which is not on the "+
			"server's PATH; the operator installs it, or takes it out of that file", login.MissingHelper)
	case lacksLogin:
		return api.Errorf(api.Unavailable,
			"Docker's config.json or its credential helper does not work, and the server's log tells the operator why")
	case errors.Is(err, oci.ErrUnknown):
		return api.Errorf(api.NotFound, `%v; check the name and the tag. `+
			`For a private one, the operator runs "docker login" as the server's user, and %s`,
			oci.ErrUnknown, namingAdvice)
	case errors.Is(err, oci.ErrNotPublic):
		return api.Errorf(api.PermissionDenied, "%v, so a project cannot have it pulled until the operator %s",
			oci.ErrNotPublic, namingAdvice)
	case errors.Is(err, oci.ErrUnreachable):
		return api.Errorf(api.Unavailable,
			`%v, and the server's log tells the operator why; check the name. "sublet image import" needs no registry`,
			oci.ErrUnreachable)
	}
	return err
}
