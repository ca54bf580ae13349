package guest

import (
	"encoding/json"
	"os"
	"syscall"

	"github.com/sublet-sh/sublet/internal/guestapi"
	"github.com/sublet-sh/sublet/internal/outlog"
)

// warmUp fills the caches that the first command needs, while a spare has nothing else to do.
func (g *guest) warmUp(r *guestapi.WarmUp) error {
	_ = json.Unmarshal([]byte("{}"), new(guestapi.Start))
	_, _ = json.Marshal(new(outlog.Ending))
	start := guestapi.Start{ID: "warm-up", Argv: []string{findShell(), "-c", "exit"}}
	shell, err := newCommand(&start, g.env.snapshot(), nil)
	if err != nil || !r.Shell {
		return err
	}
	// A new overlay has looked up no file yet, which slows the shell's first start by a quarter.
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	exited := make(chan syscall.WaitStatus, 1)
	if _, err := g.processes.spawnUnlisted(shell, []uintptr{null.Fd(), null.Fd(), null.Fd()}, exited); err != nil {
		return err
	}
	<-exited
	return nil
}
