package server

import (
	"fmt"

	"github.com/sublet-sh/sublet/internal/core/port"
	"github.com/sublet-sh/sublet/internal/core/retention"
	"github.com/sublet-sh/sublet/internal/guest/outlog"
	"github.com/sublet-sh/sublet/internal/state"
)

// Config is the server's settings. The CLI's flags say what each means.
type Config struct {
	State   state.Folder
	Version string

	Listen string
	// AnyPort takes a free port if Listen's is taken.
	AnyPort bool
	// Paused starts no queued job, for a server that is there only to end things.
	Paused     bool
	PortDomain string

	Toolchains  bool
	Expose      []string
	FirstHostID int

	Spares       int
	MaxSandboxes int
	MaxJobs      int
	LogCap       int64
	Keep         retention.Periods
}

func (c Config) check() error {
	const maxCount = 100_000
	switch {
	case c.Spares < 0 || c.Spares > 1000:
		return fmt.Errorf("--spares must be from 0 to %d", 1000)
	case c.MaxSandboxes < 1 || c.MaxSandboxes > maxCount:
		return fmt.Errorf("--max-sandboxes must be from 1 to %d", maxCount)
	case c.MaxJobs < 1 || c.MaxJobs > maxCount:
		return fmt.Errorf("--max-jobs must be from 1 to %d", maxCount)
	case c.LogCap < outlog.MinCap || c.LogCap > outlog.MaxCap:
		return fmt.Errorf("--log-cap must be from %d KiB to %d TiB", outlog.MinCap>>10, outlog.MaxCap>>40)
	}
	if _, err := port.ParseSite(c.PortDomain, 1); err != nil {
		return fmt.Errorf("--port-domain: %w", err)
	}
	return nil
}
