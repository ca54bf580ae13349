package web

import (
	"slices"

	"github.com/sublet-sh/sublet/api"
)

type sandboxTable struct {
	Project string
	Rows    []api.Inspection
}

func listSandboxes(r *request, project api.InProject, state api.State, p api.Page) api.List[api.Inspection] {
	return ask[api.List[api.Inspection]](r, "inspect_sandboxes",
		api.InspectSandboxesRequest{InProject: project, ListSandboxesRequest: api.ListSandboxesRequest{State: state, Page: p}})
}

func sandboxesView(r *request) page {
	list := listSandboxes(r, r.project(), api.State(r.query("state")), r.page())
	return page{"sandboxes", "Sandboxes", "sandboxes", struct {
		Table         sandboxTable
		Filter, Pager []link
	}{sandboxTable{r.project().ProjectID, list.Data}, r.choices("state", "live", "paused", "terminated", "failed", "all"), r.pager(list.NextCursor)}}
}

// A processRow is a process, and the link that shows its output.
type processRow struct {
	api.Process
	URL string
}

func sandboxView(r *request) page {
	var body struct {
		api.Inspection
		Charts    []chart
		Blocked   blockedTable
		Processes []processRow
		// Shown is the process whose output is on the page: the chosen one, or else the first.
		Shown *processRow
		Pager []link
	}
	at := r.sandbox()
	body.Inspection = ask[api.Inspection](r, "inspect_sandbox", at)
	body.Charts, body.Blocked = chartsOf(body.Inspection), blockedIn(r, []api.Inspection{body.Inspection}, nil)

	list := func(running bool, p api.Page) api.List[api.Process] {
		return ask[api.List[api.Process]](r, "inspect_processes",
			api.InspectProcessesRequest{InProject: at.InProject, ListProcessesRequest: api.ListProcessesRequest{InSandbox: at.InSandbox, Running: running, Page: p}})
	}
	// A server that was started first would otherwise sink beneath the commands that came after it.
	running, newest := list(true, api.Page{Limit: pageSize}), list(false, r.page())
	for _, p := range append(running.Data, newest.Data...) {
		if !slices.ContainsFunc(body.Processes, func(row processRow) bool { return row.ProcessID == p.ProcessID }) {
			body.Processes = append(body.Processes, processRow{p, r.with("process", p.ProcessID)})
		}
	}
	chosen := r.query("process")
	if i := slices.IndexFunc(body.Processes, func(row processRow) bool { return chosen == "" || row.ProcessID == chosen }); i >= 0 {
		body.Shown = &body.Processes[i]
	} else if chosen != "" {
		body.Shown = &processRow{Process: api.Process{ProcessID: chosen, Cmd: chosen}} // it is on another page of the list
	}
	body.Pager = r.pager(newest.NextCursor)
	return page{"sandbox", at.SandboxID, "sandboxes", body}
}

func stopSandbox(r *request, _ form) string {
	return "Stopped " + ask[api.Sandbox](r, "stop_sandbox", r.sandbox()).SandboxID + "."
}

func stopProcess(r *request, _ form) string {
	return "Stopped " + ask[api.Process](r, "stop_process", r.process()).ProcessID + "."
}
