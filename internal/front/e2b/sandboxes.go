package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/op"
)

var sandboxRoutes = family{
	"POST /sandboxes":              (*order).create,
	"GET /sandboxes":               (*order).list,
	"GET /sandboxes/{id}":          (*order).get,
	"DELETE /sandboxes/{id}":       (*order).kill,
	"POST /sandboxes/{id}/connect": (*order).connect,
	"POST /sandboxes/{id}/resume":  (*order).connect,
	"POST /sandboxes/{id}/timeout": (*order).setTimeout,
	"POST /sandboxes/{id}/pause":   (*order).pause,
	"POST /sandboxes/{id}/fork":    (*order).fork,
	"GET /sandboxes/{id}/metrics":  (*order).metrics,
	"GET /sandboxes/{id}/logs":     (*order).logs,
	"PUT /sandboxes/{id}/network":  (*order).setNetwork,
}

// isolationLabel is the entry of metadata that chooses a sandbox's isolation, for which the SDK has no option.
const isolationLabel = "sublet.isolation"

type newSandbox struct {
	TemplateID string            `json:"templateID"`
	Timeout    *int              `json:"timeout"`
	Metadata   map[string]string `json:"metadata"`
	EnvVars    map[string]string `json:"envVars"`
	AutoPause  bool              `json:"autoPause"`
	AutoResume struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	Internet     *bool         `json:"allow_internet_access"`
	Network      network       `json:"network"`
	VolumeMounts []volumeMount `json:"volumeMounts"`

	MCP map[string]json.RawMessage `json:"mcp"`
	IAM map[string]json.RawMessage `json:"iam"`
}

func (n newSandbox) check() error {
	switch {
	case len(n.MCP) > 0:
		return lacking("MCP gateway", "start your MCP server as a command in the sandbox")
	case len(n.IAM) > 0:
		return lacking("workload identity", "pass a vault:// reference in envs")
	}
	return nil
}

// A handle is what the SDK needs in order to work in a sandbox.
type handle struct {
	SandboxID    string `json:"sandboxID"`
	TemplateID   string `json:"templateID"`
	ClientID     string `json:"clientID"`
	Alias        string `json:"alias"`
	Domain       string `json:"domain"`
	EnvdVersion  string `json:"envdVersion"`
	AccessToken  string `json:"envdAccessToken,omitempty"`
	TrafficToken string `json:"trafficAccessToken,omitempty"`
}

func (o *order) identify(s api.Sandbox) handle {
	template := o.templateOf(s)
	return handle{SandboxID: theirID(s.SandboxID), TemplateID: template, Alias: template, ClientID: "sublet", Domain: o.Ports.Domain(), EnvdVersion: envdVersion}
}

func (o *order) handleOf(s api.Sandbox) handle {
	h, keys := o.identify(s), o.Ports.KeysFor(o.Caller, s.SandboxID)
	h.AccessToken, h.TrafficToken = keys.Access, keys.Traffic
	return h
}

// seconds returns a timeout for an operation, to which 0 would mean the default.
func seconds(timeout *int) int {
	if timeout == nil {
		return 0
	}
	return cmp.Or(*timeout, 1)
}

func (o *order) create(ctx context.Context) (int, any, error) {
	var n newSandbox
	if err := decode(o.body, &n); err != nil {
		return 0, nil, err
	}
	if err := cmp.Or(n.check(), n.Network.check()); err != nil {
		return 0, nil, err
	}
	network, narrowing := n.Network.reach(n.Internet, o.Grants)
	request := api.CreateSandboxRequest{
		TimeoutS: seconds(n.Timeout), Env: n.EnvVars, Metadata: n.Metadata, AutoPause: n.AutoPause, AutoResume: n.AutoResume.Enabled, Renew: new(false),
		Reach: api.Reach{Network: &network, Narrowing: narrowing}, Repeatable: api.Repeatable{IdempotencyKey: o.request.Header.Get("Idempotency-Key")},
	}
	request.Template, request.Isolation = n.TemplateID, api.Isolation(n.Metadata[isolationLabel])
	var err error
	if request.HeaderRules, err = n.Network.Rules.ours(); err != nil {
		return 0, nil, err
	}
	if request.Mounts, err = o.mountsOf(ctx, n.VolumeMounts); err != nil {
		return 0, nil, err
	}
	if request.Resources, err = o.sizeOf(ctx, n.TemplateID); err != nil {
		return 0, nil, err
	}
	created, err := op.Invoke[api.Sandbox](ctx, o.Call, "rent_create_sandbox", request)
	if err != nil {
		return 0, nil, err
	}
	o.SandboxID = created.SandboxID
	if err := o.checkStarted(ctx, created); err != nil {
		return 0, nil, err
	}
	if err := o.setPorts(ctx, n.Network); err != nil {
		return 0, nil, err
	}
	return http.StatusCreated, o.handleOf(created), nil
}

// checkStarted ends a new sandbox whose start command has failed, since the SDK would show its note to nobody.
func (o *order) checkStarted(ctx context.Context, s api.Sandbox) error {
	if s.EntrypointError == "" {
		return nil
	}
	o.abandon(ctx, s.SandboxID)
	return api.Errorf(api.Conflict, "the template's start command has not got ready in the sandbox %s, "+
		"which has been ended. %s", s.SandboxID, s.EntrypointError)
}

