package e2e

import (
	"regexp"

	"github.com/sublet-sh/sublet/api"
)

func idOfProcess(p api.Process) string { return p.ProcessID }

func (b *soakSandbox) hasProcess() bool { return len(b.running) > 0 }

func (b *soakSandbox) in(cmd *soakCommand) api.InProcess {
	return api.InProcess{InSandbox: b.InSandbox, ProcessID: cmd.id}
}

func (c *soakClient) hasProcess() bool { return len(c.sandboxesThat((*soakSandbox).hasProcess)) > 0 }

func (c *soakClient) pickProcess() (*soakSandbox, *soakCommand) {
	b := pick(c, c.sandboxesThat((*soakSandbox).hasProcess))
	return b, pick(c, b.running)
}

func (c *soakClient) exec() {
	b := pick(c, c.sandboxes)
	cmd := c.newCommand(b.work, c.briefly()+"; echo end")
	cmd.output += "end\n"
	result := c.execIn(b, cmd)
	c.checkEnd(cmd, result.Outcome, result.Stdout+result.Stderr)
}

func (c *soakClient) execIn(b *soakSandbox, cmd *soakCommand) api.ExecResult {
	r := api.ExecRequest{InSandbox: b.InSandbox, Command: api.Command{Cmd: cmd.script, Env: cmd.env}, Repeatable: cmd.key()}
	result := askOnce(c, c.project.Exec, r, func(r api.ExecResult) string { return r.ProcessID }, cmd.uses...)
	c.accepted(cmd, api.Event{SandboxID: b.SandboxID, ProcessID: result.ProcessID}, result.Reason)
	b.ended = append(b.ended, cmd)
	return result
}

func (c *soakClient) startProcess() {
	b := pick(c, c.sandboxes)
	cmd := c.newCommand(b.work, "cat")
	r := api.StartProcessRequest{InSandbox: b.InSandbox, Command: api.Command{Cmd: cmd.script, Env: cmd.env}, Stdin: true, Repeatable: cmd.key()}
	started := askOnce(c, c.project.StartProcess, r, idOfProcess, cmd.uses...)
	c.accepted(cmd, api.Event{SandboxID: b.SandboxID, ProcessID: started.ProcessID}, started.Reason)
	if b.running = append(b.running, cmd); cmd.lost {
		c.processEnded(b, cmd, started.Outcome)
	} else {
		c.checkRunning(b, cmd)
	}
}

func (c *soakClient) outputOf(b *soakSandbox, cmd *soakCommand, pattern string) api.Output {
	return ask(c, c.project.ProcessOutput, api.ProcessOutputRequest{InProcess: b.in(cmd), OutputQuery: api.OutputQuery{Await: awaiting(pattern)}})
}

func (c *soakClient) checkRunning(b *soakSandbox, cmd *soakCommand) {
	out := c.outputOf(b, cmd, regexp.QuoteMeta(cmd.output))
	equal(c.t, "the running "+cmd.name+", "+cmd.id, []any{out.Outcome, textOf(out)}, []any{api.Outcome{}, cmd.output})
	cmd.leastRuns = 1
}

func (c *soakClient) writeStdin() {
	b, cmd := c.pickProcess()
	line := c.newName() + "\n"
	written := ask(c, c.project.WriteStdin, api.WriteStdinRequest{InProcess: b.in(cmd), Input: api.Input{Data: line, InputOffset: &cmd.stdinBytes}})
	equal(c.t, "bytes written", written.WrittenBytes, len(line))
	cmd.output, cmd.stdinBytes = cmd.output+line, cmd.stdinBytes+int64(len(line))
	c.checkRunning(b, cmd)
}

func (c *soakClient) closeStdin() {
	b, cmd := c.pickProcess()
	_, err := persist(c, c.project.WriteStdin, api.WriteStdinRequest{InProcess: b.in(cmd), Input: api.Input{Close: true}})
	if !c.interrupted || api.CodeOf(err) != api.Conflict {
		check(c.t, err)
	}
	c.processEnded(b, cmd, cmd.outcome)
}

func (c *soakClient) killProcess() {
	b, cmd := c.pickProcess()
	equal(c.t, "running after a kill", ask(c, c.project.KillProcess, api.KillProcessRequest{InProcess: b.in(cmd)}).Running, false)
	c.processEnded(b, cmd, api.Outcome{Reason: api.ReasonKilled})
}

func (c *soakClient) processEnded(b *soakSandbox, cmd *soakCommand, want api.Outcome) {
	cmd.outcome = want
	c.checkEndedProcess(b, cmd)
	b.running, b.ended = without(b.running, cmd), append(b.ended, cmd)
}

func (c *soakClient) checkEndedProcess(b *soakSandbox, cmd *soakCommand) {
	out := c.outputOf(b, cmd, "this never appears")
	c.checkEnd(cmd, out.Outcome, textOf(out))
}

func (c *soakClient) rereadProcesses(b *soakSandbox) {
	listed := everyPage(func(page api.Page) api.List[api.Process] {
		return ask(c, c.project.ListProcesses, api.ListProcessesRequest{InSandbox: b.InSandbox, Page: page})
	})
	sameIDs(c.t, "the list of processes", listed, idOfProcess, b.ended, (*soakCommand).knownID)
	for _, cmd := range b.ended {
		c.checkEndedProcess(b, cmd)
	}
}
