package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/vault"
)

const projectSecretPath = "/v1/secrets/{secret}"

func projectSecretOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "create_project_secret", Title: "Store a secret for header rules",
			Method: "POST", Path: "/v1/secrets", Effect: Alters, RESTOnly: true,
			Description: "Store a secret that belongs to the project, as `e2b/NAME`, which the grant must cover. " +
				"It serves only header rules: no sandbox and no route gets its value.",
		}, func(ctx context.Context, c *Call, r api.CreateProjectSecretRequest) (api.ProjectSecret, error) {
			return c.projectSecrets().Create(ctx, r, c.Event(api.KindSecretSet))
		}),

		declare(Operation{
			Name: "update_project_secret", Title: "Replace a secret for header rules",
			Method: "POST", Path: projectSecretPath, Effect: Replaces, RESTOnly: true,
			Description: "Give a secret that belongs to the project a new value, which holds from the next request on.",
		}, func(ctx context.Context, c *Call, r api.UpdateProjectSecretRequest) (api.ProjectSecret, error) {
			return c.projectSecrets().Update(ctx, r, c.Event(api.KindSecretSet))
		}),

		declare(Operation{
			Name: "list_project_secrets", Title: "List secrets for header rules",
			Method: "GET", Path: "/v1/secrets", RESTOnly: true,
			Description: "List the secrets `e2b/*` that the grant covers, newest first, without their values.",
		}, func(ctx context.Context, c *Call, r api.Page) (api.List[api.ProjectSecret], error) {
			return c.projectSecrets().List(ctx, r)
		}),

		declare(Operation{
			Name: "get_project_secret", Title: "Get a secret for header rules",
			Method: "GET", Path: projectSecretPath, RESTOnly: true,
			Description: "Get the record of one of those secrets, without its value.",
		}, func(ctx context.Context, c *Call, r api.InProjectSecret) (api.ProjectSecret, error) {
			return c.projectSecrets().Get(ctx, r)
		}),

		declare(Operation{
			Name: "delete_project_secret", Title: "Delete a secret for header rules",
			Method: "DELETE", Path: projectSecretPath, Effect: Replaces, RESTOnly: true,
			Description: "Delete a secret that belongs to the project. Requests whose rule names it then fail.",
		}, func(ctx context.Context, c *Call, r api.InProjectSecret) (api.ProjectSecret, error) {
			return c.projectSecrets().Delete(ctx, r, c.Event(api.KindSecretDelete))
		}),
	}
}

func (c *Call) projectSecrets() vault.ProjectSecrets { return c.Vault.For(c.Grants) }
