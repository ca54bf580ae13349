package front

import (
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

const (
	// maxHeldBytes bounds the JSON of one project's calls in progress, which stays in memory until they end.
	maxHeldBytes = 8 * op.MaxRequestBytes
	// Patience is how long a caller has to send a call's JSON, to take a reply's, and to go on with an upload.
	Patience = 2 * time.Minute
)

// A throttle bounds what one project's callers, or the admin's, take of the server.
type throttle struct {
	pace *rate.Limiter

	mu   sync.Mutex
	held int
}

func (g *Gate) throttleOf(project string) *throttle {
	found, known := g.throttles.Load(project)
	if !known {
		found, _ = g.throttles.LoadOrStore(project, &throttle{pace: rate.NewLimiter(rate.Limit(g.MaxRate), 2*g.MaxRate)})
	}
	t, _ := found.(*throttle)
	return t
}

func (t *throttle) hold(bytes int) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	// Small calls go on, so that a project can always end what it has started.
	if bytes > 64<<10 && t.held+bytes > maxHeldBytes {
		return false
	}
	t.held += bytes
	return true
}

// ErrRequestTooLarge refuses a call whose JSON is past [op.MaxRequestBytes].
var ErrRequestTooLarge = api.Errorf(api.TooLarge, "a call holds at most %d MiB of JSON; upload large files by the files/raw or archive route", op.MaxRequestBytes>>20)

// ReadJSON reads the body of a project's call within its limits. Call release when the call has ended, even after a refusal.
func (g *Gate) ReadJSON(w http.ResponseWriter, r *http.Request, project string) (body []byte, release func(), refusal *api.Error) {
	t, size := g.throttleOf(project), int(r.ContentLength)
	if size < 0 {
		size = op.MaxRequestBytes // until it is known
	}
	if size > op.MaxRequestBytes {
		return nil, func() {}, ErrRequestTooLarge
	}
	if !t.hold(size) {
		refusal = api.Errorf(api.QuotaExceeded, "the project's calls in progress hold the %d MiB of JSON that they may; try again when some have ended", maxHeldBytes>>20)
		refusal.RetryAfter = 1
		return nil, func() {}, refusal
	}
	body, refusal = readWithin(w, r)
	t.hold(len(body) - size)
	return body, func() { t.hold(-len(body)) }, refusal
}

func readWithin(w http.ResponseWriter, r *http.Request) ([]byte, *api.Error) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(Patience)) // if the connection is closed, the read says so
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, op.MaxRequestBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, ErrRequestTooLarge
	} else if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "the body of the request broke off, or took over %v; send it again", Patience)
	}
	// The server goes on reading, to learn when the caller hangs up, and would take a deadline for that.
	_ = control.SetReadDeadline(time.Time{})
	return body, op.CheckNesting(body)
}

// PatientBody returns the body of an upload, which may be of any length but must not stall.
func PatientBody(w http.ResponseWriter, r *http.Request) io.Reader {
	return patientBody{http.NewResponseController(w), r.Body}
}

type patientBody struct {
	control *http.ResponseController
	body    io.Reader
}

func (b patientBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(Patience)) // if the connection is closed, the read says so
	defer func() { _ = b.control.SetReadDeadline(time.Time{}) }()
	return b.body.Read(p)
}