// abandon ends a new sandbox that its caller is not to get. If that fails, its lease ends it.
func (o *order) abandon(ctx context.Context, id string) {
	at := api.InSandbox{SandboxID: id}
	_, _ = op.Invoke[api.Sandbox](context.WithoutCancel(ctx), o.Call, "rent_terminate_sandbox", at)
}

// live gets the sandbox. To E2B, one that has ended does not exist.
func (o *order) live(ctx context.Context) (api.Sandbox, error) {
	s, err := op.Invoke[api.Sandbox](ctx, o.Call, "rent_get_sandbox", o.InSandbox)
	if api.CodeOf(err) == api.NotFound || err == nil && s.EndedAt != nil {
		err = api.Errorf(api.NotFound, "the sandbox was not found: it has ended, or is not one of this project")
	}
	return s, err
}

func (o *order) kill(ctx context.Context) (int, any, error) {
	_, err := o.live(ctx)
	if err == nil {
		_, err = op.Invoke[api.Sandbox](ctx, o.Call, "rent_terminate_sandbox", o.InSandbox)
	}
	return http.StatusNoContent, nil, err
}

// terms are the bodies of the calls that change a lease.
type terms struct {
	Timeout *int  `json:"timeout"`
	Memory  *bool `json:"memory"`
	Count   int   `json:"count"`
}

func (o *order) liveWithTerms(ctx context.Context) (s api.Sandbox, t terms, err error) {
	if err = decode(o.body, &t); err == nil {
		s, err = o.live(ctx)
	}
	return s, t, err
}

// dropMemory is for a resume that asks for the files alone.
func (o *order) dropMemory(ctx context.Context, t terms) (err error) {
	if t.Memory != nil && !*t.Memory {
		_, err = op.Invoke[api.Killed](ctx, o.Call, "kill_all_processes", o.InSandbox)
	}
	return err
}

func (o *order) connect(ctx context.Context) (int, any, error) {
	before, t, err := o.liveWithTerms(ctx)
	if err != nil {
		return 0, nil, err
	}
	s, err := op.Invoke[api.Sandbox](ctx, o.Call, "rent_resume_sandbox", api.ResumeSandboxRequest{InSandbox: o.InSandbox, TimeoutS: seconds(t.Timeout)})
	if err != nil || before.State != api.StatePaused {
		return http.StatusOK, o.handleOf(s), err
	}
	return http.StatusCreated, o.handleOf(s), o.dropMemory(ctx, t)
}

func (o *order) pause(ctx context.Context) (int, any, error) {
	s, t, err := o.liveWithTerms(ctx)
	request := api.PauseSandboxRequest{InSandbox: o.InSandbox}
	if t.Memory != nil && !*t.Memory {
		request.Keep = api.KeepFiles
	}
	if err == nil && s.State == api.StatePaused {
		err = api.Errorf(api.Conflict, "the sandbox is paused already")
	}
	if err == nil {
		_, err = op.Invoke[api.Sandbox](ctx, o.Call, "rent_pause_sandbox", request)
	}
	return http.StatusNoContent, nil, err
}

func (o *order) setTimeout(ctx context.Context) (int, any, error) {
	var t terms
	err := decode(o.body, &t)
	if err == nil {
		_, err = op.Invoke[api.Sandbox](ctx, o.Call, "rent_extend_sandbox", api.ExtendSandboxRequest{InSandbox: o.InSandbox, TimeoutS: seconds(t.Timeout)})
	}
	return http.StatusNoContent, nil, err
}

// copiesMemory reports whether a snapshot or a fork has the sandbox's processes, as on E2B, where that can be.
func (o *order) copiesMemory(ctx context.Context, asked *bool) (bool, error) {
	s, err := o.live(ctx)
	return s.Features.MemorySnapshot && (asked == nil || *asked), err
}

type forkResult struct {
	Sandbox *handle  `json:"sandbox,omitempty"`
	Error   *failure `json:"error,omitempty"`
}

func (o *order) fork(ctx context.Context) (int, any, error) {
	var t terms
	if err := decode(o.body, &t); err != nil {
		return 0, nil, err
	}
	memory, err := o.copiesMemory(ctx, t.Memory)
	if err != nil {
		return 0, nil, err
	}
	request := api.ForkRequest{InSandbox: o.InSandbox, Count: t.Count, TimeoutS: seconds(t.Timeout), Memory: memory}
	forks, err := op.Invoke[api.Forks](ctx, o.Call, "rent_fork_sandbox", request)
	resultOf := func(s api.Sandbox) forkResult {
		if err := o.checkStarted(ctx, s); err != nil {
			return forkResult{Error: failureOf(ctx, err)}
		}
		return forkResult{Sandbox: new(o.handleOf(s))}
	}
	return http.StatusCreated, append(
		mapped(forks.Sandboxes, resultOf),
		mapped(forks.Errors, func(e api.Error) forkResult { return forkResult{Error: failureOf(ctx, &e)} })...), err
}
