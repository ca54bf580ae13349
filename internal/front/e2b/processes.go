package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"connectrpc.com/connect"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/op"
)

const (
	processService = "/process.Process/"
	// theirShell is the one that the SDK names, whatever the image has.
	theirShell = "/bin/bash"
	// interactive is the command of a terminal. Started from a login shell, it has both the profile and .bashrc.
	interactive = `exec "$SHELL" -i`
	// longestS is the longest timeout that an operation takes.
	longestS = 86400
)

func (s *server) registerProcesses(mux *http.ServeMux) {
	streamed(s, mux, processService+"Start", (*visit).start)
	streamed(s, mux, processService+"Connect", (*visit).reconnect)
	unary(s, mux, processService+"List", (*visit).listProcesses)
	unary(s, mux, processService+"Update", (*visit).resize)
	unary(s, mux, processService+"SendInput", (*visit).sendInput)
	unary(s, mux, sendSignal, (*visit).sendSignal)
	unary(s, mux, processService+"CloseStdin", (*visit).closeStdin)
	const streamInput = processService + "StreamInput"
	mux.Handle("POST "+streamInput, s.inside(connect.NewClientStreamHandlerSimple(streamInput, func(ctx context.Context, in *connect.ClientStream[inputEvent]) (*nothing, error) {
		return &nothing{}, connectError(ctx, visitOf(ctx).streamInput(ctx, in))
	}, connectOptions())))
}

type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

// script returns a program as a command of ours, which an image with no bash can run too.
func (c processConfig) script() (script string, login bool) {
	switch {
	case c.Cmd == theirShell && len(c.Args) == 3 && c.Args[0] == "-l" && c.Args[1] == "-c":
		return cmp.Or(c.Args[2], ":"), true
	case c.Cmd == theirShell && slices.Equal(c.Args, []string{"-i", "-l"}):
		return interactive, true
	}
	return "exec " + shellescape.QuoteCommand(append([]string{c.Cmd}, c.Args...)), false
}

// configOf undoes script as far as it can. No record has a command's variables.
func configOf(p api.Process) processConfig {
	c := processConfig{Cmd: theirShell, Args: []string{"-c", p.Cmd}}
	if p.Cmd == interactive {
		c.Args = []string{"-i", "-l"}
	} else if p.Login {
		c.Args = []string{"-l", "-c", p.Cmd}
	}
	if p.Cwd != "~" {
		c.Cwd = strings.TrimPrefix(p.Cwd, "~/")
	}
	return c
}

type terminal struct {
	Size api.TerminalSize `json:"size"`
}

type startRequest struct {
	Process processConfig `json:"process"`
	PTY     *terminal     `json:"pty"`
	Tag     string        `json:"tag"`
	Stdin   *bool         `json:"stdin"`
}

func (v *visit) start(ctx context.Context, r *startRequest, send func(*processReply) error) error {
	request := api.StartProcessRequest{InSandbox: v.InSandbox, Stdin: r.Stdin == nil || *r.Stdin, Tag: r.Tag}
	request.Cmd, request.Login = r.Process.script()
	request.Cwd, request.User = fromHome(cmp.Or(r.Process.Cwd, v.workDir())), v.user
	request.Env = v.withOwnVariables(r.Process.Envs)
	if request.PTY = r.PTY != nil; request.PTY {
		request.TerminalSize = r.PTY.Size
	}
	// The call's deadline is the command's, even once the caller has hung up.
	if deadline, has := ctx.Deadline(); has && time.Until(deadline) < longestS*time.Second {
		request.TimeoutS = max(int((time.Until(deadline)+time.Second-1)/time.Second), 1)
	}
	p, err := op.Invoke[api.Process](ctx, v.Call, "rent_start_process", request)
	if err != nil {
		return err
	}
	return v.follow(ctx, p, 0, send)
}

