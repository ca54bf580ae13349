package web

import (
	"slices"
	"strings"

	"github.com/sublet-sh/sublet/api"
)

// maxSecrets is both the most that a project has, and the longest page of a list.
const maxSecrets = 1000

func listSecrets(r *request) []api.Secret {
	return ask[api.List[api.Secret]](r, "list_secrets", api.ListInProjectRequest{InProject: r.project(), Page: api.Page{Limit: maxSecrets}}).Data
}

func secretsView(r *request) page {
	var secrets []api.Secret
	if r.call.Admin() {
		secrets = listSecrets(r)
	} else {
		usable := r.describeProject()
		for _, ref := range usable.Secrets {
			confinement := api.Confinement{Hosts: usable.SecretHosts[ref], Sealed: strings.HasPrefix(ref, api.AgentScheme)}
			masked := !slices.Contains(usable.UnmaskedSecrets, ref)
			secrets = append(secrets, api.Secret{Ref: ref, Masked: masked, Confinement: confinement})
		}
		for _, name := range usable.SSHOnlySecrets {
			secrets = append(secrets, api.Secret{Ref: api.VaultScheme + name, Confinement: api.Confinement{SSHOnly: true}})
		}
	}
	slices.SortFunc(secrets, func(a, b api.Secret) int { return strings.Compare(a.Ref, b.Ref) })
	return page{"secrets", "Secrets", "secrets", secrets}
}

func (r *request) secret(f form) api.InSecret {
	service, key, found := strings.Cut(strings.TrimSpace(f["name"]), "/")
	if !found {
		r.refuse("the name must have the form service/key, such as github/token")
	}
	return api.InSecret{InProject: r.project(), Service: service, Key: key}
}

func setSecret(r *request, f form) string {
	secret := api.SetSecretRequest{InSecret: r.secret(f), Value: f["value"]}
	switch f["delivery"] {
	case "value":
		secret.Plain = true
	case "hosts":
		secret.Hosts = f.list("hosts")
	case "sealed":
		secret.Sealed = true
	case "ssh_only":
		secret.SSHOnly = true
	}
	stored := ask[api.Secret](r, "set_secret", secret)
	switch said := "Stored " + stored.Ref + "."; {
	case !stored.Masked:
		return said + " It is too short to be masked, so a host that repeats it reveals it."
	case strings.Count(secret.Value, "\n") == 1 && strings.HasSuffix(secret.Value, "\n"):
		return said + " It ends in a newline, which was kept."
	default:
		return said
	}
}

func deleteSecret(r *request, f form) string {
	return "Deleted " + ask[api.Secret](r, "delete_secret", r.secret(f)).Ref + "."
}
