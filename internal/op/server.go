package op

import (
	"bufio"
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admin"
)

func serverOperations() []*Operation {
	return []*Operation{
		declareStream(Operation{
			Name: "get_metrics", Title: "Get metrics", Method: "GET", Path: "/metrics", Produces: Prometheus,
			Description: "Get the server's metrics, for Prometheus.",
		}, func(ctx context.Context, c *Call, _ struct{}) error {
			out := bufio.NewWriter(c.Stream)
			c.Metrics.Write(ctx, out)
			return out.Flush()
		}),

		declareStream(Operation{
			Name: "back_up", Title: "Back up", Method: "GET", Path: "/v1/server/backup", Produces: Gzip, Audit: api.KindAdminServer,
			Description: "Get all that the server keeps as one archive, for `sublet restore`: records, workspaces, drafts, snapshots, imported images, sandboxes that outlast their processes, and output. It holds secrets only encrypted, and not the master key.",
		}, func(ctx context.Context, c *Call, _ struct{}) error {
			return c.Backups.Write(ctx, c.Stream)
		}),

		declare(Operation{
			Name: "stop_server", Title: "Stop the server", Method: "POST", Path: "/v1/server/stop", Effect: Replaces, Audit: api.KindAdminServer,
			Stops:       true,
			Description: "Stop the server once it has answered. In a cluster that is the node which gets the call, and it drains first.",
		}, func(ctx context.Context, c *Call, r api.StopRequest) (_ api.Stopped, err error) {
			var ended admin.Ended
			if r.All {
				ended, err = c.Administration.EndHere(ctx, admin.Ending{All: true})
			}
			if err == nil {
				c.Stop()
			}
			return ended.Stopped, err
		}),
	}
}

func nodeOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "list_nodes", Title: "List nodes", Method: "GET", Path: "/v1/nodes",
			Description: "List the nodes of the cluster, by name. A single machine has none.",
		}, func(ctx context.Context, c *Call, _ struct{}) (api.List[api.Node], error) {
			return c.Administration.ListNodes(ctx)
		}),

		declare(Operation{
			Name: "delete_node", Title: "Give up a node", Method: "DELETE", Path: "/v1/nodes/{name}", Effect: Replaces,
			Description: "Forget a node that is down and will not return, with the workspaces, snapshots and images that were on it. Their names are then free for new ones.",
		}, func(ctx context.Context, c *Call, r api.InNode) (api.Node, error) {
			return c.Administration.DeleteNode(ctx, c.Caller, r.Name)
		}),
	}
}
