package web

import (
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/node/network/egress"
)

// maxBlocked is how many hosts a page lists. Code in a sandbox chooses them.
const maxBlocked = 100

type blockedTable struct {
	Project string
	Admin   bool
	Rows    []blockedHost
}

// A blockedHost is a destination that the policy has refused, and the first sandbox or job found to have asked for it.
type blockedHost struct {
	Host, SandboxID, JobID string
	// Single says that it is one destination, which a button may allow. A name that holds a mask is not.
	Single bool
	// Address says that it is not a name, so that allowing it can open a private network.
	Address bool
	// Allowed says that an entry of the project's gives it by now.
	Allowed bool
}

// blockedIn gathers what was refused to sandboxes and jobs.
func blockedIn(r *request, sandboxes []api.Inspection, jobs []api.JobSummary) blockedTable {
	table := blockedTable{Project: r.project().ProjectID, Admin: r.call.Admin()}
	for _, sandbox := range sandboxes {
		table.add(sandbox.Blocked, blockedHost{SandboxID: sandbox.SandboxID})
	}
	for _, job := range jobs {
		if job.Status == api.StatusRunning && job.Network && job.BlockedHosts == nil {
			job = ask[api.JobSummary](r, "inspect_job", api.InJob{InProject: r.project(), JobID: job.JobID})
		}
		table.add(job.Blocked, blockedHost{JobID: job.JobID})
	}
	if len(table.Rows) == 0 {
		return table
	}
	allowed, _ := egress.ParseList(allowedHosts(r)) // they were checked as they were set
	for i := range table.Rows {
		row := &table.Rows[i]
		destination, single := egress.ParseDestination(row.Host)
		row.Single, row.Address, row.Allowed = single, destination.Name == "", single && allowed.Gives(destination)
	}
	return table
}

func (t *blockedTable) add(blocked api.Blocked, row blockedHost) {
	for _, row.Host = range slices.Backward(blocked.BlockedHosts) {
		if len(t.Rows) < maxBlocked && !slices.ContainsFunc(t.Rows, func(other blockedHost) bool { return other.Host == row.Host }) {
			t.Rows = append(t.Rows, row)
		}
	}
}

func allowedHosts(r *request) []string {
	if r.call.Admin() {
		return ask[api.Network](r, "get_network", r.project()).AllowHosts
	}
	return r.describeProject().AllowHosts
}

func networkView(r *request) page {
	a := activityOf(r, r.project())
	sandboxes := a.Sandboxes.Data
	if r.may("inspect_sandboxes") {
		sandboxes = append(sandboxes, listSandboxes(r, r.project(), "all", api.Page{Limit: pageSize}).Data...)
	}
	return page{"network", "Network", "network", struct {
		Blocked blockedTable
		Allowed []string
	}{blockedIn(r, sandboxes, a.jobs(r, pageSize)), allowedHosts(r)}}
}

func allowHost(r *request, f form) string {
	host := strings.TrimSpace(f["host"])
	ask[api.Network](r, "allow_host", api.HostRequest{InProject: r.project(), Host: host})
	return "Allowed " + host + "."
}

func removeHost(r *request, f form) string {
	ask[api.Network](r, "remove_host", api.HostRequest{InProject: r.project(), Host: f["host"]})
	return "Removed " + f["host"] + "."
}
