package guest

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/mask"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// linger lets a child such as the tee of "exec > >(tee log)" pass on what the shell printed last.
const linger = 50 * time.Millisecond

// A process is one command, from its start until its log has its ending.
type process struct {
	id      string // guarded by the table's lock
	pid     int
	command *command
	script  scriptFile
	stdin   *input
	output  *pump
	log     *commandLog
	session *session // nil unless an SSH client started it
	// interpreter is nil unless it is a code context, and cell unless it runs in one.
	interpreter *interpreter
	cell        *cell
	// terminal holds the command's end of its terminal open. Otherwise output would end as soon as no process had it.
	terminal *os.File
	limits   *limits
	before   reading // of the limits, at its start
	exited   chan syscall.WaitStatus
	gone     atomic.Bool // it has exited, though done may not be closed yet
	done     chan struct{}
	ending   outlog.Ending // set before done is closed

	mu    sync.Mutex
	cause api.Reason     // why the guest is ending it; the first cause counts
	limit api.Limit      // for which it was halted
	sent  syscall.Signal // the last single signal that a caller sent
	swept chan struct{}  // closed when its tree is gone; nil unless the guest ends the tree
}

func (g *guest) newProcess(id string) *process {
	return &process{
		id: id, log: newCommandLog(), limits: &g.limits, before: g.limits.read(),
		exited: make(chan syscall.WaitStatus, 1), done: make(chan struct{}),
	}
}

// startProcess readies a command, and runs it once its log has come.
func (g *guest) startProcess(conn *guestapi.Conn, r *guestapi.Start) (*process, error) {
	variables, err := g.secrets.register(r.Env)
	if err != nil {
		return nil, err
	}
	env := g.env.snapshot()
	if r.IsTransfer() {
		env = g.secrets.withoutSecrets(env)
	}
	c, err := newCommand(r, env, variables)
	if err != nil {
		return nil, err
	}
	p := g.newProcess(r.ID)
	p.command = c
	if r.Session != nil {
		p.session = newSession()
	}
	var child descriptors
	defer child.close()
	if r.Terminal != nil {
		err = p.connectTerminal(*r.Terminal, c.account, &child, &g.secrets.set)
	} else {
		err = p.connectPipes(r, &child, &g.secrets.set)
	}
	if err != nil {
		return nil, err
	}
	g.limits.meter.refresh() // while the server records the command
	files, err := awaitFiles(conn, r.ID, 1)
	if err == nil && r.Interpreter != "" {
		// The libraries that cells use shorten the values that they print.
		p.output.filters[outlog.Stdout].MaskStarts()
		p.output.filters[outlog.Stderr].MaskStarts()
		p.interpreter, err = newInterpreter(&child)
	}
	if err == nil {
		err = p.spawn(g.processes, c, &child)
	}
	if err != nil {
		guestapi.CloseAll(files)
		p.interpreter.close()
		p.script.file.Close()
		p.stdin.close()
		p.terminal.Close()
		p.output.close()
		p.session.closeStdout()
		return nil, err
	}
	g.holders.note(p, r.Env)
	g.limits.memory.commandStarted()
	g.limits.meter.commandStarted()
	if p.session != nil {
		p.expectClient()
	}
	p.log.open(files[0], r.LogCap, p.pid)
	p.output.start(p.log, &g.activity)
	go p.supervise(g.processes, r)
	return p, nil
}

// connectPipes adds the child's stdin, stdout and stderr to child.
func (p *process) connectPipes(r *guestapi.Start, child *descriptors, secrets *atomic.Pointer[mask.Set]) (err error) {
	if p.stdin, err = newInput(r, child); err != nil {
		return err
	}
	addPipe := func() (int, error) { return child.addPipe(writeEnd) }
	addStdout := addPipe
	if r.IsTransfer() {
		addStdout = func() (int, error) { return p.session.divertStdout(child) }
	}
	if p.output, err = newPump(secrets, addStdout, addPipe); err != nil {
		p.stdin.close()
		p.session.closeStdout()
	}
	return err
}

// awaitFiles returns the log, and what comes with it, of a command that is on record.
func awaitFiles(conn *guestapi.Conn, id string, count int) ([]serverFile, error) {
	err := conn.Receive(new(bool))
	files := takeFiles(conn)
	if err != nil || len(files) != count {
		guestapi.CloseAll(files)
		return nil, cmp.Or[error](err, errTooManyFiles)
	}
	nameFiles(id, files)
	return files, nil
}

func (p *process) spawn(t *table, c *command, child *descriptors) (err error) {
	if c.script != "" {
		if p.script, err = addScript(child, c.script); err != nil {
			return err
		}
	}
	child.givePipesTo(c.account)
	err = t.spawn(p, c, *child)
	// These can be large, and the command may run for long.
	c.script = ""
	c.env = nil
	if code, message := c.failure(err); code != 0 {
		// As in a shell, a program that cannot run is a result and not an error.
		_, _ = syscall.Write(int((*child)[2]), fmt.Appendf(nil, "sublet: %.1024s: %s\n", c.argv[0], message))
		p.exited <- syscall.WaitStatus(code << 8)
		return nil
	}
	return explainSpawn(err)
}

