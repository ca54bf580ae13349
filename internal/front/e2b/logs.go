package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

// maxLogEntries is E2B's default too.
const maxLogEntries = 1000

type sandboxLogs struct {
	Lines   []logLine  `json:"logs"`
	Entries []logEntry `json:"logEntries"`
}

type logEntry struct {
	Timestamp time.Time         `json:"timestamp"`
	Level     string            `json:"level"`
	Message   string            `json:"message"`
	Fields    map[string]string `json:"fields"`
}

// A logLine is an entry as E2B's CLI reads it, with all but its time in one flat object of JSON.
type logLine struct {
	Timestamp time.Time `json:"timestamp"`
	Line      string    `json:"line"`
}

func lineOf(e logEntry) logLine {
	flat := map[string]string{"level": e.Level, "message": e.Message}
	maps.Copy(flat, e.Fields)
	line, _ := json.Marshal(flat) // which cannot fail for strings
	return logLine{e.Timestamp, string(line)}
}

// logs tells when a sandbox and its commands started and ended. As on E2B, their output is no part of it.
func (o *order) logs(ctx context.Context) (int, any, error) {
	query := o.request.URL.Query()
	start, startErr := strconv.ParseUint(cmp.Or(query.Get("start"), query.Get("cursor"), "0"), 10, 46)
	limit, limitErr := strconv.ParseUint(cmp.Or(query.Get("limit"), strconv.Itoa(maxLogEntries)), 10, 31)
	if startErr != nil || limitErr != nil {
		return 0, nil, api.Errorf(api.InvalidArgument,
			"start must be a time in milliseconds since 1970, and limit a whole number")
	}
	s, err := op.Invoke[api.Sandbox](ctx, o.Call, "rent_get_sandbox", o.InSandbox)
	if err != nil {
		return 0, nil, err
	}
	processes, err := everyPage(func(page api.Page) (api.List[api.Process], error) {
		request := api.ListProcessesRequest{InSandbox: o.InSandbox, Page: page}
		return op.Invoke[api.List[api.Process]](ctx, o.Call, "rent_list_processes", request)
	})
	entries := slices.DeleteFunc(historyOf(s, processes), func(e logEntry) bool {
		return e.Timestamp.UnixMilli() < int64(start)
	})
	entries = entries[:min(len(entries), int(limit), maxLogEntries)]
	return http.StatusOK, sandboxLogs{mapped(entries, lineOf), entries}, err
}

// historyOf takes the processes newest first, and returns the entries oldest first.
func historyOf(s api.Sandbox, processes []api.Process) []logEntry {
	entries := []logEntry{{s.CreatedAt, "info", "Sandbox created", map[string]string{"logger": "sandbox"}}}
	for _, p := range slices.Backward(processes) {
		started := map[string]string{"logger": "process", "process_id": p.ProcessID, "command": p.Cmd}
		entries = append(entries, logEntry{p.StartedAt, "info", "Process started", started})
		if p.EndedAt == nil {
			continue
		}
		ended := map[string]string{"logger": "process", "process_id": p.ProcessID, "reason": string(p.Reason)}
		if p.ExitCode != nil {
			ended["exit_code"] = strconv.Itoa(*p.ExitCode)
		}
		entries = append(entries, logEntry{*p.EndedAt, "info", "Process ended", ended})
	}
	if s.EndedAt != nil {
		ended := map[string]string{"logger": "sandbox", "reason": string(s.EndReason)}
		entries = append(entries, logEntry{*s.EndedAt, "info", "Sandbox ended", ended})
	}
	slices.SortStableFunc(entries, func(a, b logEntry) int { return a.Timestamp.Compare(b.Timestamp) })
	return entries
}
