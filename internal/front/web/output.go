package web

import (
	"net/http"
	"strconv"

	"github.com/sublet-sh/sublet/api"
)

const (
	// outputBytes is the most output in one reply. A page that is further behind skips to the end.
	outputBytes = 128 << 10
	// outputWaitMS is within the timeouts of proxies.
	outputWaitMS = 20_000
)

func (r *request) outputQuery() api.OutputQuery {
	cursor, err := strconv.ParseInt(r.query("cursor"), 10, 64)
	if err != nil {
		r.refuse("cursor must be a whole number")
	}
	return api.OutputQuery{Cursor: cursor, TailBytes: outputBytes, Await: api.Await{WaitMS: outputWaitMS, StripANSI: true}}
}

func serveProcessOutput(w http.ResponseWriter, r *request) {
	r.answer(w, ask[api.Output](r, "inspect_output", api.InspectOutputRequest{InProjectProcess: r.process(), OutputQuery: r.outputQuery()}))
}

func serveJobOutput(w http.ResponseWriter, r *request) {
	r.answer(w, ask[api.Output](r, "get_job_output", api.JobOutputRequest{InJob: r.job(), OutputQuery: r.outputQuery()}))
}
