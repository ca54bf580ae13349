package op

import (
	"context"
	"encoding/json"

	"github.com/sublet-sh/sublet/api"
)

func auditOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "list_events", Title: "List audit events", Method: "GET", Path: projectPath + "/audit", AnyProject: true,
			Description: "List the project's audit events, newest first. It works after the project is deleted.",
		}, func(ctx context.Context, c *Call, r api.ListEventsRequest) (api.List[api.Event], error) {
			return c.Audit.List(ctx, r)
		}),

		declareStream(Operation{
			Name: "export_events", Title: "Export audit events", Method: "GET", Path: "/v1/audit", Produces: Lines, AnyProject: true,
			Description: "Get audit events in order of time, one [Event](#event) on each line. While it follows a quiet trail, it sends an empty line now and then.",
		}, func(ctx context.Context, c *Call, r api.ExportEventsRequest) error {
			lines := json.NewEncoder(c.Stream)
			lines.SetEscapeHTML(false)
			return c.Audit.Export(ctx, r, func(e *api.Event) (err error) {
				if e == nil {
					_, err = c.Stream.Write([]byte("\n"))
					return err
				}
				return lines.Encode(e)
			})
		}),
	}
}
