package sshd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/crypto/ssh"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/control/sshaccess"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/process"
	"github.com/sublet-sh/sublet/internal/op"
)

const (
	loginShell = `exec "$SHELL" -l`
	// processTag tells a session's command from others in the list of processes.
	processTag = "ssh"
	// statusOurs is the exit status with which ssh reports its own failures too.
	statusOurs = 255
)

// A command is what a session asks to run.
type command struct {
	// script is what the record and the audit trail show, and what runs unless transfer is set.
	script   string
	transfer []guestapi.Word
}

// parseStart returns the command of a request, if it is one that starts a command.
func parseStart(request *ssh.Request) (command, bool) {
	var argument struct{ Text string }
	wellFormed := ssh.Unmarshal(request.Payload, &argument) == nil
	switch {
	case request.Type == "shell":
		return command{script: loginShell}, true
	case request.Type == "exec" && wellFormed:
		return command{script: argument.Text, transfer: parseTransfer(argument.Text)}, true
	case request.Type == "subsystem" && wellFormed && argument.Text == "sftp":
		return command{script: guestapi.SFTPPath, transfer: []guestapi.Word{{Text: guestapi.SFTPPath}}}, true
	default:
		return command{}, false
	}
}

// start starts the command, and leaves a goroutine that serves it and then closes the channel.
func (s *session) start(ctx context.Context, c command) {
	request := api.StartProcessRequest{
		InSandbox: api.InSandbox{SandboxID: s.client.ticket.SandboxID},
		Command:   api.Command{Cmd: c.script, Env: s.env, User: s.client.account},
		Stdin:     true, Tag: processTag,
	}
	if s.terminal != nil {
		request.PTY = true
		request.TerminalSize = *s.terminal
		c.transfer = nil // a terminal is for people, and is always masked
	}
	if c.transfer != nil {
		request.Env = nil // PATH or LD_PRELOAD could make it another program
	}
	end := ending{session: s, onTerminal: request.PTY}
	if !utf8.ValidString(c.script) {
		end.fail(ctx, api.Errorf(api.InvalidArgument, "the command is not valid UTF-8; send it on stdin to a shell"))
		return
	}
	call := s.call
	call.Defaults.Session = &guestapi.Session{Transfer: c.transfer}
	// As with sshd, the output is complete only when the command's children have closed it too.
	call.Defaults.Linger = sshaccess.MaxLifetime
	started, err := op.Invoke[api.Process](ctx, call, "rent_start_process", request)
	if err != nil {
		end.fail(ctx, err)
		return
	}
	at := api.InProcess{InSandbox: request.InSandbox, ProcessID: started.ProcessID}
	s.process = at
	ends := process.Client{Stdin: s.channel, Stdout: s.channel, Stderr: s.channel.Stderr(), Transfer: c.transfer != nil}
	go func() {
		defer recoverFault(ctx)
		defer s.channel.Close()
		var outcome api.Outcome
		// This is a call in progress on the sandbox for as long as the command runs.
		err := call.Sandboxes.ReadProcess(ctx, call.Project, at, func(p *process.Process) error {
			err := p.Serve(ctx, ends)
			outcome = process.Outcome(p.Ending())
			return err
		})
		if err != nil {
			end.fail(ctx, err)
		} else {
			end.report(ctx, outcome)
		}
	}()
}

// An ending tells a session's client how its command went, and closes the channel.
// It ignores errors in that, which mean that the client has left.
type ending struct {
	*session
	onTerminal bool
}

func (e ending) report(ctx context.Context, outcome api.Outcome) {
	if outcome.LimitReached != "" {
		e.say(fmt.Sprintf("the sandbox reached its limit %s", outcome.LimitReached))
	}
	switch {
	case outcome.ExitCode != nil:
		e.exit(*outcome.ExitCode)
	case outcome.Signal != "":
		e.exitBySignal(outcome.Signal)
	case outcome.Reason == api.ReasonOutOfMemory:
		e.exitBySignal("KILL")
	case outcome.Reason == api.ReasonKilled:
		e.exitBySignal("TERM")
	case outcome.Reason == api.ReasonSandboxEnded:
		e.fail(ctx, api.Errorf(api.SandboxEnded, "the sandbox has ended, and the command with it"))
	default:
		e.fail(ctx, api.Errorf(api.Unavailable, "the command did not finish: %s", outcome.Reason))
	}
}

func (e ending) fail(ctx context.Context, err error) {
	if errors.Is(err, io.EOF) {
		return // which is how package ssh says that the channel is closed
	}
	e.say(op.Public(ctx, "connect_by_ssh", err).Message)
	e.exit(statusOurs)
	e.client.closeIfSandboxEnded(err)
}

func (e ending) say(message string) {
	lineEnd := "\n"
	if e.onTerminal {
		lineEnd = "\r\n"
	}
	fmt.Fprint(e.channel.Stderr(), "sublet: ", message, lineEnd)
}

func (e ending) exit(status int) {
	e.closeWith("exit-status", struct{ Status uint32 }{uint32(status)})
}

func (e ending) exitBySignal(name string) {
	e.closeWith("exit-signal", struct {
		Signal            string
		CoreDumped        bool
		Message, Language string
	}{Signal: name})
}

func (e ending) closeWith(request string, payload any) {
	_ = e.channel.CloseWrite()
	_, _ = e.channel.SendRequest(request, false, ssh.Marshal(payload))
	e.channel.Close()
}