// workDir returns the folder that the sandbox's template or image has set, if any.
func (v *visit) workDir() string {
	record, _ := v.Sandboxes.Live(v.SandboxID)
	notes := v.Catalog.NotesOf(record.Origin)
	if notes.Config != nil && notes.Config.Config.Labels[buildLabel] != "" {
		return notes.Config.Config.Labels[workDirLabel]
	}
	return notes.WorkDir
}

// withOwnVariables adds those by which a program can tell that it runs on E2B.
func (v *visit) withOwnVariables(env map[string]string) map[string]string {
	return admission.Beneath(map[string]string{"E2B_SANDBOX": "true", "E2B_SANDBOX_ID": theirID(v.SandboxID)}, env)
}

// A selection names a running process, by one of the two.
type selection struct {
	Process struct {
		PID int    `json:"pid"`
		Tag string `json:"tag"`
	} `json:"process"`
}

// running returns the commands that run. To the SDK, code contexts and their cells are none.
func (v *visit) running(ctx context.Context) ([]api.Process, error) {
	all, err := everyPage(func(page api.Page) (api.List[api.Process], error) {
		return op.Invoke[api.List[api.Process]](ctx, v.Call, "rent_list_processes", api.ListProcessesRequest{InSandbox: v.InSandbox, Running: true, Page: page})
	})
	return slices.DeleteFunc(all, func(p api.Process) bool { return p.ContextID != "" }), err
}

func (v *visit) find(ctx context.Context, s selection) (api.Process, error) {
	all, err := v.running(ctx)
	for _, p := range all {
		if wanted := s.Process; wanted.PID != 0 && wanted.PID == p.PID || wanted.Tag != "" && wanted.Tag == p.Tag {
			return p, nil
		}
	}
	return api.Process{}, cmp.Or[error](err, api.Errorf(api.NotFound, "a running process with that pid or tag was not found"))
}

func (v *visit) in(p api.Process) api.InProcess {
	return api.InProcess{InSandbox: v.InSandbox, ProcessID: p.ProcessID}
}

// reconnect sends only what comes from now on, as envd does.
func (v *visit) reconnect(ctx context.Context, s *selection, send func(*processReply) error) error {
	p, err := v.find(ctx, *s)
	if err != nil {
		return err
	}
	return v.follow(ctx, p, p.OutputBytes, send)
}

type processInfo struct {
	Config processConfig `json:"config"`
	PID    int           `json:"pid"`
	Tag    string        `json:"tag,omitempty"`
}

type processList struct {
	Processes []processInfo `json:"processes"`
}

func (v *visit) listProcesses(ctx context.Context, _ *nothing) (processList, error) {
	all, err := v.running(ctx)
	slices.Reverse(all)
	return processList{mapped(all, func(p api.Process) processInfo { return processInfo{configOf(p), p.PID, p.Tag} })}, err
}

type resizeRequest struct {
	selection
	PTY terminal `json:"pty"`
}

func (v *visit) resize(ctx context.Context, r *resizeRequest) (nothing, error) {
	p, err := v.find(ctx, r.selection)
	if err == nil {
		_, err = op.Invoke[api.Process](ctx, v.Call, "resize_terminal", api.ResizeRequest{InProcess: v.in(p), TerminalSize: r.PTY.Size})
	}
	return nothing{}, err
}

const sendSignal = processService + "SendSignal"

type signalRequest struct {
	selection
	// Signal is a name such as "SIGNAL_SIGKILL", or its number.
	Signal json.RawMessage `json:"signal"`
}

func (v *visit) sendSignal(ctx context.Context, r *signalRequest) (nothing, error) {
	signal := strings.TrimPrefix(strings.Trim(string(r.Signal), `"`), "SIGNAL_")
	p, err := v.find(ctx, r.selection)
	if err == nil {
		_, err = op.Invoke[api.Process](ctx, v.Call, "rent_kill_process", api.KillProcessRequest{InProcess: v.in(p), Kill: api.Kill{Signal: cmp.Or(signal, "UNSPECIFIED")}})
	}
	return nothing{}, err
}
