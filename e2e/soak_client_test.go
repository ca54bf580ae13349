package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

// callPatience covers one call and all its repeats.
const callPatience = 3 * time.Minute

// A soakClient makes one call at a time. It shares a project with others but no
// object, and repeats each call until it is answered, so its model is exact.
type soakClient struct {
	t       *testing.T
	soak    *soak
	project *soakProject
	name    string
	random  *rand.Rand
	named   int
	// interrupted says whether a kill came between the sending of the latest call and its answer.
	interrupted bool

	workspace             *soakFolder
	sandboxes, endedBoxes []*soakSandbox
	jobs, endedJobs       []*soakCommand
	secrets               []*soakSecret
}

func (s *soak) newClient(t *testing.T, seed uint64, n int) *soakClient {
	name := fmt.Sprint("c", n)
	return &soakClient{
		t: t, soak: s, project: s.projects[n/clientsPerProject], name: name,
		random: rand.New(rand.NewPCG(seed, uint64(n)+1)), workspace: &soakFolder{workspace: name},
	}
}

// newName returns a name that no other object has.
func (c *soakClient) newName() string {
	c.named++
	return fmt.Sprint(c.name, "-", c.named)
}

func (c *soakClient) labels() map[string]string { return map[string]string{"client": c.name} }

func (c *soakClient) oneIn(n int) bool { return c.random.IntN(n) == 0 }

func pick[T any](c *soakClient, among []T) T { return among[c.random.IntN(len(among))] }

// A soakCall is a method of the API's client.
type soakCall[Request, Result any] func(context.Context, Request) (Result, error)

// persist repeats a call until a server answers it, and has the disk for it. The model holds only if a refused call has changed nothing.
func persist[Request, Result any](c *soakClient, call soakCall[Request, Result], r Request) (Result, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), callPatience)
	defer cancel()
	for c.interrupted = false; ; time.Sleep(25 * time.Millisecond) {
		phase := c.soak.phase.Load()
		result, err := call(ctx, r)
		if c.soak.isForWantOfDisk(err) && ctx.Err() == nil {
			c.soak.count("tries that a full disk refused")
			continue
		}
		if !errors.Is(err, client.ErrUnreachable) || ctx.Err() != nil {
			return result, err
		}
		if c.soak.upSince(phase) {
			return result, fmt.Errorf("with no kill: %w", err)
		}
		if !c.interrupted {
			c.soak.count("calls that a kill interrupted")
		}
		c.interrupted = true
	}
}

// upSince reports whether one server has been ready from that phase until now.
func (s *soak) upSince(phase int64) bool { return phase%2 == 0 && s.phase.Load() == phase }

// ask is persist for a call that must succeed.
func ask[Request, Result any](c *soakClient, call soakCall[Request, Result], r Request) Result {
	c.t.Helper()
	result, err := persist(c, call, r)
	if err != nil {
		c.t.Fatalf("%.300s: %v", fmt.Sprintf("%T%+[1]v", r), err)
	}
	return result
}

// askOnce makes a call that has an idempotency key and takes the given uses.
// It may hang up on the call first, send it twice at once, or repeat it after the answer.
func askOnce[Request, Result any](c *soakClient, call soakCall[Request, Result], r Request, id func(Result) string, uses ...api.GrantName) (result Result) {
	c.t.Helper()
	hangsUp, after, repeats := c.oneIn(4), upTo(c.random, 30*time.Millisecond), c.oneIn(4)
	doubles := c.oneIn(6)
	c.spend(uses, func() (err error) {
		if doubles {
			double := make(chan string, 1)
			go func() { double <- idIfAnswered(c.t.Context(), call, r, id) }()
			defer func() {
				if other := <-double; other != "" && err == nil {
					equal(c.t, "the object of a call that was sent twice", other, id(result))
					c.soak.count("calls sent twice at once")
				}
			}()
		}
		if hangsUp {
			ctx, cancel := context.WithTimeout(c.t.Context(), after)
			defer cancel()
			if _, err := call(ctx, r); errors.Is(err, context.DeadlineExceeded) {
				c.soak.count("calls that were hung up on")
			}
		}
		result, err = persist(c, call, r)
		return err
	})
	if repeats {
		equal(c.t, "the object of a repeat", id(ask(c, call, r)), id(result))
		c.soak.count("calls repeated after their answer")
	}
	return result
}

func idIfAnswered[Request, Result any](ctx context.Context, call soakCall[Request, Result], r Request, id func(Result) string) string {
	if result, err := call(ctx, r); err == nil {
		return id(result)
	}
	return ""
}

// everyPage returns all of a list.
func everyPage[T any](list func(api.Page) api.List[T]) (all []T) {
	for page := (api.Page{Limit: 20}); ; {
		got := list(page)
		if all = append(all, got.Data...); got.NextCursor == nil {
			return all
		}
		page.Cursor = *got.NextCursor
	}
}

// sameIDs checks that a list has the objects of a model, each once, and no other.
func sameIDs[Listed, Known any](t *testing.T, what string, listed []Listed, listedID func(Listed) string, known []Known, knownID func(Known) string) {
	t.Helper()
	surplus := map[string]int{}
	for _, object := range listed {
		surplus[listedID(object)]++
	}
	for _, object := range known {
		surplus[knownID(object)]--
	}
	for id, n := range surplus {
		if n != 0 {
			t.Errorf("%s: %s is listed %+d times against the model", what, id, n)
		}
	}
}
