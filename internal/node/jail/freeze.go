package jail

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/sublet-sh/sublet/api"
	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/node/ids"
)

// freezePatience is how long a process may stay in a system call that cannot be interrupted.
const freezePatience = 10 * time.Second

// Freezes reports whether the sandbox can be paused.
func (j *Jail) Freezes() bool { return j.group.Freezes() }

// AwaitFrozen returns when the guest's order to freeze has reached every process.
func (j *Jail) AwaitFrozen() error {
	ctx, cancel := context.WithTimeout(context.Background(), freezePatience)
	defer cancel()
	if err := j.group.AwaitFrozen(ctx); err == nil || ctx.Err() == nil && j.Alive() {
		return err
	} else if !j.Alive() {
		return ErrGone
	}
	return api.Errorf(api.Unavailable, "a process of the sandbox is busy in the kernel and does not stop; try again")
}

// Still calls f with the sandbox's scratch area, while none of its processes runs.
func (j *Jail) Still(ctx context.Context, f func(scratch *os.File) error) error {
	conn, err := j.Open(guestapi.Request{Hold: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err = Await(ctx, conn, CallPatience); err == nil && j.Freezes() {
		err = j.AwaitFrozen()
	}
	if err != nil {
		return err
	}
	scratch, err := j.OpenScratch()
	if err != nil {
		return err
	}
	defer scratch.Close()
	return f(scratch)
}

// IDs returns the host ids of the sandbox's files, which an earlier server may have chosen otherwise than this one would.
func (j *Jail) IDs() ids.Range {
	name, _ := os.Readlink(j.Path(idsLink))
	owner, _ := ids.ParseRange(name)
	return owner
}

// IsTree reports whether an entry of a scratch area holds files of the sandbox.
func IsTree(name string) bool { return !strings.HasSuffix(name, workSuffix) }
