// Sublet turns a Linux machine into a sandbox service for AI agents. This one
// binary is the CLI, the server, and the first process and the sudo of every sandbox.
package main

import (
	"os"
	"path"

	"github.com/sublet-sh/sublet/internal/cli"
	"github.com/sublet-sh/sublet/internal/guest"
	"github.com/sublet-sh/sublet/internal/guest/sudo"
	"github.com/sublet-sh/sublet/internal/guest/wire"
)

func main() {
	switch {
	case os.Args[0] == wire.GuestPath:
		guest.Main()
	case path.Base(os.Args[0]) == path.Base(wire.SudoPath):
		sudo.Main()
	}
	os.Exit(cli.Main())
}
