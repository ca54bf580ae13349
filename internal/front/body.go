package front

import (
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

// transferTimeout is how long a caller has to send a call's JSON, to take a reply's, and to go on with an upload.
const transferTimeout = 2 * time.Minute

// maxNesting is far above that of any call, which is 4 within MCP's envelope.
const maxNesting = 32

var errRequestTooLarge = api.Errorf(api.TooLarge, "a call holds at most %d MiB of JSON; upload large files by the files/raw or archive route", op.MaxRequestBytes>>20)

// ReadJSON reads the body of a project's call within its limits. Call release when the call has ended, even after a refusal.
func (g *Gate) ReadJSON(w http.ResponseWriter, r *http.Request, project string) (body []byte, release func(), refusal *api.Error) {
	t, size := g.throttleOf(project), int(r.ContentLength)
	if size < 0 {
		size = op.MaxRequestBytes // until it is known
	}
	if size > op.MaxRequestBytes {
		return nil, func() {}, errRequestTooLarge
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
	_ = control.SetReadDeadline(time.Now().Add(transferTimeout)) // if the connection is closed, the read says so
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, op.MaxRequestBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, errRequestTooLarge
	} else if err != nil {
		return nil, api.Errorf(api.InvalidArgument, "the body of the request broke off, or took over %v; send it again", transferTimeout)
	}
	// The server goes on reading, to learn when the caller hangs up, and would take a deadline for that.
	_ = control.SetReadDeadline(time.Time{})
	return body, checkNesting(body)
}

// checkNesting refuses JSON that would cost a parser far more than its length. It does not check that it is valid.
func checkNesting(text []byte) *api.Error {
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case inString:
		case c == '}' || c == ']':
			depth--
		case c == '{' || c == '[':
			if depth++; depth > maxNesting {
				return api.Errorf(api.TooLarge, "the JSON is nested more than %d deep; arguments are flat", maxNesting)
			}
		}
	}
	return nil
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
	_ = b.control.SetReadDeadline(time.Now().Add(transferTimeout)) // if the connection is closed, the read says so
	defer func() { _ = b.control.SetReadDeadline(time.Time{}) }()
	return b.body.Read(p)
}
