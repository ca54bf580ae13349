package job

import (
	"context"
	"os"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guest/outlog"
	"github.com/sublet-sh/sublet/internal/host/jail"
)

const (
	// overdueGrace is how long past its timeout a job is left to its guest.
	overdueGrace = 10 * time.Second
	// deadlineFile, in a sandbox's folder, tells a later server when its job times out.
	deadlineFile = "deadline"
)

func noteDeadline(sandbox *jail.Jail, timeout time.Duration) error {
	return os.WriteFile(sandbox.Path(deadlineFile), []byte(time.Now().Add(timeout).Format(time.RFC3339Nano)), 0o600)
}

// resumeDeadline takes over the deadline that an earlier server has noted.
func (j *job) resumeDeadline(sandbox *jail.Jail) {
	noted, _ := os.ReadFile(sandbox.Path(deadlineFile))
	if deadline, err := time.Parse(time.RFC3339Nano, string(noted)); err == nil {
		go j.endIfOverdue(max(time.Until(deadline), 0))
	}
}

// endIfOverdue enforces the timeout, of which some time is left, if the guest does not.
func (j *job) endIfOverdue(left time.Duration) {
	if !j.process.Wait(context.Background(), left+overdueGrace) {
		j.process.Finish(outlog.Ending{Reason: api.ReasonTimeout}) // which destroys the sandbox
	}
}
