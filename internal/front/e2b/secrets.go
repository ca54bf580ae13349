package e2b

import (
	"context"
	"net/http"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

var secretRoutes = family{
	"POST /secrets":            (*order).createSecret,
	"GET /secrets":             (*order).listSecrets,
	"GET /secrets/{secret}":    (*order).getSecret,
	"POST /secrets/{secret}":   (*order).updateSecret,
	"DELETE /secrets/{secret}": (*order).deleteSecret,
}

type secretInfo struct {
	SecretID  string            `json:"secretID"`
	Name      string            `json:"name"`
	Version   int               `json:"currentVersion"`
	Metadata  map[string]string `json:"metadata"`
	CreatedAt time.Time         `json:"createdAt"`
	UpdatedAt time.Time         `json:"updatedAt"`
}

func secretInfoOf(s api.ProjectSecret) secretInfo {
	return secretInfo{s.SecretID, s.Name, s.Version, s.Metadata, s.CreatedAt, s.UpdatedAt}
}

func (o *order) inSecret() api.InProjectSecret {
	return api.InProjectSecret{Secret: o.request.PathValue("secret")}
}

func (o *order) createSecret(ctx context.Context) (int, any, error) {
	var request api.CreateProjectSecretRequest
	if err := decode(o.body, &request); err != nil {
		return 0, nil, err
	}
	created, err := op.Invoke[api.ProjectSecret](ctx, o.Call, "create_project_secret", request)
	return http.StatusCreated, secretInfoOf(created), err
}

func (o *order) updateSecret(ctx context.Context) (int, any, error) {
	request := api.UpdateProjectSecretRequest{InProjectSecret: o.inSecret()}
	if err := decode(o.body, &request.SecretContent); err != nil {
		return 0, nil, err
	}
	request.ClearMetadata = request.Metadata != nil
	updated, err := op.Invoke[api.ProjectSecret](ctx, o.Call, "update_project_secret", request)
	return http.StatusOK, secretInfoOf(updated), err
}

func (o *order) getSecret(ctx context.Context) (int, any, error) {
	found, err := op.Invoke[api.ProjectSecret](ctx, o.Call, "get_project_secret", o.inSecret())
	return http.StatusOK, secretInfoOf(found), err
}

func (o *order) deleteSecret(ctx context.Context) (int, any, error) {
	_, err := op.Invoke[api.ProjectSecret](ctx, o.Call, "delete_project_secret", o.inSecret())
	return http.StatusNoContent, nil, err
}

func (o *order) listSecrets(ctx context.Context) (int, any, error) {
	all, err := everyPage(func(page api.Page) (api.List[api.ProjectSecret], error) {
		return op.Invoke[api.List[api.ProjectSecret]](ctx, o.Call, "list_project_secrets", page)
	})
	if err == nil {
		all, err = onePage(o, all, func(s api.ProjectSecret) string { return s.SecretID }, older)
	}
	return http.StatusOK, mapped(all, secretInfoOf), err
}
