package op

import (
	"context"

	"github.com/sublet-sh/sublet/api"
)

const secretPath = projectPath + "/secrets/{service}/{key}"

func secretOperations() []*Operation {
	return []*Operation{
		declare(Operation{
			Name: "set_secret", Title: "Set a secret", Method: "PUT", Path: secretPath, Effect: Replaces,
			Description: "Store a value in the project's vault. A secret keeps its `hosts`, `sealed` or `ssh_only` " +
				"unless you pass another of them, or `plain`; `in_url` stays only while you leave out `hosts`. No route returns a value.",
		}, func(ctx context.Context, c *Call, r api.SetSecretRequest) (api.Secret, error) {
			return c.Vault.Set(ctx, r, c.Event(api.KindAdminSecret))
		}),

		declare(Operation{
			Name: "import_secrets", Title: "Import secrets", Method: "POST", Path: projectPath + "/secrets/{service}", Effect: Replaces,
			Description: "Store several values, all or none. Each secret keeps its `hosts`, `sealed` or `ssh_only`. " +
				"A value that sandboxes would get, and that is too short to be masked, is skipped.",
		}, func(ctx context.Context, c *Call, r api.ImportSecretsRequest) (api.ImportedSecrets, error) {
			return c.Vault.Import(ctx, r, c.Event(api.KindAdminSecret))
		}),

		declare(Operation{
			Name: "list_secrets", Title: "List secrets", Method: "GET", Path: projectPath + "/secrets",
			Description: "List the names of the project's secrets, newest first.",
		}, func(ctx context.Context, c *Call, r api.ListInProjectRequest) (api.List[api.Secret], error) {
			return c.Vault.List(ctx, r.ProjectID, r.Page)
		}),

		declare(Operation{
			Name: "get_secret", Title: "Get a secret", Method: "GET", Path: secretPath, Description: "Get the record of one secret, without its value.",
		}, func(ctx context.Context, c *Call, r api.InSecret) (api.Secret, error) {
			return c.Vault.Get(ctx, r)
		}),

		declare(Operation{
			Name: "delete_secret", Title: "Delete a secret", Method: "DELETE", Path: secretPath, Effect: Replaces,
			Description: "Delete a secret. A sandbox that was given its value keeps that until it ends; placeholders and agents stop working at once.",
		}, func(ctx context.Context, c *Call, r api.InSecret) (api.Secret, error) {
			return c.Vault.Delete(ctx, r, c.Event(api.KindAdminSecret))
		}),

		declare(Operation{
			Name: "forget_masks", Title: "Forget a secret's earlier values", Method: "DELETE", Path: secretPath + "/masks", Effect: Replaces,
			Description: "Stop masking the values that a secret had before it was replaced or deleted, in the project's workspaces and snapshots. " +
				"Any that is still in a file then shows in new sandboxes. The present value stays masked.",
		}, func(ctx context.Context, c *Call, r api.InSecret) (api.ForgottenMasks, error) {
			return c.Provisioner.Masks.Forget(ctx, r, c.Event(api.KindAdminSecret))
		}),

		declare(Operation{
			Name: "rotate_master_key", Title: "Rotate the master key", Method: "POST", Path: "/v1/server/rotate-key", Effect: Alters,
			Description: "Encrypt every secret under a new key, which replaces the one in `master.key`. The old key is kept in a file next to it, for earlier backups.",
		}, func(_ context.Context, c *Call, _ struct{}) (api.RotatedKey, error) {
			return c.Vault.Rotate(c.Event(api.KindAdminServer))
		}),
	}
}
