package cli

import (
	"errors"
	"fmt"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sublet-sh/sublet/api"
)

// An exit ends the program with a given status, and prints its cause if it has one.
type exit struct {
	status int
	cause  error
}

func (e *exit) Error() string { return "exit status " + strconv.Itoa(e.status) }

// The statuses of a command that did not exit by itself, as timeout(1) and shells have them.
const (
	statusTimeout = 124
	statusOurs    = 125
	statusSignal  = 128
)

const exitStatusHelp = `The exit status is the command's own, 128 plus the number of the signal that
ended it, 124 after a timeout, or 125 if Sublet itself failed.`

// attached is [app.connected] for an action that ends with the status of a command on the server.
// Any other error gets statusOurs, so that it cannot pass for the command's own 1.
func (a *app) attached(run action) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		err := a.connected(run)(command, args)
		if _, chosen := errors.AsType[*exit](err); chosen || err == nil {
			return err
		}
		return &exit{statusOurs, err}
	}
}

// exitFor returns the [exit] for a command's outcome, or an error if it did not finish.
func exitFor(outcome api.Outcome) error {
	if outcome.LimitReached != "" {
		warn("the sandbox reached its limit %s%s", outcome.LimitReached, map[api.Limit]string{
			api.LimitWorkspace: `; delete files, or raise it with "sublet project limits --max-workspace-mb"`,
			api.LimitHostDisk:  "; the server's disk is almost full",
		}[outcome.LimitReached])
	}
	switch {
	case outcome.Reason == api.ReasonOutOfMemory:
		return &exit{statusSignal + int(syscall.SIGKILL), errors.New("the command ran out of memory; give its sandbox a larger --memory-mb")}
	case outcome.ExitCode != nil:
		return &exit{status: *outcome.ExitCode}
	case outcome.Signal != "":
		number, _ := strconv.Atoi(outcome.Signal) // a real-time signal has no name
		return &exit{status: statusSignal + number + int(unix.SignalNum("SIG"+outcome.Signal))}
	case outcome.Reason == api.ReasonTimeout:
		return &exit{statusTimeout, errors.New("the command timed out; raise --timeout")}
	case outcome.Reason == api.ReasonKilled:
		return &exit{statusSignal + int(syscall.SIGTERM), errors.New("the command was killed")}
	case outcome.Reason == api.ReasonSandboxEnded:
		return errSandboxEnded
	default:
		return fmt.Errorf("the command did not finish: %s", outcome.Reason)
	}
}
