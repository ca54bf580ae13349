package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/client"
)

func (s *server) admin(t *testing.T) *client.Client {
	t.Helper()
	// It outlasts a restart. Like the others here, it waits out no refusal.
	return &client.Client{Locate: s.Locate, Token: must(s.state.Token("admin"))(t), Retry: client.Retry{Outage: time.Minute}}
}

var projectsMade atomic.Int64

// newProject returns the server as the holder of a new project's token sees it.
func (s *server) newProject(t *testing.T, grants ...api.GrantName) *server {
	t.Helper()
	tenant := *s
	tenant.project = api.InProject{ProjectID: fmt.Sprint("project-", projectsMade.Add(1))}
	must(s.admin(t).CreateProject(t.Context(), tenant.project))(t)
	for _, name := range grants {
		tenant.grant(t, name, api.SetGrantRequest{})
	}
	holder, _ := tenant.newToken(t, api.CreateTokenRequest{})
	return holder
}

var allGrants = []api.GrantName{api.GrantRent, api.GrantRun, api.GrantSecrets}

// eachProject runs a test, in parallel, in a new project on each mode's shared server.
func eachProject(t *testing.T, test func(*testing.T, *server)) {
	eachServer(t, func(t *testing.T, s *server) { test(t, s.newProject(t, allGrants...)) })
}

// oneProject is for a test, in parallel, of what does not depend on the mode.
func oneProject(t *testing.T, grants ...api.GrantName) *server {
	t.Helper()
	t.Parallel()
	return sharedServer(t, ownMode()).newProject(t, grants...)
}

// newToken returns the server as the holder of another token of the project sees it.
func (s *server) newToken(t *testing.T, r api.CreateTokenRequest) (*server, api.InToken) {
	t.Helper()
	r.InProject = s.project
	issued, holder := must(s.admin(t).CreateToken(t.Context(), r))(t), *s
	holder.Client = &client.Client{Locate: s.Locate, Token: issued.Bearer}
	return &holder, api.InToken{InProject: s.project, TokenID: issued.TokenID}
}

// grant replaces all of a grant's terms.
func (s *server) grant(t *testing.T, name api.GrantName, terms api.SetGrantRequest) api.Grant {
	t.Helper()
	terms.InGrant, terms.Clear = api.InGrant{InProject: s.project, Grant: name}, !s.lacksClear
	return must(s.admin(t).SetGrant(t.Context(), terms))(t)
}

// left returns the uses that are left of a grant that has a limit.
func (s *server) left(t *testing.T, name api.GrantName) int {
	t.Helper()
	path := "/v1/projects/" + s.project.ProjectID + "/grants/" + string(name)
	return *decode[api.Grant](t, s.asAdmin(t, "GET", path, "").body).Remaining
}

func (s *server) asAdmin(t *testing.T, method, path, body string) reply {
	t.Helper()
	return s.http(t, method, path, body, "Authorization", "Bearer "+s.admin(t).Token)
}

// limit replaces all of the project's limits.
func (s *server) limit(t *testing.T, limits api.Limits) {
	t.Helper()
	must(s.admin(t).SetLimits(t.Context(), api.SetLimitsRequest{InProject: s.project, Limits: limits, Clear: !s.lacksClear}))(t)
}

func (s *server) inSecret(name string) api.InSecret {
	service, key, _ := strings.Cut(name, "/")
	return api.InSecret{InProject: s.project, Service: service, Key: key}
}

// secret stores a secret, and returns the env that passes it as S.
func (s *server) secret(t *testing.T, name, value string) map[string]string {
	t.Helper()
	r := api.SetSecretRequest{InSecret: s.inSecret(name), Value: base64.StdEncoding.EncodeToString([]byte(value)), Encoding: api.Base64}
	return map[string]string{"S": must(s.admin(t).SetSecret(t.Context(), r))(t).Ref}
}

func (s *server) tryJob(t *testing.T, r api.RunJobRequest) (api.Job, error) {
	r.InProject, r.Wait = s.project, 120
	return s.RunJob(t.Context(), r)
}

// events returns the project's events, oldest first.
func (s *server) events(t *testing.T, filter api.EventFilter) (events []api.Event) {
	t.Helper()
	check(t, s.admin(t).ExportEvents(t.Context(), api.ExportEventsRequest{ProjectID: s.project.ProjectID, EventFilter: filter}, func(e api.Event) error {
		events = append(events, e)
		return nil
	}))
	return events
}
