package jail

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sublet-sh/sublet/internal/guestapi"
)

// A starting server waits this long for slow guests. It then serves the others, and recovers those in the background.
const (
	greetingWait = 2 * time.Second // for all greetings, which run in parallel
	stepWait     = time.Second     // for one step of recovery
	stepsWait    = 5 * time.Second // for all steps together
)

// AdoptAll takes over the jails that earlier servers left, by name. A jail is alive for as long as its guest
// has its socket open, whether or not it answers. The others still need to be destroyed.
// Call AdoptAll before the first launch.
func (l *Launcher) AdoptAll(ctx context.Context) (map[string]*Jail, error) {
	entries, err := os.ReadDir(l.folder)
	ctx, cancel := context.WithTimeout(ctx, greetingWait)
	defer cancel()
	jails := map[string]*Jail{}
	var adoptions sync.WaitGroup
	for _, entry := range entries {
		j := l.jail(entry.Name())
		jails[j.Name] = j
		adoptions.Go(func() { j.adopt(ctx) })
	}
	adoptions.Wait()
	return jails, err
}

// adopt waits for the guest's greeting until ctx ends, and keeps the jail either way.
func (j *Jail) adopt(ctx context.Context) {
	j.recallLimits()
	j.recallVersion()
	greeted := make(chan struct{})
	j.recovered = greeted
	go j.keepAttached(sync.OnceFunc(func() { close(greeted) }))
	select {
	case <-greeted:
	case <-ctx.Done():
	}
	if j.Alive() {
		_ = j.findGuest() // kill tries again
	}
}

// keepAttached holds a connection to the guest until that exits. It calls greeted at the greeting, or else at the exit.
func (j *Jail) keepAttached(greeted func()) {
	defer greeted()
	defer j.closeIdle()
	defer close(j.gone)
	conn := j.connect(context.Background())
	if conn == nil {
		return
	}
	defer conn.Close()
	if j.Compatible() && greet(conn) {
		greeted()
	}
	_, _ = conn.Read(make([]byte, 1))
}

// connect returns nil only if the guest has exited or ctx has ended. Any other failure, such as a full backlog, can pass.
func (j *Jail) connect(ctx context.Context) *guestapi.Conn {
	for ctx.Err() == nil {
		raw, err := j.dial()
		if err == nil {
			return guestapi.ServerSide(raw)
		} else if errors.Is(err, ErrGone) {
			break
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

// greet reports whether the guest answers before it exits.
func greet(conn *guestapi.Conn) bool {
	return conn.Send(guestapi.Request{Attach: &guestapi.Attach{}}) == nil && conn.Receive(&guestapi.Reply{}) == nil
}

// Recover runs a step of taking over an adopted jail, after its earlier steps, once the guest answers or has exited.
// If the step returns [ErrStalled], it runs again when the guest next answers; it must report any other error itself.
// Recover returns when the step is done, or sooner if the guest is slow, so the step must take the locks that it needs.
func (j *Jail) Recover(step func() error) {
	l, done := j.launcher, make(chan struct{})
	l.mu.Lock()
	previous, wait := j.recovered, min(stepWait, stepsWait-l.waited)
	j.recovered = done
	l.mu.Unlock()
	select {
	case <-previous:
	default:
		wait = 0 // the guest has been slow already
	}
	go func() {
		defer close(done)
		<-previous
		_ = j.retryStalled(step)
	}()
	began := time.Now()
	select {
	case <-done:
	case <-time.After(wait):
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waited += time.Since(began)
}

// retryStalled calls f again each time that it returns [ErrStalled], when the guest next answers or has exited.
func (j *Jail) retryStalled(f func() error) error {
	for alive := true; ; alive = j.awaitAnswer() {
		if err := f(); !alive || !errors.Is(err, ErrStalled) {
			return err
		}
	}
}

// awaitAnswer waits for as long as the guest is silent, and reports whether it still runs.
func (j *Jail) awaitAnswer() bool {
	conn := j.connect(context.Background())
	if conn == nil {
		return false
	}
	defer conn.Close()
	return greet(conn)
}

// CloseIfUnused reports whether the guest vouches that it has run no command and never will.
// It waits for a slow guest until ctx ends.
func (j *Jail) CloseIfUnused(ctx context.Context) bool {
	if conn := j.connect(ctx); conn != nil {
		defer conn.Close()
		if j.Compatible() && conn.Send(guestapi.Request{CloseIfUnused: true}) == nil {
			_, _ = Await(ctx, conn, 0) // one that has just exited has said so too
		}
	}
	return strings.HasPrefix(j.LastWords(), guestapi.Unused)
}
