package web

import (
	"cmp"

	"github.com/sublet-sh/sublet/api"
)

func auditView(r *request) page {
	filter := api.EventFilter{Kind: api.Kind(r.query("kind")), SandboxID: r.query("sandbox_id"), JobID: r.query("job_id"), TokenID: r.query("token_id")}
	list := ask[api.List[api.Event]](r, "list_events", api.ListEventsRequest{InProject: r.project(), EventFilter: filter, Page: r.page()})
	return page{"audit", "Audit trail", "audit", struct {
		Events        []api.Event
		Filter, Pager []link
		// Subject is the sandbox, job or token that the list is kept to.
		Subject string
	}{
		list.Data, r.choices("kind", "all", "command", "sandbox", "file", "secret", "network", "refusal", "admin"), r.pager(list.NextCursor),
		cmp.Or(filter.SandboxID, filter.JobID, filter.TokenID),
	}}
}
