package sshd

import (
	"context"
	"strings"
	"unicode/utf8"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/admission"
	"github.com/sublet-sh/sublet/internal/op"
)

const (
	// maxVariables and maxVariableBytes bound what a client adds to one command's environment.
	maxVariables     = 128
	maxVariableBytes = 4096
	// maxTerminalSize is that of [api.TerminalSize].
	maxTerminalSize = 10000
)

// A session is a channel that runs one shell, command or transfer. Only the loop over its requests changes it.
type session struct {
	call    op.Call
	client  *client
	channel ssh.Channel

	env      map[string]string
	terminal *api.TerminalSize // nil unless the client has asked for one
	started  bool
	process  api.InProcess // zero until the command runs
}

// serveSession returns when the channel is closed, which hangs up a command that still runs.
func serveSession(ctx context.Context, call op.Call, c *client, offered ssh.NewChannel) error {
	channel, requests, err := offered.Accept()
	if err != nil {
		return nil //nolint:nilerr // the client has left
	}
	defer channel.Close()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	s := &session{call: call, client: c, channel: channel, env: map[string]string{}}
	for request := range requests {
		if command, isStart := parseStart(request); isStart && !s.started {
			s.started = true
			_ = request.Reply(true, nil) // if the client has left, the loop ends
			s.start(ctx, command)
		} else {
			_ = request.Reply(s.answer(ctx, request), nil)
		}
	}
	return nil
}

// answer carries out a request that starts nothing, and reports whether it has.
// Forwarding of an agent or of X11 is among those that it refuses.
func (s *session) answer(ctx context.Context, request *ssh.Request) bool {
	switch request.Type {
	case "env":
		var variable struct{ Name, Value string }
		return ssh.Unmarshal(request.Payload, &variable) == nil && s.setEnv(variable.Name, variable.Value)
	case "pty-req":
		return s.askForTerminal(request.Payload)
	case "window-change":
		return s.resize(ctx, request.Payload)
	case "signal":
		return s.signal(ctx, request.Payload)
	default:
		return false
	}
}

// setEnv refuses a reference to a secret, since access to one sandbox must not open the project's vault.
func (s *session) setEnv(name, value string) bool {
	both := name + value
	scheme, _ := admission.Reference(value)
	switch {
	case s.started || len(s.env) >= maxVariables || len(both) > maxVariableBytes || scheme != "":
		return false
	case name == "" || strings.Contains(name, "=") || strings.Contains(both, "\x00") || !utf8.ValidString(both):
		return false
	}
	s.env[name] = value
	return true
}

func (s *session) askForTerminal(payload []byte) bool {
	var asked struct {
		Term                      string
		Cols, Rows, Width, Height uint32
		Modes                     string
	}
	if s.started || ssh.Unmarshal(payload, &asked) != nil {
		return false
	}
	if asked.Term != "" {
		s.setEnv("TERM", asked.Term)
	}
	s.terminal = new(terminalSize(asked.Cols, asked.Rows))
	return true
}

// terminalSize leaves a 0, which a client with no terminal of its own sends, to the operation's default.
func terminalSize(cols, rows uint32) api.TerminalSize {
	return api.TerminalSize{Cols: int(min(cols, maxTerminalSize)), Rows: int(min(rows, maxTerminalSize))}
}

func (s *session) resize(ctx context.Context, payload []byte) bool {
	var window struct{ Cols, Rows, Width, Height uint32 }
	if s.terminal == nil || ssh.Unmarshal(payload, &window) != nil {
		return false
	}
	size := terminalSize(window.Cols, window.Rows)
	if s.process.ProcessID == "" {
		s.terminal = &size
		return true
	}
	request := api.ResizeRequest{InProcess: s.process, TerminalSize: size}
	_, err := op.Invoke[api.Process](ctx, s.call, "resize_terminal", request)
	return err == nil
}

func (s *session) signal(ctx context.Context, payload []byte) bool {
	var signal struct{ Name string }
	if s.process.ProcessID == "" || ssh.Unmarshal(payload, &signal) != nil || signal.Name == "" {
		return false
	}
	request := api.KillProcessRequest{InProcess: s.process, Kill: api.Kill{Signal: signal.Name}}
	_, err := op.Invoke[api.Process](ctx, s.call, "rent_kill_process", request)
	return err == nil
}
