package front

import (
	"net/http"
	"strconv"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/text"
)

// WriteError answers with a refusal.
func WriteError(w http.ResponseWriter, refusal *api.Error) {
	if refusal.Code == api.Unauthenticated && w.Header().Get("WWW-Authenticate") == "" {
		w.Header().Set("WWW-Authenticate", `Bearer realm="sublet"`)
	}
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(refusal.RetryAfter))
	}
	WriteJSON(w, refusal.Code.Status(), api.ErrorBody{Error: *refusal})
}

// WriteJSON answers with a value.
func WriteJSON(w http.ResponseWriter, status int, value any) {
	body := append(Marshal(value), '\n')
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	BoundWrite(w)
	w.WriteHeader(status)
	_, _ = w.Write(body) // a caller who has left wants no answer
}

// BoundWrite gives up on a caller who does not take what is written next.
func BoundWrite(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferTimeout)) // if the connection is closed, the write says so
}

// Marshal returns a result as one line of JSON in which <, > and & stay readable.
func Marshal(value any) []byte {
	encoded, err := text.JSON(value)
	if err != nil {
		panic(err) // results are plain data
	}
	return encoded
}