func (p *process) supervise(t *table, r *guestapi.Start) {
	if r.Timeout > 0 && p.pid != 0 {
		defer t.afterRunning(r.Timeout, func() { p.end(api.ReasonTimeout) })()
	}
	status := <-p.exited
	p.gone.Store(true)
	ending, swept := p.settle(status)
	if ending.Reason == api.ReasonSignaled && t.isPaused() {
		ending.Reason = api.ReasonLost // only the host can have sent that, as it does when it shuts down
	}
	if ending.Limit == api.LimitMemory {
		freeIdleSegments()
	}
	p.session.commandExited()
	if swept != nil {
		<-swept // children that are shutting down may still print
	} else if r.Terminal == nil {
		p.output.awaitDrained(cmp.Or(r.Linger, linger), p.session.clientLeft())
	}
	if ending.Reason == api.ReasonExited && p.pid != 0 {
		p.explainExit(&ending)
	}
	p.script.file.Close()
	if r.Sole {
		t.killAndClose()
	}
	ending.At = time.Now().UTC()
	p.terminal.Close()
	p.ending = p.output.end(ending)
	close(p.done)
	p.stdin.close()
	p.interpreter.retire()
	t.forget(p)
}

// explainExit says why a command did not get to run, where its own output would not.
func (p *process) explainExit(ending *outlog.Ending) {
	if p.script.unread() {
		ending.ExitCode = cmp.Or(ending.ExitCode, 126)
		p.remark(unreadScript)
	} else if cause := p.command.diagnoseExit(ending.ExitCode); cause != "" {
		p.remark(fmt.Sprintf("%.1024s: %s", p.command.program, cause))
	}
}

// remark adds a line from the guest to the command's stderr, after what the command has printed.
func (p *process) remark(text string) {
	out := p.output
	stream, lineEnd := outlog.Stderr, "\n"
	if out.terminal {
		stream, lineEnd = outlog.Stdout, "\r\n"
	}
	out.mu.Lock()
	defer out.mu.Unlock()
	out.move(maxPipeBytes)
	out.append(stream, out.filters[stream].Pass(out.secrets.Load(), []byte("sublet: "+text+lineEnd)))
}

// settle fixes how the command ended, whatever is asked of it afterwards.
func (p *process) settle(status syscall.WaitStatus) (outlog.Ending, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ending := outlog.Ending{Reason: p.cause}
	reached := cmp.Or(p.limit, p.limits.reachedSince(p.before, status != 0))
	switch {
	case p.cause != "":
	// A shell reports the death of its last child as 128 and the signal.
	case reached == api.LimitMemory && p.sent != syscall.SIGKILL &&
		(status.Signal() == syscall.SIGKILL || status.ExitStatus() == 128+int(syscall.SIGKILL)):
		ending.Reason = api.ReasonOutOfMemory
	case status.Exited():
		ending = outlog.Ending{Reason: api.ReasonExited, ExitCode: status.ExitStatus()}
	case status.Signal() == p.sent:
		ending = outlog.Ending{Reason: api.ReasonKilled, Signal: p.sent}
	default:
		ending = outlog.Ending{Reason: api.ReasonSignaled, Signal: status.Signal()}
	}
	ending.Limit = reached
	return ending, p.swept
}

func (p *process) blame(cause api.Reason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cause == "" {
		p.cause = cause
	}
}

func (p *process) blameLimit(limit api.Limit) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cause = cmp.Or(p.cause, api.ReasonKilled)
	p.limit = limit
}

// end ends the command's tree and returns when it is gone.
func (p *process) end(cause api.Reason) {
	p.blame(cause)
	p.mu.Lock()
	first := p.swept == nil
	if first {
		p.swept = make(chan struct{})
	}
	p.mu.Unlock()
	if first {
		newTree(p.pid, p.command.tag).end()
		close(p.swept)
	}
	<-p.swept
}

func (p *process) kill(signal syscall.Signal) {
	if p.cell != nil {
		p.cell.kill(signal)
		return
	}
	if signal == 0 {
		p.end(api.ReasonKilled)
		return
	}
	p.mu.Lock()
	p.sent = signal
	p.mu.Unlock()
	newTree(p.pid, p.command.tag).send(signal)
}

// report tells a server that the command runs, then whenever its log has grown,
// and returns the reply that says how it ended.
func (p *process) report(conn *guestapi.Conn) (guestapi.Reply, error) {
	for {
		grown := p.log.grown()
		if err := conn.Send(guestapi.Reply{PID: p.pid}); err != nil {
			return guestapi.Reply{}, err
		}
		select {
		case <-grown:
		case <-p.done:
			return guestapi.Reply{Ending: &p.ending}, nil
		}
	}
}
