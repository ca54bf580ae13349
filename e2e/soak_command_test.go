package e2e

import (
	"fmt"
	"regexp"

	"github.com/sublet-sh/sublet/api"
)

// runsFile gets a line from every command that runs in its folder. A line ends in a dot, since a full disk can cut it short.
// It starts with a mark of that one run: printf can fail and yet have written it, and the run then writes it again.
const runsFile = "runs"

var runNote = regexp.MustCompile(`:[\d.]+:([\w-]+)\.`)

// A soakCommand is an exec, a process or a job.
type soakCommand struct {
	name, script string
	env          map[string]string
	uses         []api.GrantName
	// These are the soak's as the command was made.
	phase, diskPhase int64

	id string
	// lost is set if the first answer said so after a kill, which may come between a record and its start.
	lost bool
	// queued is set if the first answer said so. A full disk then only delays it.
	queued bool
	// output and outcome are what it must have at its end.
	output  string
	outcome api.Outcome
	// leastRuns and mostRuns bound its lines in the runsFile.
	leastRuns, mostRuns int
	stdinBytes          int64
}

func (cmd *soakCommand) knownID() string { return cmd.id }

func (cmd *soakCommand) key() api.Repeatable { return api.Repeatable{IdempotencyKey: cmd.name} }

// newCommand returns a command that notes its run, prints its name and perhaps a secret, runs body, and exits with a code of its own.
func (c *soakClient) newCommand(work *soakFolder, body string) *soakCommand {
	name, code := c.newName(), c.random.IntN(100)
	noteRun := fmt.Sprintf(`run=$EPOCHREALTIME$RANDOM; until printf "\n:$run:%s." >>%s; do sleep 0.05; done 2>/dev/null`, name, runsFile)
	cmd := &soakCommand{
		name: name, script: fmt.Sprintf("%s; echo %s ${#S} $S; %s; exit %d", noteRun, name, body, code),
		phase: c.soak.phase.Load(), diskPhase: c.soak.diskPhase.Load(), output: name + " 0\n", outcome: exited(code), mostRuns: 1,
	}
	if len(c.secrets) > 0 && c.oneIn(3) {
		secret := pick(c, c.secrets)
		cmd.env, cmd.uses = map[string]string{"S": api.VaultScheme + secret.name}, []api.GrantName{api.GrantSecrets}
		cmd.output = fmt.Sprintf("%s %d [masked:%s]\n", name, secret.length, secret.name)
	}
	work.commands = append(work.commands, cmd)
	return cmd
}

// briefly returns a script that takes a moment, in which a kill can come.
func (c *soakClient) briefly() string { return fmt.Sprintf("sleep 0.%03d", c.random.IntN(200)) }

// accepted notes the first answer about a command.
func (c *soakClient) accepted(cmd *soakCommand, subject api.Event, reason api.Reason) {
	cmd.id = subject.ProcessID + subject.JobID
	cmd.lost = reason == api.ReasonLost && !c.soak.upSince(cmd.phase)
	c.project.expectEvents(subject, api.KindCommandStart, api.KindCommandEnd)
	if cmd.env != nil {
		c.project.expectEvents(subject, api.KindSecretUse)
	}
}

// checkEnd checks how a command has ended.
func (c *soakClient) checkEnd(cmd *soakCommand, outcome api.Outcome, output string) {
	c.t.Helper()
	if cmd.lost {
		cmd.outcome, cmd.output, cmd.mostRuns, cmd.lost = api.Outcome{Reason: api.ReasonLost}, "", 0, false
		c.soak.count("commands lost before their answer, which never ran")
	}
	if !c.soak.roomSince(cmd.diskPhase) {
		c.allowForFullDisk(cmd, outcome)
	}
	if output != "" {
		cmd.leastRuns = 1
	}
	equal(c.t, "the outcome of "+cmd.name+", "+cmd.id, outcome, cmd.outcome)
	equal(c.t, "the output of "+cmd.name+", "+cmd.id, output, cmd.output)
}

// allowForFullDisk accepts the ways in which a command can report a full disk. Its output must still be whole.
func (c *soakClient) allowForFullDisk(cmd *soakCommand, outcome api.Outcome) {
	if outcome.LimitReached == api.LimitHostDisk {
		cmd.outcome.LimitReached = api.LimitHostDisk
	}
	if outcome.Reason == api.ReasonSetupFailed && cmd.outcome != outcome && !cmd.queued {
		cmd.outcome, cmd.output, cmd.mostRuns = outcome, "", 0
		c.soak.count("jobs that a full disk kept from running")
	}
}
